"""The part of a pipeline update that is scored and plotted, from a live run or from a bag."""

from typing import NamedTuple

import numpy as np

from doa_ros.core.results import FocusReason, Position, Update
from doa_ros.core.stream.timeline import RESTART_NS


class Frame(NamedTuple):
    """The pipeline's results for one 32 ms block of audio. Azimuths are in radians, in the array's frame."""

    time: float  # seconds from the first sample
    tracks: dict[int, float]  # the talkers' azimuths by id
    psi: np.ndarray | None
    sounds: dict[int, float] = {}  # azimuths of non-speech sources by id  # noqa: RUF012
    positions: dict[int, Position] = {}  # by id, for tracks with a position  # noqa: RUF012
    focus_id: int = 0
    focus_reason: str = ""  # for the latest change of the focus; empty if not known
    is_muted: bool = False
    is_robot_speaking: bool = False

    @classmethod
    def from_update(cls, update: Update, time: float) -> "Frame":
        tracks, sounds = ({track.id: track.azimuth for track in group} for group in (update.tracks, update.sounds))
        positions = {track.id: track.position for track in update.tracks if track.position}
        reason = "" if update.focus_reason is FocusReason.NONE else update.focus_reason.description
        focus = update.focus.id if update.focus else 0, reason
        return cls(time, tracks, update.psi, sounds, positions, *focus, update.is_muted, update.is_robot_speaking)


class FrameClock:
    """Converts stamps to seconds from the first sample. Time includes gaps, and continues where stamps jump back."""

    def __init__(self, origin_ns: int):
        self.origin_ns = self._last_ns = origin_ns
        self.has_restarted = False

    def get_time(self, stamp_ns: int) -> float:
        return (stamp_ns - self.origin_ns) / 1e9

    def advance_time(self, stamp_ns: int) -> float:
        """Return the time of the next update, which is stamped `stamp_ns`. The results never decrease."""
        if stamp_ns < self._last_ns - RESTART_NS:
            self.origin_ns -= self._last_ns - stamp_ns
            self._last_ns, self.has_restarted = stamp_ns, True
        self._last_ns = max(self._last_ns, stamp_ns)
        return self.get_time(self._last_ns)
