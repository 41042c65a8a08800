"""The id to which the focus is locked, and the sources that it can name."""

import math
from collections.abc import Sequence

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.attention.pose_history import PoseHistory, RememberedTrack
from doa_ros.core.preprocessing.faults import Fault
from doa_ros.core.results import Track

MAX_PIN_DISTANCE_RAD = math.radians(15)
AGE_TOLERANCE_S = 0.5


class FocusPin:
    """Remembers where each source was last listed, since a short sound has ended by the time that it is pinned."""

    def __init__(self, poses: PoseHistory):
        self._poses = poses
        self.track_id = 0  # as requested; 0 for none
        self._listings: dict[int, tuple[RememberedTrack, bool]] = {}  # by track id, with whether it was a sound
        self._time = 0.0  # of the last update
        self._min_time = -math.inf  # of the listings that have not expired

    @property
    def effective_id(self) -> int:
        """`track_id` if it names a remembered source, and otherwise 0."""
        entry = self._listings.get(self.track_id)
        return self.track_id if entry and entry[0].time >= self._min_time else 0

    def pin_nearest(self, azimuth: float, age_s: float | None = None) -> None:
        """Pin the nearest of the latest sources within MAX_PIN_DISTANCE_RAD of `azimuth`, if there is one.

        With `age_s`, azimuths are compared as they were last listed, and listings of that age are preferred.
        """
        candidates = []
        for listing, _ in self._listings.values():
            if age_s is None:
                track, rank = self._poses.recall_track(listing, listing.time), -listing.time
            else:
                track, rank = listing.track, abs(self._time - listing.time - age_s) > AGE_TOLERANCE_S
            distance = abs(wrap_angle(track.azimuth - azimuth))
            if listing.time >= self._min_time and distance < MAX_PIN_DISTANCE_RAD:
                candidates.append((rank, distance, track.id))
        self.track_id = min(candidates)[2] if candidates else self.track_id

    def get_faults(self) -> list[Fault]:
        if self.track_id == self.effective_id:
            return []
        text = f"the pinned id {self.track_id} is not a talker or a sound, so the focus is chosen automatically"
        return [Fault("pin", f"{text}: pin a listed id or 0", is_standing=True)]

    def process(self, talkers: Sequence[Track], sounds: Sequence[Track], time: float, memory_s: float) -> Track | None:
        """Return the pinned source if it is a sound, listed or not. Sources are remembered for `memory_s`."""
        self._time, self._min_time, count = time, time - memory_s, len(self._listings)
        for tracks, is_sound in ((talkers, False), (sounds, True)):
            for track in tracks:
                self._listings[track.id] = RememberedTrack(track, time, self._poses.current_pose), is_sound
        if len(self._listings) > count:
            self._listings = {key: entry for key, entry in self._listings.items() if entry[0].time >= self._min_time}
        if not self.effective_id:
            return None
        listing, is_sound = self._listings[self.track_id]
        if not is_sound:
            return None
        return listing.track if listing.time == time else self._poses.recall_track(listing, time)
