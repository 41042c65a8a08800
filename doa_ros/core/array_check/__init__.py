"""Detection of wiring and geometry faults in a speech recording, and correction of the array's description.

`check` runs the steps on each `clip`. `channels` and `wiring` find the raw microphone channels, `layout` and `shape`
their order and the array's scale, `mounting` its yaw and mirroring, and `levels` the gains.
"""
