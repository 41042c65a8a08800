"""Source separation metrics: SDR, SIR and STOI."""

import warnings

import numpy as np
from scipy import fft, linalg

from doa_ros.core.stream.block import RATE
from doa_ros.optional import import_optional

FILTER_TAPS = 512  # length of the distortion filter that BSS Eval allows between a reference and its estimate


def compute_sdr_sir(references: np.ndarray, estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return BSS Eval's SDR and SIR (Vincent, Gribonval and Févotte, 2006) in dB, both of shape (n_talkers,).

    `references` and `estimates` are (n_talkers, n_samples), paired by row. With one talker, SIR is NaN.
    """
    n_talkers, lags = len(references), np.arange(FILTER_TAPS)
    size = fft.next_fast_len(references.shape[1] + FILTER_TAPS, real=True)
    spectra = fft.rfft(references.astype(float), size)

    def correlate_with_references(spectrum: np.ndarray, lag_indices: np.ndarray) -> np.ndarray:
        return np.concatenate([fft.irfft(reference.conj() * spectrum, size)[lag_indices] for reference in spectra])

    # Products of all delayed references with each other, and with each estimate.
    gram = np.hstack([correlate_with_references(spectrum, lags[:, None] - lags) for spectrum in spectra])
    gram[np.diag_indices_from(gram)] *= 1 + 1e-10
    cross = np.column_stack(
        [correlate_with_references(fft.rfft(estimate.astype(float), size), lags) for estimate in estimates]
    )
    blocks = [slice(talker * FILTER_TAPS, (talker + 1) * FILTER_TAPS) for talker in range(n_talkers)]
    target = np.array(
        [_compute_projection_energy(gram[block, block], cross[block, talker]) for talker, block in enumerate(blocks)]
    )
    energy = np.sum(estimates.astype(float) ** 2, axis=1)
    sdr, sir = (
        10 * np.log10(np.maximum(target, 1e-30) / np.maximum(total - target, 1e-10 * energy + 1e-20))
        for total in (energy, _compute_projection_energy(gram, cross))
    )
    return sdr, sir if n_talkers > 1 else np.full(1, np.nan)


def _compute_projection_energy(gram: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Return the energy of the projection onto the delayed references: crossᵀ gram⁻¹ cross, per column of `cross`."""
    return np.sum(linalg.solve_triangular(linalg.cholesky(gram, lower=True), cross, lower=True) ** 2, axis=0)


def compute_separation_metrics(references: np.ndarray, estimates: np.ndarray) -> dict[str, float]:
    """Return sdr_db, sir_db and stoi, averaged over talkers. Both inputs are (n_talkers, n_samples) at 16 kHz."""
    stoi = import_optional("pystoi", "scoring separated voices").stoi
    sdr, sir = compute_sdr_sir(references, estimates)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # pystoi warns if there is under 0.4 s of speech
        try:
            intelligibility = np.mean([stoi(*pair, RATE) for pair in zip(references, estimates, strict=True)])
        except (RuntimeWarning, ValueError):
            intelligibility = np.nan
    return {"sdr_db": float(sdr.mean()), "sir_db": float(sir.mean()), "stoi": float(intelligibility)}
