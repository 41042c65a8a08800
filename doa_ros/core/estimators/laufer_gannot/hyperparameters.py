"""The parts of the M-step that have no closed form."""

import math

import numpy as np
from scipy.special import digamma, zeta

INVERSE_DIGAMMA_STEPS = 6  # enough for nine digits
MAX_LOG_STEP = 1.0


def compute_trigamma(x: np.ndarray | float) -> np.ndarray:
    return zeta(2, x)  # equals polygamma(1, x), and is faster


def inverse_digamma(y: np.ndarray) -> np.ndarray:
    """Solve Ψ(x) = y by Newton's method, starting from the nearer asymptote of Ψ, ln(x − ½) or Ψ(1) − 1/x."""
    x = np.where(y >= -2.22, np.exp(y) + 0.5, -1 / (np.minimum(y, -2.22) + np.euler_gamma))
    for _ in range(INVERSE_DIGAMMA_STEPS):
        x = x - (digamma(x) - y) / (1 / x**2 + 1 / (x + 0.5))  # within 2% of the trigamma, and far cheaper
    return x.astype(y.dtype)


def estimate_gamma_shape(posterior_shape: np.ndarray, rate_ratio: np.ndarray) -> np.ndarray:
    """Return the shape of a Gamma prior by (28). `rate_ratio` is the prior's rate over the posterior's."""
    return inverse_digamma(digamma(posterior_shape) + np.log(rate_ratio))


def approximate_gamma_shape(posterior_shape: np.ndarray, rate_ratio: np.ndarray) -> np.ndarray:
    """Return estimate_gamma_shape in closed form, with exp Ψ(x) ≈ x − ½."""
    return (posterior_shape - 0.5) * rate_ratio + 0.5


def estimate_alpha0(alpha0: float, alpha_p: np.ndarray, steps: int) -> float:
    """Take `steps` Newton steps of (29) to (31) from `alpha0`, given the posterior `alpha_p`, (n_candidates,).

    The steps are taken in ln α₀, because a step in α₀ itself can give a negative value.
    """
    n = len(alpha_p)
    if n == 1:  # ψ is 1 whatever α₀ is
        return alpha0
    log_psi = float(digamma(alpha_p).sum() - n * digamma(alpha_p.sum()))
    for _ in range(steps):
        slope = n * (digamma(n * alpha0) - digamma(alpha0)) + log_psi
        curvature = n * (n * compute_trigamma(n * alpha0) - compute_trigamma(alpha0))
        alpha0 *= math.exp(max(-MAX_LOG_STEP, min(-slope / (alpha0 * curvature), MAX_LOG_STEP)))
    return alpha0
