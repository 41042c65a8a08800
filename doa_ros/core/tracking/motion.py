"""The azimuth of someone who may stand or walk: an interacting multiple model filter, in plain floats for speed."""

import math
from dataclasses import dataclass

from doa_ros.core.stream.block import UPDATE_S


@dataclass(frozen=True)
class MotionParameters:
    """Angles are radians, and rates are per second."""

    standing_process_noise: float = math.radians(0.15) ** 2  # the growth of a standing person's variance
    walking_process_noise: float = math.radians(5) ** 2  # the growth of the variance of a walker's velocity
    walking_speed_sigma: float = math.radians(20)  # of the velocity at which a walk begins
    switch_rate: float = 0.04  # from standing to walking, and back
    initial_walking_probability: float = 0.4
    # The errors of consecutive detections are alike, so each counts for this much of an independent one.
    independence: float = 0.6


class ImmFilter:
    """Two Kalman filters, for a constant azimuth and a constant velocity. `azimuth` is not wrapped."""

    def __init__(self, azimuth: float, variance: float, parameters: MotionParameters):
        self._parameters = parameters
        self.walking_probability = parameters.initial_walking_probability
        self._standing = (azimuth, variance)
        # The azimuth x, the velocity v, and their covariance: xx, xv and vv.
        self._walking = (azimuth, 0.0, variance, 0.0, parameters.walking_speed_sigma**2)
        self._combine_models()

    def shift_azimuth(self, angle: float, variance: float) -> None:
        """Follow the array's own motion, which changes the azimuth by `angle` with this `variance`."""
        (mean, standing_variance), (x, v, xx, xv, vv) = self._standing, self._walking
        self._standing = (mean + angle, standing_variance + variance)
        self._walking = (x + angle, v, xx + variance, xv, vv)
        self._combine_models()

    def predict(self) -> None:
        """Advance by one block: mix the two models by the probabilities of a start and a stop, and propagate each."""
        parameters, (mean, variance), (x, v, xx, xv, vv) = self._parameters, self._standing, self._walking
        started = parameters.switch_rate * UPDATE_S * (1 - self.walking_probability)
        stopped = parameters.switch_rate * UPDATE_S * self.walking_probability
        self.walking_probability += started - stopped
        difference, mixing = x - mean, stopped / (1 - self.walking_probability)
        self._standing = (
            mean + mixing * difference,
            variance
            + mixing * (xx - variance + (1 - mixing) * difference**2)
            + parameters.standing_process_noise * UPDATE_S,
        )
        mixing = started / self.walking_probability
        retained = 1 - mixing
        x, xx = x - mixing * difference, retained * xx + mixing * (variance + retained * difference**2)
        xv = retained * (xv + mixing * difference * v)
        vv = retained * vv + mixing * (parameters.walking_speed_sigma**2 + retained * v * v)
        v *= retained
        self._walking = (
            x + UPDATE_S * v,
            v,
            xx + UPDATE_S * (2 * xv + UPDATE_S * vv),
            xv + UPDATE_S * vv,
            vv + parameters.walking_process_noise * UPDATE_S,
        )
        self._combine_models()

    def compute_likelihood(self, azimuth: float, variance: float) -> float:
        """Return the density per radian of a measurement within half a turn of `self.azimuth`."""
        return sum(self._compute_model_likelihoods(azimuth, variance))

    def correct(self, azimuth: float, variance: float) -> None:
        """Update with a measurement within half a turn of `self.azimuth`."""
        standing, walking = self._compute_model_likelihoods(azimuth, variance)
        odds = self.walking_probability / (1 - self.walking_probability)
        odds *= (walking / standing / odds) ** self._parameters.independence
        self.walking_probability = min(odds / (1 + odds), 0.9999)
        (mean, standing_variance), (x, v, xx, xv, vv) = self._standing, self._walking
        # Student's weight: the further a measurement lies from both models, the less it counts.
        distance = min((azimuth - mean) ** 2 / (standing_variance + variance), (azimuth - x) ** 2 / (xx + variance))
        variance *= max((4 + distance) / 5, 1.0)
        gain = standing_variance / (standing_variance + variance)
        self._standing = (mean + gain * (azimuth - mean), gain * variance)
        total = xx + variance
        innovation, retained = (azimuth - x) / total, variance / total
        self._walking = (x + xx * innovation, v + xv * innovation, xx * retained, xv * retained, vv - xv * xv / total)
        self._combine_models()

    def _compute_model_likelihoods(self, azimuth: float, variance: float) -> tuple[float, float]:
        """Under each model, times that model's probability."""
        standing = compute_student_t_pdf(azimuth - self._standing[0], self._standing[1] + variance)
        walking = compute_student_t_pdf(azimuth - self._walking[0], self._walking[2] + variance)
        return (1 - self.walking_probability) * standing, self.walking_probability * walking

    def _combine_models(self) -> None:
        (mean, variance), (x, v, xx, _, _), probability = self._standing, self._walking, self.walking_probability
        self.azimuth, self.velocity = mean + probability * (x - mean), probability * v
        self.variance = variance + probability * (xx - variance + (1 - probability) * (x - mean) ** 2)


def compute_student_t_pdf(error: float, variance: float) -> float:
    """With four degrees of freedom, whose heavy tails keep one outlier from starting a walk."""
    return 0.375 / math.sqrt(variance) * (1 + error * error / (4 * variance)) ** -2.5
