"""The signal processing, on numpy and scipy alone. docs/architecture.md draws its data flow.

`pipeline` runs a stream through `preprocessing`, an estimator, `tracking`, `speech` and `voices`. `offline` does
the same for a whole recording.

A block is 512 samples (32 ms at 16 kHz), and an update is one block's result. A track is listed while updates include
it. A voice is a segment of one talker's separated audio. ψ (psi) is a probability distribution over azimuth.
"""
