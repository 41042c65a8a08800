import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma

from doa_ros.core.estimators.laufer_gannot.hyperparameters import (
    approximate_gamma_shape,
    estimate_alpha0,
    estimate_gamma_shape,
    inverse_digamma,
)


def test_the_inverse_digamma_is_accurate_over_15_decades():
    x = np.logspace(-6, 9, 2000)
    np.testing.assert_allclose(inverse_digamma(digamma(x)), x, rtol=1e-8)


def test_the_closed_form_is_within_5_percent_for_typical_shapes():
    shape, ratio = np.meshgrid(np.linspace(2, 40, 50), np.linspace(0.4, 1, 50))
    np.testing.assert_allclose(approximate_gamma_shape(shape, ratio), estimate_gamma_shape(shape, ratio), rtol=0.05)


@given(st.floats(0.01, 1000), st.integers(2, 360))
def test_the_search_finds_the_alpha0_of_a_symmetric_posterior(alpha0, n_candidates):
    assert estimate_alpha0(1.0, np.full(n_candidates, alpha0), 30) == pytest.approx(alpha0, rel=1e-6)


def test_alpha0_stays_positive_where_the_printed_newton_step_does_not():
    alpha_p = np.r_[np.full(178, 1.0), 30_000, 20_000]
    slope = 180 * (digamma(180) - digamma(1)) + np.sum(digamma(alpha_p) - digamma(alpha_p.sum()))
    assert slope < -180 * np.pi**2 / 6  # steeper than the curvature, so (30) would step from 1 past 0
    assert 0 < estimate_alpha0(1.0, alpha_p, 5) < 1
