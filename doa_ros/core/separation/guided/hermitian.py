"""Linear algebra on stacks of small Hermitian matrices."""

import numpy as np

POWER_FLOOR = 1e-30  # added to powers, so that digital silence causes no division by zero
CHUNK_VALUES = 30_000  # array elements processed at a time, so that they fit the CPU cache


def compute_power(values: np.ndarray) -> np.ndarray:
    """Return the squared magnitudes of `values`."""
    return np.abs(values) ** 2


def compute_inner_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return leftᴴright along the last axis: (..., n) and (..., n) -> (..., 1)."""
    return np.einsum("...m,...m", left.conj(), right)[..., None]


def compute_squared_norm(vectors: np.ndarray) -> np.ndarray:
    """Return ‖x‖² along the last axis, which must be contiguous: (..., n) -> (..., 1)."""
    parts = vectors.view(vectors.real.dtype)
    return np.einsum("...m,...m", parts, parts)[..., None]


def compute_trace(matrices: np.ndarray) -> np.ndarray:
    """Return the real trace: (..., n, n) -> (..., 1, 1)."""
    return np.einsum("...ii", matrices.real)[..., None, None]


def normalize_trace(matrices: np.ndarray) -> np.ndarray:
    """Scale each (..., n, n) matrix to unit trace."""
    return matrices * (1 / (compute_trace(matrices) + POWER_FLOOR))


def compute_scatter_matrices(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Σ weight·xxᴴ over the frames, shape (n_sums, n_bins, n, n).

    `vectors` has shape (n_bins, n_frames, n), and `weights` (n_sums, n_frames, n_bins).
    """
    columns = np.ascontiguousarray(vectors.swapaxes(1, 2))
    return (weights.swapaxes(1, 2).astype(columns.dtype, order="C")[:, :, None] * columns) @ vectors.conj()


def compute_whitening_matrices(matrices: np.ndarray, loading: float) -> tuple[np.ndarray, np.ndarray]:
    """Return W with WᴴW = (A + loading·I)⁻¹, and ln det(A + loading·I), for each (..., n, n) A of about unit trace.

    Gaussian elimination, vectorised over the stack, is several times faster than one LAPACK call per matrix.
    """
    flat, size = matrices.reshape(-1, *matrices.shape[-2:]), matrices.shape[-1]
    whitening, log_det = np.empty(flat.shape, flat.dtype), np.empty(len(flat), flat.real.dtype)
    chunk_size = CHUNK_VALUES // size**2
    for chunk in (slice(index, index + chunk_size) for index in range(0, len(flat), chunk_size)):
        whitening[chunk], log_det[chunk] = _whiten_by_elimination(flat[chunk], loading)
    return whitening.reshape(matrices.shape), log_det.reshape(matrices.shape[:-2])


def _whiten_by_elimination(matrices: np.ndarray, loading: float) -> tuple[np.ndarray, np.ndarray]:
    rows, size = matrices.transpose(1, 2, 0).copy(), matrices.shape[-1]
    pivots = np.empty((size, rows.shape[2]), rows.real.dtype)
    for index in range(size):
        # Rounding must not take a pivot below what the loading guarantees.
        pivots[index] = np.maximum(rows[index, index].real, 0) + loading
        factors = rows[index + 1 :, index] * (1 / pivots[index])
        rows[index:, index] = 0  # the eliminated column now holds a column of W
        rows[index, index] = 1
        rows[index + 1 :] -= factors[:, None] * rows[index]
        rows[index, index + 1 :] = 0
    rows *= 1 / np.sqrt(pivots[:, None])
    return rows.transpose(2, 0, 1), np.log(pivots).sum(0)
