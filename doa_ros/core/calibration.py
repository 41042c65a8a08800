"""Build a steering table from impulse responses, or from one talker at a time, at known directions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import convolve1d

from doa_ros.core.array.acoustics import SOUND_SPEED, ArrayModel
from doa_ros.core.array.geometry import MicArray, compute_pair_distances, compute_unit_vectors, wrap_angle
from doa_ros.core.array.steering_table import (
    FREQS,
    SteeringTable,
    get_residual_tilt,
    get_unmounted_positions,
    to_unmounted_azimuths,
)
from doa_ros.core.errors import InputError
from doa_ros.core.estimators.onsets import get_onset_band
from doa_ros.core.estimators.recording_blocks import read_onsets
from doa_ros.core.preprocessing.channel_faults import find_working_mics
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.stream.block import RATE
from doa_ros.core.stream.stft import FRAME_SIZE, make_hann_window

MAX_GAP_DEG = 60
MIN_ONSETS = 300  # about two seconds of speech
MAX_RESPONSE_S = 20.0
# The window that holds the direct sound and the head's own reflections.
SAMPLES_BEFORE_PEAK, SAMPLES_AFTER_PEAK = 32, 64
SMOOTHING_BINS = 16  # removes the room's fine spectral ripple, and preserves the head's coarse response
LAG_STEPS = 16  # the oversampling of the cross-correlation


class Measurement(NamedTuple):
    """The spatial covariances measured for one source direction."""

    azimuth: float  # radians in the array's frame
    elevation: float
    covariances: np.ndarray  # (257 bins, n_mics, n_mics) of the direct sound; zero in bins with no signal


def estimate_speech_covariances(model: ArrayModel, recording: Recording) -> np.ndarray:
    """Return the direct sound's covariances, shape (257 bins, n_mics, n_mics), from a `recording` of one talker.

    Only onsets (time-frequency bins whose power rises) are used. Raise InputError if there are fewer than MIN_ONSETS.
    """
    covariances, onset_count = np.zeros((len(FREQS), model.n_mics, model.n_mics), complex), 0.0
    for _, bins, vectors, novelty in read_onsets(model, recording):
        np.add.at(covariances[get_onset_band(model)], bins, novelty[:, None, None] * _compute_outer_products(vectors))
        onset_count += novelty.sum()
    if onset_count < MIN_ONSETS:
        raise InputError("it holds too little speech: record ten seconds, or add --impulse-responses if it is one")
    return covariances


def estimate_response_covariances(recording: Recording) -> np.ndarray:
    """Return the direct sound's covariances, shape (257 bins, n_mics, n_mics), from an impulse response's peak."""
    response = next(recording.read_chunks(MAX_RESPONSE_S), np.zeros((1, 1)))
    level = np.abs(response).max(0)
    if not level.any():
        raise InputError("it is silent")
    start = int((level > 0.5 * level.max()).argmax())
    direct = np.pad(response, ((0, 0), (SAMPLES_BEFORE_PEAK, SAMPLES_AFTER_PEAK)))[
        :, start : start + SAMPLES_BEFORE_PEAK + SAMPLES_AFTER_PEAK
    ]
    if (direct**2).sum() < 10 * direct.shape[1] * (response**2).sum() / max(response.shape[1], RATE):
        raise InputError("it has no peak, so it is not an impulse response: leave out --impulse-responses for speech")
    taper = np.minimum(3 * make_hann_window(direct.shape[1]), 1)
    return _compute_outer_products(fft.rfft(direct * taper, FRAME_SIZE).T)


def build_table(array: MicArray, measurements: Sequence[Measurement]) -> SteeringTable:
    """Fit a steering table to `measurements`. Raise InputError if their azimuths repeat or leave too wide a gap."""
    model = ArrayModel(array)
    azimuths = to_unmounted_azimuths(array, np.array([measurement.azimuth for measurement in measurements]))
    _check_coverage(model, np.array([measurement.azimuth for measurement in measurements]))
    order = np.argsort(azimuths)
    leads, responses = zip(*(_fit_direction(model, measurements[index]) for index in order), strict=True)
    return SteeringTable(
        get_unmounted_positions(array),
        azimuths[order],
        np.array(leads),
        np.stack(responses, 1),
        get_residual_tilt(array),
    )


def _check_coverage(model: ArrayModel, azimuths: np.ndarray) -> None:
    sorted_azimuths = np.sort(wrap_angle(azimuths))
    gaps = np.diff(sorted_azimuths, append=sorted_azimuths[0] + math.tau)
    if gaps.min() < math.radians(0.5):
        raise InputError(
            f"two files are at {math.degrees(sorted_azimuths[gaps.argmin()]):.0f}°: give one for each azimuth"
        )
    required = model.make_azimuth_grid(1).azimuths
    distances = np.abs(wrap_angle(required[:, None] - azimuths)).min(1)
    if distances.max() > math.radians(MAX_GAP_DEG / 2 + 0.5):
        raise InputError(
            f"nothing was measured near {math.degrees(wrap_angle(required[distances.argmax()])):.0f}°: "
            f"measure at least every {MAX_GAP_DEG}°, and better every 15°"
        )


def _fit_direction(model: ArrayModel, measurement: Measurement) -> tuple[np.ndarray, np.ndarray]:
    """Return one direction's correction to the free-field model, as a time advance and a frequency response.

    The advance is in seconds, shape (n_mics,). The response excludes it, and has shape (257 bins, n_mics).
    """
    covariances = measurement.covariances
    power = np.einsum("kmm->m", covariances).real
    if len(find_working_mics(power)) < model.n_mics:
        raise InputError(f"microphone {power.argmin()} is silent at {math.degrees(measurement.azimuth):.0f}°")
    n_lags = FRAME_SIZE * LAG_STEPS
    lags_s = fft.fftfreq(n_lags, 1 / n_lags) / (RATE * LAG_STEPS)
    possible = (
        np.abs(lags_s) < 2 * compute_pair_distances(model.positions).max() / SOUND_SPEED
    )  # diffraction adds delay
    correlations = fft.irfft(covariances[:, :, power.argmax()], n_lags, axis=0)
    lead_s = -lags_s[possible][correlations[possible].argmax(0)]
    lead_s -= lead_s.mean()

    delay_compensation = np.exp(-2j * np.pi * FREQS[:, None] * lead_s)
    aligned = covariances * delay_compensation[:, :, None] * delay_compensation[:, None].conj()
    aligned = convolve1d(aligned, make_hann_window(SMOOTHING_BINS)[1:], axis=0)
    aligned += 0.02 * np.einsum("kmm->k", aligned).real.mean() / model.n_mics  # empty bins get a pure delay
    response = np.linalg.eigh(aligned)[1][:, :, -1] * math.sqrt(model.n_mics)
    response *= np.exp(-1j * np.angle(response.sum(1, keepdims=True)))
    free_field_lead_s = model.positions @ compute_unit_vectors(measurement.azimuth, measurement.elevation) / SOUND_SPEED
    return lead_s - free_field_lead_s, response.astype(np.complex64)


def _compute_outer_products(vectors: np.ndarray) -> np.ndarray:
    """Return outer products of unit trace: (n, n_mics) -> (n, n_mics, n_mics)."""
    vectors = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30)
    return vectors[:, :, None] * vectors[:, None].conj()
