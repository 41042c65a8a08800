"""Convert between a pan joint's sensor_msgs/JointState and the array's orientation."""

import math
from typing import Any

import numpy as np

from doa_ros.core.stream.poses import Orientation
from doa_ros.messages.audio.base import MessageFactory, get_header_stamp_ns, make_header


def read_pan_orientation(message: Any, joint: str, arrival_ns: int) -> Orientation | None:
    """Return the orientation for the position of `joint`, or None if the message has no finite position for it.

    `arrival_ns` replaces a zero stamp.
    """
    position = dict(zip(message.name, message.position, strict=False)).get(joint, math.nan)
    return (
        Orientation.from_yaw(get_header_stamp_ns(message.header) or arrival_ns, position)
        if math.isfinite(position)
        else None
    )


def make_pan_joint_state(orientation: Orientation, joint: str, make_message: MessageFactory) -> Any:
    """Build the JointState of `joint` for `orientation`, which must be a rotation about z."""
    *_, z, w = orientation.quaternion
    header, position, empty = (
        make_header(orientation.stamp_ns, "", make_message),
        np.array([2 * math.atan2(z, w)]),
        np.zeros(0),
    )
    return make_message(
        "sensor_msgs/msg/JointState", header=header, name=[joint], position=position, velocity=empty, effort=empty
    )
