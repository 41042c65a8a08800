import numpy as np
import pytest

from doa_ros.core.separation.guided.hermitian import (
    compute_scatter_matrices,
    compute_whitening_matrices,
    normalize_trace,
)


@pytest.mark.parametrize(("size", "rank"), [(2, 2), (8, 20), (8, 1), (32, 5)])
def test_whiteners_agree_with_lapack(size, rank):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((5, rank, 2 * size)).view(complex)
    weights = rng.random((3, rank, 5))
    matrices = compute_scatter_matrices(vectors, weights)
    assert np.allclose(matrices, np.einsum("ktf,fta,ftb->kfab", weights, vectors, vectors.conj()))

    whitening, log_det = compute_whitening_matrices(normalize_trace(matrices), 1e-3)
    loaded = normalize_trace(matrices) + 1e-3 * np.eye(size)
    assert np.allclose(whitening.conj().swapaxes(2, 3) @ whitening, np.linalg.inv(loaded))
    assert np.allclose(log_det, np.linalg.slogdet(loaded)[1])
