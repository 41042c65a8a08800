"""Commands apply at their capture time, whatever the block size."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from listening import make_talker, simulate_scene
from open_air import RING

from doa_ros import AudioBlock, InputError, Mute, Pin, Pipeline, Reset
from doa_ros.core.stream.commands import CommandQueue

START_NS = 1_700_000_000 * 10**9


@functools.cache
def get_samples():
    return simulate_scene([make_talker(40, end_s=4), make_talker(-60, 1, end_s=4)], seconds=4).mixture


def run_pipeline(commands, block_size=64000):
    """`commands` holds (seconds from the start, command)."""
    pipeline, samples, updates = Pipeline(RING, wants_voices=True), get_samples(), []
    for time_s, command in commands:
        pipeline.submit(command, START_NS + round(time_s * 1e9))
    for start in range(0, len(samples), block_size):
        updates += pipeline.push(AudioBlock(samples[start : start + block_size], 16000, START_NS + start * 62500))
    return pipeline, updates


@given(st.lists(st.integers(0, 9)), st.integers(0, 10))
def test_the_queue_is_a_stable_sort_by_stamp(stamps, boundary):
    queue = CommandQueue()
    for index, stamp in enumerate(stamps):
        queue.add_command(Pin(index), stamp)
    late, early = queue.pop_from(boundary), queue.pop_before(boundary)
    assert [pin.track_id for pin in early + late] == np.argsort(stamps, kind="stable").tolist()
    assert len(early) == sum(stamp < boundary for stamp in stamps)
    assert not queue.pop_before(10)


@pytest.mark.parametrize("block_size", [300, 16000, 64000])
def test_mute_silences_exactly_the_audio_captured_during_it(block_size):
    _, updates = run_pipeline([(2.5, Mute(False)), (1.5, Mute(True))], block_size)
    output = np.zeros(64000)
    for voice in (voice for update in updates for voice in update.voices):
        output[voice.start_sample :][: len(voice.samples)] += np.abs(voice.samples)
    assert not output[25600:40000].any()
    assert output[20000:22000].all() and output[57000:60000].all()


def test_a_mute_shorter_than_an_update_is_applied():
    _, updates = run_pipeline([(1.51, Mute(True)), (1.52, Mute(False))])
    voices = [voice for update in updates for voice in update.voices if 25600 <= voice.start_sample < 26112]
    assert voices and not any(voice.samples.any() for voice in voices)


def test_pin_and_reset_apply_in_the_update_of_their_stamp():
    _, updates = run_pipeline([(2.0, Pin(1)), (2.2, Pin(2)), (2.4, Pin(1)), (3.0, Reset())])
    focus_ids = [update.focus.id for update in updates if 2.0 < update.time <= 3.0]
    assert focus_ids == [1] * 6 + [2] * 7 + [1] * 18
    assert not next(update for update in updates if update.time > 3.0).tracks
    assert min(track.id for track in updates[-1].tracks) > 2


def test_a_mute_survives_a_reset_and_a_jump_back_of_the_stamps():
    pipeline, _ = run_pipeline([(4.1, Mute(True)), (4.2, Reset())])
    assert not pipeline.muted
    assert not any(update.tracks for update in pipeline.push(AudioBlock(get_samples(), 16000, START_NS)))
    assert pipeline.muted


def test_a_pin_on_an_unknown_id_is_a_fault_and_attention_continues():
    pipeline = Pipeline(RING)
    pipeline.pin(99)
    focus = pipeline.push(AudioBlock(get_samples(), 16000))[-1].focus
    assert [(fault.kind, "id 99" in fault.text) for fault in pipeline.faults()] == [("pin", True)]
    pipeline.pin(focus.id)
    assert not pipeline.faults()


def test_submit_rejects_other_types():
    with pytest.raises(InputError, match="Mute"):
        Pipeline(RING).submit(True, 0)
