"""tf2_msgs/TFMessage, the type of /tf and /tf_static."""

from collections.abc import Iterable
from typing import Any

from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.messages.audio.base import MessageFactory, get_header_stamp_ns, make_header

TF_MESSAGE = "tf2_msgs/msg/TFMessage"
TF_TOPIC, STATIC_TF_TOPIC = "/tf", "/tf_static"


def read_transforms(message: Any, is_static: bool, arrival_ns: int) -> list[Transform]:
    """Return the message's transforms. `arrival_ns`, the time of reception or recording, replaces a zero stamp."""
    transforms = []
    for stamped in message.transforms:
        header, translation, rotation = stamped.header, stamped.transform.translation, stamped.transform.rotation
        pose = RigidTransform(
            (translation.x, translation.y, translation.z), (rotation.x, rotation.y, rotation.z, rotation.w)
        )
        parent, child = header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
        transforms.append(Transform(parent, child, get_header_stamp_ns(header) or arrival_ns, pose, is_static))
    return transforms


def make_tf_message(transforms: Iterable[Transform], make_message: MessageFactory) -> Any:
    return make_message(
        TF_MESSAGE, transforms=[_make_transform_stamped(transform, make_message) for transform in transforms]
    )


def _make_transform_stamped(transform: Transform, make_message: MessageFactory) -> Any:
    translation, rotation = (dict(zip("xyzw", map(float, values), strict=False)) for values in transform.pose)
    return make_message(
        "geometry_msgs/msg/TransformStamped",
        header=make_header(transform.stamp_ns, transform.parent, make_message),
        child_frame_id=transform.child,
        transform=make_message(
            "geometry_msgs/msg/Transform",
            translation=make_message("geometry_msgs/msg/Vector3", **translation),
            rotation=make_message("geometry_msgs/msg/Quaternion", **rotation),
        ),
    )
