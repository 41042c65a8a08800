"""Convert the geometry_msgs/PoseArray messages of `~/listen` and `~/people` to commands. It needs no ROS."""

import math
import struct
from typing import Any, NamedTuple

from doa_ros.core.errors import InputError
from doa_ros.core.results import Direction
from doa_ros.core.stream.commands import MAX_LISTEN_COUNT, MAX_PERSON_COUNT, Command, Listen, People, check_entry_count
from doa_ros.core.stream.poses import rotate_direction
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import STALE_NS, Transform, TransformTree
from doa_ros.messages.audio.base import get_header_stamp_ns

STEERING_MESSAGE = "geometry_msgs/msg/PoseArray"
LISTEN_TOPIC, PEOPLE_TOPIC = "listen", "people"  # in the localizer's private namespace
TRANSFORM_TIMEOUT_NS = 5_000_000_000  # for which a message waits for its frame, as while /tf is being discovered


class _Request(NamedTuple):
    frame_id: str
    stamp_ns: int | None
    arrival_ns: int
    poses: tuple[RigidTransform, ...]


class SteeringDecoder:
    """Transforms the messages of one topic, LISTEN_TOPIC or PEOPLE_TOPIC, into the array's frame. It raises no errors.

    Pass every transform to `add_transform` and every message to `add_message`, then call `pop_command`.
    """

    def __init__(self, topic: str, array_frame: str):
        self._topic, self._tree = topic, TransformTree(array_frame, array_frame)
        self._request: _Request | None = None
        self.problem = ""  # why the latest message has given no command
        self.needs_transforms = False  # the latest message is in another frame than the array's

    def add_transform(self, transform: Transform) -> None:
        self._tree.add_transform(transform)

    def check_pose_count(self, count: int) -> bool:
        """Return whether a message may have `count` poses. If not, drop any pending message and set `problem`."""
        limit = (MAX_LISTEN_COUNT, "directions") if self._topic == LISTEN_TOPIC else (MAX_PERSON_COUNT, "people")
        try:
            check_entry_count(count, *limit)
        except InputError as error:
            self._request = None
            self._report_problem(str(error))
            return False
        return True

    def add_message(self, message: Any, arrival_ns: int) -> None:
        """Store `message`, from rclpy or `rosbags`, in place of any pending one."""
        if not self.check_pose_count(len(message.poses)):
            return
        poses = tuple(_read_pose(pose) for pose in message.poses)
        frame_id = message.header.frame_id.lstrip("/") or self._tree.array_frame
        self._request = _Request(frame_id, get_header_stamp_ns(message.header), arrival_ns, poses)
        if poses:
            self.needs_transforms = frame_id != self._tree.array_frame

    def pop_command(self, now_ns: int) -> Command | None:
        """Return the pending message's command, which applies from `now_ns`, or None.

        If its frame is not known yet, the message stays pending for TRANSFORM_TIMEOUT_NS.
        """
        if (request := self._request) is None:
            return None
        stamp_ns = request.stamp_ns
        if self._topic == LISTEN_TOPIC and stamp_ns and abs(now_ns - stamp_ns) > STALE_NS:
            stamp_ns = None  # unlike an observation, a request does not become stale
        try:
            to_array = self._lookup_transform(request, stamp_ns or now_ns)
            self._request = None
            command = self._create_command(request, to_array, stamp_ns)
        except InputError as error:
            self._report_problem(str(error))
            if abs(now_ns - request.arrival_ns) > TRANSFORM_TIMEOUT_NS:
                self._request = None
            return None
        self.problem = ""
        return command

    def _report_problem(self, cause: str) -> None:
        self.problem = f"the last message on ~/{self._topic} is ignored: {cause}"

    def _lookup_transform(self, request: _Request, stamp_ns: int) -> RigidTransform:
        """Return the transform from the request's frame to the array's. Raise InputError if it is not known."""
        tree = self._tree
        if not request.poses or request.frame_id == tree.array_frame:
            return RigidTransform()
        tree.set_fixed_frame(request.frame_id)
        orientations = tree.get_poses_at(stamp_ns)
        if orientations and not tree.problem:
            _, (qx, qy, qz, qw), position = orientations[-1]
            x, y, z = position or (0.0, 0.0, 0.0)
            return RigidTransform((x, y, z), (qx, qy, qz, qw)).get_inverse()
        if request.frame_id not in tree.get_frames():
            raise InputError(f"TF has no frame '{request.frame_id[:80]}': publish it, or use '{tree.array_frame}'")
        raise InputError(tree.problem)

    def _create_command(self, request: _Request, to_array: RigidTransform, stamp_ns: int | None) -> Command:
        if self._topic == PEOPLE_TOPIC:
            positions = tuple(to_array.apply(pose.translation) for pose in request.poses)
            return People(positions, stamp_ns, request.frame_id, request.poses)
        directions = []
        for index, pose in enumerate(request.poses):
            if not 0.5 < (norm := math.hypot(*pose.quaternion)) < 2:
                raise InputError(f"the orientation of pose {index} is {pose.quaternion}, not a unit quaternion")
            qx, qy, qz, qw = (part / norm for part in pose.quaternion)
            rotation = to_array @ RigidTransform(quaternion=(qx, qy, qz, qw))
            directions.append(rotate_direction(Direction(0.0, 0.0), rotation))
        return Listen(tuple(directions), stamp_ns)


def read_pose_count(data: bytes) -> int:
    """Return the number of poses in a CDR-serialised PoseArray, without deserialising them."""
    uint32 = struct.Struct("<I" if data[1] & 1 else ">I")
    (frame_id_size,) = uint32.unpack_from(data, 12)  # after the encapsulation header and the stamp
    return int(uint32.unpack_from(data, 16 + -(-frame_id_size // 4) * 4)[0])


def _read_pose(pose: Any) -> RigidTransform:
    position, rotation = pose.position, pose.orientation
    return RigidTransform((position.x, position.y, position.z), (rotation.x, rotation.y, rotation.z, rotation.w))
