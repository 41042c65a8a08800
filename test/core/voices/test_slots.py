import math

from hypothesis import given
from hypothesis import strategies as st

from doa_ros.core.results import Track
from doa_ros.core.voices.slots import MIN_RELEASE_SILENCE_S, SlotAllocator, SlotSettings


def assign_slots(slots, silences):
    """Return {id: slot} for `silences`, which is {id: seconds of silence}."""
    tracks = [Track(track_id, 0.0, math.nan, 0.0, 0.0, 1.0, 0.0, silent_s) for track_id, silent_s in silences.items()]
    return {track.id: track.slot for track in slots.process(tracks)}


def test_a_talker_returns_to_the_same_slot():
    slots = SlotAllocator(SlotSettings(3))
    assert assign_slots(slots, {1: 0, 2: 0}) == {1: 0, 2: 1}
    assert assign_slots(slots, {3: 0}) == {3: 2}
    assert assign_slots(slots, {2: 0, 3: 0, 1: 0}) == {1: 0, 2: 1, 3: 2}


def test_the_slot_with_the_longest_silence_is_reassigned_but_never_during_speech():
    slots = SlotAllocator(SlotSettings(2))
    assert assign_slots(slots, {1: 0, 2: 0.2, 3: 0}) == {1: 0, 2: 1, 3: -1}
    assert assign_slots(slots, {1: 1.0, 2: 1.2, 3: 0}) == {1: 0, 2: -1, 3: 1}


def test_the_slot_of_an_unlisted_talker_is_reassigned_first():
    slots = SlotAllocator(SlotSettings(2))
    assign_slots(slots, {1: 0, 2: 0})
    assign_slots(slots, {1: 1.0})
    assert assign_slots(slots, {1: 2.0, 3: 0}) == {1: 0, 3: 1}


def test_the_slot_count_can_be_reduced_while_running():
    slots = SlotAllocator(SlotSettings(2))
    assign_slots(slots, {1: 0, 2: 0})
    slots.options = SlotSettings(1)
    assert assign_slots(slots, {1: 0, 2: 0}) == {1: 0, 2: -1}


@given(st.integers(0, 4), st.lists(st.dictionaries(st.integers(1, 6), st.sampled_from([0, 0.3, 1, 2])), max_size=20))
def test_no_slot_is_shared_and_no_speaker_moves(n_slots, updates):
    slots, previous = SlotAllocator(SlotSettings(n_slots)), {}
    for silences in updates:
        assignment = assign_slots(slots, silences)
        used_slots = [slot for slot in assignment.values() if slot >= 0]
        assert len(used_slots) == len(set(used_slots)) and all(slot < n_slots for slot in used_slots)
        for track_id, slot in assignment.items():
            if silences[track_id] < MIN_RELEASE_SILENCE_S and previous.get(track_id, -1) >= 0:
                assert slot == previous[track_id]
        previous = assignment
