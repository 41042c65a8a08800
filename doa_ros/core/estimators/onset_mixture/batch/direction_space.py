"""The directions that an array can tell apart, in azimuth and elevation."""

import math

import numpy as np

from doa_ros.core.array.acoustics import SOUND_SPEED, ArrayModel
from doa_ros.core.array.geometry import compute_unit_vectors, find_spanned_axes

GRID_DESIGN_HZ = 5000.0  # grids are sized for the beam at this frequency
MAX_BEAM_WIDTH = math.radians(8)  # the likelihood is much sharper than the beam of a small array
MAX_DIRECTIONS = 560
MIN_RANGE_M = 0.7
MIN_ELEVATION, MAX_ELEVATION = math.radians(-60), math.radians(75)

Point = tuple[float, float]  # an azimuth and a height


class DirectionSpace:
    """A point is an azimuth and a `height`, along which the array's response changes about as fast.

    For most arrays the height is the elevation. A level, flat one measures only the cosine of that, and takes talkers
    to be above it. A line measures no elevation, but a long one measures the range, which would bias the azimuth.
    """

    def __init__(self, model: ArrayModel):
        self.model = model
        axes = find_spanned_axes(model.positions)
        self._has_elevation = len(axes) > 1
        self._is_flat_and_level = len(axes) == 2 and model.is_level
        # A tilted flat array hears each direction like its mirror image in the array's plane.
        is_tilted = len(axes) == 2 and not model.is_level and model.ambiguous_facing is None
        self._normal = np.cross(*axes) if is_tilted else None
        extents = model.positions @ axes[0]
        radius = float(np.linalg.norm(extents)) / math.sqrt(model.n_mics)
        # Radians off a talker at which the match has fallen by about a fifth.
        self.beam_width = min(0.45 * SOUND_SPEED / (math.tau * GRID_DESIGN_HZ * radius), MAX_BEAM_WIDTH)
        self._height_per_inverse_range = float(np.std(extents**2)) / (2 * radius)
        nearest = self._height_per_inverse_range / max(MIN_RANGE_M, 3 * radius)
        self._has_range = not self._has_elevation and nearest > self.beam_width / 2
        self._min_height = MIN_ELEVATION if self._has_elevation and not self._is_flat_and_level else 0.0
        self._max_height = MAX_ELEVATION if self._has_elevation else nearest * self._has_range
        if self._is_flat_and_level:
            self._max_height = 1 - math.cos(MAX_ELEVATION)

    def compute_steering(self, frequencies: np.ndarray, azimuths: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """As ArrayModel.steering."""
        if self._has_range:
            return self.model.steering(frequencies, azimuths, 0.0, heights / self._height_per_inverse_range)
        return self.model.steering(frequencies, azimuths, np.array(list(map(self.get_elevation, heights.tolist()))))

    def get_elevation(self, height: float) -> float:
        """Return radians; NaN where the geometry cannot measure it."""
        if not self._has_elevation:
            return math.nan
        return math.acos(1 - height) if self._is_flat_and_level else height

    def get_stencil_height(self, height: float, step: float) -> float:
        """Return the height nearest to `height` from which a `step` down is still a direction."""
        return max(height, step) if self._is_flat_and_level else height

    def constrain_point(self, azimuth: float, height: float) -> Point:
        """Limit the height. Of a point and its mirror image in a tilted array, return the one nearer to level."""
        height = min(max(height, self._min_height), self._max_height)
        if self._normal is None:
            return azimuth, height
        direction = compute_unit_vectors(azimuth, height)
        x, y, z = (direction - 2 * (direction @ self._normal) * self._normal).tolist()
        return (math.atan2(y, x), math.asin(z)) if abs(z) < abs(direction[2]) else (azimuth, height)

    def make_grid(self, level_step: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return (n_directions,) azimuths and heights, in rings so close that no talker falls between them.

        The level ring comes first, with `level_step` radians between its points if that is given.
        """
        step, thinning = 2 * self.beam_width, 0.0
        while sum(len(ring) for ring, _ in self._make_rings(step, step / 1.6, thinning)) > MAX_DIRECTIONS:
            step, thinning = step * 1.03, thinning + 1
        rings = self._make_rings(step, level_step or step / 1.6, thinning)
        points = [(azimuth, height) for ring, height in rings for azimuth in ring.tolist()]
        azimuths, heights = np.array([point for point in points if self.constrain_point(*point) == point]).T
        return azimuths.copy(), heights.copy()

    def _make_rings(self, step: float, level_step: float, thinning: float) -> list[tuple[np.ndarray, float]]:
        """`thinning` widens the steps with the height, since few talkers are far above or below the array."""
        rings = [(self.model.make_azimuth_grid(math.degrees(level_step)).azimuths, 0.0)]
        for sign, limit in ((1, self._max_height), (-1, -self._min_height)):
            height = step
            while height <= limit:
                spacing = step * (1 + thinning * height)
                radius = math.cos(self.get_elevation(sign * height)) if self._has_elevation else 1.0
                rings.append(
                    (self.model.make_azimuth_grid(min(math.degrees(spacing / radius), 90)).azimuths, sign * height)
                )
                height += spacing
        return rings
