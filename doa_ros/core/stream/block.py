"""The input audio type, and the pipeline's sample rate and update size."""

from dataclasses import dataclass

import numpy as np

RATE = 16000  # Hz; everything is processed at this rate
UPDATE_SAMPLES = 512
UPDATE_S = UPDATE_SAMPLES / RATE
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 8000, 96000
MAX_AMPLITUDE = 1e6  # far above any audio format's range, and below float32 overflow of powers
NONFINITE_SEGMENT_SAMPLES = 2048


@dataclass(frozen=True)
class AudioBlock:
    """Any number of consecutive samples of a stream."""

    samples: np.ndarray  # (n_samples, n_channels) float32, full scale ±1
    sample_rate: int  # Hz
    stamp_ns: int | None = None  # capture time of the first sample; None continues the stream

    @property
    def duration_ns(self) -> int:
        return len(self.samples) * 1_000_000_000 // self.sample_rate


def zero_nonfinite_samples(samples: np.ndarray) -> np.ndarray:
    """Return `samples` (n_samples, n_channels) with zeros around values that are non-finite or beyond MAX_AMPLITUDE.

    Each affected segment of NONFINITE_SEGMENT_SAMPLES is zeroed in a copy, so that later audio keeps its timing. Valid
    input is returned without a copy.
    """
    if np.abs(samples).max(initial=0) < MAX_AMPLITUDE:
        return samples
    segment_indices = np.arange(len(samples)) // NONFINITE_SEGMENT_SAMPLES
    return np.where(
        np.isin(segment_indices, segment_indices[~(np.abs(samples) < MAX_AMPLITUDE).all(1)])[:, None], 0, samples
    )
