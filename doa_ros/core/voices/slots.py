"""The assignment of talkers to the fixed audio outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from doa_ros.core.fields import Group, setting
from doa_ros.core.results import Track

MIN_RELEASE_SILENCE_S = 0.6  # before a slot can be reassigned; a shorter silence may be a pause within a sentence


@dataclass(frozen=True)
class SlotSettings(Group):
    PREFIX = "output."

    slots: int = setting(4, "Separated audio outputs, one talker each", "", 0, 16)


class SlotAllocator:
    """Assigns each talker a slot: the index of an audio output.

    A talker keeps its slot, also through a long silence, until another talker needs one and none is unused.
    """

    def __init__(self, options: SlotSettings):
        self.options = options
        self._slot_by_id: dict[int, int] = {}  # by track id
        self._last_listed_update: dict[int, int] = {}  # by slot: the latest update that listed its talker
        self._n_updates = 0

    def process(self, tracks: Sequence[Track]) -> tuple[Track, ...]:
        """Return `tracks` with `slot` set. It is -1 for a track that finds every slot taken by an active talker."""
        self._n_updates += 1
        for track in tracks:
            if self._slot_by_id.get(track.id, self.options.slots) >= self.options.slots:
                self._allocate_slot(track, tracks)
        assigned = tuple([track._replace(slot=self._slot_by_id.get(track.id, -1)) for track in tracks])
        for track in assigned:
            self._last_listed_update[track.slot] = self._n_updates
        return assigned

    def _allocate_slot(self, talker: Track, tracks: Sequence[Track]) -> None:
        """Give `talker`, if active, an unused slot, or else the slot whose owner has been absent or silent longest."""
        self._slot_by_id.pop(talker.id, None)
        if _get_silent_s(talker) >= MIN_RELEASE_SILENCE_S:
            return
        silent_s = {
            self._slot_by_id[track.id]: _get_silent_s(track) for track in tracks if track.id in self._slot_by_id
        }
        free_slots = [
            slot
            for slot in range(self.options.slots)
            if silent_s.get(slot, MIN_RELEASE_SILENCE_S) >= MIN_RELEASE_SILENCE_S
        ]
        if free_slots:
            slot = min(
                free_slots, key=lambda slot: (self._last_listed_update.get(slot, 0), -silent_s.get(slot, float("inf")))
            )
            self._slot_by_id = {
                other_id: other_slot for other_id, other_slot in self._slot_by_id.items() if other_slot != slot
            }
            self._slot_by_id[talker.id] = slot


def _get_silent_s(track: Track) -> float:
    """A commanded direction counts as active, since its speech may go undetected."""
    return 0.0 if track.listen_index >= 0 else track.silent_s
