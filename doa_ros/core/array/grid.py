"""A uniform grid of azimuths, and operations on maps over it."""

import math

import numpy as np

from doa_ros.core.array.geometry import wrap_angle


class AzimuthGrid:
    """Ascending azimuths in radians: the full circle from -π, or a half circle for a linear array.

    `facing` is the linear array's broadside azimuth in radians, or None for the full circle.
    """

    def __init__(self, step_deg: float, facing: float | None):
        self.circular = facing is None
        n_steps = round((360 if self.circular else 180) / step_deg)
        self.step = (math.tau if self.circular else math.pi) / n_steps
        # A half circle includes both ends. It may extend past π, so that it stays uniform.
        first = -math.pi if facing is None else facing - math.pi / 2
        self.azimuths: np.ndarray = first + self.step * np.arange(n_steps + (not self.circular))
        self._residual_rotation = 0.0

    def __len__(self) -> int:
        return len(self.azimuths)

    def find_nearest_index(self, azimuth: float) -> int:
        """Return the index of the grid point nearest to `azimuth` (radians)."""
        steps = round((wrap_angle(azimuth - self.azimuths.item(len(self) // 2))) / self.step) + len(self) // 2
        return steps % len(self) if self.circular else min(max(steps, 0), len(self) - 1)

    def get_neighbours(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `values`, shape (..., n_azimuths), at the clockwise and at the counter-clockwise neighbours."""
        before, after = (-1, 0) if self.circular else (1, -2)  # a linear array is symmetric about its axis
        padded = np.concatenate([values[..., [before]], values, values[..., [after]]], axis=-1)
        return padded[..., :-2], padded[..., 2:]

    def find_peaks(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the azimuths (radians) and values of the local maxima of `values` (n_azimuths,), largest first.

        The azimuths are refined by parabolic interpolation.
        """
        before, after = self.get_neighbours(values)
        index = np.flatnonzero((values > before) & (values >= after))
        index = index[np.argsort(-values[index], kind="stable")]
        before, heights, after = before[index], values[index], after[index]
        offset = 0.5 * (after - before) / ((heights - before) + (heights - after))
        return wrap_angle(self.azimuths[index] + self.step * offset), heights

    def rotate_map(self, values: np.ndarray, angle: float) -> np.ndarray:
        """Shift `values`, shape (..., n_azimuths), for a counter-clockwise array rotation of `angle` radians.

        The shift is a whole number of steps, so it does not blur the map. The remainder carries over to the next call.
        """
        self._residual_rotation += angle
        steps = round(self._residual_rotation / self.step)
        self._residual_rotation -= steps * self.step
        if steps == 0:
            return values
        index = np.arange(len(self)) + steps
        if self.circular:
            return values[..., index % len(self)]
        inside = (index >= 0) & (index < len(self))
        return np.where(inside, values[..., index % len(self)], values.min(-1, keepdims=True))


def get_mirror_azimuths(azimuth: float, facing: float | None) -> tuple[float, ...]:
    """Return `azimuth` and, for a linear array with broadside `facing`, its mirror image about the array's axis."""
    return (azimuth,) if facing is None else (azimuth, 2 * facing + math.pi - azimuth)


def fold_to_front(azimuth: float, facing: float | None) -> float:
    """Return `azimuth` in [-π, π), mirrored into the front half if a linear array has the broadside `facing`."""
    is_behind = facing is not None and abs(wrap_angle(azimuth - facing)) > math.pi / 2
    return wrap_angle(get_mirror_azimuths(azimuth, facing)[-1] if is_behind else azimuth)
