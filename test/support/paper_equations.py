"""Laufer and Gannot's equations as printed: float64, complex vectors, one bin and one candidate at a time.

It shares no code with the package. Arrays are indexed [frame, frequency, candidate], in the paper's own units.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, gammaln, logsumexp, polygamma, xlogy


def inverse_digamma(y):
    return brentq(lambda x: digamma(x) - y, 1e-12, 1e12, xtol=1e-300, rtol=1e-15, maxiter=500)


def compute_log_gaussian(z, covariance):
    """Return the log of the complex Gaussian density (32) with zero mean."""
    return -np.linalg.slogdet(np.pi * covariance)[1] - (z.conj() @ np.linalg.solve(covariance, z)).real


class Model:
    """z is (L, K, N), g is (K, M, N) with 1 at the first microphone, and coherence is (K, N, N)."""

    def __init__(self, z, g, coherence):
        self.z, self.g, self.coherence, self.inverse = z, g, coherence, np.linalg.inv(coherence)
        (self.L, self.K, self.N), self.M = z.shape, g.shape[1]
        self.g_g = self.map_over_bins(lambda n, k, m: (g[k, m].conj() @ self.inverse[k] @ g[k, m]).real)
        self.g_z = self.map_over_bins(lambda n, k, m: g[k, m].conj() @ self.inverse[k] @ z[n, k])
        self.z_z = self.map_over_bins(lambda n, k, m: (z[n, k].conj() @ self.inverse[k] @ z[n, k]).real)
        self.mvdr = self.g_z / self.g_g
        # The paper gives no initialisation; this is the package's.
        unexplained = self.z_z - np.abs(self.mvdr) ** 2 * self.g_g
        self.beta = (self.N - 1) / unexplained.min(2).mean(0)

    def map_over_bins(self, value):
        shape = self.L, self.K, self.M
        return np.reshape([value(*index) for index in np.ndindex(shape)], shape)


class Variational(Model):
    def __init__(self, z, g, coherence, priors):
        super().__init__(z, g, coherence)
        self.priors, self.r = priors, np.ones(self.mvdr.shape)
        self.a, self.b = priors.a * self.r, priors.b * np.abs(self.mvdr) ** 2
        self.tau = self.a / self.b
        self.c0, self.d0 = np.full(self.K, priors.c0), priors.d0 / self.beta
        self.alpha0 = priors.alpha0
        self.alpha_p = np.full(self.M, priors.alpha0)

    @property
    def s_squared(self):
        return np.abs(self.s) ** 2 + self.sigma

    @property
    def log_psi(self):
        return digamma(self.alpha_p) - digamma(self.alpha_p.sum())  # (37b)

    @property
    def residual_energy(self):
        """The bracket of (26)."""
        return self.z_z - 2 * (self.g_z.conj() * self.s).real + self.s_squared * self.g_g

    def compute_expected_log_likelihood(self, log_beta):
        """The second expectation of (20)."""
        log_det = np.linalg.slogdet(np.pi * self.coherence)[1]
        return (self.N * log_beta - log_det)[:, None] - self.beta[:, None] * self.residual_energy

    def run_iteration(self):
        beta = self.beta[:, None]
        self.s = self.r * beta * self.g_z / (self.r * beta * self.g_g + self.tau)  # (11)
        self.sigma = 1 / (self.r * beta * self.g_g + self.tau)  # (12)
        self.a_p, self.b_p = self.a + 1, self.b + self.s_squared  # (17)
        self.tau = self.a_p / self.b_p  # (18)
        log_rho = self.log_psi + self.compute_expected_log_likelihood(
            np.log(self.beta)
        )  # (20); E ln β is common to all candidates
        self.r = np.exp(log_rho - logsumexp(log_rho, axis=2, keepdims=True))
        self.alpha_p = self.alpha0 + self.r.sum((0, 1))
        self.psi = self.alpha_p / (self.M * self.alpha0 + self.L * self.K)  # (23)
        self.c_p = self.c0 + self.N * self.L  # (25)
        self.d_p = self.d0 + (self.r * self.residual_energy).sum((0, 2))  # (26)
        self.beta = self.c_p / self.d_p  # (27)
        self.update_hyperparameters()

    def update_hyperparameters(self):
        solve, priors, n = np.vectorize(inverse_digamma), self.priors, self.M
        if priors.learn_a:
            self.a = solve(digamma(self.a_p) + np.log(self.b / self.b_p))  # (28)
        if priors.learn_b:
            self.b = self.a / self.a_p * self.b_p
        if priors.learn_c0:
            self.c0 = solve(digamma(self.c_p) + np.log(self.d0 / self.d_p))
        if priors.learn_d0:
            self.d0 = self.c0 / self.c_p * self.d_p
        for _ in range(100 if priors.learn_alpha0 else 0):
            slope = n * (digamma(n * self.alpha0) - digamma(self.alpha0)) + self.log_psi.sum()  # (29)
            curvature = n * (n * polygamma(1, n * self.alpha0) - polygamma(1, self.alpha0))  # (31)
            self.alpha0 = max(self.alpha0 - slope / curvature, self.alpha0 / 2)  # (30), kept positive

    def compute_lower_bound(self):
        """E ln p(Z, H) − E ln q(H), with p from (7) and q from (8)."""
        log_tau, log_beta = digamma(self.a_p) - np.log(self.b_p), digamma(self.c_p) - np.log(self.d_p)

        def expect_log_gamma(shape, rate, log_value, value):
            return np.sum(shape * np.log(rate) - gammaln(shape) + (shape - 1) * log_value - rate * value)  # (33)

        def expect_log_dirichlet(alpha):
            return gammaln(alpha.sum()) - gammaln(alpha).sum() + (alpha - 1) @ self.log_psi  # (35)

        return (
            np.sum(self.r * (self.compute_expected_log_likelihood(log_beta) + self.log_psi) - xlogy(self.r, self.r))
            + np.sum(log_tau - self.tau * self.s_squared + np.log(self.sigma) + 1)
            + expect_log_gamma(self.a, self.b, log_tau, self.tau)
            - expect_log_gamma(self.a_p, self.b_p, log_tau, self.tau)
            + expect_log_gamma(self.c0, self.d0, log_beta, self.beta)
            - expect_log_gamma(self.c_p, self.d_p, log_beta, self.beta)
            + expect_log_dirichlet(np.full(self.M, self.alpha0))
            - expect_log_dirichlet(self.alpha_p)
        )


class Deterministic(Model):
    def __init__(self, z, g, coherence):
        super().__init__(z, g, coherence)
        self.psi = np.full(self.M, 1 / self.M)

    def estimate_speech_power(self):
        """The 1/τ that maximises (21)."""
        return np.maximum(np.abs(self.mvdr) ** 2 - 1 / (self.beta[:, None] * self.g_g), 0)

    def log_rho(self):
        """Return the log of the unnormalised responsibilities (21)."""
        power, g = self.estimate_speech_power(), self.g

        def compute_log_density(n, k, m):
            speech = power[n, k, m] * np.outer(g[k, m], g[k, m].conj())
            return compute_log_gaussian(self.z[n, k], speech + self.coherence[k] / self.beta[k])

        return np.log(self.psi) + self.map_over_bins(compute_log_density)

    def compute_total_log_likelihood(self):
        return logsumexp(self.log_rho(), axis=2).sum()

    def run_iteration(self):
        log_rho, power, beta = self.log_rho(), self.estimate_speech_power(), self.beta[:, None]
        self.r = np.exp(log_rho - logsumexp(log_rho, axis=2, keepdims=True))
        sigma = power / (beta * self.g_g * power + 1)
        s = sigma * beta * self.g_z  # (13)
        residual_energy = self.z_z - 2 * (self.g_z.conj() * s).real + (np.abs(s) ** 2 + sigma) * self.g_g
        self.psi, self.beta = self.r.mean((0, 1)), self.N * self.L / (self.r * residual_energy).sum((0, 2))
