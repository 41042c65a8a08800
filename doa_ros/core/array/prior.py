"""Prior knowledge of where talkers can be."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.fields import Group, setting
from doa_ros.core.results import Position

_SECTORS = "pairs of azimuths, each sector running counter-clockwise from the first to the second"


@dataclass(frozen=True)
class DirectionPrior(Group):
    """The azimuth sectors that are favoured as talker directions, and the sectors and circles that are excluded.

    An excluded source is still tracked, so that it biases no talker, but is not reported.
    """

    PREFIX = "prior."

    exclude_deg: tuple[float, ...] = setting((), f"Sectors that hold no talker: {_SECTORS}", "deg", -360, 360)
    favour_deg: tuple[float, ...] = setting((), f"Sectors where talkers are likelier: {_SECTORS}", "deg", -360, 360)
    favour_weight: float = setting(3.0, "How many times likelier a favoured direction is", "", 1, 100)
    exclude_fixed_deg: tuple[float, ...] = setting(
        (), "As exclude_deg, but the sectors do not turn with the array", "deg", -360, 360
    )
    exclude_places_m: tuple[float, ...] = setting(
        (), "Circles in fixed_frame that hold no talker: the x, y and radius of each", "m", -1e7, 1e7
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("exclude_deg", "favour_deg", "exclude_fixed_deg"):
            if len(getattr(self, name)) % 2:
                raise InputError(f"prior.{name} has an odd number of values: it needs {_SECTORS}")
        for name in ("exclude_deg", "exclude_fixed_deg"):
            if _is_in_sectors(np.radians(np.arange(360.0)), getattr(self, name)).all():
                raise InputError(f"prior.{name} excludes every direction: narrow its sectors")
        if len(self.exclude_places_m) % 3 or min(self.exclude_places_m[2::3], default=1) <= 0:
            raise InputError("prior.exclude_places_m needs three values for each circle: x, y and a radius above 0")

    @property
    def has_fixed_exclusions(self) -> bool:
        return bool(self.exclude_fixed_deg or self.exclude_places_m)

    def is_excluded_in_fixed_frame(
        self, array_position: complex, bearings: np.ndarray | float, position: Position | None
    ) -> np.ndarray:
        """Return whether each of `bearings` (radians) from `array_position` (x + iy, metres) is excluded.

        All arguments are in the fixed frame. A bearing that intersects a circle is excluded, unless the source's
        `position` is known and lies more than three standard deviations outside the circle.
        """
        excluded = _is_in_sectors(bearings, self.exclude_fixed_deg)
        for x, y, radius in zip(*(self.exclude_places_m[offset::3] for offset in range(3)), strict=True):
            distance, circle_bearing = cmath.polar(complex(x, y) - array_position)
            intersects = (
                np.cos(bearings - circle_bearing) >= math.sqrt(1 - (radius / distance) ** 2)
                if distance > radius
                else True
            )
            if position is None or math.hypot(position.x - x, position.y - y) <= radius + 3 * position.sigma:
                excluded |= intersects
        return excluded

    def is_azimuth_excluded(self, azimuth: float) -> bool:
        """Return whether `azimuth` (radians) is in `exclude_deg`. It is fast if there are no sectors."""
        return bool(self.exclude_deg) and bool(self.get_exclusion_mask(azimuth))

    def get_exclusion_mask(self, azimuths: np.ndarray | float) -> np.ndarray:
        """Return whether each of `azimuths` (radians) is in `exclude_deg`."""
        return _is_in_sectors(azimuths, self.exclude_deg)

    def get_prior_weights(self, azimuths: np.ndarray | float) -> np.ndarray:
        """Return the relative prior weight of each of `azimuths` (radians): 1, or `favour_weight`."""
        return np.where(_is_in_sectors(azimuths, self.favour_deg), self.favour_weight, 1.0)


def _is_in_sectors(azimuths: np.ndarray | float, sectors_deg: tuple[float, ...]) -> np.ndarray:
    degrees = np.degrees(azimuths)
    inside = np.zeros(np.shape(degrees), bool)
    for start, end in zip(sectors_deg[::2], sectors_deg[1::2], strict=True):
        width = 360 if end - start >= 360 else (end - start) % 360
        inside |= (degrees - start + 1e-6) % 360 <= width + 2e-6
    return inside
