"""From audio of any block size and rate to the blocks that the estimators analyse.

`preprocessor.Preprocessor` is the one path, for streams and for a whole `recording` alike:

1. `faults` validates each input block, and `wraparound` repairs integer overflow.
2. The block is resampled to 16 kHz, cut into blocks of 512 samples, and stamped.
3. `mute` gates it, and `echo` subtracts the robot's own voice.
4. `equalizer` applies the gains of `gain_estimator`, and excludes the microphones that `channel_faults`, `duplicates`
   or `clock_drift` report.

`segments` gives a recording as spectra.

Literature: Tashev, "Gain self-calibration procedure for microphone arrays", ICME 2004; Vinck and others, "The pairwise
phase consistency", NeuroImage 2010, for the unbiased coherence.
"""
