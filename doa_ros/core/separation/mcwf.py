"""The separators of Laufer and Gannot: their mixture over all frequencies, with the talkers as its only candidates."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.laufer_gannot.base import GaussianMixture
from doa_ros.core.estimators.laufer_gannot.beams import (
    POWER_FLOOR,
    BeamformerBank,
    SufficientStatistics,
    compute_noise_whitener,
)
from doa_ros.core.estimators.laufer_gannot.deterministic import DeterministicMixture
from doa_ros.core.estimators.laufer_gannot.settings import EmSettings, MixtureSettings, VemSettings
from doa_ros.core.estimators.laufer_gannot.variational import VariationalMixture
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.preprocessing.segments import resynthesize_segments
from doa_ros.core.results import Direction, Track
from doa_ros.core.separation.base import SeparatedSegment, Separator, SeparatorContext
from doa_ros.core.stream.stft import get_bin_frequencies

PLANE_WAVE_PRIOR_WEIGHT = 0.02  # relative to a frequency's power; the prior dominates for a talker with less than this
NOISE_FORGETTING_FACTOR = 0.98  # of the noise posterior of a stream, per update


class MixtureSeparator(Separator):
    """Base class of the separators that fit a Gaussian mixture with one component per talker.

    On a stream, the noise posterior is updated recursively, the mixture weights restart uniform at each 32 ms block,
    and the steering vectors are plane waves.
    """

    Mixture: ClassVar[type[GaussianMixture]]

    def __init__(self, model: ArrayModel, options: MixtureSettings):
        self.frame_size, self.frame_hop = options.frame_size, options.frame_hop
        self._model, self._options = model, options
        self._freqs = get_bin_frequencies(self.frame_size)
        self._whitener = compute_noise_whitener(model, self._freqs, options)
        self._past = SufficientStatistics.create_empty(0, len(self._freqs))

    def process(self, spectra: np.ndarray, contexts: Sequence[SeparatorContext]) -> list[SeparatedSegment]:
        segments = []
        for frames, context in zip(np.split(spectra, len(contexts)), contexts, strict=True):
            speech = self._adapt_and_separate(frames, context.tracks)
            segments.append(SeparatedSegment(speech, partial(self._apply_filters, contexts[0].tracks, self._past)))
        return segments

    def update_statistics(self, spectra: np.ndarray, tracks: Sequence[Track], rotation_rad: float) -> None:
        self._adapt_and_separate(spectra, tracks)

    def separate(self, recording: Recording, directions: Sequence[Direction]) -> Iterator[np.ndarray]:
        separate_frames = partial(self._separate_segment, directions=directions)
        return resynthesize_segments(
            recording, self.frame_size, self.frame_hop, self._options.segment_s, separate_frames
        )

    def _adapt_and_separate(self, spectra: np.ndarray, tracks: Sequence[Track]) -> np.ndarray:
        speech, statistics = self._separate_frames(spectra, tracks, self._past)
        self._past = statistics.apply_decay(NOISE_FORGETTING_FACTOR)
        return speech

    def _apply_filters(self, tracks: Sequence[Track], past: SufficientStatistics, spectra: np.ndarray) -> np.ndarray:
        return self._separate_frames(spectra, tracks, past)[0]

    def _separate_frames(
        self, spectra: np.ndarray, tracks: Sequence[Track], past: SufficientStatistics
    ) -> tuple[np.ndarray, SufficientStatistics]:
        if not tracks or not spectra.any():
            return self._create_silence(spectra, tracks), past
        past = past._replace(counts=np.full(len(tracks), float(len(self._freqs))))
        speech, mixture = self._fit_and_filter(
            spectra, self._compute_plane_waves(tracks), past, self._options.live_iterations
        )
        return speech, mixture.statistics

    def _separate_segment(self, spectra: np.ndarray, directions: Sequence[Direction]) -> np.ndarray:
        result, is_nonzero = self._create_silence(spectra, directions), spectra.any((1, 2))
        if not directions or not is_nonzero.any():
            return result
        spectra, plane_waves = spectra[is_nonzero], self._compute_plane_waves(directions)
        no_statistics, iterations = (
            SufficientStatistics.create_empty(len(directions), len(self._freqs)),
            self._options.iterations,
        )
        speech, mixture = self._fit_and_filter(spectra, plane_waves, no_statistics, iterations)
        for _ in range(self._options.refinements):
            steering = refine_steering(
                plane_waves, spectra, speech, _reshape_to_frames(mixture.responsibility, spectra)
            )
            speech, mixture = self._fit_and_filter(spectra, steering, no_statistics, iterations)
        result[is_nonzero] = speech
        return result

    def _fit_and_filter(
        self, spectra: np.ndarray, steering: np.ndarray, past: SufficientStatistics, iterations: int
    ) -> tuple[np.ndarray, GaussianMixture]:
        beams = BeamformerBank(steering, self._whitener)
        mixture = self.Mixture(beams.compute_observations(spectra, past), past, self._options).fit(iterations)
        return _reshape_to_frames(mixture.get_postfilter(), spectra) * beams.apply_mvdr(spectra), mixture

    def _compute_plane_waves(self, talkers: Sequence[Track] | Sequence[Direction]) -> np.ndarray:
        azimuths, elevations = np.array([(talker.azimuth, talker.elevation) for talker in talkers]).T
        return self._model.steering(self._freqs, azimuths, elevations)

    def _create_silence(self, spectra: np.ndarray, talkers: Sequence[object]) -> np.ndarray:
        return np.zeros((len(spectra), len(talkers), len(self._freqs)), np.complex64)


def refine_steering(
    plane_waves: np.ndarray, spectra: np.ndarray, speech: np.ndarray, responsibility: np.ndarray
) -> np.ndarray:
    """Re-estimate the steering vectors from the separated `speech`. Return shape (n_freqs, n_talkers, n_mics).

    Each is the sum over frames of responsibility · spectra · conj(speech), regularised towards `plane_waves`. The paper
    omits this M-step, but a plane-wave beam distorts a near-field talker. `spectra` has shape (n_frames, n_mics,
    n_freqs), and `speech` and `responsibility` (n_frames, n_talkers, n_freqs).
    """
    measured = (responsibility * speech.conj()).T @ spectra.transpose(2, 0, 1)
    power = (np.abs(spectra) ** 2).mean(1).sum(0)[:, None, None] + POWER_FLOOR
    # `speech` is referenced to the first microphone, so the plane wave gets the same phase reference.
    return measured / power + PLANE_WAVE_PRIOR_WEIGHT * plane_waves * plane_waves[..., :1].conj()


def _reshape_to_frames(values: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Reshape a GaussianMixture's (n_talkers, n_bins) `values` to (n_frames, n_talkers, n_freqs)."""
    return values.reshape(len(values), -1, len(spectra)).transpose(2, 0, 1)


class Mcwf(MixtureSeparator):
    """The multichannel Wiener filter: MVDR beamformers, then responsibility-dependent gains (the paper's eq. 14)."""

    Options, Mixture = VemSettings, VariationalMixture


class MaskedMvdr(MixtureSeparator):
    """The masked beamformer: MVDR outputs times the responsibilities of deterministic EM (the paper's eq. 15)."""

    Options, Mixture = EmSettings, DeterministicMixture
