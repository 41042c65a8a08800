import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from open_air import RING, compute_nearest_errors_deg, get_azimuths, make_offline, simulate_open_air
from scipy.special import logsumexp

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.xiao.clusters import fit_clusters, run_em_step
from doa_ros.core.estimators.xiao.eigenvectors import compute_dominant_eigenvectors
from doa_ros.core.estimators.xiao.initialization import ClusterInitializer, compute_log_likelihood_ratios

MODEL = ArrayModel(RING)
GRID = MODEL.make_azimuth_grid(1)


def draw_gaussian(random, *shape):
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)).astype(np.complex64)


def draw_agreement(seed, centres, weights, n_bins):
    """w·|qᴴe| for eigenvectors scattered about the steering vectors of a mixture's components."""
    random = np.random.default_rng(seed)
    steering = MODEL.steering(random.uniform(300, 7000, n_bins), GRID.azimuths) / np.sqrt(8)
    vectors = steering[np.arange(n_bins), random.choice(centres, n_bins, p=weights)] + 0.1 * draw_gaussian(
        random, n_bins, 8
    )
    vectors *= random.uniform(0.7, 1, (n_bins, 1)) / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.abs(steering @ vectors.conj()[:, :, None])[:, :, 0]


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_power_iteration_agrees_with_eigh(scale):
    random = np.random.default_rng(0)
    snapshots = draw_gaussian(random, 200, 9, 1) * draw_gaussian(random, 200, 1, 8) + 0.6 * draw_gaussian(
        random, 200, 9, 8
    )
    loudest = snapshots[np.arange(200), np.linalg.norm(snapshots, axis=2).argmax(1)]
    vectors, reliability = compute_dominant_eigenvectors(np.float32(scale) * snapshots, np.float32(scale) * loudest)
    values, axes = np.linalg.eigh(snapshots.swapaxes(1, 2) @ snapshots.conj())
    fraction = values[:, -1] / values.sum(1)
    np.testing.assert_allclose(reliability[fraction > 0.7], fraction[fraction > 0.7], atol=1e-3)
    np.testing.assert_allclose(np.abs((vectors.conj() * axes[:, :, -1]).sum(1))[fraction > 0.7], 1, atol=1e-3)


@settings(max_examples=20)
@given(st.integers(0, 99), st.lists(st.integers(0, 359), min_size=1, max_size=5), st.sampled_from([None, 5, 50, 500]))
def test_the_likelihood_never_decreases(seed, centres, beta):
    agreement = draw_agreement(seed, [20, 100, 300], [0.5, 0.3, 0.2], 150)
    centres, weights, likelihoods = np.array(centres), np.full(len(centres), 1 / len(centres)), []
    for _ in range(12):
        scores = agreement[:, centres].astype(float)
        per_bin = scores.max(1) if beta is None else logsumexp(np.log(weights) + beta * scores, axis=1) / beta
        likelihoods.append(per_bin.mean())
        centres, weights, _ = run_em_step(agreement, centres, weights, beta)
    assert np.diff(likelihoods).min() > -1e-6


@pytest.mark.parametrize("beta", [None, 50])
@pytest.mark.parametrize("seed", range(5))
def test_count_directions_and_weights_are_recovered(beta, seed):
    centres, weights = [20, 100, 125, 300], [0.4, 0.3, 0.2, 0.1]
    agreement = draw_agreement(seed, centres, weights, 1500)
    start = ClusterInitializer(GRID, np.ones(360)).select_by_gain(
        compute_log_likelihood_ratios(agreement), np.ones(1500), 8, 20
    )
    clusters = fit_clusters(agreement, np.array(start) + 3, beta, 20)
    assert list(clusters.centres) == centres
    np.testing.assert_allclose(clusters.weights, weights, atol=0.03)


@pytest.mark.parametrize("membership", ["soft", "winner"])
def test_talkers_seven_degrees_apart_are_resolved(membership):
    values = {"estimator": "eigen_em", "eigen_em.membership": membership}
    assert (
        compute_nearest_errors_deg(
            get_azimuths(make_offline(simulate_open_air((65, 72)).mixture, values).localize(2)), [65, 72]
        ).max()
        < 1.5
    )
