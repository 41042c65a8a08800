"""Acoustic echo cancellation in every microphone. The near-end signal passes linearly, so its phases are preserved.

`canceller.EchoCanceller` is the interface, and `result.EchoBlock` its output. For each block:

1. `playback` supplies the reference signal.
2. `tracker` runs the state machine of `state`, with the delay estimators of `delay` and the check of `validation`.
3. `model` passes the reference through `loudspeaker` (clock, non-linearity), `gain` (compression, gain control) and
   `adaptive_filter` (room), and adapts all three on the error. `path_change` speeds that up after a change.

The detector's network tells the residual echo from a visitor. `ducking` keeps a loud residual out of published audio.

Literature:

- Knapp and Carter, "The generalized correlation method for estimation of time delay", 1976: GCC-PHAT.
- Enzner and Vary, "Frequency-domain adaptive Kalman filter for acoustic echo control in hands-free telephones", 2006.
- Kuech, Mabande and Enzner, "State-space architecture of the partitioned-block-based acoustic echo controller", 2014.
- Stenger and Kellermann, "Adaptation of a memoryless preprocessor for nonlinear acoustic echo cancelling", 2000.
"""
