"""The one front end of streams and recordings."""

from dataclasses import replace

import numpy as np
import pytest
from echoes import BLOCK, RATE, START_NS, apply_delay, make_responses, make_voice, render_echo, to_samples
from scipy import signal

from doa_ros import AudioBlock, Pipeline, load_configuration
from doa_ros.core.preprocessing.equalizer import Equalizer
from doa_ros.core.preprocessing.preprocessor import Preprocessor
from doa_ros.core.preprocessing.recording import inspect_recording, preprocess_recording
from doa_ros.core.stream.commands import Mute

ARRAY = replace(load_configuration("respeaker_usb").array, channels=(), stream_channels=0, playback_channels=())
LOOPBACK_ARRAY = replace(ARRAY, channels=(0, 1, 2, 3), playback_channels=(4,), stream_channels=5)
ROBOT = make_voice(0, 4, 0.3)
NOISE = np.random.default_rng(0).normal(0, 1e-4, (len(ROBOT), 4))
MICROPHONES = (render_echo(apply_delay(ROBOT, 0.02), make_responses(0)).T + NOISE).astype(np.float32)


def make_block(samples, start, size=BLOCK):
    return AudioBlock(samples.reshape(len(samples), -1)[start : start + size], RATE, START_NS + start * 62500)


def read_recording(array, blocks, playback=None):
    return np.concatenate(
        list(inspect_recording(array, lambda: blocks, None, playback).recording.read_chunks(1)), axis=1
    )


def test_a_recording_with_a_loopback_keeps_its_length_when_the_rate_changes():
    stream = np.c_[MICROPHONES, ROBOT]
    blocks = [AudioBlock(stream[:RATE], RATE), AudioBlock(signal.resample_poly(stream[RATE : 2 * RATE], 3, 1), 48000)]
    assert read_recording(LOOPBACK_ARRAY, blocks).shape == (4, 2 * RATE)


@pytest.mark.parametrize("from_software", [False, True])
def test_the_second_pass_over_a_recording_starts_converged(from_software):
    if from_software:
        output = read_recording(ARRAY, [make_block(MICROPHONES, 0, len(ROBOT))], lambda: [AudioBlock(ROBOT, RATE)])
    else:
        output = read_recording(LOOPBACK_ARRAY, [AudioBlock(np.c_[MICROPHONES, ROBOT], RATE)])
    assert output[:, : to_samples(1.3)].var() < 0.01 * MICROPHONES[: to_samples(1.3)].var()


def test_a_stream_and_a_recording_give_the_same_blocks():
    stream, live = np.c_[MICROPHONES, ROBOT][:20000], Preprocessor(LOOPBACK_ARRAY, Equalizer([0, 1, 2, 3]))
    blocks = []
    for start in range(0, len(stream), 333):
        live.add_input(make_block(stream, start, 333))
        blocks += live.process(live.n_pending_blocks)
    offline = Preprocessor(LOOPBACK_ARRAY, Equalizer([0, 1, 2, 3]))
    *expected, last = preprocess_recording(offline, lambda: [make_block(stream, 0, len(stream))])
    assert last.n_valid_samples == len(stream) % BLOCK
    for block, other in zip(blocks, expected, strict=True):
        assert block.end_ns == other.end_ns
        assert np.array_equal(block.samples, other.samples)


def push_with_late_playback(pipeline, n_blocks, arrival_lag_blocks):
    """Return the updates, and the most blocks that were held back."""
    updates, max_held = [], 0
    for index in range(n_blocks):
        if index >= arrival_lag_blocks:
            pipeline.play(make_block(ROBOT, (index - arrival_lag_blocks) * BLOCK))
        updates += pipeline.push(make_block(MICROPHONES, index * BLOCK))
        max_held = max(max_held, index + 1 - len(updates))
    return updates, max_held


def test_updates_wait_for_a_late_playback_and_keep_their_stamps():
    pipeline = Pipeline(ARRAY)
    updates, max_held = push_with_late_playback(pipeline, 120, 4)
    assert 3 <= max_held <= 5
    assert pipeline.echo.removed_db > 10
    assert pipeline.echo.wait_s == pytest.approx(0.128, abs=0.033)
    updates += pipeline.finish()[0]
    assert [update.stamp_ns for update in updates] == [START_NS + 32_000_000 * count for count in range(1, 121)]
    assert not any(update.tracks for update in updates)


def test_the_wait_is_bounded_when_the_playback_stops():
    pipeline = Pipeline(ARRAY)
    updates, _ = push_with_late_playback(pipeline, 20, 4)
    for index in range(20, 80):
        updates += pipeline.push(make_block(MICROPHONES, index * BLOCK))
        assert index + 1 - len(updates) <= 6
    assert len(updates) == 80


def test_a_command_applies_to_its_own_block_while_that_waits():
    pipeline = Pipeline(ARRAY)
    pipeline.submit(Mute(True), START_NS + 19 * 32_000_000 + 1)
    push_with_late_playback(pipeline, 20, 4)
    assert not pipeline.muted
    pipeline.finish()
    assert pipeline.muted


def test_waiting_blocks_are_returned_before_a_new_stream():
    pipeline = Pipeline(ARRAY)
    updates, _ = push_with_late_playback(pipeline, 30, 4)
    updates += pipeline.push(make_block(MICROPHONES, 0))
    assert [update.stamp_ns for update in updates[:30]] == [START_NS + 32_000_000 * count for count in range(1, 31)]
