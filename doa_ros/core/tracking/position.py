"""Triangulate a talker's position from their bearings along the array's path.

Points are complex numbers x + iy in the room's frame, in metres, and bearings are radians in that frame.
"""

import cmath
import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.results import Position
from doa_ros.core.stream.poses import get_yaw
from doa_ros.core.stream.rigid import RigidTransform

MIN_RANGE_M, MAX_RANGE_M = 0.2, 30.0


@dataclass(frozen=True)
class PositionParameters:
    prior_inverse_range: float = 0.5  # 1/m, assumed until one is measured
    prior_inverse_range_sigma: float = 0.3
    bearing_spacing_m: float = 0.12  # bearings from origins closer than this have correlated errors
    bearing_sigma: float = math.radians(2.6)  # the error from room reflections, independent between origins
    min_detections_per_bearing: int = 3  # fewer may be false alarms
    max_detections_per_bearing: int = 12  # so that a stationary array keeps validating its estimate
    min_bearing_count: int = 4  # two are no test of consistency, since any two lines intersect
    max_bearing_count: int = 48  # about 6 m of path, beyond which odometry has drifted
    gate_sigmas: float = 3.5
    max_relative_range_sigma: float = 0.2
    # A talker who walks beside the array gives the same bearings as a more distant stationary one. So a fraction of
    # the estimated distance from the path beyond `escort_distance_m` adds to the range's standard deviation.
    escort_distance_m: float = 1.9
    escort_sigma_fraction: float = 0.35
    # An estimate expires after `max_age_s`, since range changes are observable only while the array translates.
    # Lateral motion is always observable, so the age grows only at `detected_aging_rate` while the talker is detected.
    drift_speed: float = 0.1  # m/s, of the standard deviation
    max_age_s: float = 1.2
    detected_aging_rate: float = 0.1


class Bearing(NamedTuple):
    origin: complex  # the array's position
    angle: float
    variance: float


class Fix(NamedTuple):
    """A position estimate, as a bearing and an inverse range from `origin`.

    Unlike x and y, these stay approximately Gaussian while the range is unknown.
    """

    origin: complex
    angle: float
    inverse_range: float  # 1/m
    covariance: np.ndarray  # (2, 2) of the angle and the inverse range

    def predict_bearings(self, origins: complex | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n,) bearings from `origins`, and their (2, n) derivatives by the angle and the inverse range."""
        heading, offset = cmath.rect(1, self.angle), self.origin - np.atleast_1d(origins)
        direction = heading + self.inverse_range * offset
        return np.angle(direction), np.array([(heading / direction).real, (offset / direction).imag])


class Triangulator:
    """Estimates a stationary talker's position from bearings taken along the array's path.

    Detections are averaged into one bearing per path segment. A bearing that contradicts the estimate resets it.
    """

    def __init__(self, parameters: PositionParameters):
        self._parameters = parameters
        self._bearings: deque[Bearing] = deque(maxlen=parameters.max_bearing_count)
        self._segment: list[Bearing] = []
        self._fix: Fix | None = None
        self._position: Position | None = None
        self._age_s = 0.0

    def advance_time(self, duration_s: float, is_detected: bool) -> None:
        """Add `duration_s` to the position estimate's age, or a fraction of it while the talker `is_detected`.

        Each bearing from a new origin halves the age. An expired estimate needs three to become valid again.
        """
        parameters = self._parameters
        if self._age_s <= parameters.max_age_s:
            self._age_s += duration_s * (parameters.detected_aging_rate if is_detected else 1.0)
            if self._age_s > parameters.max_age_s:
                self._age_s = 5 * parameters.max_age_s
                self._segment.clear()

    def add_bearing(self, bearing: Bearing, bias: float) -> None:
        """Add one detection's `bearing`. `bias` is the standard deviation of its systematic error, in rad."""
        segment, parameters = self._segment, self._parameters
        is_full = len(segment) == parameters.max_detections_per_bearing
        if is_full or (segment and abs(bearing.origin - segment[0].origin) > parameters.bearing_spacing_m):
            bias = math.hypot(bias, parameters.bearing_sigma)
            if len(segment) >= parameters.min_detections_per_bearing:
                self._update_fix(_average_bearings(segment, bias), bias)
            segment.clear()
        segment.append(bearing)

    def get_inverse_range(self, origin: complex) -> tuple[float, float]:
        """Return the inverse of the range from `origin`, and its standard deviation, in 1/m."""
        if (fix := self._fix) is None:
            return self._parameters.prior_inverse_range, self._parameters.prior_inverse_range_sigma
        scale = abs(cmath.rect(1, fix.angle) + fix.inverse_range * (fix.origin - origin))
        scale = max(scale, fix.inverse_range * MIN_RANGE_M)
        return fix.inverse_range / scale, math.sqrt(fix.covariance[1, 1]) / scale

    def get_position(self, room_in_fixed: RigidTransform) -> Position | None:
        """Return the position in the fixed frame, or None if the range is unknown or the estimate has expired."""
        if self._position is None or self._age_s > self._parameters.max_age_s:
            return None
        x, y, (xx, xy, yy) = self._position
        x, y, _ = room_in_fixed.apply((x, y, 0.0))
        mean = (xx + yy) / 2 + (self._parameters.drift_speed * self._age_s) ** 2
        skew = complex((xx - yy) / 2, xy) * cmath.rect(1, 2 * get_yaw(room_in_fixed))
        return Position(x, y, (mean + skew.real, skew.imag, mean - skew.real))

    def _update_fix(self, bearing: Bearing, bias: float) -> None:
        parameters, bearings = self._parameters, self._bearings
        if self._fix and _compute_squared_distance(self._fix, bearing) > parameters.gate_sigmas**2:
            bearings.clear()
        elif bearings and abs(bearing.origin - bearings[-1].origin) < parameters.bearing_spacing_m / 2:
            return
        bearings.append(bearing)
        self._age_s /= 2
        self._fix, chi_square = self._fit_bearings()
        freedom = len(bearings) - 2
        is_fixed = (
            len(bearings) >= parameters.min_bearing_count
            and chi_square < freedom + parameters.gate_sigmas * math.sqrt(2 * freedom)
            and math.sqrt(self._fix.covariance[1, 1]) < parameters.max_relative_range_sigma * self._fix.inverse_range
        )
        self._position = self._convert_to_position(self._fix, bias) if is_fixed else None

    def _fit_bearings(self) -> tuple[Fix, float]:
        """Fit a position to the bearings by Gauss-Newton, with a prior on the inverse range. Return it and its χ²."""
        origins, angles, variances = map(np.array, zip(*self._bearings, strict=True))
        prior_mean, latest = self._parameters.prior_inverse_range, self._bearings[-1]
        prior = np.diag([0.0, self._parameters.prior_inverse_range_sigma**-2])
        initial = self._fix.inverse_range if self._fix and len(origins) > 1 else prior_mean
        fix = Fix(latest.origin, latest.angle, initial, prior)
        for _ in range(3):
            expected, jacobian = fix.predict_bearings(origins)
            errors, weighted = wrap_angle(angles - expected), jacobian / variances
            covariance = np.linalg.inv(weighted @ jacobian.T + prior)
            step = covariance @ (weighted @ errors + prior[1] * (prior_mean - fix.inverse_range))
            inverse_range = min(max(fix.inverse_range + float(step[1]), 1 / MAX_RANGE_M), 1 / MIN_RANGE_M)
            fix = Fix(fix.origin, fix.angle + float(step[0]), inverse_range, covariance)
        return fix, float(errors**2 @ (1 / variances))

    def _convert_to_position(self, fix: Fix, bias: float) -> Position:
        """Convert `fix` to x, y and their covariance in the room's frame.

        `bias` (rad) is added as an error common to all bearings, such as that of the array's mounting.
        """
        offset = cmath.rect(1 / fix.inverse_range, fix.angle)
        point = fix.origin + offset
        closest_m = min(abs(point - bearing.origin) for bearing in self._bearings)
        excess_fraction = max(1 - self._parameters.escort_distance_m / closest_m, 0)
        escort_sigma = self._parameters.escort_sigma_fraction * excess_fraction * fix.inverse_range
        across, along = 1j * offset, -offset / fix.inverse_range
        jacobian = np.array([[across.real, along.real], [across.imag, along.imag]])
        (xx, xy), (_, yy) = (jacobian @ (fix.covariance + np.diag([bias**2, escort_sigma**2])) @ jacobian.T).tolist()
        return Position(point.real, point.imag, (xx, xy, yy))


def _average_bearings(bearings: list[Bearing], bias: float) -> Bearing:
    variance = 1 / sum(1 / bearing.variance for bearing in bearings)
    origin = variance * sum(bearing.origin / bearing.variance for bearing in bearings)
    angle = cmath.phase(sum(cmath.rect(1 / bearing.variance, bearing.angle) for bearing in bearings))
    return Bearing(origin, angle, variance + bias**2)


def _compute_squared_distance(fix: Fix, bearing: Bearing) -> float:
    """Return the squared Mahalanobis distance of `bearing` from what `fix` predicts."""
    angles, jacobian = fix.predict_bearings(bearing.origin)
    variance = bearing.variance + jacobian[:, 0] @ fix.covariance @ jacobian[:, 0]
    return float(wrap_angle(bearing.angle - angles[0]) ** 2 / variance)
