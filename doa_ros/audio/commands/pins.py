"""Convert a recorded pin from the node's track id to a direction.

A recording that starts after the node gives other ids when it is processed again, so the id would select another track.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property

from doa_ros.audio.commands.localizer_topics import PIN_TOPIC, LocalizerTopics
from doa_ros.audio.events import RecordedEvent, StampedCommand
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.commands import Pin, Reset
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.tracks import read_tracks


class PinTranslator:
    """Looks up pinned ids in the bag's `~/tracks` and `~/sounds`.

    `memory_s` is the time for which the node can restore a track. A pin that has no direction adds to `topics.notes`.
    """

    def __init__(self, topics: LocalizerTopics, memory_s: float):
        self._topics, self._memory_ns = topics, round(memory_s * 1e9)

    def translate_pins(self, events: Iterable[RecordedEvent]) -> Iterator[RecordedEvent]:
        """Yield `events`. While a pin holds, each audio block is preceded by a Pin with the track's latest azimuth."""
        pinned_id, pin_stamp_ns = 0, 0
        for event in events:
            if isinstance(event, StampedCommand) and isinstance(event.command, Reset):
                pinned_id = 0
            elif isinstance(event, StampedCommand) and isinstance(pin := event.command, Pin):
                previous_id, pinned_id = pinned_id, pin.track_id if self._needs_direction(pin) else 0
                if pinned_id and pinned_id == previous_id:
                    continue
                if pinned_id:
                    event, pin_stamp_ns = StampedCommand(Pin(0), event.stamp_ns), event.stamp_ns
            elif isinstance(event, AudioBlock) and pinned_id:
                start_ns = event.stamp_ns or 0
                if pin_stamp_ns < start_ns + event.duration_ns:
                    yield from self._make_pins(pinned_id, max(start_ns, pin_stamp_ns))
            yield event

    def _needs_direction(self, pin: Pin) -> bool:
        """Return whether `pin` is to be replaced, and add a note if its track was not recorded."""
        if not pin.track_id or pin.azimuth is not None:
            return False
        tracks_topic = self._topics.get_topic("tracks")
        notes = self._topics.notes
        if not tracks_topic:
            notes[PIN_TOPIC] = (
                f"the pinned id {pin.track_id} selects the same talker only if the recording began with the node: "
                f"record {self._topics.node_name}/tracks too"
            )
        elif pin.track_id not in self._trajectories:
            notes.setdefault(
                PIN_TOPIC, f"the pinned id {pin.track_id} is never in {tracks_topic}, so the pin has no effect"
            )
        return bool(tracks_topic)

    def _make_pins(self, track_id: int, stamp_ns: int) -> list[StampedCommand]:
        """Return the Pin for the last azimuth of `track_id` by `stamp_ns`, or none if the node had no such track."""
        stamps, azimuths = self._trajectories.get(track_id, ((), ()))
        index = bisect_right(stamps, stamp_ns) - 1
        if index < 0 or stamp_ns - stamps[index] > self._memory_ns:
            return []
        return [StampedCommand(Pin(track_id, azimuths[index], (stamp_ns - stamps[index]) / 1e9), stamp_ns)]

    @cached_property
    def _trajectories(self) -> dict[int, tuple[array, array]]:
        """The ascending stamps in ns and the azimuths in radians of each recorded track, by id."""
        trajectories: dict[int, tuple[array, array]] = {}
        for _, time_ns, cloud in self._topics.bag.read_messages([*map(self._topics.get_topic, ("tracks", "sounds"))]):
            stamp_ns, points = get_header_stamp_ns(cloud.header) or time_ns, read_tracks(cloud)
            for track_id, azimuth in points[["id", "azimuth"]].tolist():
                stamps, azimuths = trajectories.setdefault(track_id, (array("q"), array("f")))
                if not stamps or stamps[-1] < stamp_ns:
                    stamps.append(stamp_ns)
                    azimuths.append(azimuth)
        return trajectories
