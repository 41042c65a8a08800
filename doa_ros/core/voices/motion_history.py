"""The array's recent rotation, to express a direction in the array's frame at another time."""

from collections import deque
from itertools import islice

from doa_ros.core.results import Direction
from doa_ros.core.stream.poses import rotate_direction
from doa_ros.core.stream.rigid import RigidTransform


class MotionHistory:
    """Stores the array's motion over the last `max_length` 32 ms blocks. Before those, no motion is assumed.

    Frame i is the array's coordinate frame after i blocks.
    """

    def __init__(self, max_length: int):
        self.frame_index = 0  # of the latest frame
        self._motions: deque[RigidTransform | None] = deque(maxlen=max_length)

    def add_motion(self, frame_index: int, motion: RigidTransform | None) -> None:
        """Store `motion`, the transform from frame `frame_index - 1` to frame `frame_index`; None for the identity."""
        self.frame_index = frame_index
        self._motions.append(motion)

    def transform_direction(self, direction: Direction, source_index: int, target_index: int) -> Direction:
        """Rotate `direction` from frame `source_index` to frame `target_index`. A NaN elevation counts as 0."""
        oldest_index = self.frame_index - len(self._motions)
        start, stop = sorted(max(index - oldest_index, 0) for index in (source_index, target_index))
        rotation = RigidTransform()
        for motion in filter(None, islice(self._motions, start, stop)):
            rotation = RigidTransform(quaternion=motion.quaternion) @ rotation
        if rotation == RigidTransform():
            return direction
        return rotate_direction(direction, rotation if source_index < target_index else rotation.get_inverse())
