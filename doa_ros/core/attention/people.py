"""Match talkers to the people whom a camera or a lidar sees."""

import math
from collections.abc import Sequence

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.array.grid import fold_to_front
from doa_ros.core.attention.pose_history import PoseHistory
from doa_ros.core.attention.settings import AttentionSettings
from doa_ros.core.detection import Detection
from doa_ros.core.preprocessing.faults import Fault
from doa_ros.core.results import Person, Track
from doa_ros.core.stream.commands import People
from doa_ros.core.stream.rigid import RigidTransform, Vector

MAX_MATCH_RAD = math.radians(15)  # between a talker and their person
MAX_DETECTION_RAD = math.radians(20)  # between a track and a detection that may be its talker's
OFFSET_RATE = 0.3  # of the moving average of a track's detections, per block


class PeopleMatcher:
    """Holds the latest People command, fixed in the room, until it is stale.

    Two faces that are close together may share one track, which then lags behind a change of speaker. So a talker is
    matched by the mean of their latest detections, not by the track's azimuth.
    """

    def __init__(self, poses: PoseHistory):
        self._poses = poses
        self._command: People | None = None
        self._room_positions: dict[int, Vector] | None = None  # by index; None until the command's first block
        self._observed_ns = 0
        self._age_s = 0.0  # of the command, or without one, of the stream
        self._first_ns: int | None = None
        self._offsets: dict[int, float] = {}  # by track id: its detections' azimuth minus its own, in rad
        self.is_complete = False  # the command is fresh and valid, so a talker without a match is not seen

    def set_people(self, command: People) -> None:
        self._command, self._room_positions = command, None

    def get_person(self, index: int) -> Person | None:
        """Return the entry that `Track.person` indexes; None for -1."""
        if index < 0 or (command := self._command) is None:
            return None
        position = command.positions[index]
        pose = command.poses[index] if command.poses else RigidTransform(position)
        return Person(position, self._observed_ns, command.frame_id if command.poses else "", pose)

    def get_faults(self, settings: AttentionSettings) -> list[Fault]:
        command, age_s = self._command, self._age_s
        if command is None:
            if not settings.require_person or age_s <= settings.people_timeout_s:
                return []
            cause = "attention.require_person is set, but no list of people has arrived: publish ~/people"
        elif abs(age_s) > settings.people_timeout_s:
            cause = (
                f"the latest list of people is {abs(age_s):.1f} s {'behind' if age_s > 0 else 'ahead of'} the audio: "
                "publish ~/people regularly, even if it is empty, on the audio's clock"
            )
        elif invalid := [index for index, position in enumerate(command.positions) if not _is_valid(position)]:
            text = f"entry {invalid[0]} of the people is at {command.positions[invalid[0]]}, which gives no direction"
            return [Fault("people", f"{text}, so it is ignored: check its publisher", is_standing=True)]
        else:
            return []
        return [Fault("people", f"the focus is chosen by hearing alone, because {cause}", is_standing=True)]

    def process(
        self, talkers: list[Track], detections: Sequence[Detection], stamp_ns: int, timeout_s: float
    ) -> list[Track]:
        """Return `talkers` with `person` set, for the block that ends at `stamp_ns`."""
        if (command := self._command) is None:
            self._first_ns = stamp_ns if self._first_ns is None else self._first_ns
            self._age_s = (stamp_ns - self._first_ns) / 1e9
            return talkers
        if self._room_positions is None:
            self._observed_ns = stamp_ns if command.observed_ns is None else command.observed_ns
            pose = self._poses.get_pose_at(command.observed_ns)
            self._room_positions = {
                index: pose.apply(position) for index, position in enumerate(command.positions) if _is_valid(position)
            }
        self._age_s = (stamp_ns - self._observed_ns) / 1e9
        is_fresh = abs(self._age_s) <= timeout_s
        self.is_complete = is_fresh and len(self._room_positions) == len(command.positions)
        if not (is_fresh and talkers and self._room_positions):
            return talkers
        self._offsets = {talker.id: self._update_offset(talker, talkers, detections) for talker in talkers}
        indices = self._match_talkers(talkers, self._room_positions)
        return [talker._replace(person=indices.get(talker.id, -1)) for talker in talkers]

    def _update_offset(self, talker: Track, talkers: Sequence[Track], detections: Sequence[Detection]) -> float:
        offset = self._offsets.get(talker.id, 0.0)
        if talker.silent_s:
            return offset
        speaking = [other for other in talkers if not other.silent_s]
        candidates = [
            (detection.talker_logit, difference)
            for detection in detections
            if abs(difference := wrap_angle(detection.azimuth - talker.azimuth)) < MAX_DETECTION_RAD
            and min(speaking, key=lambda other: abs(wrap_angle(detection.azimuth - other.azimuth))) is talker
        ]
        return offset + OFFSET_RATE * (max(candidates)[1] - offset) if candidates else offset

    def _match_talkers(self, talkers: Sequence[Track], room_positions: dict[int, Vector]) -> dict[int, int]:
        """Return the person's index by track id, one to one: those who speak first, and then the nearest pairs."""
        to_array, pairs = self._poses.current_pose.get_inverse(), []
        for index, position in room_positions.items():
            x, y, _ = to_array.apply(position)
            azimuth = fold_to_front(math.atan2(y, x), self._poses.facing)
            for talker in talkers:
                distance = abs(wrap_angle(talker.azimuth + self._offsets[talker.id] - azimuth))
                if distance < MAX_MATCH_RAD:
                    pairs.append((talker.silent_s > 0, distance, talker.id, index))
        indices: dict[int, int] = {}
        for _, _, track_id, index in sorted(pairs):
            if track_id not in indices and index not in indices.values():
                indices[track_id] = index
        return indices


def _is_valid(position: Vector) -> bool:
    """Return whether `position` has an azimuth. Depth cameras give NaN or zeros where they have no range."""
    return 0 < math.hypot(*position[:2]) < math.inf and math.isfinite(position[2])
