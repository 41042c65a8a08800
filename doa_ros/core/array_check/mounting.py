"""Yaw and mirroring, from speech in stated directions."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from doa_ros.core.array.geometry import MicArray, find_spanned_axes, wrap_angle
from doa_ros.core.array_check.layout import AZIMUTHS
from doa_ros.core.errors import InputError

MIN_ANGLE_DEG = 30
# The accuracy with which a talker stands at a stated azimuth. A short linear array adds error away from broadside.
TOLERANCE, TOLERANCE_LINEAR = math.radians(8), math.radians(16)
YAWS = np.radians(np.arange(-179.0, 181.0))


class Mounting(NamedTuple):
    """The transform from measured to stated azimuths: mirror about the x axis if `is_mirrored`, then add `yaw`."""

    is_mirrored: bool
    yaw: float  # radians
    fits: bool  # whether every direction's error is within twice the tolerance


def validate_stated_azimuths(azimuths: Sequence[float]) -> None:
    """Raise InputError if all `azimuths` (radians) are nearly equal or opposite, which cannot reveal mirroring."""
    spread = max(abs(math.sin(first - second)) for first in azimuths for second in azimuths)
    if not spread >= math.sin(math.radians(MIN_ANGLE_DEG)) - 1e-9:
        raise InputError(f"state two directions {MIN_ANGLE_DEG}° to {180 - MIN_ANGLE_DEG}° apart, such as 0 and 90")


def estimate_azimuth(maps: np.ndarray) -> float:
    """Return a single talker's azimuth in radians, from the fit scores `maps`, shape (n_segments, n_azimuths)."""
    return float(AZIMUTHS[maps.sum(0).argmax()])


def split_into_turns(maps: np.ndarray, n_turns: int) -> list[np.ndarray]:
    """Split the fit scores `maps` (n_segments, n_azimuths) into `n_turns` time intervals of one direction each."""
    cumulative = np.cumsum(np.insert(maps, 0, 0, axis=0), axis=0)
    scores = (cumulative - cumulative[:, None]).max(2)  # indexed by an interval's [start, end]
    scores[np.tril_indices(len(scores))] = -np.inf
    best, starts = scores[0], []
    for _ in range(n_turns - 1):
        totals = best[:, None] + scores
        best = totals.max(0)
        starts.append(totals.argmax(0))
    cuts = [len(maps)]
    for start in reversed(starts):
        cuts.insert(0, start[cuts[0]])
    return np.split(maps, cuts[:-1])


def get_line_azimuth(positions: np.ndarray) -> float | None:
    """Return the azimuth in radians of the line that `positions` form as seen from above, or None if they form none."""
    axes = find_spanned_axes(positions[:, :2])
    return math.atan2(axes[0, 1], axes[0, 0]) if len(axes) == 1 else None


def find_mounting(measured: Sequence[float], stated: Sequence[float], axis: float | None) -> Mounting:
    """Fit the mounting that maps `measured` to `stated` azimuths, in radians.

    `axis` is the azimuth of a linear array's axis, or None. Such an array measures only the angle to its axis, so
    mirroring it is equivalent to a rotation.
    """
    candidates, tolerance = [], TOLERANCE if axis is None else TOLERANCE_LINEAR
    for is_mirrored in (False, True) if axis is None else (False,):
        expected = (np.array(stated) - YAWS[:, None]) * (-1 if is_mirrored else 1)
        if axis is None:
            errors = wrap_angle(expected - measured)
        else:
            errors = np.abs(wrap_angle(expected - axis)) - np.abs(wrap_angle(np.array(measured) - axis))
        best = np.sum(errors**2, axis=1).argmin()
        candidates.append((np.abs(errors[best]).max(), is_mirrored, float(YAWS[best])))
    error, is_mirrored, yaw = min(candidates)
    right_angle = round(yaw / (math.pi / 2)) * math.pi / 2
    return Mounting(is_mirrored, right_angle if abs(yaw - right_angle) <= tolerance else yaw, error <= 2 * tolerance)


def apply_mounting(array: MicArray, mounting: Mounting, stated: Sequence[float]) -> MicArray:
    """Return `array` corrected by `mounting`. A linear array's front becomes the side of the `stated` azimuths."""
    yaw_deg = -array.yaw_deg if mounting.is_mirrored else array.yaw_deg
    changes: dict[str, Any] = {"yaw_deg": round(math.degrees(wrap_angle(math.radians(yaw_deg) + mounting.yaw)), 1)}
    if mounting.is_mirrored and array.roll_deg:
        changes["roll_deg"] = -array.roll_deg
    if mounting.is_mirrored and len(set(array.z)) > 1:
        changes["y"] = [-y for y in array.y]  # `upside_down` would mirror z too
    elif mounting.is_mirrored:
        changes["upside_down"] = not array.upside_down
    axis = get_line_azimuth(array.positions)
    if axis is not None and mounting.yaw:
        side = math.copysign(math.pi / 2, np.sin(np.array(stated) - axis - mounting.yaw).sum())
        front_deg = round(math.degrees(wrap_angle(axis + mounting.yaw + side)))
        changes["front_deg"] = front_deg or 360 * array.is_upright  # to an upright array, 0 means its face's side
    return dataclasses.replace(array, **changes)
