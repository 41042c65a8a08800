"""An MVDR beamformer per candidate direction, and the statistics of its output that the mixture needs."""

from typing import NamedTuple

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.laufer_gannot.settings import MixtureSettings

POWER_FLOOR = 1e-20  # far below any recorded sound, yet its inverse fits float32
MIN_NOISE_FRACTION = 1e-5  # of the total power; a smaller residual is rounding error
BLOCK_SIZE = 200_000  # beamformer outputs computed at a time, so that they fit the CPU cache


class Observations(NamedTuple):
    """The time-frequency bins of some frames, each with the beam powers of its selected candidates."""

    power: np.ndarray  # (n_selected, n_bins) P = |gᴴΓ⁻¹z|²/γ
    candidate: np.ndarray  # (n_selected, n_bins) the index of each power's candidate
    freq: np.ndarray  # (n_bins,) index of each bin's frequency
    energy: np.ndarray  # (n_freqs,) zᴴΓ⁻¹z, summed over all frames
    noise: np.ndarray  # (n_freqs,) the initial estimate of the noise power 1/β
    n_values: int  # NL: microphones times frames
    n_candidates: int


class SufficientStatistics(NamedTuple):
    """The contribution of some frames to the posteriors of ψ and β. A stream accumulates it recursively."""

    counts: np.ndarray  # (n_candidates,) the sum in (23)
    residual: np.ndarray  # (n_freqs,) the sum in (26)
    n_values: float  # NL of (25)

    @classmethod
    def create_empty(cls, n_candidates: int, n_freqs: int) -> "SufficientStatistics":
        return cls(np.zeros(n_candidates), np.zeros(n_freqs), 0.0)

    def apply_decay(self, decay: float) -> "SufficientStatistics":
        """Return the statistics multiplied by the forgetting factor `decay`."""
        return SufficientStatistics(decay * self.counts, decay * self.residual, decay * self.n_values)


def compute_noise_whitener(model: ArrayModel, freqs: np.ndarray, options: MixtureSettings) -> np.ndarray:
    """Return W with WWᵀ = Γ⁻¹ at `freqs` (Hz), shape (n_freqs, n_mics, n_mics). It whitens row vectors."""
    coherence = model.coherence(freqs, options.noise_field) + options.loading * np.eye(model.n_mics)
    return np.linalg.cholesky(np.linalg.inv(coherence)).astype(np.complex64)


class BeamformerBank:
    """An MVDR beamformer per candidate. All `spectra` have shape (n_frames, n_mics, n_freqs)."""

    def __init__(self, steering: np.ndarray, whitener: np.ndarray):
        """`steering` has shape (n_freqs, n_candidates, n_mics) and any scale. `whitener` is the noise's."""
        whitened = steering @ whitener
        root_gamma = np.maximum(np.linalg.norm(whitened, axis=-1), POWER_FLOOR)
        self._whitener = whitener
        self._weights = np.ascontiguousarray((whitened.conj() / root_gamma[..., None]).swapaxes(1, 2))
        self._to_first_mic = steering[..., 0] / root_gamma

    def apply_mvdr(self, spectra: np.ndarray) -> np.ndarray:
        """Return the second factor of (14), referenced to the first microphone: (n_frames, n_candidates, n_freqs)."""
        return (self._whiten_spectra(spectra) @ self._weights * self._to_first_mic[:, None]).transpose(1, 2, 0)

    def compute_observations(
        self, spectra: np.ndarray, past: SufficientStatistics, prune_below: float = 0, prune_to: int = 0
    ) -> Observations:
        """Return the beam powers of the bins, ordered by frequency and then by frame.

        A bin is dropped if its strongest beam is below `prune_below` times the noise power. Each bin retains its
        `prune_to` strongest candidates; 0 retains all.
        """
        n_freqs, n_mics, n_candidates = self._weights.shape
        whitened = self._whiten_spectra(spectra)
        energy = (np.abs(whitened) ** 2).sum((1, 2))
        noise, n_values = np.empty_like(energy), n_mics * len(spectra)
        powers, candidates, freqs = [], [], []
        freqs_per_block = max(BLOCK_SIZE // (len(spectra) * n_candidates), 1)
        for start in range(0, n_freqs, freqs_per_block):
            block = slice(start, start + freqs_per_block)
            power = np.abs(whitened[block] @ self._weights[block]) ** 2
            best = power.max(-1)
            # Subtracting the strongest beam also removes one of the noise's n_mics dimensions.
            residual = floor_residual(energy[block] - best.sum(1), energy[block]) * n_mics / (n_mics - 1)
            noise[block] = (past.residual[block] + residual) / (past.n_values + n_values)
            freq, frame = np.nonzero(best >= prune_below * noise[block, None])
            power, candidate = _select_strongest(power[freq, frame], prune_to)
            powers.append(power.T + POWER_FLOOR)
            candidates.append(candidate.T)
            freqs.append(start + freq)
        power, candidate = (np.ascontiguousarray(np.hstack(parts)) for parts in (powers, candidates))
        return Observations(power, candidate, np.hstack(freqs), energy, noise, n_values, n_candidates)

    def _whiten_spectra(self, spectra: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(spectra.transpose(2, 0, 1)) @ self._whitener


def floor_residual(residual: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Return `residual`, the unexplained part of `energy`, with a positive floor for silent or noiseless input."""
    return np.maximum(residual, MIN_NOISE_FRACTION * energy + POWER_FLOOR)


def _select_strongest(power: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if not 0 < count < power.shape[1]:
        return power, np.broadcast_to(np.arange(power.shape[1]), power.shape)
    candidate = np.argpartition(power, -count, axis=1)[:, -count:]
    return np.take_along_axis(power, candidate, axis=1), candidate
