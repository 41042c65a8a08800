"""The playback and the poses that are read with a recording's audio."""

import math
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from bag_files import START_NS, BagBuilder

from doa_ros.audio.events import PlaybackBlock
from doa_ros.audio.inputs import open_input
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.transforms import Transform

BAGS = BagBuilder()
SAMPLES = (np.random.default_rng(0).integers(-9000, 9000, (32000, 3)) / 32768).astype(np.float32)
DEFAULT_CONFIGURATION, ODOM_CONFIGURATION = Configuration(), Configuration(fixed_frame="odom")


def filter_by_type(kind, events):
    return [event for event in events if isinstance(event, kind)]


def get_playback_samples(events):
    return np.concatenate([np.zeros((0, 1)), *(event.block.samples for event in filter_by_type(PlaybackBlock, events))])


def replace_stamps(messages, get_stamp_ns):
    """Re-encode `messages` with the stamps that `get_stamp_ns(block)` returns."""
    blocks = [BAGS.codec.decode(message, None) for _, _, message in messages]
    encoded = [
        BAGS.codec.encode(replace(block, stamp_ns=get_stamp_ns(block)), "", BAGS.make_message) for block in blocks
    ]
    return [(time_ns, topic, message) for (time_ns, topic, _), message in zip(messages, encoded, strict=True)]


@pytest.mark.parametrize("kind", ["file", "bag"])
@pytest.mark.parametrize("method", ["read_events", "read_raw_events"])
def test_playback_file_starts_with_the_input_and_is_yielded_ahead_of_it(tmp_path, kind, method):
    soundfile.write(tmp_path / "played.wav", SAMPLES[:, 0], 8000)
    soundfile.write(tmp_path / "in.wav", SAMPLES, 16000)
    path = BAGS.write_ros2(tmp_path / "bag", BAGS.make_audio_entries(SAMPLES)) if kind == "bag" else tmp_path / "in.wav"
    events = list(getattr(open_input(path, DEFAULT_CONFIGURATION, playback=str(tmp_path / "played.wav")), method)())
    assert events[0].block.stamp_ns == (START_NS if kind == "bag" else 0)
    assert np.array_equal(get_playback_samples(events)[:16000], SAMPLES[:16000, :1])
    lead_ns = 0
    for event in events:
        lead_ns += event.block.duration_ns if isinstance(event, PlaybackBlock) else -event.duration_ns
        assert isinstance(event, PlaybackBlock) or 1e8 <= lead_ns < (2e8 if method == "read_raw_events" else 3e9)


def test_playback_topic_is_detected_selected_or_disabled(tmp_path):
    voices = BAGS.make_audio_entries(SAMPLES[:, :1], "/left/playback") + BAGS.make_audio_entries(
        SAMPLES[:, 1:2], "/right/playback"
    )
    path = BAGS.write_ros2(tmp_path / "bag", BAGS.make_audio_entries(SAMPLES, "/left/audio") + voices)
    for playback, expected in [("", SAMPLES[:, :1]), ("right/playback", SAMPLES[:, 1:2]), ("none", SAMPLES[:0, :1])]:
        assert np.array_equal(
            get_playback_samples(open_input(path, DEFAULT_CONFIGURATION, playback=playback).read_events()), expected
        )
    with pytest.raises(InputError, match="--playback one of"):
        open_input(path, DEFAULT_CONFIGURATION, playback="/tts")


def test_unstamped_playback_burst_is_stamped_consecutively_from_its_arrival(tmp_path):
    burst = replace_stamps(BAGS.make_audio_entries(SAMPLES[:1536, :1], "/tts"), lambda _: None)
    burst = [(START_NS + 970_000_000 + index, *message[1:]) for index, message in enumerate(burst)]
    source = open_input(
        BAGS.write_ros2(tmp_path / "bag", BAGS.make_audio_entries(SAMPLES) + burst),
        DEFAULT_CONFIGURATION,
        playback="/tts",
    )
    assert [(block.stamp_ns - START_NS) / 1e6 for block in source.read_playback_blocks()] == [960, 992, 1024]


def test_invalid_playback_gives_a_warning_and_microphone_audio_is_unaffected(tmp_path):
    broken = BAGS.make_audio_entries(SAMPLES[:, :1], "/playback")
    for _, _, message in broken:
        message.layout.dim[0].label = "frames;rate=fast"
    source = open_input(
        BAGS.write_ros2(tmp_path / "bag", BAGS.make_audio_entries(SAMPLES) + broken), DEFAULT_CONFIGURATION
    )
    assert np.array_equal(np.concatenate([block.samples for block in source.read_events()]), SAMPLES)
    assert len(source.notes) == 1 and "playback cannot be read" in source.notes[0]


@pytest.mark.parametrize(
    ("playback", "message"), [("tts", "only a bag"), ("a.wav", "no such file"), ("in.wav", "stereo")]
)
def test_invalid_playback_option_is_rejected(tmp_path, monkeypatch, playback, message):
    monkeypatch.chdir(tmp_path)
    soundfile.write("in.wav", SAMPLES, 16000)
    with pytest.raises(InputError, match=message):
        open_input(tmp_path / "in.wav", DEFAULT_CONFIGURATION, playback=playback)


@pytest.mark.parametrize("first_ns", [START_NS, 0], ids=["all zero", "counted from zero"])
def test_zero_stamps_mean_unstamped_unless_the_clock_starts_at_zero(tmp_path, first_ns):
    messages = replace_stamps(
        BAGS.make_audio_entries(SAMPLES), lambda block: 0 if first_ns else block.stamp_ns - START_NS
    )
    stamps = [
        block.stamp_ns
        for block in open_input(BAGS.write_ros2(tmp_path / "bag", messages), DEFAULT_CONFIGURATION).read_blocks()
    ]
    assert stamps == [first_ns + 32_000_000 * index for index in range(63)]


def make_driving_robot_entries(bags, seconds=2.1):
    """The base drives along +y at 1 m/s, with the array 0.2 m ahead. The static transform is recorded last."""
    times = np.arange(0, seconds, 0.05)
    motion = [bags.make_transform_entry(time, "odom", "base_link", y=time, yaw=math.pi / 2) for time in times]
    return [
        *bags.make_audio_entries(SAMPLES),
        *motion,
        bags.make_transform_entry(1.9, "base_link", "mic_array", x=0.2, topic="/tf_static"),
    ]


@pytest.mark.parametrize("kind", ["write_ros2", "write_humble"])
def test_tf_gives_the_arrays_pose_before_each_block(tmp_path, kind):
    source = open_input(getattr(BAGS, kind)(tmp_path / "bag", make_driving_robot_entries(BAGS)), ODOM_CONFIGURATION)
    events = list(source.read_events())
    for pose, block in zip(events[::2], events[1::2], strict=True):
        assert pose.stamp_ns == block.stamp_ns + block.duration_ns
        assert pose.position == pytest.approx((0, 0.2 + (pose.stamp_ns - START_NS) / 1e9, 0))
    assert not source.notes and len(filter_by_type(Transform, source.read_raw_events())) == 43


@pytest.mark.parametrize(
    ("messages", "frame", "note"),
    [
        (make_driving_robot_entries(BAGS), "map", "not known for 2.0 s: TF has no frame 'map'"),
        (make_driving_robot_entries(BAGS, 0.5), "odom", "behind the audio"),
        (BAGS.make_audio_entries(SAMPLES), "odom", "holds no TF"),
    ],
)
def test_tf_lookup_failure_gives_a_warning_and_drops_no_audio(tmp_path, messages, frame, note):
    source = open_input(BAGS.write_ros2(tmp_path / "bag", messages), Configuration(fixed_frame=frame))
    assert len(filter_by_type(AudioBlock, source.read_events())) == 63 and note in source.notes[0]


def test_pan_joint_is_the_fallback_for_a_bag_without_tf(tmp_path):
    path = BAGS.write_ros2(
        tmp_path / "bag", [*BAGS.make_audio_entries(SAMPLES), BAGS.make_joint_entry(0.05, "pan", 1.0)]
    )
    source = open_input(path, replace(ODOM_CONFIGURATION, pan_joint="pan"))
    assert len(filter_by_type(Orientation, source.read_events())) == 1 and not source.notes


def test_unindexed_mcap_supports_concurrent_audio_and_playback_reads(tmp_path):
    samples = np.tile(SAMPLES, (10, 1))  # several chunks
    messages = BAGS.make_audio_entries(samples) + BAGS.make_audio_entries(samples[:, :1], "/playback")
    file = next(BAGS.write_ros2(tmp_path / "bag", messages).glob("*.mcap"))
    file.write_bytes(file.read_bytes()[:-28] + bytes(20) + file.read_bytes()[-8:])  # the footer now points to no index
    source = open_input(file, DEFAULT_CONFIGURATION)
    pairs = list(zip(source.read_blocks(), source.read_playback_blocks(), strict=True))
    assert len(pairs) == 625 and all(
        np.array_equal(microphone_block.samples[:, :1], playback_block.samples)
        for microphone_block, playback_block in pairs
    )
