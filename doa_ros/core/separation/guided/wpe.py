"""Dereverberation by weighted prediction error (WPE): subtract from each frame its linear prediction from the past."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.preprocessing.segments import read_segment_spectra, resynthesize_segments
from doa_ros.core.separation.guided.hermitian import CHUNK_VALUES, POWER_FLOOR, compute_squared_norm, compute_trace
from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES, AudioBlock
from doa_ros.core.stream.stft import get_bin_frequencies

FRAME_SIZE, FRAME_HOP = 768, 256
FRAMES_PER_UPDATE = UPDATE_SAMPLES // FRAME_HOP
WPE_BINS = int((get_bin_frequencies(FRAME_SIZE) <= 3500).sum())  # higher bins have little late reverberation
PREDICTION_DELAY = 2  # frames; a delay of 1 would predict the direct speech too
PREDICTORS_PER_BIN, MAX_TAPS = 24, 8  # the predictors are microphones times taps
LOADING = 1e-4  # the diagonal loading of the normal equations, relative to their mean diagonal
MIN_VARIANCE_RATIO = 1e-2  # the floor of a frame's variance, relative to the power of the frame and its taps
MIN_FIT_INTERVAL_FRAMES, TIME_CONSTANT_FRAMES = 24, 300  # online: between two fits, and of the statistics' decay
SEGMENT_S = 6.0
MIN_PREDICTABLE_FRACTION = 0.02  # of a recording's power; below it, WPE distorts more than it removes
VOWEL_BINS = slice(5, 48)  # 100 to 1000 Hz, where that fraction is measured, since noise dominates elsewhere


def stack_lagged_frames(frames: np.ndarray, n_taps: int, n_context_frames: int) -> np.ndarray:
    """Concatenate each frame's taps, the oldest first, and the frame itself.

    `frames` has shape (n_bins, n_context_frames + n_new, n_mics), and the result (n_bins, n_new, (n_taps + 1)·n_mics).
    """
    lags = _get_lag_indices(frames.shape[1], n_taps, n_context_frames)
    return np.ascontiguousarray(frames).take(lags, axis=1).reshape(len(frames), len(lags), -1)


@lru_cache(maxsize=32)
def _get_lag_indices(n_frames: int, n_taps: int, n_context_frames: int) -> np.ndarray:
    return np.arange(n_frames - n_context_frames)[:, None] + np.r_[:n_taps, n_context_frames]


class Wpe:
    """A multichannel linear prediction filter for the lowest WPE_BINS bins of an STFT of FRAME_SIZE and FRAME_HOP.

    `frames` have shape (n_bins, n_context_frames + n_new, n_mics). The leading context frames only predict the others.
    """

    def __init__(self, n_mics: int):
        self._n_taps = min(max(round(PREDICTORS_PER_BIN / n_mics), 2), MAX_TAPS)
        self.n_context_frames = PREDICTION_DELAY + self._n_taps - 1
        size = self._n_taps * n_mics
        self.prediction = np.zeros((WPE_BINS, size, n_mics), np.complex64)  # the oldest tap first
        self._normal_equations = np.zeros((WPE_BINS, size, size + n_mics), np.complex64)  # [A | b]
        self._n_observations = 0.0  # time-frequency bins, excluding digital silence
        self._n_unfitted = 0  # frames accumulated since the last fit

    def process(self, frames: np.ndarray, should_adapt: bool) -> np.ndarray:
        """Dereverberate the next `frames` of a stream. If `should_adapt`, accumulate them and refit when due."""
        dereverberated = self.dereverberate_frames(frames, accumulate=should_adapt)
        if self._n_unfitted >= MIN_FIT_INTERVAL_FRAMES:
            decay = math.exp(-self._n_unfitted / TIME_CONSTANT_FRAMES)
            self.fit()
            self._normal_equations *= decay
        return dereverberated

    def dereverberate_frames(self, frames: np.ndarray, accumulate: bool = False) -> np.ndarray:
        """Return the prediction error of the new frames, shape (WPE_BINS, n_new, n_mics).

        If `accumulate`, the frames are added to the normal equations, weighted by the inverse of that error's power.
        """
        n_frames, size = frames.shape[1] - self.n_context_frames, self.prediction.shape[1]
        dereverberated = np.empty((WPE_BINS, n_frames, frames.shape[2]), np.complex64)
        chunk_size = max(CHUNK_VALUES // (n_frames * size), 1)
        for bins in (slice(index, min(index + chunk_size, WPE_BINS)) for index in range(0, WPE_BINS, chunk_size)):
            stacked = stack_lagged_frames(frames[bins], self._n_taps, self.n_context_frames)
            past = stacked[..., :size]
            np.subtract(stacked[..., size:], past @ self.prediction[bins], out=dereverberated[bins])
            if accumulate:
                output_power = compute_squared_norm(dereverberated[bins])
                weights = 1 / (output_power + MIN_VARIANCE_RATIO * compute_squared_norm(stacked) + POWER_FLOOR)
                self._n_observations += float(np.vdot(weights, output_power))
                weighted = past.conj()
                weighted.view(np.float32)[:] *= weights
                self._normal_equations[bins] += weighted.swapaxes(1, 2) @ stacked
        self._n_unfitted += n_frames * accumulate
        return dereverberated

    def fit(self) -> None:
        """Solve the normal equations for `prediction`."""
        self.prediction, self._n_unfitted = self._solve_filter(self.prediction.shape[1]), 0

    def get_predictable_fraction(self) -> float:
        """Return the fraction of the power that non-overlapping past frames predict, corrected for overfitting."""
        _, size, n_mics = self.prediction.shape
        n_early = size - n_mics
        explained = np.einsum(
            "fpm,fpm->f", self._normal_equations[:, :n_early, size:].conj(), self._solve_filter(n_early)
        ).real
        return float(np.mean(explained[VOWEL_BINS] - n_early) * WPE_BINS / (self._n_observations + 1))

    def decay_statistics(self, decay: np.ndarray) -> None:
        """Scale the statistics and the filter by `decay`, shape (n_bins,), after the room responses have changed."""
        self._normal_equations *= decay[:WPE_BINS, None, None]
        self.prediction *= decay[:WPE_BINS, None, None]

    def _solve_filter(self, size: int) -> np.ndarray:
        """Return the least-squares filter on the oldest `size` predictors, shape (WPE_BINS, size, n_mics)."""
        left, right = (
            self._normal_equations[:, :size, :size],
            self._normal_equations[:, :size, self.prediction.shape[1] :],
        )
        return np.linalg.solve(
            left + (LOADING / size * compute_trace(left) + 1e-6) * np.eye(size, dtype=np.float32), right
        )


def dereverberate_recording(recording: Recording) -> Recording | None:
    """Return `recording` without its late reverberation, or None if it has too little to remove."""
    wpe = Wpe(len(recording.mics))

    def create_context_buffer() -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that puts the previous segment's last frames before each (n_frames, n_mics, n_bins) one."""
        frames = np.zeros((wpe.n_context_frames, len(recording.mics), WPE_BINS), np.complex64)

        def add_context(spectra: np.ndarray) -> np.ndarray:
            nonlocal frames
            frames = np.concatenate([frames[-wpe.n_context_frames :], spectra[..., :WPE_BINS]])
            return frames.transpose(2, 0, 1)

        return add_context

    # Each segment is weighted with the filter from the earlier ones, which saves a second pass.
    add_context = create_context_buffer()
    for index, (spectra, _) in enumerate(read_segment_spectra(recording, FRAME_SIZE, FRAME_HOP, SEGMENT_S)):
        wpe.dereverberate_frames(add_context(spectra), accumulate=True)
        if index.bit_count() <= 1:  # after 1, 2, 3, 5, 9 ... segments
            wpe.fit()
    if wpe.get_predictable_fraction() < MIN_PREDICTABLE_FRACTION:
        return None
    wpe.fit()

    def read_blocks() -> Iterator[AudioBlock]:
        add_context = create_context_buffer()

        def dereverberate_segment(spectra: np.ndarray) -> np.ndarray:
            spectra[..., :WPE_BINS] = wpe.dereverberate_frames(add_context(spectra)).transpose(1, 2, 0)
            return spectra

        for audio in resynthesize_segments(recording, FRAME_SIZE, FRAME_HOP, SEGMENT_S, dereverberate_segment):
            samples = np.zeros((audio.shape[1], recording.array.n_mics), np.float32)
            samples[:, recording.mics] = audio.T
            yield AudioBlock(samples, RATE)

    array = replace(recording.array, channels=(), stream_channels=0, playback_channels=())
    return Recording(read_blocks, array, recording.mics)
