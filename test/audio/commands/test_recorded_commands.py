from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from bag_files import START_NS, BagBuilder

from doa_ros.audio.commands.muting import silence_muted_audio
from doa_ros.audio.events import StampedCommand
from doa_ros.audio.inputs import open_input
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.core.stream.commands import Mute, Pin, Reset

BAGS = BagBuilder()
SAMPLES = np.full((3 * RATE, 2), 0.25, np.float32)
AUDIO = BAGS.make_audio_entries(SAMPLES)


def open_bag(directory, entries, bags=BAGS, commands="", storage="MCAP", **values):
    path = bags.write_ros2(directory / "bag", entries, storage)
    return open_input(path, Configuration().with_values(values), commands=commands)


def read_commands(source):
    """Return (seconds, command) pairs, and check that each command precedes the audio that it applies to."""
    commands, audio_end_ns = [], 0
    for event in source.read_events():
        if isinstance(event, StampedCommand):
            assert event.stamp_ns >= audio_end_ns or event.stamp_ns <= START_NS
            commands.append((round((event.stamp_ns - START_NS) / 1e9, 3), event.command))
        elif isinstance(event, AudioBlock):
            audio_end_ns = event.stamp_ns + event.duration_ns
    return commands


def get_silent_range_s(events):
    samples = np.concatenate([event.samples for event in events if isinstance(event, AudioBlock)])
    assert len(samples) == len(SAMPLES)
    indices = np.flatnonzero(~samples.any(1))
    assert (np.diff(indices) == 1).all()
    return indices[0] / RATE, (indices[-1] + 1) / RATE


def make_mutes(*changes, topic="/doa/mute"):
    return [BAGS.make_value_entry(seconds, topic, is_muted) for seconds, is_muted in changes]


def test_input_topics_apply_at_their_recording_time(tmp_path):
    entries = [*make_mutes((0.5, True), (0.7, True), (1.5, False)), BAGS.make_value_entry(1.0, "/doa/focus/pin", 2)]
    source = open_bag(tmp_path, AUDIO + entries)
    assert read_commands(source) == [(0.5, Mute(True)), (1.0, Pin(2)), (1.5, Mute(False))]
    assert "muted, first at 0.5 s" in source.notes[0] and "record /doa/tracks too" in source.notes[1]


def test_muted_samples_are_zero_for_readers_without_a_pipeline(tmp_path):
    source = open_bag(tmp_path, AUDIO + make_mutes((0.5, True), (1.5, False)))
    assert get_silent_range_s(source.read_raw_events()) == (0.5, 1.5)
    assert get_silent_range_s(source.read_blocks()) == (0.5, pytest.approx(1.72, abs=0.02))


def test_mute_timeout_counts_from_the_last_request(tmp_path):
    source = open_bag(tmp_path, AUDIO + make_mutes((0.2, True), (0.6, True), (2.0, True)), mute_timeout_s=0.5)
    assert read_commands(source) == [(0.2, Mute(True)), (1.1, Mute(False)), (2.0, Mute(True)), (2.5, Mute(False))]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_latched_mute_applies_from_the_first_sample(tmp_path, storage):
    bags = BagBuilder()
    bags.latched_topics = ["/doa/mute"]
    source = open_bag(tmp_path, AUDIO + make_mutes((0.9, True), (2.0, False)), bags, storage=storage)
    assert get_silent_range_s(source.read_raw_events()) == (0, 2)


@pytest.mark.parametrize(
    ("states", "mutes", "expected"),
    [((True, True, False), [(2.0, False)], (0, 2)), ((False, True, False), [], (0.5, 2.5))],
)
def test_diagnostics_reveal_a_mute_whose_message_was_not_recorded(tmp_path, states, mutes, expected):
    statuses = [BAGS.make_status_entry(0.5 + index, muted=is_muted) for index, is_muted in enumerate(states)]
    statuses.append(BAGS.make_status_entry(2.9, name="/other/doa", muted=True))
    assert get_silent_range_s(open_bag(tmp_path, AUDIO + statuses + make_mutes(*mutes)).read_raw_events()) == expected


def test_mute_covers_audio_that_is_stamped_by_another_clock(tmp_path):
    shifted = [(time_ns + 10**15, *rest) for time_ns, *rest in AUDIO + make_mutes((1.0, True), (2.0, False))]
    start_s, end_s = get_silent_range_s(open_bag(tmp_path, shifted).read_raw_events())
    assert 0.95 < start_s <= 1 and 2 <= end_s < 2.05


def test_command_log_is_preferred_and_may_be_recorded_late(tmp_path):
    log = [(-60.0, Mute(True), 61.5), (0.25, Mute(False), 1.3), (1.0, Reset(), 0.6)]
    entries = [BAGS.make_command_entry(*entry) for entry in log] + make_mutes((2.0, True))
    assert read_commands(open_bag(tmp_path, AUDIO + entries)) == [entry[:2] for entry in log]


@pytest.mark.parametrize(("command", "end_s"), [(Mute(False), 2), (Pin(0), 3)])
def test_mute_that_precedes_the_command_log_is_inferred(tmp_path, command, end_s):
    entries = [BAGS.make_command_entry(2.0, command), BAGS.make_status_entry(0.5, muted=True)]
    assert get_silent_range_s(open_bag(tmp_path, AUDIO + entries).read_raw_events()) == (0, end_s)


def test_unknown_command_is_an_error_and_can_be_ignored(tmp_path):
    source = open_bag(tmp_path, [*AUDIO, BAGS.make_value_entry(1, "/doa/commands", "dance")])
    with pytest.raises(InputError, match="topic /doa/commands: 'dance' is not a command"):
        read_commands(source)
    assert not read_commands(open_input(source.path, Configuration(), commands="none"))


def test_only_the_localizer_in_the_audio_namespace_is_obeyed(tmp_path):
    entries = BAGS.make_audio_entries(SAMPLES, "/left/audio")
    for seconds, topic in enumerate(("/left/speaker/mute", "/left/doa/mute", "/right/doa/mute")):
        entries += make_mutes((seconds + 0.5, True), topic=topic)
    source = open_bag(tmp_path, entries)
    assert read_commands(source) == [(1.5, Mute(True))]
    assert read_commands(open_input(source.path, Configuration(), commands="right/doa")) == [(2.5, Mute(True))]
    with pytest.raises(InputError, match="no topic of a localizer /typo"):
        open_input(source.path, Configuration(), commands="typo")


def test_two_equally_near_localizers_need_a_choice(tmp_path):
    entries = [*make_mutes((1, True)), BAGS.make_value_entry(1, "/ears/focus/pin", 1)]
    with pytest.raises(InputError, match="give --commands one of /doa, /ears"):
        open_bag(tmp_path, AUDIO + entries)


def test_pin_follows_the_direction_of_the_recorded_track(tmp_path):
    entries = [BAGS.make_tracks_entry(t / 4, {7: np.degrees(t / 8)}) for t in range(12)]
    entries += [BAGS.make_value_entry(seconds, "/doa/focus/pin", pin) for seconds, pin in ((1.1, 7), (1.6, 0), (2, 9))]
    source = open_bag(tmp_path, AUDIO + entries)
    first_times = {replace(command, age_s=None): seconds for seconds, command in reversed(read_commands(source))}
    assert first_times == {Pin(0): 1.1, Pin(7, 0.5): 1.1, Pin(7, 0.625): 1.28, Pin(7, 0.75): 1.504}
    assert (1.1, Pin(7, 0.5, 0.1)) in read_commands(source)
    assert source.notes == ["the pinned id 9 is never in /doa/tracks, so the pin has no effect"]


@pytest.mark.parametrize("clock_offset_ns", [0, 10**15])
def test_listen_and_people_are_transformed_with_the_recorded_tf(tmp_path, clock_offset_ns):
    entries = [BAGS.make_transform_entry(t / 10, "odom", "mic_array", x=1.0, yaw=np.pi / 2) for t in range(30)]
    entries.append(BAGS.make_pose_array_entry(1.0, "/doa/listen", "odom", (0, 0, np.pi)))
    entries.append(BAGS.make_pose_array_entry(1.5, "/doa/people", "odom", (1, 2, 0)))
    entries.append(BAGS.make_pose_array_entry(2.0, "/doa/people", "camera", (1, 2, 0)))
    source = open_bag(tmp_path, [(time_ns + clock_offset_ns, *rest) for time_ns, *rest in AUDIO + entries])
    (listen_s, listen), (people_s, people) = read_commands(source)
    assert (listen_s, people_s) == (1, 1.5) and listen.directions[0] == pytest.approx((np.pi / 2, 0))
    assert people.positions[0] == pytest.approx((2, 0, 0))
    assert len(source.notes) == 1 and "~/people is ignored: TF has no frame 'camera'" in source.notes[0]


@pytest.mark.parametrize("seed", range(10))
def test_silenced_samples_match_the_commands_for_any_block_size(seed):
    rng = np.random.default_rng(seed)
    rate, n_samples = rng.choice([8000, 16000, 44100]), 20_000
    changes = np.sort(rng.choice(n_samples, 6, replace=False))
    events = [StampedCommand(Mute(i % 2 == 0), int((n + 0.5) * 1e9 / rate)) for i, n in enumerate(changes)]
    edges = [0, *np.sort(rng.choice(np.arange(1, n_samples), 30, replace=False)), n_samples]
    for start, end in pairwise(edges):
        events.append(AudioBlock(np.ones((end - start, 1), np.float32), int(rate), int(start * 10**9 // rate)))
    output = np.concatenate([event.samples[:, 0] for event in list(silence_muted_audio(events, False))[6:]])
    assert np.array_equal(output == 0, np.searchsorted(changes, np.arange(n_samples), "right") % 2 == 1)
