"""Room impulse responses: pyroomacoustics' image sources for the early part, and a diffuse tail.

Only the early part depends on the source's position and the array's pose, which makes motion cheap to simulate.
"""

import math

import numpy as np
from scipy import fft

from doa_ros.core.array.acoustics import SOUND_SPEED, ArrayModel
from doa_ros.core.array.geometry import MicArray
from doa_ros.evaluation.simulation.scene import Room
from doa_ros.optional import import_optional

EARLY_S = 0.04  # reflections within this time of the direct path are modelled as image sources
LEAD_SAMPLES = 12  # a response starts this long before time zero, to fit the fractional-delay filters
DIFFUSE_FILTER_S = 0.032
_N_PHASES = 256
_TAPS = np.arange(2 * LEAD_SAMPLES + 1)
_LAGS = _TAPS - LEAD_SAMPLES - np.arange(_N_PHASES)[:, None] / _N_PHASES
_DELAY_FILTERS = np.sinc(_LAGS) * np.cos(np.pi * _LAGS / (2 * LEAD_SAMPLES + 2)) ** 2


class ImageSourceModel:
    """The propagation paths from one source to the array. Amplitudes are normalised to 1 at 1 m."""

    def __init__(self, room: Room, rate: int, initial_position: np.ndarray, max_distance_m: float):
        """The source starts at `initial_position` (3,), and stays within `max_distance_m` of the array and origin."""
        self._room, self._rate = room, rate
        self._max_path_m = max_distance_m + EARLY_S * SOUND_SPEED
        self._signs, self._shifts, self._gains = np.ones((1, 3)), np.zeros((1, 3)), np.ones(1)
        if room.rt60_s:
            self._compute_image_sources(initial_position)

    def compute_early_response(self, position: np.ndarray, mics: np.ndarray) -> np.ndarray:
        """Return the early response, (n_mics, n_taps).

        `position` (3,) and `mics` (n_mics, 3) are fixed-frame metres.
        """
        distances = np.linalg.norm(self._signs * position + self._shifts - mics[:, None], axis=-1)
        integer_part, fraction = np.divmod(
            np.rint(distances * (self._rate * _N_PHASES / SOUND_SPEED)).astype(int), _N_PHASES
        )
        n_taps = integer_part.max() + len(_TAPS)
        taps = (integer_part + n_taps * np.arange(len(mics))[:, None])[..., None] + _TAPS
        weights = _DELAY_FILTERS[fraction] * (self._gains / distances)[..., None]
        summed = np.bincount(taps.ravel(), weights.ravel(), len(mics) * n_taps)
        return summed.reshape(len(mics), n_taps).astype(np.float32)

    def generate_tail(self, diffuse: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the late reverberation, (n_mics, n_taps), as decaying noise.

        `diffuse` is from `design_diffuse_filters`.
        """
        if not self._room.rt60_s:
            return np.zeros((len(diffuse), 1), np.float32)
        start_s = self._max_path_m / SOUND_SPEED
        times = np.arange(-LEAD_SAMPLES, (start_s + self._room.rt60_s) * self._rate) / self._rate
        # There is one image source per room volume: their count grows as r², and each one's power falls as 1/r².
        power = 4 * np.pi * SOUND_SPEED / (math.prod(self._room.size_m) * self._rate)
        envelope = math.sqrt(power) * 10 ** (-3 * np.maximum(times, 0) / self._room.rt60_s) * (times > start_s)
        white = rng.standard_normal((len(diffuse), len(times) + diffuse.shape[-1] - 1), np.float32)
        return (convolve_mimo(diffuse, white) * envelope).astype(np.float32)

    def _compute_image_sources(self, position: np.ndarray) -> None:
        pyroomacoustics = import_optional("pyroomacoustics", "simulating a room")
        size, origin = np.array(self._room.size_m), self._room.origin
        free_path_m = 2 / np.sum(1 / size)
        absorption = 1 - 10 ** (-6 * free_path_m / (SOUND_SPEED * self._room.rt60_s))  # Eyring's formula
        order = math.ceil(self._max_path_m * np.linalg.norm(1 / size)) + 3
        box = pyroomacoustics.ShoeBox(size, materials=pyroomacoustics.Material(absorption), max_order=order)
        box.add_source(origin + position).add_microphone(origin).image_source_model()
        source = box.sources[0]
        images = source.images.T - origin
        is_early = np.linalg.norm(images, axis=1) <= self._max_path_m
        self._signs = np.where(source.orders_xyz.T[is_early] % 2, -1.0, 1.0)
        self._shifts = images[is_early] - self._signs * position
        self._gains = source.damping[0, is_early]


def interpolate_samples(samples: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Interpolate `samples` at fractional `indices` by windowed sinc.

    Indices must be over LEAD_SAMPLES from both ends.
    """
    integer_part, fraction = np.divmod(np.rint(indices * _N_PHASES).astype(int), _N_PHASES)
    return np.einsum(
        "nt,nt->n", samples[integer_part[:, None] + _TAPS - LEAD_SAMPLES], _DELAY_FILTERS[fraction]
    ).astype(np.float32)


def design_diffuse_filters(array: MicArray, rate: int) -> np.ndarray:
    """Return filters, (n_mics, n_mics, n_taps), that give independent noises the coherence of a diffuse field."""
    n_taps = 2 * round(DIFFUSE_FILTER_S * rate / 2)
    values, vectors = np.linalg.eigh(ArrayModel(array).coherence(fft.rfftfreq(n_taps, 1 / rate)))
    roots = (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.swapaxes(1, 2)
    return (fft.fftshift(fft.irfft(roots.T), -1) * np.hanning(n_taps + 1)[:-1]).astype(np.float32)


def convolve_mimo(filters: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Filter `signals` (n_in, n_samples) with `filters` (n_out, n_in, n_taps), to (n_out, n_samples - n_taps + 1)."""
    size = fft.next_fast_len(signals.shape[1], real=True)
    mixed = (fft.rfft(filters, size) * fft.rfft(signals, size)).sum(1)
    return fft.irfft(mixed, size)[:, filters.shape[-1] - 1 : signals.shape[1]]
