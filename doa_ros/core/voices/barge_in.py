"""Barge-in detection: a talker who starts a turn while the robot is speaking."""

from collections.abc import Iterable
from typing import NamedTuple

from doa_ros.core.results import Track

MIN_TURN_GAP_S = 1.0  # speech after a shorter pause continues the previous turn
MIN_ACTIVITY = 0.85  # a false barge-in stops the robot, so it needs more certainty than a track does


class _Turn(NamedTuple):
    speech_time: float  # seconds, of its latest speech
    is_pending: bool  # it began while the robot spoke, and has not been reported


class BargeInDetector:
    """Detects a talker who starts a turn while the robot is speaking. Each turn is reported once."""

    def __init__(self) -> None:
        self._turns: dict[int, _Turn] = {}  # by track id

    def process(self, speaking: Iterable[Track], is_robot_speaking: bool, time: float) -> int:
        """Return the id of the track among `speaking` that barges in at `time` (seconds), or 0."""
        self._turns = {key: turn for key, turn in self._turns.items() if time - turn.speech_time < MIN_TURN_GAP_S}
        reported_id = 0
        for track in speaking:
            is_pending = is_robot_speaking and (track.id not in self._turns or self._turns[track.id].is_pending)
            if is_pending and track.activity > MIN_ACTIVITY and not reported_id:
                reported_id, is_pending = track.id, False
            self._turns[track.id] = _Turn(time, is_pending)
        return reported_id
