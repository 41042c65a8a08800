"""The audio topic: every message type, invalid input and overload."""

import array
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from driver import CLIP, RATE, SINGLE_TALKER_CLIP, START_NS, get_azimuths_by_id, get_pipeline_azimuths
from interfaces.build import get_interface_environment
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float32MultiArray, Int16MultiArray, String

from doa_ros import AudioBlock
from doa_ros.messages.audio.base import get_header_stamp_ns, make_header
from doa_ros.messages.tracks import read_tracks
from doa_ros.ros.launch.localize import get_demo_parameters
from doa_ros.ros.message_types import make_message


@pytest.mark.parametrize(
    ("flavour", "type_name"),
    [
        ("ros_drivers", "audio_common_msgs/AudioData"),
        ("ros_drivers", "audio_common_msgs/AudioDataStamped"),
        ("mgonzs13", "audio_common_msgs/AudioStamped"),
        ("introlab", "audio_utils_msgs/AudioFrame"),
    ],
)
def test_each_compiled_type_gives_the_same_directions(request, monkeypatch, tmp_path, flavour, type_name):
    for name, value in get_interface_environment(flavour, request.config.cache.mkdir("interfaces")).items():
        monkeypatch.setenv(name, value)
    ros = request.getfixturevalue("ros")
    soundfile.write(tmp_path / "opening.wav", SINGLE_TALKER_CLIP, RATE)
    clouds = ros.collect_messages(PointCloud2, "doa/tracks")
    localizer, player = get_demo_parameters(loop=False)
    ros.start_node("localizer", localizer | {"use_sim_time": True, "output.audio_type": type_name})
    ros.spin_until(lambda: ros.node.count_publishers("doa/focus/audio"))
    ros.start_node("player", player | {"player.file": tmp_path / "opening.wav", "player.audio_type": type_name})
    ros.spin_until(lambda: len(clouds) == 64)

    assert [get_azimuths_by_id(read_tracks(cloud)) for cloud in clouds] == get_pipeline_azimuths(SINGLE_TALKER_CLIP)
    # Audio with no stamp is dated by a count that slews towards its arrival, which a busy machine delays.
    assert np.diff([get_header_stamp_ns(cloud.header) for cloud in clouds]) == pytest.approx(32_000_000, abs=500_000)
    assert dict(ros.node.get_topic_names_and_types())["/doa/focus/audio"] == [type_name.replace("/", "/msg/")]


def test_bad_audio_is_reported_and_survived(localizer):
    node = localizer().wait_for_discovery()
    for send, expected_text in [
        (lambda: node.publish_audio(CLIP[:512, :4]), "4 channel(s)"),
        (lambda: node.audio.publish(Float32MultiArray(data=[0.0] * 600)), "set input.sample_rate"),
        (lambda: node.audio.publish(Float32MultiArray(data=array.array("f", bytes(2**24 + 4)))), "16 MiB"),
        (lambda: node.process_audio(np.full((512, 6), np.nan, np.float32)), "NaN"),
    ]:
        send()
        node.wait_for_status(expected_text)
    assert list(node.process_audio(SINGLE_TALKER_CLIP)[-1].values()) == pytest.approx([30], abs=5)

    node.process_audio(SINGLE_TALKER_CLIP * np.float32([1, 1, 0, 1, 1, 1]))
    assert node.wait_for_status("dead channel(s) 2", refused_messages=3, dropped_blocks=1)
    assert list(node.process_audio(SINGLE_TALKER_CLIP * np.float32([1, 1, 0, 1, 1, 1]))[-1].values()) == pytest.approx(
        [30], abs=5
    )


def test_gaps_and_overlaps_are_counted_and_shift_no_stamp(localizer):
    node = localizer().wait_for_discovery()
    ends = []
    for jump_ms in (0, 250, -20, -5000):
        node.next_ns += jump_ms * 10**6
        node.process_audio(CLIP[:512])
        ends.append(node.next_ns)
    assert node.stamps == ends
    node.wait_for_status(gaps=1, overlaps=1, restarts=1)


def test_a_publisher_may_come_back_with_another_type_and_no_stamps(ros, localizer):
    node = localizer({"input.sample_rate": RATE}, reliable=False).wait_for_discovery()
    node.process_audio(CLIP[:512])
    ros.node.destroy_publisher(node.audio)
    node.wait_for_status("nothing publishes /audio")

    node.create_audio_publisher("std_msgs/msg/Int16MultiArray", qos_profile_sensor_data)
    node.wait_for_discovery()
    sent_ns = ros.node.get_clock().now().nanoseconds
    for count, part in enumerate(np.split(SINGLE_TALKER_CLIP, 8), 1):
        node.audio.publish(Int16MultiArray(data=array.array("h", np.int16(part * 32768).tobytes())))
        ros.spin_until(lambda count=count: len(node.clouds) == 1 + 8 * count)
    assert node.stamps[0] == START_NS + 32_000_000
    assert sent_ns - 256_000_000 < node.stamps[1] < ros.node.get_clock().now().nanoseconds
    assert np.diff(node.stamps[1:]) == pytest.approx(32_000_000, abs=1_000_000)
    assert list(get_azimuths_by_id(read_tracks(node.clouds[-1])).values()) == pytest.approx([30], abs=5)


def test_long_messages_are_processed_completely_by_default(ros, localizer):
    node = localizer(reliable=False).wait_for_discovery()
    samples = np.tile(CLIP[: 75 * 512].repeat(3, 0), (2, 1))  # 4.8 s and 5.5 MB
    node.audio.publish(node.codec.encode(AudioBlock(samples, 3 * RATE, START_NS), "", make_message))
    ros.spin_until(lambda: len(node.clouds) == 150)
    node.wait_for_status(shed_s=0.0)


def test_the_cause_of_missing_audio_is_reported(ros, localizer):
    node = localizer()
    ros.node.destroy_publisher(node.audio)
    ros.node.create_publisher(Int16MultiArray, "mic/raw", 1)
    node.wait_for_status("to use /mic/raw")
    text = ros.node.create_publisher(String, "audio", 1)
    node.wait_for_status("not a supported audio type")
    ros.node.destroy_publisher(text)
    ros.node.create_publisher(Int16MultiArray, "audio", qos_profile_sensor_data)
    node.wait_for_status("set input.reliable to false")


def test_with_no_arguments_it_waits_and_says_how_to_go_on(localizer):
    node = localizer({"array.file": "", "source": "auto"}).wait_for_discovery()
    node.publish_audio(CLIP[:512])
    node.wait_for_status("array:=PRESET")
    assert not node.clouds


def test_a_replay_is_drained_when_the_node_is_stopped_early(ros, localizer):
    node = localizer({"use_sim_time": True}).wait_for_discovery()
    node.audio.publish(node.codec.encode(AudioBlock(CLIP[: 90 * 512], RATE, START_NS), "", make_message))
    ros.spin_until(lambda: node.clouds)
    assert node.process.stop() == 0
    ros.spin_until(lambda: len(node.clouds) == 90)


def test_no_audio_is_missed_while_simulated_time_stands_still(ros, localizer):
    clock = ros.node.create_publisher(Clock, "/clock", 1)

    def publish_clock(seconds):
        clock.publish(Clock(clock=make_header(START_NS + seconds * 10**9, "", make_message).stamp))

    node = localizer({"use_sim_time": True}).wait_for_discovery()
    ros.spin_until(clock.get_subscription_count)
    publish_clock(0)
    node.process_audio(CLIP[:512])
    publish_clock(60)  # in a fast replay, the clock's last step may come after the last audio
    assert [node.wait_for_status(channels=6)["message"] for _ in range(3)] == ["OK"] * 3
    publish_clock(61)
    node.wait_for_status("waiting for audio")


def test_services_respond_under_overload(ros, localizer):
    node = localizer({"estimator": "vem"}).wait_for_discovery()
    block = AudioBlock(SINGLE_TALKER_CLIP, RATE)
    for _ in range(100):  # 200 s at once
        node.audio.publish(node.codec.encode(replace(block, stamp_ns=node.next_ns), "", make_message))
        node.next_ns += block.duration_ns
    node.wait_for_status("old audio is shed")

    assert ros.set_parameters("doa", {"estimator": "onset_mixture"}) == ""
    node.wait_for_status(input_rate_hz=0, tracks=0)
    assert len(node.clouds) < 100 * 64
    assert min(abs(azimuth - 30) for azimuth in node.process_audio(SINGLE_TALKER_CLIP)[-1].values()) < 5
