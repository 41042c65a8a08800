"""RViz markers for the tracks."""

import colorsys
import math
from collections.abc import Sequence
from typing import Any

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from doa_ros.core.results import Position, Track, Update
from doa_ros.messages.tracks import get_unit_vector
from doa_ros.ros.outputs.result_messages import set_pose_direction

LIFETIME = Duration(nanosec=500_000_000)  # so that markers expire when the audio stops
HUE_STEP = 0.618  # the golden ratio's fractional part, which spreads consecutive ids over all hues
MIN_COS_ELEVATION = 0.3  # limits the length of a steep arrow that extends to a position


def make_markers(update: Update, header: Header, fixed_header: Header, array_xy: Sequence[float] | None) -> MarkerArray:
    """Build an arrow and an id label for each track. Opacity follows activity, and the focus has a wider arrow.

    The arrow is 1 m long. If the track has a position, the arrow extends to it, above a 2σ covariance ellipse.
    `array_xy` is the array's position in the frame of `fixed_header`, in m.
    """
    marker_list = [Marker(header=header, action=Marker.DELETEALL)]
    for track in update.tracks:
        common = {"id": track.id, "color": _get_track_color(track), "lifetime": LIFETIME}
        (x, y, z), length = get_unit_vector(track), 1.0
        if track.position and array_xy:
            length = math.dist(track.position[:2], array_xy) / max(math.hypot(x, y), MIN_COS_ELEVATION)
            marker_list.append(
                Marker(ns="positions", header=fixed_header, **_get_ellipse_fields(track.position), **common)
            )
        width = 0.06 if update.focus and update.focus.id == track.id else 0.025
        arrow = {
            "pose": set_pose_direction(Pose(), track.azimuth, track.elevation),
            "scale": Vector3(x=length, y=width, z=width),
        }
        label_distance = length + 0.2
        label = {
            "pose": Pose(position=Point(x=label_distance * x, y=label_distance * y, z=label_distance * z)),
            "scale": Vector3(z=0.15),
        }
        marker_list += [
            Marker(ns="arrows", type=Marker.ARROW, header=header, **arrow, **common),
            Marker(ns="ids", type=Marker.TEXT_VIEW_FACING, header=header, text=str(track.id), **label, **common),
        ]
    return MarkerArray(markers=marker_list)


def _get_track_color(track: Track) -> ColorRGBA:
    red, green, blue = colorsys.hsv_to_rgb(track.id * HUE_STEP % 1, 0.7, 1.0)
    return ColorRGBA(r=red, g=green, b=blue, a=0.3 + 0.7 * float(track.activity))


def _get_ellipse_fields(position: Position) -> dict[str, Any]:
    xx, xy, yy = position.covariance
    minor_sigma = math.sqrt(max(xx + yy - position.sigma**2, 0.0))
    pose = set_pose_direction(
        Pose(position=Point(x=float(position.x), y=float(position.y))), math.atan2(2 * xy, xx - yy) / 2
    )
    size = Vector3(x=max(4 * position.sigma, 0.1), y=max(4 * minor_sigma, 0.1), z=0.02)
    return {"type": Marker.CYLINDER, "pose": pose, "scale": size}
