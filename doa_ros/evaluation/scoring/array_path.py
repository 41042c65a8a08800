"""The array's trajectory during a recording."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from doa_ros.core.stream.poses import Orientation

T = TypeVar("T")


class ArrayPath:
    """The array's poses in the fixed frame, stored in 64 bytes each. An empty path is falsy."""

    def __init__(self) -> None:
        self._rows = array("d")  # time, x, y, z and the quaternion

    def __bool__(self) -> bool:
        return bool(self._rows)

    def add_pose(self, time: float, orientation: Orientation) -> None:
        """Append the pose at `time` seconds. A pose without a position, such as a pan joint's, gets NaN."""
        position = (math.nan,) * 3 if orientation.position is None else orientation.position
        self._rows.extend((time, *position, *orientation.quaternion))

    def record_poses(self, events: Iterable[T], get_time: Callable[[int], float]) -> Iterator[T]:
        """Yield `events`, and append their poses. `get_time` converts a stamp in ns to seconds."""
        for event in events:
            if isinstance(event, Orientation):
                self.add_pose(get_time(event.stamp_ns), event)
            yield event

    @property
    def has_positions(self) -> bool:
        return bool(self._rows) and not math.isnan(self._rows[1])

    @property
    def positions(self) -> np.ndarray:
        """The array's positions as x + iy in m, shape (n_poses,)."""
        return self._get_table()[:, 1] + 1j * self._get_table()[:, 2]

    def compute_azimuths(self, points: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the azimuths of fixed-frame `points` in the array's frame, in radians, shape (n_points, n_times).

        `points` is x + iy in m, shape (n_points, n_times), taken at the array's height. `times` is in seconds.
        """
        return self.rotate_to_array_frame(np.angle(points - self.positions[self._find_pose_indices(times)]), times)

    def rotate_to_array_frame(self, azimuths: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Convert horizontal `azimuths` (..., n_times), in radians, from the fixed frame to the array's at `times`."""
        return _rotate_azimuths(azimuths, self._get_axes(times).transpose(0, 2, 1))

    def rotate_to_fixed_frame(self, azimuths: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The converse of `rotate_to_array_frame`."""
        return _rotate_azimuths(azimuths, self._get_axes(times))

    def _find_pose_indices(self, times: np.ndarray) -> np.ndarray:
        pose_times = np.maximum.accumulate(self._get_table()[:, 0])
        return np.searchsorted(pose_times, times - 1e-6).clip(max=len(pose_times) - 1)

    def _get_axes(self, times: np.ndarray) -> np.ndarray:
        """Return the rotations at `times`, shape (n_times, 3, 3), whose columns are the array's axes."""
        from scipy.spatial.transform import Rotation  # slow to import, and seldom needed

        table, after = self._get_table(), self._find_pose_indices(times)
        start, end = table[np.maximum(after - 1, 0)], table[after]
        fractions = ((times - start[:, 0]) / np.maximum(end[:, 0] - start[:, 0], 1e-9)).clip(0, 1)[:, None]
        signs = np.copysign(1, (start[:, 4:] * end[:, 4:]).sum(1, keepdims=True))  # q and -q are the same rotation
        return Rotation.from_quat((1 - fractions) * signs * start[:, 4:] + fractions * end[:, 4:]).as_matrix()

    def _get_table(self) -> np.ndarray:
        return np.array(self._rows).reshape(-1, 8)


def _rotate_azimuths(azimuths: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """Apply `rotations` (n_times, 3, 3) to the horizontal directions `azimuths` (..., n_times)."""
    x, y = (rotations[:, row, 0] * np.cos(azimuths) + rotations[:, row, 1] * np.sin(azimuths) for row in (0, 1))
    return np.arctan2(y, x)
