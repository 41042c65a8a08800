"""Audio input, with its capture times and the array's poses.

`block`, `resample` and `stft` convert any input to updates (blocks of 32 ms: 512 samples at 16 kHz), and `hop` holds
one update. `timeline` maps samples to capture times. `poses` and `transforms` give the array's pose. `commands` orders
commands by capture time.
"""
