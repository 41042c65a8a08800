import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doa_ros import AudioBlock, Mute, Pin
from doa_ros.audio.command_scheduler import CommandScheduler

SECOND = 10**9


def make_block(start_s):
    return AudioBlock(np.zeros((16000, 2), np.float32), 16000, round(start_s * SECOND))


def schedule_mute(scheduler, start_s, arrival_s):
    """Return the capture times in seconds of a mute from 100.25 to 100.75 s on the node's clock."""
    scheduler.add_command(Mute(True), round(100.25 * SECOND))
    scheduler.add_command(Mute(False), round(100.75 * SECOND))
    return [stamp / SECOND for _, stamp in scheduler.pop_commands(make_block(start_s), round(arrival_s * SECOND))]


@pytest.mark.parametrize("start_s", [100, 99.5, 96])
def test_commands_keep_their_time_on_a_shared_clock(start_s):
    assert schedule_mute(CommandScheduler(), start_s, 101) == [100.25, 100.75]


@pytest.mark.parametrize("start_s", [7, 5000])
def test_on_another_clock_a_mute_covers_the_audio_that_arrives_next(start_s):
    assert schedule_mute(CommandScheduler(), start_s, 101) == [start_s, start_s + 0.75]


def test_a_long_stall_does_not_end_a_mute_early():
    scheduler = CommandScheduler()
    scheduler.pop_commands(make_block(89), 90 * SECOND)
    assert schedule_mute(scheduler, 90, 101) == [90, 100.75]


@given(st.lists(st.integers(0, 200 * SECOND)), st.integers(0, 200))
def test_no_command_is_lost_or_reordered(times_ns, start_s):
    scheduler, commands = CommandScheduler(), []
    for index, time_ns in enumerate(times_ns):
        scheduler.add_command(Pin(index), time_ns)
    for elapsed_s in range(7):
        commands += scheduler.pop_commands(make_block(start_s + elapsed_s), (100 + 20 * elapsed_s) * SECOND)
    assert [pin.track_id for pin, _ in sorted(commands, key=lambda entry: entry[1])] == list(range(len(times_ns)))
