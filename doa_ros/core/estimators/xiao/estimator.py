"""EM clustering of eigenvectors, after Xiao, Zhao, Nguyen, Jones, Chng and Li."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.base import Estimate, Estimator
from doa_ros.core.estimators.maps import LIVE_UPDATES, MAX_PROPOSALS, compute_prior_weights, normalize_map
from doa_ros.core.estimators.presence import PresenceTest, Proposals
from doa_ros.core.estimators.recording_blocks import concatenate_onsets, read_onsets
from doa_ros.core.estimators.xiao.clusters import Clusters, fit_clusters
from doa_ros.core.estimators.xiao.eigenvectors import EigenvectorExtractor, EigenvectorSettings
from doa_ros.core.estimators.xiao.initialization import ClusterInitializer, compute_log_likelihood_ratios
from doa_ros.core.fields import setting
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.results import Direction, Localization
from doa_ros.core.stream.hop import AnalysisBlock

MAX_RECORDING_BINS = 40_000
MAX_LIVE_BINS = 192
MIN_LIVE_WEIGHT = 0.1  # a bin is dropped when its weight has decayed to this
NATS = 4.0  # evidence per unit of log-likelihood ratio, which the low INITIAL_BETA understates
MIN_GAIN, MIN_LIVE_GAIN = 20.0, 2.0  # nats that a cluster must add to count


@dataclass(frozen=True)
class EigenEmSettings(EigenvectorSettings):
    PREFIX = "eigen_em."

    membership: str = setting("soft", "Bins are shared, or the winner takes all", choices=("soft", "winner"))
    beta: float = setting(50.0, "How sharply soft membership, and ψ, follow the agreement", "", 1, 500)
    iterations: int = setting(20, "The most iterations on a recording", "", 1, 1000)


class EigenvectorFeatures(NamedTuple):
    """The selected bins of one block."""

    scores: np.ndarray  # (n_bins, 2, n_azimuths) the agreement and the log-likelihood ratio
    weights: np.ndarray  # (n_bins,) the onsets' novelty
    turn: float  # rad, the array's rotation since the previous block


class EigenEm(Estimator):
    """On a stream, the recent bins are clustered anew every LIVE_UPDATES blocks, with one EM iteration."""

    Options = EigenEmSettings

    def __init__(self, model: ArrayModel, options: EigenEmSettings, max_bins: int = MAX_RECORDING_BINS):
        """`max_bins` limits the time-frequency bins of a recording that are clustered."""
        self.grid = model.make_azimuth_grid(options.step_deg)
        self._model, self._options, self._max_bins = model, options, max_bins
        self._beta = options.beta if options.membership == "soft" else None
        self._prior = compute_prior_weights(model, self.grid.azimuths)
        self._eigenvectors = EigenvectorExtractor(model, options, self.grid)
        self._presence = PresenceTest(model, self.grid)
        self._initializer = ClusterInitializer(self.grid, self._prior)
        self._recent_scores = np.zeros((0, 2, len(self.grid)), np.float32)  # as EigenvectorFeatures.scores
        self._weights = np.zeros(0, np.float32)
        self._clusters = self._fit_clusters(self._recent_scores[:, 0], [], 1)
        self._proposals, self._n_blocks = np.zeros(0), 0

    def _extract_features(self, blocks: Sequence[AnalysisBlock]) -> list[EigenvectorFeatures]:
        eigenvectors = self._eigenvectors.find_eigenvectors(*blocks)
        agreement = self._eigenvectors.compute_agreement(eigenvectors)
        scores = np.stack([agreement, compute_log_likelihood_ratios(agreement)], axis=1)
        return [
            EigenvectorFeatures(scores[start:end], eigenvectors.novelty[start:end], block.turn)
            for block, (start, end) in zip(blocks, pairwise(eigenvectors.get_block_edges(len(blocks))), strict=True)
        ]

    def process(self, blocks: Sequence[AnalysisBlock], wants_psi: bool) -> list[Estimate]:
        proposals, maps = [], []
        for features in self._extract_features(blocks):
            proposals.append(self._update_clusters(features))
            maps.append(self._compute_psi(self._clusters) if wants_psi else None)
        return list(map(Estimate, self._presence.process(blocks, proposals), maps))

    def _update_clusters(self, features: EigenvectorFeatures) -> Proposals:
        increment = self._update_recent_bins(features)
        self._n_blocks += 1
        if self._n_blocks % LIVE_UPDATES == 0:
            centres = self._initializer.select_by_gain(
                self._recent_scores[:, 1], self._weights, MAX_PROPOSALS, MIN_LIVE_GAIN
            )
            self._clusters = self._fit_clusters(self._recent_scores[:, 0], centres, 1)
            self._proposals = self._interpolate_azimuths(self._clusters)
        else:
            self._proposals = self._proposals - features.turn
        return Proposals(self._proposals, NATS * increment)

    def localize(self, recording: Recording, n_sources: int | None) -> Localization:
        clusters = self.cluster(recording, n_sources)
        azimuths = self._interpolate_azimuths(clusters)
        directions = tuple(
            map(Direction, azimuths[~self._model.prior.get_exclusion_mask(azimuths)][:n_sources].tolist())
        )
        return Localization(directions, self.grid.azimuths, self._compute_psi(clusters))

    def cluster(self, recording: Recording, n_sources: int | None) -> Clusters:
        """Return the clusters of `recording`, strongest first, including those that `localize` omits."""
        bins = concatenate_onsets(
            read_onsets(self._model, recording, self._eigenvectors.find_eigenvectors), self._max_bins
        )
        agreement = self._eigenvectors.compute_agreement(bins)
        supports = compute_log_likelihood_ratios(agreement)
        centres = self._initializer.select_by_gain(supports, bins.novelty, MAX_PROPOSALS, MIN_GAIN)
        if n_sources is not None:
            # Talkers beyond n_sources retain their clusters, so that their bins do not bias the others.
            centres = self._initializer.merge_centres(
                self._initializer.select_fixed_count(supports, bins.novelty, n_sources), centres
            )
        return self._fit_clusters(agreement, centres, self._options.iterations)

    def _update_recent_bins(self, features: EigenvectorFeatures) -> np.ndarray:
        """Decay and rotate the recent bins, and append this block's. Return its evidence, shape (n_azimuths,)."""
        self._weights *= self._options.retention
        retained, (scores, weights, turn) = np.flatnonzero(self._weights > MIN_LIVE_WEIGHT), features
        self._recent_scores = np.concatenate([self.grid.rotate_map(self._recent_scores[retained], turn), scores])[
            -MAX_LIVE_BINS:
        ]
        self._weights = np.concatenate([self._weights[retained], weights])[-MAX_LIVE_BINS:]
        return weights @ scores[:, 1]

    def _fit_clusters(self, agreement: np.ndarray, centres: list[int], iterations: int) -> Clusters:
        if not centres:
            return Clusters(np.zeros(0, int), np.zeros(0), np.zeros((0, len(self.grid))))
        return fit_clusters(agreement, np.array(centres), self._beta, iterations)

    def _interpolate_azimuths(self, clusters: Clusters) -> np.ndarray:
        """Return each cluster's azimuth in radians, interpolated between grid points."""
        return np.array([peak for row in clusters.auxiliary for peak in self.grid.find_peaks(row)[0][:1]])

    def _compute_psi(self, clusters: Clusters) -> np.ndarray:
        """Return ψ: the maximum over the clusters of exp(β · auxiliary function), scaled to the cluster's weight."""
        lobes = np.exp(self._options.beta * (clusters.auxiliary - clusters.auxiliary.max(1, keepdims=True)))
        return normalize_map((clusters.weights[:, None] * lobes).max(0, initial=0), self._prior)
