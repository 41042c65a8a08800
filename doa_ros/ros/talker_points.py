"""Convert a talker's direction to a 3D point in the array's frame, for the nodes downstream of the localizer."""

import math
from collections.abc import Sequence
from contextlib import suppress

from sensor_msgs.msg import PointCloud2

from doa_ros.core.errors import InputError
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.tracks import read_positions
from doa_ros.ros.inputs.polling import take_queued_messages
from doa_ros.ros.node import ConfiguredNode

SPEAKING_THRESHOLD = 0.5  # the minimum activity at which a talker is speaking
MAX_POSITION_AGE_NS = 500_000_000
MIN_COS_ELEVATION = 0.5  # limits the range that a horizontal distance gives at a steep elevation


class TalkerPointResolver:
    """Subscribes to `doa/positions`, to scale directions by the talkers' distances."""

    def __init__(self, node: ConfiguredNode):
        self._default_range_m = node.configuration.head.look_distance_m
        self._positions = node.add_subscription(PointCloud2, "doa/positions", None, 1)
        self._stamp_ns = 0
        self._distances: dict[int, float] = {}  # horizontal distance in m, by track id

    def get_point(self, track_id: int, direction: Sequence[float], stamp_ns: int) -> tuple[float, float, float]:
        """Scale the unit vector `direction` to the track's distance in m, or else to `head.look_distance_m`."""
        for cloud in take_queued_messages(self._positions):
            self._stamp_ns = get_header_stamp_ns(cloud.header) or 0
            with suppress(InputError):  # ignore a cloud with other fields
                self._distances = {int(position.id): float(position.distance) for position in read_positions(cloud)}
        x, y, z = map(float, direction)
        horizontal_m = (
            self._distances.get(track_id, math.nan)
            if abs(stamp_ns - self._stamp_ns) < MAX_POSITION_AGE_NS
            else math.nan
        )
        range_m = (
            horizontal_m / max(math.hypot(x, y), MIN_COS_ELEVATION)
            if math.isfinite(horizontal_m)
            else self._default_range_m
        )
        return range_m * x, range_m * y, range_m * z
