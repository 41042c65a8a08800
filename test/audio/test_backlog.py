import math

import numpy as np
import pytest

from doa_ros import AudioBlock
from doa_ros.audio.backlog import MAX_QUEUED_VALUES, AudioQueue, QueuedBlock, split_into_updates


def make_block(index, n_channels=2, n_updates=1):
    return AudioBlock(np.zeros((512 * n_updates, n_channels), np.float32), 16000, index * 32_000_000)


def get_update_indices(entry):
    return [part.stamp_ns // 32_000_000 for part in split_into_updates(entry.block)]


def drain_queue(backlog, now):
    return [index for entry in iter(lambda: backlog.dequeue_block(now), None) for index in get_update_indices(entry)]


def drain_at_rate(backlog, seconds_per_update):
    received = []
    while entry := backlog.dequeue_block(len(received) * seconds_per_update):
        received += get_update_indices(entry)
    return received


def test_splitting_preserves_samples_and_stamps():
    samples = np.arange(5000, dtype=np.float32)[:, None]
    parts = list(split_into_updates(AudioBlock(samples, 44100, 7)))
    assert np.array_equal(np.concatenate([entry.samples for entry in parts]), samples)
    assert [entry.stamp_ns for entry in parts] == [7 + int(entry.samples[0, 0]) * 10**9 // 44100 for entry in parts]


def test_a_pipeline_at_half_speed_never_lags_half_a_second():
    backlog, now, sent, received = AudioQueue(), 0.0, 0, []
    while now < 20:
        for index in range(sent, sent := int(now / 0.032)):
            backlog.enqueue_block(QueuedBlock(make_block(index)), (index + 1) * 0.032)
        taken = get_update_indices(entry) if (entry := backlog.dequeue_block(now)) else []
        received, now = received + taken, now + 0.064 * max(len(taken), 1)
        assert not taken or now - (taken[-1] + 1) * 0.032 < 0.5
    assert backlog.shed_s == pytest.approx(10, abs=0.5)
    assert np.mean(np.diff(received) == 1) > 0.8  # in stretches, not every other block


def test_a_burst_that_is_processed_quickly_is_not_shed():
    backlog = AudioQueue()
    for index in range(300):
        backlog.enqueue_block(QueuedBlock(make_block(index)), 5)
    assert drain_queue(backlog, 5.2) == list(range(300))


@pytest.mark.parametrize(("seconds_per_update", "is_complete"), [(0.02, True), (0.04, False)])
def test_a_long_block_is_shed_only_by_a_pipeline_slower_than_real_time(seconds_per_update, is_complete):
    backlog = AudioQueue()
    backlog.enqueue_block(QueuedBlock(make_block(0, n_updates=300)), 0)
    backlog.enqueue_block(QueuedBlock(make_block(300)), 0.032)
    assert (drain_at_rate(backlog, seconds_per_update) == list(range(301))) == is_complete


def test_audio_queued_during_a_stall_is_shed_except_in_a_replay():
    for backlog, first in ((AudioQueue(), 96), (AudioQueue(math.inf), 0)):
        for index in range(100):
            backlog.enqueue_block(QueuedBlock(make_block(index)), 5 - (99 - index) * 0.032)
        assert drain_queue(backlog, 5) == list(range(first, 100))


def test_blocks_are_joined_but_not_across_a_gap_a_new_format_or_playback():
    backlog = AudioQueue()
    playback = QueuedBlock(make_block(50, 1), is_playback=True)
    for entry in [
        *map(QueuedBlock, map(make_block, (0, 1, 3, 4))),
        playback,
        QueuedBlock(make_block(5)),
        QueuedBlock(make_block(6, 3)),
    ]:
        backlog.enqueue_block(entry, 0)
    assert list(map(get_update_indices, iter(lambda: backlog.dequeue_block(0), None))) == [
        [0, 1],
        [3, 4],
        [50],
        [5],
        [6],
    ]


def test_playback_is_not_shed_with_the_audio_around_it():
    backlog = AudioQueue()
    for index in range(3):
        backlog.enqueue_block(QueuedBlock(make_block(index), is_playback=index == 1), 0)
    assert drain_queue(backlog, 9) == [1]


def test_memory_is_bounded_even_in_a_replay():
    backlog, capacity = AudioQueue(math.inf), MAX_QUEUED_VALUES // (512 * 32)
    for index in range(capacity + 10):
        backlog.enqueue_block(QueuedBlock(make_block(index, 32)), 0)
    assert drain_queue(backlog, 0) == list(range(10, capacity + 10))
