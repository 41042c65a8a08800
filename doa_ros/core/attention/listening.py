"""Tracks for commanded directions, which exist whether or not the detector reports a source there."""

import math
from collections.abc import Callable, Sequence

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.array.grid import fold_to_front
from doa_ros.core.attention.pose_history import PoseHistory
from doa_ros.core.detection import Detection
from doa_ros.core.results import Direction, Track
from doa_ros.core.stream.commands import Listen
from doa_ros.core.stream.poses import rotate_direction

HALF_WIDTH_RAD = math.radians(12)  # a talker or a detection this near belongs to the commanded direction
SIGMA_RAD = math.radians(5)  # reported for a direction without a talker
MIN_SPEECH_PROBABILITY = 0.5


class _Beam:
    """One commanded direction."""

    def __init__(self, room_direction: Direction, time: float):
        self.room_direction = room_direction
        self.id = 0  # until its first block
        self.start_time = time
        self.speech_time = -math.inf


class ListenTracker:
    """Lists a track in each commanded direction. It replaces a tracked talker there, so that nobody is listed twice."""

    def __init__(self, poses: PoseHistory, allocate_id: Callable[[], int]):
        self._poses, self._allocate_id = poses, allocate_id
        self._pending_command: Listen | None = None
        self._command_time = 0.0
        self._beams: list[_Beam] = []

    def set_directions(self, command: Listen) -> None:
        self._pending_command = command

    def process(
        self, talkers: list[Track], detections: Sequence[Detection], time: float, timeout_s: float
    ) -> list[Track]:
        """Return `talkers` with the commanded tracks, for the block that ends at `time` seconds.

        `timeout_s` is the lifetime of a command; 0 for no limit.
        """
        if self._pending_command:
            self._replace_beams(self._pending_command, time)
            self._pending_command = None
        if not self._beams:
            return talkers
        if 0 < timeout_s < time - self._command_time:
            self._beams = []
            return talkers
        to_array = self._poses.current_pose.get_inverse()
        directions = [rotate_direction(beam.room_direction, to_array) for beam in self._beams]
        azimuths = [fold_to_front(direction.azimuth, self._poses.facing) for direction in directions]
        owners = [_find_nearest(talker.azimuth, azimuths) for talker in talkers]
        tracks = [talker for talker, owner in zip(talkers, owners, strict=True) if owner < 0]
        for index, beam in enumerate(self._beams):
            inside = [talker for talker, owner in zip(talkers, owners, strict=True) if owner == index]
            talker = min(inside, key=lambda talker: talker.silent_s, default=None)
            # A beam adopts the id of a talker who is already there, and returns it if that talker leaves.
            if not beam.id or any(track.id == beam.id for track in tracks):
                is_adoptable = talker and not any(other.id == talker.id for other in self._beams)
                beam.id = talker.id if talker and is_adoptable else self._allocate_id()
            activity = max(
                (item.probabilities[0] for item in detections if _find_nearest(item.azimuth, azimuths) == index),
                default=0.0,
            )
            if activity > MIN_SPEECH_PROBABILITY or (talker and not talker.silent_s):
                beam.speech_time = time
            silent_s = time - max(beam.speech_time, beam.start_time - 1.0)
            elevation = directions[index].elevation
            track = Track(beam.id, azimuths[index], elevation, 0.0, SIGMA_RAD, activity, beam.start_time, silent_s)
            if talker:  # a measured direction is more exact than the commanded one
                track = talker._replace(id=beam.id, activity=max(activity, talker.activity), silent_s=silent_s)
            tracks.append(track._replace(listen_index=index))
        return tracks

    def _replace_beams(self, command: Listen, time: float) -> None:
        """A direction near one of the previous command keeps its track."""
        previous_beams, self._beams, self._command_time = self._beams, [], time
        pose = self._poses.get_pose_at(command.observed_ns)
        for direction in command.directions:
            room_direction = rotate_direction(Direction(*direction), pose)
            index = _find_nearest(room_direction.azimuth, [beam.room_direction.azimuth for beam in previous_beams])
            beam = previous_beams.pop(index) if index >= 0 else _Beam(room_direction, time)
            beam.room_direction = room_direction
            self._beams.append(beam)


def _find_nearest(azimuth: float, azimuths: Sequence[float]) -> int:
    """Return the index of the nearest of `azimuths`, or -1 if none is within HALF_WIDTH_RAD."""
    distances = ((abs(wrap_angle(azimuth - other)), index) for index, other in enumerate(azimuths))
    distance, index = min(distances, default=(math.inf, -1))
    return index if distance < HALF_WIDTH_RAD else -1
