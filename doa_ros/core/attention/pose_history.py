"""The array's recent poses, to fix an observation that arrives late in the room."""

from collections import deque
from typing import NamedTuple

from doa_ros.core.array.grid import fold_to_front
from doa_ros.core.results import Direction, Track
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.poses import EgoMotionState, rotate_direction
from doa_ros.core.stream.rigid import RigidTransform

MAX_POSE_COUNT = round(2.0 / UPDATE_S)


class RememberedTrack(NamedTuple):
    track: Track
    time: float  # seconds
    pose: RigidTransform  # of the array at that time


class PoseHistory:
    """Poses are transforms from the array's frame to the room's. Only changes are stored.

    `facing` is as in ArrayModel.
    """

    def __init__(self, facing: float | None):
        self.facing = facing
        self.current_pose = RigidTransform()
        self._earlier_poses: deque[tuple[int, RigidTransform]] = deque(maxlen=MAX_POSE_COUNT)  # each with its end

    def add_state(self, stamp_ns: int, motion_state: EgoMotionState) -> None:
        if motion_state.moved:
            self._earlier_poses.append((stamp_ns, self.current_pose))
        self.current_pose = motion_state.in_room

    def get_pose_at(self, stamp_ns: int | None) -> RigidTransform:
        """Return the pose at `stamp_ns`, or the nearest that is stored. None stands for the current time."""
        if stamp_ns is None:
            return self.current_pose
        return next((pose for end_ns, pose in self._earlier_poses if stamp_ns < end_ns), self.current_pose)

    def recall_track(self, remembered: RememberedTrack, time: float) -> Track:
        """Return the track at `time` seconds as a silent source, with the array's rotation since then undone."""
        track, motion = remembered.track, self.current_pose.get_inverse() @ remembered.pose
        azimuth, elevation = rotate_direction(Direction(track.azimuth, track.elevation), motion)
        return track._replace(
            azimuth=fold_to_front(azimuth, self.facing),
            elevation=elevation,
            velocity=0.0,
            activity=0.0,
            person=-1,
            silent_s=track.silent_s + time - remembered.time,
        )
