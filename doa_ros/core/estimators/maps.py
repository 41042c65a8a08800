"""Estimators that accumulate evidence on an azimuth grid and report its peaks."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.array.grid import AzimuthGrid
from doa_ros.core.estimators.base import Estimate, Estimator
from doa_ros.core.estimators.onset_mixture.batch.localizer import BatchLocalizer
from doa_ros.core.estimators.onset_mixture.scorer import CellScorer
from doa_ros.core.estimators.presence import PresenceTest, Proposals
from doa_ros.core.estimators.recording_blocks import read_analysis_blocks
from doa_ros.core.estimators.settings import EstimatorSettings
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.results import Direction, Localization
from doa_ros.core.stream.hop import AnalysisBlock
from doa_ros.core.stream.stft import FRAME_SIZE, get_bin_frequencies

LIVE_UPDATES = 2  # blocks between two fits of a published model on a stream
MAX_PROPOSALS = 8
MIN_PROPOSAL_HEIGHT = 0.1  # relative to the highest peak
TALKER_SPREAD_RAD = math.radians(12)  # the angular spread of a talker near the array or a wall
POOLING_DEG = 4.0  # standard deviation of the window that pools a peak's evidence
EPSILON = 1e-12  # smaller map values count as zero


def compute_prior_weights(model: ArrayModel, azimuths: np.ndarray) -> np.ndarray:
    """Return the spatial prior's weight at each of `azimuths` (radians). It is 0 in excluded sectors."""
    return model.prior.get_prior_weights(azimuths) * ~model.prior.get_exclusion_mask(azimuths)


def normalize_map(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the direction map: `values` times the prior `weights`, both (n_azimuths,), normalised to sum to 1.

    If `values` are all zero, the result is the normalised prior.
    """
    psi = (values + EPSILON) * np.maximum(weights, EPSILON)
    return psi / psi.sum()


def compute_plane_wave_templates(model: ArrayModel, freqs: np.ndarray, grid: AzimuthGrid) -> np.ndarray:
    """Return conjugated unit-norm steering vectors at `freqs` (Hz), shape (n_bins, n_azimuths, n_mics)."""
    steering = model.steering(freqs, grid.azimuths)
    return steering.conj() / np.maximum(np.linalg.norm(steering, axis=-1, keepdims=True), EPSILON)


class SteeredBand:
    """The STFT bins from `options.low_hz` to `options.high_hz`, with their steering vectors.

    `templates` holds those vectors, conjugated and of unit norm, shape (n_bins, n_azimuths, n_mics).
    """

    def __init__(self, model: ArrayModel, options: EstimatorSettings, grid: AzimuthGrid):
        self._band = model.get_band_bins(FRAME_SIZE, options.low_hz, options.high_hz)
        self.templates = compute_plane_wave_templates(model, get_bin_frequencies(FRAME_SIZE)[self._band], grid)

    def extract_spectra(self, block: AnalysisBlock) -> np.ndarray:
        """Return the band's spectra with echo-dominated bins zeroed, shape (n_bins, n_mics, 2 frames)."""
        return block.spectra[:, :, self._band].T


def make_smoothing_matrix(grid: AzimuthGrid, sigma_deg: float) -> np.ndarray:
    """Return a Gaussian smoothing matrix, shape (n_azimuths, n_azimuths).

    Rows are not renormalised at the ends of a linear array's half circle, because the end points already collect every
    bin whose phase differences exceed those of end-fire.
    """
    distance_deg = np.degrees(wrap_angle(grid.azimuths[:, None] - grid.azimuths))
    weights = np.exp(-0.5 * (distance_deg / max(sigma_deg, 1e-3)) ** 2)
    return np.where(weights > EPSILON, weights / weights.sum(1).max(), 0)


class MapEstimator(Estimator):
    """Base class of estimators that accumulate evidence per azimuth in a map, and report its peaks.

    The map decays exponentially on a stream, and is the sum over all blocks on a recording.
    """

    NATS: ClassVar[float]  # evidence per unit of the map
    IS_COUNTS: ClassVar[bool] = True  # the map is a histogram of bins, so a finer grid has lower peaks

    def __init__(self, model: ArrayModel, options: EstimatorSettings, smoothing_deg: float = 0.0):
        self.grid = model.make_azimuth_grid(options.step_deg)
        self._model, self._retention = model, options.retention
        self._weights = compute_prior_weights(model, self.grid.azimuths)
        self._map, self._azimuths = np.zeros(len(self.grid)), np.zeros(0)
        self._smoothing = make_smoothing_matrix(self.grid, smoothing_deg)
        self._pooling = (
            self.NATS
            * make_smoothing_matrix(self.grid, POOLING_DEG)
            * (POOLING_DEG / options.step_deg) ** self.IS_COUNTS
        )
        self._presence = PresenceTest(model, self.grid)

    @abstractmethod
    def _compute_evidence(self, block: AnalysisBlock) -> np.ndarray:
        """Return the contribution of `block` to the map, shape (n_azimuths,)."""

    def _compute_recording_map(self, recording: Recording) -> np.ndarray:
        return sum(map(self._compute_evidence, read_analysis_blocks(self._model, recording)), np.zeros(len(self.grid)))

    def process(self, blocks: Sequence[AnalysisBlock], wants_psi: bool) -> list[Estimate]:
        proposals, maps = [], []
        for block in blocks:
            proposals.append(self._update_map(block))
            maps.append(normalize_map(self._map, self._weights) if wants_psi else None)
        return list(map(Estimate, self._presence.process(blocks, proposals), maps))

    def _update_map(self, block: AnalysisBlock) -> Proposals:
        self._map = self._retention * self.grid.rotate_map(self._map, block.turn)
        increment = self._compute_evidence(block)
        self._map += increment
        self._map[self._map < EPSILON] = 0
        if (recent_evidence := self._get_recent_evidence(increment)) is None:
            self._azimuths = self._azimuths - block.turn
            return Proposals(self._azimuths, None)
        self._azimuths = self._find_peaks(
            self._map, self._model.prior.get_prior_weights, MAX_PROPOSALS, MIN_PROPOSAL_HEIGHT
        )
        return Proposals(self._azimuths, self._pooling @ recent_evidence)

    def _get_recent_evidence(self, increment: np.ndarray) -> np.ndarray | None:
        """Return the evidence for this block's presence test, given the map's `increment`. None skips the test."""
        return increment

    def localize(self, recording: Recording, n_sources: int | None) -> Localization:
        values = self._compute_recording_map(recording)
        azimuths = (
            self._select_speech_peaks(values, recording)
            if n_sources is None
            else self._select_strongest_peaks(values, n_sources)
        )
        directions = tuple(map(Direction, azimuths.tolist()))
        return Localization(directions, self.grid.azimuths, normalize_map(values, self._weights))

    def _select_speech_peaks(self, values: np.ndarray, recording: Recording) -> np.ndarray:
        """Return the azimuths of those peaks of the map `values` at which the default estimator finds a talker."""
        peaks = self._select_strongest_peaks(values, 2 * MAX_PROPOSALS)
        is_selected = np.zeros(len(peaks), bool)
        for talker in BatchLocalizer(self._model, CellScorer(self._model)).find_talkers(recording, None):
            is_selected[
                np.flatnonzero(~is_selected & (np.abs(wrap_angle(peaks - talker.azimuth)) < TALKER_SPREAD_RAD))[:1]
            ] = True
        return peaks[is_selected]

    def _select_strongest_peaks(self, values: np.ndarray, count: int) -> np.ndarray:
        """Return the azimuths of up to `count` peaks of the map `values`, outside the excluded sectors."""
        azimuths = self._find_peaks(values, partial(compute_prior_weights, self._model), count)
        return azimuths[~self._model.prior.get_exclusion_mask(azimuths)]

    def _find_peaks(
        self,
        values: np.ndarray,
        weights: Callable[[np.ndarray], np.ndarray],
        count: int,
        min_relative_height: float = 0.0,
    ) -> np.ndarray:
        """Return the azimuths of up to `count` peaks. `weights(azimuths)` affects their rank, not their location."""
        azimuths, heights = self.grid.find_peaks(self._smoothing @ values)
        heights = heights * weights(azimuths)
        order = np.argsort(-heights, kind="stable")[:count]
        return azimuths[order[heights[order] > min_relative_height * heights.max(initial=0)]]
