"""`guided_mvdr` on a whole recording: one pass estimates the statistics, and a second applies the filters."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.preprocessing.segments import read_segment_spectra, resynthesize_segments
from doa_ros.core.results import Direction
from doa_ros.core.separation.guided.bands import Bands
from doa_ros.core.separation.guided.cacgmm import (
    Cacgmm,
    Component,
    compute_prior_covariance,
    get_spatial_covariances,
    refine_posteriors,
)
from doa_ros.core.separation.guided.hermitian import POWER_FLOOR, compute_power
from doa_ros.core.separation.guided.mvdr import Mvdr
from doa_ros.core.separation.guided.wpe import dereverberate_recording

FRAME_SIZE, FRAME_HOP = 2048, 512  # long enough to cover a room's early reflections
SEGMENT_S = 6.0
MAX_FINE_HZ = 4000  # see Bands.from_frame_size
LOADING, SENSOR_NOISE, PRIOR_POWER = 1e-6, 0.001, 0.04  # see Cacgmm, compute_prior_covariance and Mvdr
# A bin is likely to be background below NOISE_MARGIN times this quantile of its power over time.
NOISE_QUANTILE, NOISE_MARGIN, ODDS_EXPONENT = 0.2, 1.8, 5


def separate_recording(
    model: ArrayModel,
    recording: Recording,
    directions: Sequence[Direction],
    iterations: int,
    min_gain: float,
    dereverberate: bool,
) -> Iterator[np.ndarray]:
    """Implement Separator.separate, with up to `iterations` of EM per segment and a post-filter floor of `min_gain`.

    If the recording is dereverberated, the output is each talker's direct sound. Otherwise it is their image at the
    first microphone.
    """
    dereverberated = dereverberate_recording(recording) if dereverberate else None
    recording = dereverberated or recording
    bands = Bands.from_frame_size(FRAME_SIZE, MAX_FINE_HZ)
    coherence = model.coherence(bands.freqs)
    steering = model.steering(bands.freqs, *np.reshape(directions, (-1, 2)).T).swapaxes(0, 1)
    # Double precision resolves the small differences between the microphones at low frequencies.
    priors = [compute_prior_covariance(coherence, SENSOR_NOISE, vector).astype(complex) for vector in (None, *steering)]
    components = [Component(prior) for prior in priors]
    total_counts = np.zeros(len(components))
    for spectra, _ in read_segment_spectra(recording, FRAME_SIZE, FRAME_HOP, SEGMENT_S):
        frames, odds = _compute_features(spectra, bands)
        posteriors = Cacgmm(get_spatial_covariances(components), LOADING).compute_posteriors(frames, odds)
        counts = posteriors.masks.sum((1, 2))
        total_counts += counts
        # A segment that adds little to every class's statistics needs few iterations.
        for _ in range(round(iterations * (counts / total_counts).max()) - 1):
            posteriors = refine_posteriors(posteriors, components, frames, LOADING, odds)
        frames = frames.astype(complex)
        for component, masks, variances in zip(components, *posteriors, strict=True):
            component.accumulate_statistics(frames, masks, variances)
    spatial_covariances = get_spatial_covariances(components)
    mixture, mvdr = Cacgmm(spatial_covariances, LOADING), Mvdr(components, spatial_covariances, PRIOR_POWER, LOADING)
    weights = (
        mvdr.compute_weights(mvdr.estimate_direct_responses(steering))
        if dereverberated
        else mvdr.compute_image_weights()
    )
    weights = weights.astype(np.complex64)[bands.band_indices]

    def separate_frames(spectra: np.ndarray) -> np.ndarray:
        beams = (np.ascontiguousarray(spectra.transpose(2, 0, 1)) @ weights).T
        masks = (
            mixture.compute_posteriors(*_compute_features(spectra, bands)).masks[1:].take(bands.band_indices, axis=2)
        )
        return (beams * np.maximum(_compute_wiener_gains(compute_power(beams), masks), min_gain)).swapaxes(0, 1)

    return resynthesize_segments(recording, FRAME_SIZE, FRAME_HOP, SEGMENT_S, separate_frames)


def _compute_features(spectra: np.ndarray, bands: Bands) -> tuple[np.ndarray, np.ndarray]:
    """Return the mixture's input (n_bands, n_frames, n_mics) and level-based background odds (n_frames, n_bands).

    Low frequencies carry little spatial information, and without these odds the background class takes whole harmonics.
    """
    spectra = spectra.take(bands.centre_bins, axis=2)
    level = gaussian_filter(compute_power(spectra).sum(1, dtype=float), (1, 0.5)) + POWER_FLOOR
    ratio = NOISE_MARGIN * np.quantile(level, NOISE_QUANTILE, axis=0) / level
    return spectra.transpose(2, 0, 1).copy(), ratio.clip(0.01, 1.6).astype(np.float32) ** ODDS_EXPONENT


def _compute_wiener_gains(beam_power: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return the post-filter gains. They and both arguments have shape (n_talkers, n_frames, n_bins)."""
    noise_power = (beam_power * (1 - masks)).sum(1, keepdims=True) / ((1 - masks).sum(1, keepdims=True) + 1)
    speech_power = gaussian_filter(beam_power * masks**0.25, (0, 0.7, 1.5))
    return speech_power / (speech_power + noise_power + POWER_FLOOR)
