"""One 32 ms block of preprocessed audio, as direction estimators and separators receive it."""

from typing import NamedTuple

import numpy as np

MAX_BATCH_BLOCKS = 16  # blocks that are analysed in one batch; more would not fit the CPU's cache


class EchoObservation(NamedTuple):
    """The echo canceller's signals for one block, available during and just after playback."""

    estimate: np.ndarray | None  # (n_mics, 512) float32, the echo estimate that was subtracted
    reference: np.ndarray  # (512,) float32 playback, up to 30 ms ahead of its echo once the delay is locked
    is_delay_locked: bool


class AnalysisBlock(NamedTuple):
    """32 ms of audio from the working microphones, as samples and as two STFT frames.

    An estimator or separator that needs another frame size runs its own Stft on `samples`.
    """

    start_sample: int  # counted at 16 kHz from the start of the input
    samples: np.ndarray  # (n_mics, 512) float32
    spectra: np.ndarray  # (2 frames, n_mics, 257 bins) complex64, from Stft with its default sizes
    turn: float  # radians that the array has turned counter-clockwise since the previous block
    echo: EchoObservation | None = None
