"""Classification of channels as raw microphones or not, without using the geometry."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.sparse.csgraph import connected_components

from doa_ros.core.array_check.clip import Clip, compute_cross_spectra, normalize_magnitudes
from doa_ros.core.preprocessing.channel_faults import DEAD, MIN_POWER_RATIO, NOISY

SPEECH_BINS = slice(4, 115)  # 125 to 3560 Hz
LOW_BINS = slice(9)  # of SPEECH_BINS: up to 375 Hz, where microphones 10 cm apart are nearly coherent
MIN_DUPLICATE_COHERENCE = 0.995  # self-noise keeps two real microphones below this
MIN_NEIGHBOUR_COHERENCE = 0.3  # below this median, coherence cannot classify the channels
MIN_SPECTROGRAM_CORRELATION = 0.4  # for a channel to count as carrying the room's sound
MAX_LAG_FRAMES = 32  # 0.5 s, by which processed audio may lag or playback may lead
MAX_DOWNMIX_RESIDUAL = 1e-5  # the fraction of a channel's power that the other channels do not explain

PROCESSED = "processed"
INVERTED = "inverted"


@dataclass(frozen=True)
class ChannelClassification:
    unusable: dict[int, str]  # DEAD, NOISY, PROCESSED or INVERTED by channel
    copies: dict[int, int]  # a channel -> the one with the same signal; which of the two is the microphone is not known
    raw: list[int]  # all the others


def classify_channels(clips: Sequence[Clip], expected: Sequence[int]) -> ChannelClassification:
    """Classify every channel of `clips` as a raw microphone, a copy of another channel, or unusable.

    `expected` lists the configured microphone channels. Their median power is the reference for dead channels, and
    among identical channels an expected one counts as the original.
    """
    spectra = np.concatenate([clip.spectra[..., SPEECH_BINS] for clip in clips])
    power = np.mean(np.abs(spectra) ** 2, axis=(0, 2))
    typical = np.sort(power[list(expected)])[len(expected) // 2] or power.max()
    unusable = {int(channel): DEAD for channel in np.flatnonzero(power <= MIN_POWER_RATIO * typical)}
    active = [int(c) for c in dict.fromkeys([*expected, *range(len(power))]) if c not in unusable]

    coherence = _compute_phase_coherence(spectra[spectra.any(axis=(1, 2))])
    copies: dict[int, int] = {}
    for index, channel in enumerate(active):
        originals = [
            other
            for other in active[:index]
            if coherence[channel, other] > MIN_DUPLICATE_COHERENCE and other not in copies
        ]
        if originals:
            copies[channel] = originals[0]
    distinct = [channel for channel in active if channel not in copies]
    if len(distinct) > 1:
        unusable |= _find_incoherent_channels(spectra, distinct)
    unusable |= {copy: unusable[copies.pop(copy)] for copy in list(copies) if copies[copy] in unusable}
    unusable |= _find_downmix(spectra, [channel for channel in distinct if channel not in unusable])
    return ChannelClassification(unusable, copies, sorted(channel for channel in distinct if channel not in unusable))


def _compute_phase_coherence(spectra: np.ndarray) -> np.ndarray:
    """Return the mean cosine of the phase difference of each pair, shape (n_channels, n_channels)."""
    return compute_cross_spectra(normalize_magnitudes(spectra)).real.mean(0) / max(len(spectra), 1)


def _find_incoherent_channels(spectra: np.ndarray, channels: list[int]) -> dict[int, str]:
    """Return the fault of each channel outside the largest group that is coherent at low frequencies."""
    low = spectra[:, channels, LOW_BINS]
    loudness = np.median(np.abs(low), axis=1).sum(1)
    coherence = _compute_phase_coherence(low[loudness >= np.quantile(loudness, 0.7)])
    np.fill_diagonal(coherence, 0)
    typical = np.median(coherence.max(1))
    if typical < MIN_NEIGHBOUR_COHERENCE:
        return {}  # the array is too wide, or the signal too weak, to classify
    _, groups = connected_components(coherence > 0.6 * typical)
    is_raw = groups == np.bincount(groups).argmax()
    reference_spectra = spectra[:, channels[is_raw.argmax()]]
    return {
        channel: INVERTED
        if row[is_raw].min() < -0.6 * typical
        else PROCESSED
        if _are_spectrograms_correlated(spectra[:, channel], reference_spectra)
        else NOISY
        for channel, row, raw in zip(channels, coherence, is_raw, strict=True)
        if not raw and row[is_raw].max() < 0.5 * typical
    }


def _are_spectrograms_correlated(channel_spectra: np.ndarray, reference_spectra: np.ndarray) -> bool:
    """Return whether two log spectrograms, shape (n_frames, n_bins), correlate at a lag up to MAX_LAG_FRAMES."""
    levels = np.log(uniform_filter(np.abs(np.array([channel_spectra, reference_spectra])) ** 2, (1, 3, 3)).clip(1e-20))
    levels -= levels.mean(1, keepdims=True)
    first, second = levels / (np.linalg.norm(levels, axis=(1, 2), keepdims=True) + 1e-9)
    lags = range(-MAX_LAG_FRAMES, MAX_LAG_FRAMES + 1, 2)
    return max(np.vdot(first, np.roll(second, lag, axis=0)) for lag in lags) > MIN_SPECTROGRAM_CORRELATION


def _find_downmix(spectra: np.ndarray, channels: list[int]) -> dict[int, str]:
    """Find a channel that is a weighted sum of others. It has the largest weight in the covariance's null vector."""
    if len(channels) < 3:
        return {}
    high = spectra[:, channels, spectra.shape[2] // 2 :]
    covariance = compute_cross_spectra(high.astype(complex)).real.sum(0)
    size = np.sqrt(np.diag(covariance))
    residuals, weights = np.linalg.eigh(covariance / size / size[:, None])
    if residuals[0] > MAX_DOWNMIX_RESIDUAL or residuals[1] < 10 * MAX_DOWNMIX_RESIDUAL:
        return {}
    return {channels[np.abs(weights[:, 0]).argmax()]: PROCESSED}
