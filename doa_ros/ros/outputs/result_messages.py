"""Convert the pipeline's results to standard ROS messages.

Constructing a message in rclpy costs as much as publishing it, so the messages of each update are allocated once and
refilled. That is safe because `publish` serializes a message before it returns.
"""

import array
import math
from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Pose, PoseArray, PoseStamped, PoseWithCovarianceStamped
from sensor_msgs.msg import LaserScan, PointCloud2, PointField
from std_msgs.msg import Header

from doa_ros.core.results import Person, Position, Track
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.messages.tracks import POSITION_DTYPE, TRACK_DTYPE, pack_positions, pack_tracks
from doa_ros.ros.message_types import to_array_field
from doa_ros.ros.outputs.navigation_goal import PlanarPose

_DATATYPES = {"f": PointField.FLOAT32, "u": PointField.UINT32, "i": PointField.INT32}
UNKNOWN_VARIANCE = 1.0  # for the talker's height and the orientation, which are not measured


def set_pose_direction(pose: Pose, azimuth: float, elevation: float = math.nan) -> Pose:
    """Set the orientation of `pose` so that +x points to `azimuth` and `elevation` (rad; NaN is 0). Return `pose`."""
    half_azimuth, half_elevation = azimuth / 2, 0.0 if math.isnan(elevation) else elevation / 2
    sin_azimuth, cos_azimuth, sin_elevation, cos_elevation = (
        math.sin(half_azimuth),
        math.cos(half_azimuth),
        math.sin(half_elevation),
        math.cos(half_elevation),
    )
    quaternion = pose.orientation
    quaternion.x, quaternion.y, quaternion.z, quaternion.w = (
        sin_azimuth * sin_elevation,
        -cos_azimuth * sin_elevation,
        sin_azimuth * cos_elevation,
        cos_azimuth * cos_elevation,
    )
    return pose


class ResultMessages:
    """Reusable messages. Each `fill_*` method overwrites the message that it returned last."""

    def __init__(self, array_frame: str, fixed_frame: str):
        self.header = Header(frame_id=array_frame)
        self.fixed_header = Header(stamp=self.header.stamp, frame_id=fixed_frame)
        self._poses: list[Pose] = []
        self._directions, self._direction = PoseArray(header=self.header), PoseStamped(header=self.header)
        self._tracks, self._positions = (
            _create_cloud(self.header, TRACK_DTYPE),
            _create_cloud(self.fixed_header, POSITION_DTYPE),
        )
        self._scan = LaserScan(header=self.header, scan_time=UPDATE_S, range_max=1.01)
        self._focus_position = PoseWithCovarianceStamped(header=self.fixed_header)

    def set_stamp(self, stamp_ns: int) -> None:
        """Set the stamp of all the messages."""
        stamp = self.header.stamp
        stamp.sec, stamp.nanosec = divmod(max(stamp_ns, 0), 1_000_000_000)

    def fill_directions(self, tracks: Sequence[Track]) -> PoseArray:
        self._poses += [Pose() for _ in tracks[len(self._poses) :]]
        pairs = zip(self._poses, tracks, strict=False)
        self._directions.poses = [set_pose_direction(pose, track.azimuth, track.elevation) for pose, track in pairs]
        return self._directions

    def fill_direction(self, track: Track) -> PoseStamped:
        set_pose_direction(self._direction.pose, track.azimuth, track.elevation)
        return self._direction

    def fill_tracks(self, tracks: Sequence[Track]) -> PointCloud2:
        return _fill_cloud(self._tracks, pack_tracks(tracks))

    def fill_positions(self, tracks: Sequence[Track], array_xy: Sequence[float]) -> PointCloud2:
        return _fill_cloud(self._positions, pack_positions(tracks, array_xy))

    def fill_focus_position(self, position: Position, array_xy: Sequence[float]) -> PoseWithCovarianceStamped:
        """Fill a pose at the talker's `position`, with +x pointing away from the array at `array_xy` (m)."""
        pose = set_pose_direction(
            self._focus_position.pose.pose, math.atan2(position.y - array_xy[1], position.x - array_xy[0])
        )
        pose.position.x, pose.position.y = float(position.x), float(position.y)
        xx, xy, yy = position.covariance
        covariance = np.eye(6) * UNKNOWN_VARIANCE
        covariance[:2, :2] = (xx, xy), (xy, yy)
        self._focus_position.pose.covariance = covariance.ravel()
        return self._focus_position

    def make_navigation_goal(self, goal: PlanarPose) -> PoseStamped:
        message = PoseStamped(header=self.fixed_header)
        set_pose_direction(message.pose, goal.yaw)
        message.pose.position.x, message.pose.position.y = goal.x, goal.y
        return message

    def make_person(self, person: Person) -> PoseStamped:
        """Return the entry of `~/people` as it was received, with its own frame and stamp."""
        message = PoseStamped(header=Header(frame_id=person.frame_id or self.header.frame_id))
        stamp, position, orientation = message.header.stamp, message.pose.position, message.pose.orientation
        stamp.sec, stamp.nanosec = divmod(max(person.observed_ns, 0), 1_000_000_000)
        (position.x, position.y, position.z), (orientation.x, orientation.y, orientation.z, orientation.w) = person.pose
        return message

    def fill_scan(self, azimuths: np.ndarray, psi: np.ndarray) -> LaserScan:
        """Fill `intensities` with `psi`, and `ranges` with `psi` scaled to a peak of 1 m.

        `azimuths` (rad, evenly spaced) and `psi` have the shape (n_directions,).
        """
        scan, psi = self._scan, psi.astype(np.float32, copy=False)
        scan.angle_min, scan.angle_max = float(azimuths[0]), float(azimuths[-1])
        scan.angle_increment = float(azimuths[1] - azimuths[0])
        scan.ranges, scan.intensities = to_array_field(psi / psi.max()), to_array_field(psi)
        return scan


def _create_cloud(header: Header, point_dtype: np.dtype) -> PointCloud2:
    fields = [
        PointField(name=name, offset=offset, datatype=_DATATYPES[dtype.kind], count=1)
        for name, (dtype, offset, *_) in (point_dtype.fields or {}).items()
    ]
    return PointCloud2(header=header, height=1, fields=fields, point_step=point_dtype.itemsize, is_dense=True)


def _fill_cloud(cloud: PointCloud2, data: bytes) -> PointCloud2:
    cloud.width, cloud.row_step, cloud.data = len(data) // cloud.point_step, len(data), array.array("B", data)
    return cloud
