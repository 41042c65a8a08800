"""Select the time-frequency bins at sound onsets, where the direct path dominates reverberation and noise."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.stream.hop import MAX_BATCH_BLOCKS, AnalysisBlock
from doa_ros.core.stream.stft import FRAME_SIZE

LOW_HZ, HIGH_HZ = 300.0, 7000.0
PEAK_DECAY = np.float32(0.8)  # per frame; reverberation stays below the decaying peak
BACKGROUND_FRAMES = 16  # the time constant of each bin's mean power
BACKGROUND_MARGIN = 1.5
PAST_FRAMES = 24  # the history for the novelty test
# A power ratio that a stationary point source reaches in one bin of thousands.
NOVELTY_THRESHOLD, NOVELTY_THRESHOLD_PER_MIC = 9.0, 0.55
WARMUP_BLOCKS = 3
# A bin's rise is its power over its threshold. Its weight is rise / TYPICAL_RISE, clipped to RISE_WEIGHTS.
TYPICAL_RISE, RISE_WEIGHTS = 5.0, (0.3, 2.0)
POWER_FLOOR = 1e-20


class Onsets(NamedTuple):
    """The selected bins of consecutive frames, in time order. Selection and novelty are independent of input gain."""

    frames: np.ndarray  # (n_onsets,) indices into the spectra given
    bins: np.ndarray  # (n_onsets,) counted from the start of the band
    vectors: np.ndarray  # (n_onsets, n_mics) complex64
    novelty: np.ndarray  # (n_onsets,) float32 weight: 0 for stationary noise, up to 2 for a steep rise

    def select_indices(self, index: np.ndarray) -> "Onsets":
        """Return the onsets that `index`, an integer array or a boolean mask, selects."""
        return Onsets(self.frames[index], self.bins[index], self.vectors[index], self.novelty[index])

    def get_block_edges(self, n_blocks: int) -> list[int]:
        """Return the offset of the first onset of each of `n_blocks` blocks, followed by the end offset."""
        return self.frames.searchsorted(range(0, 2 * n_blocks + 1, 2)).tolist()

    def split_by_block(self, n_blocks: int) -> list["Onsets"]:
        """Return the onsets of each of `n_blocks` blocks, with `frames` counted from the block's start."""
        if n_blocks == 1:
            return [self]
        (_, bins, vectors, novelty), edges, frames = self, self.get_block_edges(n_blocks), self.frames & 1
        return [
            Onsets(frames[start:end], bins[start:end], vectors[start:end], novelty[start:end])
            for start, end in itertools.pairwise(edges)
        ]


def get_onset_band(model: ArrayModel) -> slice:
    """Return the slice of STFT bins in which onsets are selected."""
    return model.get_band_bins(FRAME_SIZE, LOW_HZ, HIGH_HZ)


def compute_matches(onsets: Onsets, templates: np.ndarray) -> np.ndarray:
    """Return (n_onsets, n_directions) |gᵀz|² of each onset z, for (n_bins, n_directions, n_mics) `templates` g."""
    if len(onsets.bins) <= 2 * MAX_BATCH_BLOCKS * len(templates):
        matches = np.abs((templates.take(onsets.bins, 0) @ onsets.vectors[:, :, None])[:, :, 0])
    else:  # more than a stream's batch: gathering a template per onset would take far more memory
        matches = np.empty((len(onsets.bins), templates.shape[1]), np.float32)
        order = np.argsort(onsets.bins.astype(np.int16), kind="stable")
        vectors = onsets.vectors.take(order, 0)
        ends = np.bincount(onsets.bins, minlength=len(templates)).cumsum().tolist()
        for template, start, end in zip(templates.swapaxes(1, 2), [0, *ends], ends, strict=False):
            matches[order[start:end]] = np.abs(vectors[start:end] @ template)
    return np.square(matches, out=matches)


class OnsetFinder:
    """Selects bins whose power exceeds both their decaying peak and their running mean.

    An onset is novel if its power far exceeds that of the bin's recent frames, projected onto the onset's own vector.
    One threshold thus serves diffuse and directional noise, and a loud talker masks little of a quiet one.
    """

    def __init__(self, model: ArrayModel):
        self._band = get_onset_band(model)
        n_bins = self._band.stop - self._band.start
        self._novelty_threshold = NOVELTY_THRESHOLD + NOVELTY_THRESHOLD_PER_MIC * model.n_mics
        self._peak = np.zeros(n_bins, np.float32)
        self._background = np.zeros(n_bins, np.float32)  # times BACKGROUND_MARGIN
        self._n_blocks = 0
        # One row per bin, so that its history is contiguous. When the rows are full, the history moves to the front.
        self._frames = np.zeros((n_bins, 2 * PAST_FRAMES + 2 * MAX_BATCH_BLOCKS, model.n_mics), np.complex64)
        self._end = PAST_FRAMES
        flat = self._frames.reshape(-1)
        self._history_windows = sliding_window_view(flat, PAST_FRAMES * model.n_mics)[:: model.n_mics]

    def find_onsets(self, *blocks: AnalysisBlock) -> Onsets:
        """Return the onsets of the next 1 to MAX_BATCH_BLOCKS `blocks`. The batching does not affect them."""
        spectra = np.concatenate([block.spectra[:, :, self._band] for block in blocks])
        parts = spectra.view(np.float32)
        power = np.einsum("tmk,tmk->tk", parts, parts)
        power = power[:, ::2] + power[:, 1::2] + POWER_FLOOR  # the floor prevents slow subnormal numbers
        n_before, first = self._n_blocks, self._append_frames(spectra)
        rise = power / self._update_thresholds(power)
        index = (rise > 1).ravel().nonzero()[0]
        frames, bins = np.divmod(index, power.shape[1])
        offsets = bins * self._frames.shape[1] + (frames + first)
        vectors = self._frames.reshape(-1, spectra.shape[1]).take(offsets, 0)

        # The history excludes the onset's block, whose two frames overlap.
        histories = self._history_windows[(offsets & -2) - PAST_FRAMES].reshape(
            len(offsets), PAST_FRAMES, spectra.shape[1]
        )
        projections = (histories @ (vectors.conj() * (1 / power.take(index))[:, None])[:, :, None]).view(np.float32)
        past_power_ratio = np.einsum("ntp,ntp->n", projections, projections) * (
            self._novelty_threshold / PAST_FRAMES
        )  # 1 at the threshold
        if 2 * n_before <= PAST_FRAMES:  # the history is incomplete, and its first frame is half zeros
            past_power_ratio *= PAST_FRAMES / np.minimum(2 * n_before + (frames & -2) - 1, PAST_FRAMES).astype(
                np.float32
            )
        novelty = np.minimum(np.maximum(3 - 3 * past_power_ratio, 0), 1)
        novelty *= np.minimum(np.maximum(rise.take(index) * (1 / TYPICAL_RISE), RISE_WEIGHTS[0]), RISE_WEIGHTS[1])
        return Onsets(frames, bins, vectors, novelty)

    def _append_frames(self, spectra: np.ndarray) -> int:
        """Store `spectra`, shape (n_frames, n_mics, n_bins), and return the buffer index of the first frame."""
        if self._end + len(spectra) > self._frames.shape[1]:
            self._frames[:, :PAST_FRAMES] = self._frames[:, self._end - PAST_FRAMES : self._end]
            self._end = PAST_FRAMES
        first, self._end = self._end, self._end + len(spectra)
        self._frames[:, first : self._end] = spectra.transpose(2, 0, 1)
        return first

    def _update_thresholds(self, power: np.ndarray) -> np.ndarray:
        """Advance the peak and background estimates by `power`, (n_frames, n_bins), and return its thresholds."""
        thresholds, peak = np.empty_like(power), self._peak
        for frame, decayed_peak in zip(power, thresholds, strict=True):
            np.maximum(np.multiply(peak, PEAK_DECAY, decayed_peak), frame, out=peak)
        sums = (power[::2] + power[1::2]) * BACKGROUND_MARGIN
        backgrounds = np.empty((len(sums) + 1, power.shape[1]), np.float32)  # before each block, and at the end
        backgrounds[0], n_before = self._background, self._n_blocks
        self._n_blocks += len(sums)
        rates = 1 / np.minimum(2 * np.arange(n_before + 1, self._n_blocks + 1, dtype=np.float32), BACKGROUND_FRAMES)
        sums *= rates[:, None]
        for before, decay, added, after in zip(backgrounds, 1 - 2 * rates, sums, backgrounds[1:], strict=False):
            np.add(np.multiply(before, decay, after), added, after)
        self._background = backgrounds[-1]
        backgrounds[: min(max(WARMUP_BLOCKS - n_before, 0), len(sums))] = np.inf
        block_thresholds = thresholds.reshape(len(sums), 2, -1)
        np.maximum(block_thresholds, backgrounds[:-1, None], out=block_thresholds)
        return thresholds
