import math

import numpy as np
import pytest
import yaml
from bag_files import START_NS, BagBuilder, edit_metadata
from hypothesis import given, settings
from hypothesis import strategies as st
from needs import require_module

from doa_ros.audio.bag_storage import import_zstd
from doa_ros.audio.inputs import open_input
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.poses import Orientation
from doa_ros.messages.audio import CODECS

SAMPLES = (np.random.default_rng(0).integers(-9000, 9000, (8000, 3)) / 32768).astype(np.float32)


def remove_metadata(path):
    (path / "metadata.yaml").unlink()
    return path


def edit_qos(path):
    """Edit the QoS profiles as users do to play a newer bag on Humble."""
    topics = yaml.safe_load((path / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    qos = {"history": 3, "depth": 0, "reliability": 1, "durability": 2, "liveliness": 1}
    qos |= dict.fromkeys(("deadline", "lifespan", "liveliness_lease_duration"), {"sec": 0, "nsec": 0})  # noqa: RUF024
    for topic in topics["topics_with_message_count"]:
        profile = qos | {"avoid_ros_namespace_conventions": False}
        topic["topic_metadata"]["offered_qos_profiles"] = yaml.safe_dump([profile])
    return edit_metadata(path, **topics)


def corrupt_metadata(path):
    (path / "metadata.yaml").write_text("rosbag2_bagfile_information: [")
    return path


BAG_WRITERS = {
    "mcap": lambda bags, path, messages: bags.write_ros2(path, messages),
    "sqlite3": lambda bags, path, messages: bags.write_ros2(path, messages, "SQLITE3"),
    "bare mcap": lambda bags, path, messages: next(bags.write_ros2(path, messages).glob("*.mcap")),
    "bare db3": lambda bags, path, messages: next(bags.write_ros2(path, messages, "SQLITE3").glob("*.db3")),
    "its metadata": lambda bags, path, messages: bags.write_ros2(path, messages) / "metadata.yaml",
    "compressed files": lambda bags, path, messages: bags.write_ros2(path, messages, "SQLITE3", "FILE"),
    "compressed messages": lambda bags, path, messages: bags.write_ros2(path, messages, "SQLITE3", "MESSAGE"),
    "compressed chunks": lambda bags, path, messages: bags.write_ros2(path, messages, "MCAP", "STORAGE"),
    "split mcap": lambda bags, path, messages: bags.write_split(path, messages),
    "split sqlite3": lambda bags, path, messages: bags.write_split(path, messages, "SQLITE3"),
    "split, no metadata": lambda bags, path, messages: remove_metadata(bags.write_split(path, messages)),
    "edited QoS": lambda bags, path, messages: edit_qos(bags.write_ros2(path, messages, "SQLITE3")),
    "broken metadata": lambda bags, path, messages: corrupt_metadata(bags.write_ros2(path, messages)),
    "compressed files, no metadata": lambda *arguments: remove_metadata(BAG_WRITERS["compressed files"](*arguments)),
    "compressed messages, no metadata": lambda *arguments: remove_metadata(
        BAG_WRITERS["compressed messages"](*arguments)
    ),
    "bare compressed file": lambda bags, path, messages: next(
        bags.write_ros2(path, messages, "MCAP", "FILE").glob("*.zstd")
    ),
    "humble": lambda bags, path, messages: bags.write_humble(path, messages),
    "ros1": lambda bags, path, messages: bags.write_ros1(path.with_suffix(".bag"), messages),
    "ros1 lz4": lambda bags, path, messages: bags.write_ros1(path.with_suffix(".bag"), messages, "LZ4"),
    "ros1 bz2": lambda bags, path, messages: bags.write_ros1(path.with_suffix(".bag"), messages, "BZ2"),
}


def write_bag(kind, path, audio_type="std_msgs/msg/Int16MultiArray"):
    bags = BagBuilder(audio_type, ros1=kind.startswith("ros1"))
    messages = bags.make_audio_entries(SAMPLES)
    if bags.codec.info_type:  # as from audio_common, long after the first audio
        info = bags.codec.encode_info(AudioBlock(SAMPLES, 16000), bags.make_message)
        messages.append((START_NS + 400_000_000, "/audio_info", info))
    return BAG_WRITERS[kind](bags, path, messages)


def read_events(path, topic="", **values):
    return list(open_input(path, Configuration().with_values(values), topic).read_events())


def assert_audio_is_complete(blocks):
    np.testing.assert_array_equal(np.concatenate([block.samples for block in blocks]), SAMPLES)
    assert [block.stamp_ns for block in blocks] == [START_NS + n * 32_000_000 for n in range(16)]


def read_file_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", BAG_WRITERS)
def test_every_bag_format_is_read_repeatably_and_not_modified(kind, tmp_path):
    path = write_bag(kind, tmp_path / "my bag (é)")
    before = read_file_contents(tmp_path)
    source = open_input(path, Configuration())
    assert_audio_is_complete(list(source.read_blocks()))
    assert_audio_is_complete(list(source.read_events()))
    assert source.duration_s == pytest.approx(0.5, abs=0.1)
    assert read_file_contents(tmp_path) == before


@pytest.mark.parametrize("kind", ["mcap", "humble", "ros1"])
@pytest.mark.parametrize("audio_type", CODECS)
def test_every_audio_type_with_and_without_embedded_definitions(kind, audio_type, tmp_path):
    assert_audio_is_complete(read_events(write_bag(kind, tmp_path / "bag", audio_type)))


def test_directory_of_ros1_bags_is_read_as_one_recording(tmp_path):
    bags = BagBuilder(ros1=True)
    messages = bags.make_audio_entries(SAMPLES)
    bags.write_ros1(tmp_path / "run_9.bag", messages[:7])
    bags.write_ros1(tmp_path / "run_10.bag", messages[7:])
    assert_audio_is_complete(read_events(tmp_path))


def test_audio_topic_detection_ignores_the_localizer_outputs(tmp_path):
    bags = BagBuilder()
    outputs = bags.make_audio_entries(SAMPLES[:, :1], "/doa/separated/slot_0") + bags.make_audio_entries(
        SAMPLES[:, :1], "/doa/focus/audio"
    )
    assert_audio_is_complete(read_events(bags.write_ros2(tmp_path / "bag", outputs + bags.make_audio_entries(SAMPLES))))


def test_several_audio_topics_require_the_topic_option(tmp_path):
    bags = BagBuilder()
    path = bags.write_ros2(
        tmp_path / "bag", bags.make_audio_entries(SAMPLES, "/head") + bags.make_audio_entries(-SAMPLES, "/base")
    )
    for topic in ("", "/arm"):
        with pytest.raises(InputError, match="--topic one of /base, /head"):
            read_events(path, topic)
    assert_audio_is_complete(read_events(path, "head"))


def test_error_for_a_bag_without_audio_lists_its_topics(tmp_path):
    bags = BagBuilder()
    with pytest.raises(InputError, match=r"no audio topic.*/joint_states"):
        read_events(bags.write_ros2(tmp_path / "bag", [bags.make_joint_entry(0, "pan", 0.0)]))


def test_joint_states_are_interleaved_as_orientations(tmp_path):
    bags = BagBuilder()
    joints = [bags.make_joint_entry(0.0, "wheel", 9.0), bags.make_joint_entry(0.05, "pan", math.pi / 2)]
    path = bags.write_ros2(tmp_path / "bag", bags.make_audio_entries(SAMPLES) + joints)
    events = read_events(path, pan_joint="pan")
    assert events.pop(1) == Orientation.from_yaw(START_NS + 50_000_000, math.pi / 2)
    assert_audio_is_complete(events)
    with pytest.raises(InputError, match="'neck': name one of pan, wheel"):
        read_events(path, pan_joint="neck")


@pytest.mark.parametrize(
    ("kind", "fix"),
    [
        ("mcap", "mcap recover"),
        ("bare mcap", "mcap recover"),
        ("sqlite3", "sqlite3 FILE .recover"),
        ("compressed files", "sqlite3 FILE .recover"),
        ("ros1", "rosbag reindex"),
    ],
)
@pytest.mark.parametrize("fraction", [0, 0.6])
def test_truncated_bag_error_gives_the_path_and_the_recovery_command(kind, fix, fraction, tmp_path):
    path = write_bag(kind, tmp_path / "bag")
    file, content = max(read_file_contents(tmp_path).items(), key=lambda item: len(item[1]))
    file.write_bytes(content[: int(len(content) * fraction)])
    with pytest.raises(InputError, match=fix) as raised:
        read_events(path)
    assert str(path) in str(raised.value) and "\n" not in str(raised.value)


def test_sqlite_path_with_uri_characters_gets_a_specific_error(tmp_path):
    with pytest.raises(InputError, match="cannot hold '#'"):
        read_events(write_bag("sqlite3", tmp_path / "bag").rename(tmp_path / "take #2"))


def test_missing_storage_file_is_an_error(tmp_path):
    path = write_bag("split mcap", tmp_path / "bag")
    (path / "part_10.mcap").unlink()
    with pytest.raises(InputError, match=r"part_10\.mcap.*missing"):
        read_events(path)


def test_file_present_both_compressed_and_uncompressed_is_read_once(tmp_path):
    path = remove_metadata(write_bag("compressed files", tmp_path / "bag"))
    packed = next(path.glob("*.zstd"))
    packed.with_suffix("").write_bytes(import_zstd().decompress(packed.read_bytes()))
    assert_audio_is_complete(read_events(path))


def test_a_joint_state_that_rclpy_has_padded_is_read(tmp_path):
    require_module("rclpy")
    from rclpy.serialization import serialize_message
    from sensor_msgs.msg import JointState

    bags = BagBuilder()
    padded = serialize_message(JointState(name=["pan"], position=[1.0]))
    time_ns, topic, template = bags.make_joint_entry(0.05, "pan", 0.0)
    path = bags.write_ros2(tmp_path / "bag", [*bags.make_audio_entries(SAMPLES), (time_ns, topic, template, padded)])
    assert read_events(path, pan_joint="pan")[1] == Orientation.from_yaw(time_ns, 1.0)


@pytest.mark.parametrize("name", ["missing.mcap", "."])
def test_missing_file_or_empty_directory_is_rejected(name, tmp_path):
    with pytest.raises(InputError, match=r"no such file|not a bag"):
        read_events(tmp_path / name)


@pytest.mark.parametrize("kind", ["bare mcap", "bare db3", "ros1"])
def test_corruption_at_any_offset_gives_audio_or_a_one_line_error(kind, tmp_path):
    path = write_bag(kind, tmp_path / "bag")
    original, n_decoded = path.read_bytes(), 0

    @settings(max_examples=40)
    @given(st.integers(-2000, 2000) | st.integers(0, len(original) - 1), st.binary(min_size=1, max_size=8))
    def check_corruption(offset, corruption):
        nonlocal n_decoded
        offset %= len(original)
        path.write_bytes(original[:offset] + corruption + original[offset + len(corruption) :])
        try:
            blocks = read_events(path)
            assert all(isinstance(block, AudioBlock) for block in blocks)
            n_decoded += bool(blocks)
        except InputError as error:
            assert str(path) in str(error) and "\n" not in str(error)

    check_corruption()
    assert n_decoded, "corruption inside the samples must not make the bag unreadable"
