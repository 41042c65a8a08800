import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doa_ros import AudioBlock
from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.echo.buffer import SampleBuffer
from doa_ros.core.preprocessing.echo.playback import HISTORY_SAMPLES, MAX_BLOCK_S, PlaybackQueue

START_NS = 10**18


def make_ones(n_samples, stamp_ns=None, rate=16000):
    return AudioBlock(np.ones((n_samples, 1), np.float32), rate, stamp_ns)


def advance_blocks(playback, n_updates, from_ns=START_NS):
    for update in range(n_updates):
        playback.synchronize_clock(from_ns + update * 32_000_000)
        playback.advance_block()


def find_edges(playback, end):
    """The first sample and the end of each stretch of ones."""
    return np.flatnonzero(np.diff(playback.read(0, end)[0] > 0.5, prepend=False, append=False)).tolist()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 30), st.integers(-50, 10), st.integers(0, 60))))
def test_a_buffer_reads_like_the_whole_signal(steps):
    buffer, whole = SampleBuffer(1), np.zeros(0)
    for size, retained, offset, length in steps:
        piece = np.arange(size) + len(whole) + 1.0
        buffer.append(piece[None])
        whole = np.r_[whole, piece]
        buffer.discard_before(buffer.end - retained)
        whole[: max(len(whole) - retained, 0)] = 0
        start = len(whole) + offset
        assert buffer.read(start, start + length)[0].tolist() == np.pad(whole, 70)[70 + start :][:length].tolist()


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.sampled_from([8000, 16000, 22050, 48000]), st.lists(st.integers(0, 2000), max_size=5))
def test_a_sentence_can_be_read_to_its_end_however_it_was_cut(rate, cuts):
    playback, tone = PlaybackQueue(), np.sin(2 * np.pi * 440 * np.arange(rate // 4) / rate)
    for piece in np.split(tone, sorted(cuts)):
        playback.add_block(AudioBlock(piece[:, None], rate))
    expected = np.sin(2 * np.pi * 440 * np.arange(4000) / 16000)
    assert np.abs(playback.read(0, 4000)[0] - expected)[40:-40].max() < 2e-3


def test_unstamped_blocks_follow_each_other_unless_the_queue_has_run_dry():
    playback = PlaybackQueue()
    playback.add_block(make_ones(1000))
    advance_blocks(playback, 4)
    playback.add_block(make_ones(1000))
    advance_blocks(playback, 6, START_NS + 4 * 32_000_000)
    playback.add_block(make_ones(1000))
    assert find_edges(playback, 9000) == [0, 2000, 5120, 6120]


@pytest.mark.parametrize(
    ("stamps_ms", "expected"),
    [
        ([50, 150], [800, 4000]),
        ([50, 200], [800, 2400, 3200, 4800]),
        ([50, 51], [800, 4000]),  # stamped as a synthesiser made them, faster than they sound
        ([-1e9, -1e9 + 100], [0, 3200]),  # on another clock
    ],
)
def test_stamps_place_the_blocks(stamps_ms, expected):
    playback = PlaybackQueue()
    playback.synchronize_clock(START_NS)
    for stamp_ms in stamps_ms:
        playback.add_block(make_ones(1600, START_NS + round(stamp_ms * 1e6)))
    assert find_edges(playback, 9000) == expected


def test_a_stamped_playback_may_begin_before_the_microphones():
    playback = PlaybackQueue()
    playback.add_block(make_ones(16000, START_NS))
    playback.synchronize_clock(START_NS + 250_000_000)
    assert playback.cursor == 4000


def test_a_block_that_ends_a_gap_of_the_microphones_is_not_skipped():
    playback = PlaybackQueue()
    advance_blocks(playback, 3)
    playback.add_block(make_ones(1600, START_NS + 30 * 10**9))
    playback.synchronize_clock(START_NS + 30 * 10**9)
    assert playback.read(playback.cursor, playback.cursor + 1600)[0].all()


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (AudioBlock(np.ones((10, 3)), 16000), "3 channels: it must be mono or stereo"),
        (make_ones(10, rate=4000), "in the playback, the sample rate is 4000 Hz"),
        (AudioBlock(np.broadcast_to(1.0, (16000 * 121, 1)), 16000), "longer than 120 s"),
    ],
)
def test_a_block_that_cannot_be_played_is_refused_and_changes_nothing(block, cause):
    playback = PlaybackQueue()
    playback.add_block(make_ones(100))
    with pytest.raises(InputError, match=cause):
        playback.add_block(block)
    playback.add_block(make_ones(100))
    assert find_edges(playback, 1000) == [0, 200]


def test_damage_becomes_silence():
    playback = PlaybackQueue()
    playback.add_block(AudioBlock(np.full((100, 2), np.nan), 16000))
    playback.add_block(make_ones(100))
    assert find_edges(playback, 1000) == [100, 200]


def test_the_queue_is_bounded_when_the_microphones_stop():
    playback = PlaybackQueue()
    for _ in range(6):
        playback.add_block(make_ones(60 * 16000))
    assert np.count_nonzero(playback.read(0, 360 * 16000)) == 2 * MAX_BLOCK_S * 16000 + HISTORY_SAMPLES
