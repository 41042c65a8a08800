"""The per-frame part of online separation: fixed beamformers, then a Wiener post-filter on their outputs."""

from typing import NamedTuple

import numpy as np

from doa_ros.core.separation.guided.hermitian import POWER_FLOOR, compute_power
from doa_ros.core.separation.guided.wpe import FRAMES_PER_UPDATE, stack_lagged_frames

INTERFERER_OVERESTIMATION, BACKGROUND_OVERESTIMATION = 8.0, 3.0  # factors on the leakage that the post-filter expects
MAX_INTERFERER_LEAKAGE = 2.0  # including the overestimation
BACKGROUND_DECAY = 0.5  # the forgetting factor of the background power, per update


class BeamFilter(NamedTuple):
    """Filter weights with one output per talker, and a last output that blocks all talkers to measure the noise."""

    low_weights: np.ndarray  # (n_wpe_bins, (n_taps + 1)·n_mics, n_outputs) on the WPE taps and the current frame
    high_weights: np.ndarray  # (n_other_bins, n_mics, n_outputs) on the current frame
    leakage: np.ndarray  # (n_talkers, n_outputs, n_bins) the fraction of each output's power in each beam


def design_filter(
    weights: np.ndarray,
    responses: np.ndarray,
    spatial_covariances: np.ndarray,
    prediction: np.ndarray | None,
    band_indices: np.ndarray,
) -> BeamFilter:
    """Combine WPE and the beamformers into one filter, so that the dereverberated channels are never computed.

    `weights` has shape (n_bands, n_mics, n_talkers), `responses` (n_talkers, n_bands, n_mics), and
    `spatial_covariances` (n_classes, n_bands, n_mics, n_mics), with the background first. `prediction` is
    Wpe.prediction, or None for no dereverberation. `band_indices` gives the band of each bin.
    """
    n_talkers = len(responses)
    blocking_weights = -(weights @ responses[..., 0].T[..., None])
    blocking_weights[:, 0] += 1  # the first microphone minus every talker's image at it
    weights = np.concatenate([weights, blocking_weights], axis=2)

    output_powers = np.einsum("cfmk,fmk->kcf", spatial_covariances @ weights.conj(), weights).real.clip(1e-12)
    output_powers = np.roll(output_powers, -1, axis=1)  # so that output k corresponds to class k
    overestimation = np.full((n_talkers, n_talkers + 1, 1), INTERFERER_OVERESTIMATION, np.float32)
    overestimation[range(n_talkers), range(n_talkers)] = 1
    # The background power is a decaying sum over frames, which this scales to a mean.
    overestimation[:, -1] = BACKGROUND_OVERESTIMATION * (1 - BACKGROUND_DECAY) / FRAMES_PER_UPDATE
    leakage = overestimation * output_powers[:-1] / np.einsum("kkf->kf", output_powers)
    # Beams that cannot resolve two talkers, as when they cross, must not suppress each other.
    leakage[:, :-1] = np.minimum(leakage[:, :-1], MAX_INTERFERER_LEAKAGE)

    weights = weights[band_indices]
    low_weights = weights[:0]
    if prediction is not None:
        low_weights = np.concatenate([-(prediction @ weights[: len(prediction)]), weights[: len(prediction)]], axis=1)
    return BeamFilter(low_weights, weights[len(low_weights) :], leakage.take(band_indices, axis=2))


class Beamformer:
    """Filters consecutive updates, with `min_gain` as the post-filter's floor. The filter may change between calls."""

    def __init__(self, min_gain: float):
        self._min_gain = min_gain
        self._background_power: np.ndarray | float = 0.0

    def apply_filter(self, beam_filter: BeamFilter, frames: np.ndarray, n_context_frames: int) -> np.ndarray:
        """Return the talkers' spectra, shape (n_new, n_talkers, n_bins).

        `frames` has shape (n_context_frames + n_new, n_mics, n_bins): the context that WPE needs, then whole updates.
        """
        low_weights, high_weights, leakage = beam_filter
        by_bin, n_new, n_low = frames.transpose(2, 0, 1), len(frames) - n_context_frames, len(low_weights)
        outputs = np.empty((len(by_bin), n_new, high_weights.shape[2]), np.complex64)
        if n_low:
            np.matmul(
                stack_lagged_frames(by_bin[:n_low], low_weights.shape[1] // frames.shape[1] - 1, n_context_frames),
                low_weights,
                out=outputs[:n_low],
            )
        np.matmul(by_bin[n_low:, n_context_frames:].copy(), high_weights, out=outputs[n_low:])
        outputs = outputs.transpose(1, 2, 0).copy()
        powers = compute_power(outputs)
        for update in powers[:, -1].reshape(n_new // FRAMES_PER_UPDATE, FRAMES_PER_UPDATE, -1):
            update[:] = self._background_power = BACKGROUND_DECAY * self._background_power + update.sum(0)
        gains = powers[:, :-1] / (np.einsum("kof,tof->tkf", leakage, powers) + POWER_FLOOR)
        return outputs[:, :-1] * np.maximum(gains, self._min_gain, out=gains)
