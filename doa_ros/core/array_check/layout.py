"""The fit of a microphone layout to a recording, and the channel order and scale that fit best.

Each 0.25 s of speech is modelled as one plane wave plus a diffuse field. A plane wave alone confounds a raised talker
with a smaller array, and cannot distinguish microphones that it reaches simultaneously.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from doa_ros.core.array.acoustics import SOUND_SPEED
from doa_ros.core.array.geometry import compute_pair_distances, compute_unit_vectors, find_spanned_axes, is_tilted_plane
from doa_ros.core.array_check.clip import compute_cross_spectra, normalize_magnitudes
from doa_ros.core.stream.stft import FRAME_SIZE, get_bin_frequencies

BINS = slice(6, 115, 2)  # 190 to 3560 Hz, which even 8 kHz audio holds
FREQS = get_bin_frequencies(FRAME_SIZE)[BINS]
SEGMENT_FRAMES = 16
MAX_SEGMENTS, MIN_SEGMENTS = 48, 3
MIN_SPEECH_SNR = 6.0  # the power ratio at which a bin counts as speech
MIN_SPEECH_FRACTION = 0.03  # of a segment's bins
AZIMUTHS = np.radians(np.arange(-180, 180, 3.0))
ELEVATIONS = np.radians([0, 20, 33, 45, 57])
RESTARTS = 4


def extract_speech_segments(spectra: np.ndarray) -> np.ndarray:
    """Return the coherence matrices of the segments with most speech, in time order.

    `spectra` has shape (n_frames, n_mics, n_bins), and the result (n_segments, n_freqs, n_mics, n_mics).
    """
    spectra = spectra[: len(spectra) // SEGMENT_FRAMES * SEGMENT_FRAMES, :, BINS]
    power = np.mean(np.abs(spectra) ** 2, axis=1)
    noise = np.quantile(uniform_filter1d(power, 4, axis=0), 0.1, axis=0)
    is_speech = power > MIN_SPEECH_SNR * noise + 1e-7 * power.max()
    speech = (normalize_magnitudes(spectra) * is_speech[:, None]).reshape(-1, SEGMENT_FRAMES, *spectra.shape[1:])
    counts = is_speech.reshape(len(speech), SEGMENT_FRAMES, -1).sum(1)
    fractions = counts.mean(1) / SEGMENT_FRAMES
    selected = np.sort(np.argsort(-fractions)[: min(MAX_SEGMENTS, np.sum(fractions > MIN_SPEECH_FRACTION))])
    return compute_cross_spectra(speech[selected]) / (counts[selected] + 2).astype(np.float32)[..., None, None]


class LayoutFit(NamedTuple):
    explained: float  # the fraction of the segments' energy that the model explains
    maps: np.ndarray  # (n_segments, n_azimuths) each segment's part of that fraction, for a wave from each of AZIMUTHS
    model: np.ndarray  # shaped like the segments, with the microphones in the layout's order


class Layout:
    """Microphone `positions` in metres, shape (n_mics, 3). `order[i]` is the segments' channel at position i."""

    def __init__(self, positions: np.ndarray, is_level: bool = False):
        """If `is_level`, talkers are assumed to be at zero elevation."""
        self.positions = positions
        n_axes = 1 if is_level else len(find_spanned_axes(positions / np.abs(positions).max()))
        n_axes += n_axes == 2 and is_tilted_plane(positions)  # only a horizontal plane is symmetric in elevation
        elevations = {1: ELEVATIONS[:1], 2: ELEVATIONS, 3: np.append(ELEVATIONS, -ELEVATIONS[1:])}[n_axes]
        directions = compute_unit_vectors(AZIMUTHS[:, None], elevations).reshape(-1, 3)
        wavenumbers = 2 * np.pi * FREQS[:, None, None] / SOUND_SPEED
        self._steering = np.exp(1j * wavenumbers * (positions @ directions.T)).astype(np.complex64)
        self._diffuse = np.sinc(wavenumbers * compute_pair_distances(positions) / np.pi).astype(np.float32)

    def fit(self, segments: np.ndarray, order: np.ndarray) -> LayoutFit:
        """Fit a plane wave and a diffuse field to each segment, by least squares over the microphone pairs.

        All-zero channels are ignored.
        """
        present = np.flatnonzero(segments[:, :, order, order].any(axis=(0, 1)))
        first, second = np.array(list(combinations(present, 2))).T
        measured = segments[:, :, order[first], order[second]].reshape(len(segments), -1)
        waves = (self._steering[:, first].conj() * self._steering[:, second]).reshape(measured.shape[1], -1)
        diffuse = self._diffuse[:, first, second].ravel()

        # Two-term least squares with gains of at least 0: the wave's gain comes from its part orthogonal to the field.
        diffuse_energy = diffuse @ diffuse
        overlap, diffuse_gain = diffuse @ waves.real, measured.real @ diffuse / diffuse_energy
        orthogonal_energy = np.maximum(len(diffuse) - overlap**2 / diffuse_energy, 1e-3 * len(diffuse))
        match = (measured @ waves).real
        wave_gain = np.maximum(match - diffuse_gain[:, None] * overlap, 0) / orthogonal_energy
        residual_gain = diffuse_gain[:, None] - wave_gain * overlap / diffuse_energy
        wave_gain = np.where(residual_gain < 0, np.maximum(match, 0) / len(diffuse), wave_gain)
        residual_gain = np.maximum(residual_gain, 0)
        fractions = (wave_gain * match + residual_gain * (diffuse_gain * diffuse_energy)[:, None]) / np.sum(
            np.abs(measured) ** 2
        )

        best = np.arange(len(fractions)), fractions.argmax(1)
        wave = np.moveaxis(self._steering[:, :, best[1]], -1, 0)
        model = wave_gain[best][:, None, None, None] * wave[..., None] * wave[..., None, :].conj()
        model += residual_gain[best][:, None, None, None] * self._diffuse
        return LayoutFit(
            float(fractions[best].sum()), fractions.reshape(len(fractions), len(AZIMUTHS), -1).max(2), model
        )

    def find_best_order(self, segments: np.ndarray) -> np.ndarray:
        """Return the order that explains most energy, which is unique only up to `find_symmetries`."""
        n_mics, random = len(self.positions), np.random.default_rng(0)
        shuffled = [random.permutation(n_mics) for _ in range(8 * RESTARTS)]
        # Diffuse coherence falls with distance wherever the talker is, so it gives good first orders to refine.
        by_distance = _compute_affinity(segments.mean(0), self._diffuse - self._diffuse.mean((1, 2), keepdims=True))
        optimized = sorted(
            (_optimize_by_swaps(by_distance, order) for order in shuffled), key=lambda o: -_score_orders(by_distance, o)
        )
        starts = [np.arange(n_mics), *optimized[:RESTARTS], *shuffled[:RESTARTS]]
        return max((self._refine_order(segments, start) for start in starts), key=lambda found: found[0])[1]

    def find_symmetries(self) -> list[np.ndarray]:
        """Return the orders that rotate or mirror the layout. Only known source directions can distinguish them."""
        centred = self.positions - self.positions.mean(0)
        flat = centred[:, 0] + 1j * centred[:, 1]
        outer = np.abs(flat).argmax()
        orders = {}
        for image in (flat, flat.conj()):
            for target in flat:
                moved = image * np.exp(1j * (np.angle(target) - np.angle(image[outer])))
                distances = np.hypot(np.abs(moved[:, None] - flat), centred[:, None, 2] - centred[:, 2])
                order = distances.argmin(1)
                if distances.min(1).max() < 0.2 * abs(flat[outer]) and len(set(order)) == len(order):
                    orders[tuple(order)] = order
        return list(orders.values())

    def _refine_order(self, segments: np.ndarray, order: np.ndarray) -> tuple[float, np.ndarray]:
        """Alternate between fitting the directions and the order. Return the explained fraction and the order."""
        fit = self.fit(segments, order)
        while True:
            next_order = _optimize_by_swaps(_compute_affinity(segments, fit.model), order)
            next_fit = fit if (next_order == order).all() else self.fit(segments, next_order)
            if next_fit.explained <= fit.explained:
                return fit.explained, order
            fit, order = next_fit, next_order


def find_best_scale(segments: np.ndarray, positions: np.ndarray, order: np.ndarray, is_level: bool = False) -> float:
    """Return the factor on `positions`, from about 0.1 to 10, that explains most of the energy of `segments`."""
    scale = 1.0
    for step, n_steps in ((1.26, 10), (1.06, 3), (1.02, 2)):
        scales = scale * step ** np.arange(-n_steps, n_steps + 1)
        scale = max(scales, key=lambda scale: Layout(scale * positions, is_level).fit(segments, order).explained)
    return float(scale)


def _compute_affinity(segments: np.ndarray, model: np.ndarray) -> np.ndarray:
    """Return the (n_mics,) * 4 array whose item [a, b, i, j] scores channels a and b at positions i and j."""
    n_mics = segments.shape[-1]
    off_diagonal = 1 - np.eye(n_mics, dtype=np.float32)
    measured, expected = ((matrices * off_diagonal).reshape(-1, n_mics**2) for matrices in (segments, model))
    return (measured.T @ expected.conj()).real.reshape((n_mics,) * 4)


def _score_orders(affinity: np.ndarray, orders: np.ndarray) -> np.ndarray:
    position_indices = np.arange(orders.shape[-1])
    return affinity[orders[..., None], orders[..., None, :], position_indices[:, None], position_indices].sum(
        (-1, -2), dtype=float
    )


def _optimize_by_swaps(affinity: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Apply the best swap of two channels until no swap improves the score."""
    swaps = np.tile(np.arange(len(order)), (1 + len(order) * (len(order) - 1) // 2, 1))
    for swap, pair in zip(swaps[1:], combinations(range(len(order)), 2), strict=True):
        swap[list(pair)] = pair[::-1]
    while best := _score_orders(affinity, order[swaps]).argmax():
        order = order[swaps[best]]
    return order
