"""Runs the network on a stream: from blocks of audio to each cell's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.onset_mixture.echo_features import EchoAnalyzer, extract_echo_features
from doa_ros.core.estimators.onset_mixture.layout import BIN_COUNT, CELL_RAD
from doa_ros.core.estimators.onset_mixture.network import Network, load_weights
from doa_ros.core.estimators.onset_mixture.onset_features import (
    BINS,
    PowerHistory,
    PowerTracker,
    extract_onset_features,
)
from doa_ros.core.estimators.onset_mixture.spatial_features import (
    BandLikelihood,
    SpatialFeatures,
    compute_geometry_features,
)
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.hop import AnalysisBlock


@dataclass(frozen=True)
class WakeParameters:
    """The network runs only while the spectrum changes, so that a quiet room or a steady fan costs next to nothing."""

    group_bins: int = 16
    min_rise: float = 1.1  # nepers of one group's mean log power over its background, which wake the network
    timeout_s: float = 1.0


class CellScores(NamedTuple):
    """The network's results for the blocks on which it ran. `n_blocks` counts only those."""

    block_indices: list[int]  # into the blocks that were given
    outputs: np.ndarray  # (len(Output), n_blocks, n_cells)
    onset_weights: np.ndarray  # (n_blocks, n_bands)
    onset_bins: np.ndarray  # (n_blocks, n_bands)
    spatial: SpatialFeatures


class CellScorer:
    """The one speech decision: for each cell of azimuth, a talker, another sound or nothing."""

    def __init__(self, model: ArrayModel, parameters: WakeParameters | None = None):
        self._parameters = parameters = parameters or WakeParameters()
        self.likelihood = BandLikelihood(model)
        self._power_tracker, self._echo_analyzer = PowerTracker(), EchoAnalyzer(model.n_mics)
        self._network = Network(load_weights(), compute_geometry_features(model.positions))
        groups = np.eye(BIN_COUNT // parameters.group_bins, dtype=np.float32)
        self._group_average = groups.repeat(parameters.group_bins, 0) / parameters.group_bins
        self._awake_s = parameters.timeout_s  # a stream may begin in mid-speech, when nothing has risen yet
        self._unapplied_turn = 0.0

    def process(self, blocks: Sequence[AnalysisBlock]) -> CellScores | None:
        """Return None if the network slept through all of `blocks`."""
        spectra = np.array([block.spectra[:, :, BINS] for block in blocks])
        history = self._power_tracker.process(spectra)
        echo = self._echo_analyzer.process([block.echo for block in blocks])
        indices, shifts = self._schedule_blocks(history, blocks)
        if not indices:
            return None
        if len(indices) < len(blocks):
            spectra, history, echo = (
                spectra[indices],
                history.select_blocks(indices),
                echo and echo.select_blocks(indices),
            )
        onsets, bands, spectral = extract_onset_features(spectra, history)
        spatial = self.likelihood.extract_features(onsets)
        echo_bands = None
        if echo:
            echo_bands, echo_spectral = extract_echo_features(echo, history.log_power, onsets)
            spectral = np.concatenate([spectral, echo_spectral])
        outputs, onset_weights = self._network.process(spectral, bands, spatial, echo_bands, shifts)
        return CellScores(indices, outputs, onset_weights, onsets.bins, spatial)

    def _schedule_blocks(self, history: PowerHistory, blocks: Sequence[AnalysisBlock]) -> tuple[list[int], list[int]]:
        """Return the blocks on which the network runs, and the cells by which the scene has turned before each."""
        rises = ((history.log_power - history.background).sum(1) @ self._group_average).max(1) / 2
        indices, shifts = [], []
        for index, (rise, block) in enumerate(zip(rises.tolist(), blocks, strict=True)):
            self._awake_s = self._parameters.timeout_s if rise > self._parameters.min_rise else self._awake_s - UPDATE_S
            self._unapplied_turn += block.turn
            if self._awake_s > 0:
                indices.append(index)
                shifts.append(-round(self._unapplied_turn / CELL_RAD))
                self._unapplied_turn += shifts[-1] * CELL_RAD
        return indices, shifts
