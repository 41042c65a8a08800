"""The flight recorder's ring buffer."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from doa_ros.audio.events import PlaybackBlock
from doa_ros.core.results import Update
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.commands import Mute, Pin, Reset
from doa_ros.ros.recorder.buffer import CommandRecord, RecordingBuffer, Result, SerializedMessage

SAMPLE_NS, START_NS = 62_500, 10**12


def get_stamp_ns(index):
    return START_NS + index * SAMPLE_NS


def make_block(start, end):
    """Return a block in which each sample is its index plus 1."""
    return AudioBlock(np.arange(start + 1, end + 1, dtype=np.float32)[:, None], 16000, get_stamp_ns(start))


def add_audio(buffer, start, end, size=320):
    """Add the samples from `start` to `end` in blocks of `size`, with the results that each completes."""
    for offset in range(start, end, size):
        buffer.add_audio(make_block(offset, offset + size))
        for index in range(offset // 512 * 512 + 512, offset + size + 1, 512):
            buffer.add_result(Result(Update(index / 16000, get_stamp_ns(index), (), None, None), None))


def get_records_of_type(buffer, record_type):
    return [record for record in buffer.get_records() if isinstance(record, record_type)]


def get_samples(buffer):
    return np.concatenate([block.samples[:, 0] for block in get_records_of_type(buffer, AudioBlock)])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(size=st.integers(50, 2700), block_count=st.integers(1, 30))
def test_the_window_is_the_latest_audio_from_an_update_boundary(size, block_count):
    buffer = RecordingBuffer(0.5)
    end = size * (8000 // size + block_count)
    add_audio(buffer, 0, end, size)
    samples, first_block = get_samples(buffer), get_records_of_type(buffer, AudioBlock)[0]
    start = int(samples[0]) - 1
    assert np.array_equal(samples, np.arange(start + 1, end + 1))
    assert 8000 - size - 512 < len(samples) <= 8000
    assert start % 512 == 0 and first_block.stamp_ns == get_stamp_ns(start)
    stamps_ns = [result.update.stamp_ns for result in get_records_of_type(buffer, Result)]
    assert stamps_ns == [get_stamp_ns(index) for index in range(start + 512, end + 1, 512)]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    indices=st.lists(st.integers(0, 6399), max_size=6, unique=True).map(sorted),
    delay=st.sampled_from([-2000, -320, 0, 700, 3000]),
    enabled_from=st.sampled_from([0, 3200]),
)
def test_muted_audio_is_never_stored_however_late_the_command_arrives(indices, delay, enabled_from):
    buffer = RecordingBuffer(0)
    pending = [(index, order % 2 == 0) for order, index in enumerate(indices)]
    is_muted = np.searchsorted(indices, np.arange(6400), "right") % 2 == 1
    for start in range(0, 6400, 320):
        buffer.set_duration(10 * (start >= enabled_from))
        while pending and pending[0][0] + delay < start + 320:
            index, value = pending.pop(0)
            buffer.add_command(CommandRecord(Mute(value), get_stamp_ns(index)))
        buffer.add_audio(block := make_block(start, start + 320))
        assert block.samples.all()  # the pipeline's copy is unchanged
    for index, value in pending:
        buffer.add_command(CommandRecord(Mute(value), get_stamp_ns(index)))
    samples, is_muted = get_samples(buffer), is_muted[enabled_from:]
    assert not samples[is_muted].any()
    assert delay > 0 or samples[~is_muted].all()


def test_a_mute_that_the_audio_does_not_reach_applies_when_the_stamps_jump_back():
    buffer = RecordingBuffer(10)
    add_audio(buffer, 16000, 16320)
    buffer.add_command(CommandRecord(Mute(True), get_stamp_ns(17000)))
    add_audio(buffer, 0, 320)
    samples = get_samples(buffer)
    assert samples[:320].all() and not samples[320:].any()


def test_the_state_in_force_precedes_the_window():
    buffer = RecordingBuffer(0)
    old_mount, mount, odometry = (
        SerializedMessage("/tf", "", data, key) for data, key in [(b"old", "mount"), (b"new", "mount"), (b"", None)]
    )
    commands = [CommandRecord(command, START_NS) for command in (Pin(1), Reset(), Mute(True), Mute(False), Pin(2))]
    buffer.add_message(old_mount)
    buffer.set_duration(1)
    buffer.add_message(mount)
    buffer.add_message(odometry)
    for command in commands[:4]:
        buffer.add_command(command)
    add_audio(buffer, 0, 24000)
    assert buffer.get_records()[:3] == [mount, commands[3], odometry]
    buffer.add_command(commands[4])
    add_audio(buffer, 24000, 48000)
    assert get_records_of_type(buffer, SerializedMessage | CommandRecord) == [mount, commands[3], commands[4]]


def test_playback_that_was_queued_before_the_window_continues_in_it():
    buffer = RecordingBuffer(1)
    for start in range(0, 48000, 8000):
        buffer.add_playback(AudioBlock(make_block(start, start + 8000).samples, 16000))
    add_audio(buffer, 0, 36160)
    playback = np.concatenate([record.block.samples[:, 0] for record in get_records_of_type(buffer, PlaybackBlock)])
    assert np.array_equal(playback, np.arange(get_samples(buffer)[0], 48001))


def test_memory_is_bounded_and_audio_expires_when_its_source_stops():
    buffer = RecordingBuffer(10, max_bytes=20_000)
    for _ in range(100):
        buffer.add_playback(make_block(0, 1000))
    add_audio(buffer, 0, 32000)
    assert 0 < get_samples(buffer).nbytes < 20_000 and not get_records_of_type(buffer, PlaybackBlock)
    for now_s in range(10):
        buffer.advance_idle_time(now_s)
    assert buffer.get_records()
    buffer.advance_idle_time(11)
    assert not buffer.get_records()
