"""The estimators of Laufer and Gannot: the peaks of the mixture weights ψ, fitted by variational EM or by plain EM."""

from typing import ClassVar

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.laufer_gannot.base import GaussianMixture
from doa_ros.core.estimators.laufer_gannot.beams import BeamformerBank, SufficientStatistics, compute_noise_whitener
from doa_ros.core.estimators.laufer_gannot.deterministic import DeterministicMixture
from doa_ros.core.estimators.laufer_gannot.settings import EmSettings, MixtureSettings, VemSettings
from doa_ros.core.estimators.laufer_gannot.variational import VariationalMixture
from doa_ros.core.estimators.maps import LIVE_UPDATES, MapEstimator, make_smoothing_matrix
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.preprocessing.segments import read_segment_spectra
from doa_ros.core.stream.hop import AnalysisBlock
from doa_ros.core.stream.stft import Stft, get_bin_frequencies

# On a stream, the map is smoothed before it becomes the next prior, since leading candidates win ever more bins.
PRIOR_BLUR_DEG = 8.0  # lets an estimate move away from its first direction
UNIFORM_PRIOR_WEIGHT = 3.0  # of a uniform term, relative to the map's mean; lets a new talker appear


class MixtureEstimator(MapEstimator):
    """The map is each candidate's summed responsibility.

    On a stream, the map and the noise posterior are the prior of the next fit.
    """

    Mixture: ClassVar[type[GaussianMixture]]
    NATS = 4.0

    def __init__(self, model: ArrayModel, options: MixtureSettings):
        super().__init__(model, options, options.smoothing_deg)
        self._options = options
        self._band = model.get_band_bins(options.frame_size, options.low_hz, options.high_hz)
        freqs = get_bin_frequencies(options.frame_size)[self._band]
        self._beams = BeamformerBank(
            model.steering(freqs, self.grid.azimuths), compute_noise_whitener(model, freqs, options)
        )
        self._prior_blur = make_smoothing_matrix(self.grid, PRIOR_BLUR_DEG)
        self._stft = Stft(model.n_mics, options.frame_size, options.frame_size // 2)
        self._pending_spectra: list[np.ndarray] = []
        self._past = self._no_statistics = SufficientStatistics.create_empty(len(self.grid), len(freqs))

    def _compute_evidence(self, block: AnalysisBlock) -> np.ndarray:
        """Return the new responsibilities per azimuth. To halve the cost, two updates are fitted together."""
        self._pending_spectra.append(self._stft.push(block.samples))
        if len(self._pending_spectra) < LIVE_UPDATES:
            return self._no_statistics.counts
        spectra, self._pending_spectra = np.concatenate(self._pending_spectra), []
        counts = self._prior_blur @ self._map + UNIFORM_PRIOR_WEIGHT * self._map.mean()
        past = self._past.apply_decay(self._retention**LIVE_UPDATES)._replace(counts=counts)
        mixture = self._fit_mixture(spectra, past, self._options.live_iterations)
        if mixture is None:
            return self._no_statistics.counts
        self._past = mixture.statistics
        return mixture.statistics.counts - past.counts

    def _get_recent_evidence(self, increment: np.ndarray) -> np.ndarray | None:
        return None if self._pending_spectra else LIVE_UPDATES * increment

    def _compute_recording_map(self, recording: Recording) -> np.ndarray:
        options = self._options
        recording_segments = read_segment_spectra(recording, options.frame_size, options.frame_hop, options.segment_s)
        fits = (
            self._fit_mixture(spectra, self._no_statistics, options.iterations) for spectra, _ in recording_segments
        )
        return sum((mixture.get_mixture_weights() for mixture in fits if mixture), self._no_statistics.counts)

    def _fit_mixture(self, spectra: np.ndarray, past: SufficientStatistics, iterations: int) -> GaussianMixture | None:
        """Fit `spectra`, shape (n_frames, n_mics, n_bins). Return None if all frames are digital silence."""
        spectra = spectra[spectra.any((1, 2)), :, self._band]
        if not len(spectra):
            return None
        observations = self._beams.compute_observations(
            spectra, past, self._options.prune_below, self._options.prune_to
        )
        return self.Mixture(observations, past, self._options).fit(iterations)


class Vem(MixtureEstimator):
    """The estimator `vem`: variational EM."""

    Options, Mixture = VemSettings, VariationalMixture


class Em(MixtureEstimator):
    """The estimator `em`: deterministic EM."""

    Options, Mixture = EmSettings, DeterministicMixture
