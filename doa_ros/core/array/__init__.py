"""The model of the microphone array: geometry, steering vectors and direction priors.

`geometry` holds the positions, the channel map and the mounting. `acoustics` computes steering vectors and noise
coherences from them, on the azimuths of `grid`. `prior` weights and excludes directions. A measured `steering_table`
corrects the free-field model where a head or a body shadows the microphones.

Literature: Van Trees, "Optimum Array Processing", 2002.
"""
