"""Keep the focus on the direction of a call while babble competes for its track."""

import math

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.attention.pose_history import PoseHistory, RememberedTrack
from doa_ros.core.results import Track

HOLD_S = 1.5  # after a call, for a head to turn to it
MAX_DRIFT_RAD = math.radians(10)


class CallAnchor:
    """In babble, a neighbour's speech can pull a caller's track away, or absorb it, as soon as the call has ended."""

    def __init__(self, poses: PoseHistory):
        self._poses = poses
        self._call: RememberedTrack | None = None
        self._has_babble = False  # on the caller's track, since the call

    @property
    def track_id(self) -> int:
        """The caller's; 0 for none."""
        return self._call.track.id if self._call else 0

    def set_call(self, track: Track | None, time: float) -> None:
        """Store the caller's `track` as it stands out at `time` seconds; None ends the call."""
        self._call = RememberedTrack(track, time, self._poses.current_pose) if track else None
        self._has_babble = False

    def process(self, talkers: list[Track], time: float, min_snr_db: float) -> tuple[list[Track], int]:
        """Return `talkers` with the caller held in place for HOLD_S, and the caller's id once their track is lost."""
        if (call := self._call) is None:
            return talkers, 0
        track = next((talker for talker in talkers if talker.id == call.track.id), None)
        if track and not track.silent_s:
            if track.snr_db >= min_snr_db:
                return talkers, 0
            self._has_babble = True
        held = self._poses.recall_track(call, time)
        if track and abs(wrap_angle(track.azimuth - held.azimuth)) < MAX_DRIFT_RAD:
            return talkers, 0
        if time - call.time < HOLD_S:
            return [*(talker for talker in talkers if talker is not track), held], 0
        # A silent track moves when the robot drives.
        return talkers, held.id if track and self._has_babble else 0
