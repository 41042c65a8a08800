"""Format directions and table cells for the commands' output."""

import math
from typing import Any

from doa_ros.core.results import Direction


def direction_to_json(direction: Direction) -> dict[str, Any]:
    """Return the azimuth and elevation in degrees as JSON fields, with None for an angle that is not estimated."""
    azimuth, elevation = (None if math.isnan(angle) else round(math.degrees(angle), 2) for angle in direction)
    return {"azimuth_deg": azimuth, "elevation_deg": elevation}


def format_cell(value: object) -> str:
    """Format a table cell: floats with one decimal, and None as a dash."""
    return "-" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)
