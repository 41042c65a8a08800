"""The localizer's outputs for a dialogue system: utterances, sounds, barge-in and positions."""

import math
import os
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from driver import ARRAY, CLIP, RATE, SINGLE_TALKER_CLIP, START_NS, get_azimuth_difference_deg, get_azimuths_by_id
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from interfaces.build import get_session_with_interfaces
from needs import CHECKOUT, require_module
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Int16MultiArray, String, UInt32
from visualization_msgs.msg import MarkerArray

from doa_ros import AudioBlock, Pipeline, load_configuration, read_positions, read_tracks, read_utterance
from doa_ros.audio.inputs import open_input, process_events
from doa_ros.configuration.schema import Configuration
from doa_ros.messages.audio import get_codec
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.audio.multi_array import parse_label_fields
from doa_ros.ros.message_types import make_message

# A stub for the model, which the tests cannot download. Its transcript describes its input.
WHISPER_STUB = """
from types import SimpleNamespace
class WhisperModel:
    def __init__(self, name): pass
    def transcribe(self, samples):
        return [SimpleNamespace(text=f"{samples.dtype}{samples.shape} to {abs(samples).max() <= 1}")], None
"""


def get_end_ns(message):
    return int(parse_label_fields(message)["stamp_ns"]) + len(message.data) * 10**9 // RATE


def test_stream_end_flushes_the_utterance_to_the_documented_recogniser(ros, localizer, tmp_path):
    (program,) = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs" / "topics.md").read_text("utf-8"), re.DOTALL)
    assert len(list(filter(None, program.splitlines()))) <= 10
    (tmp_path / "recogniser.py").write_text(program)
    (tmp_path / "faster_whisper.py").write_text(WHISPER_STUB)
    recogniser = ros.start_process([sys.executable, os.fspath(tmp_path / "recogniser.py")])
    topics = ("utterances", "separated/slot_0", "focus/audio")
    utterances, slot, focus = (ros.collect_messages(Int16MultiArray, f"doa/{topic}") for topic in topics)
    sounds = ros.collect_messages(PointCloud2, "doa/sounds")
    node = localizer({"period_s": Configuration().period_s, "use_sim_time": True})
    ros.spin_until(lambda: ros.node.count_subscribers("doa/utterances") == 2)
    node.wait_for_discovery().publish_audio(SINGLE_TALKER_CLIP)
    ros.spin_until(lambda: utterances and "\n" in recogniser.output)
    recogniser.kill()

    ros.spin_until(lambda: get_end_ns(slot[-1]) == node.next_ns <= get_end_ns(focus[-1]))
    assert node.stamps == [START_NS + 32_000_000 * count for count in range(1, 65)]
    ((track_id, _),) = get_azimuths_by_id(read_tracks(node.clouds[-1])).items()
    (utterance,) = map(read_utterance, utterances)
    assert utterance.id == track_id and get_azimuth_difference_deg(math.degrees(utterance.azimuth), 30) < 5
    assert 0.1e9 < utterance.start_ns - START_NS < 0.75e9 and utterance.end_ns == pytest.approx(node.next_ns, abs=0.1e9)
    assert recogniser.output.split()[0] == str(track_id)
    assert recogniser.output.endswith(f"float32{utterance.samples.shape} to True\n")
    # Before it was classified as speech, the track was published as a sound with the same id.
    as_sound = [bool(track_id in read_tracks(cloud).id) for cloud in sounds]
    as_talker = [bool(track_id in read_tracks(cloud).id) for cloud in node.clouds]
    assert len(sounds) == 64 and any(as_sound) and not any(np.logical_and(as_sound, as_talker))


def test_invalid_playback_is_reported_and_tracking_continues(ros, localizer):
    node = localizer().wait_for_discovery()
    text = ros.node.create_publisher(String, "playback", 1)
    assert node.wait_for_status("playback cannot be read: /playback: std_msgs/msg/String")["level"] == b"\2"
    ros.node.destroy_publisher(text)
    playback = ros.node.create_publisher(Int16MultiArray, "playback", 1)
    ros.spin_until(playback.get_subscription_count)
    playback.publish(Int16MultiArray(data=[1, 2]))
    node.wait_for_status("set playback.sample_rate")
    playback.publish(get_codec("std_msgs/Int16MultiArray").encode(AudioBlock(CLIP[:99], 22050), "", make_message))
    node.wait_for_status("mono or stereo")
    assert list(node.process_audio(SINGLE_TALKER_CLIP)[-1].values()) == pytest.approx([30], abs=5)


def test_bag_of_a_driving_and_speaking_robot_with_the_compiled_type_of_tf(request, monkeypatch, tmp_path):
    require_module("rosbags")
    require_module("pyroomacoustics")
    from doa_ros.evaluation.simulation.output import write_scene
    from doa_ros.evaluation.simulation.render import Renderer
    from doa_ros.evaluation.simulation.scene import Loudspeaker, Room
    from doa_ros.evaluation.simulation.scene_file import read_scene

    scene = read_scene(CHECKOUT / "demo" / "scene.yaml")
    visitor = replace(scene.talkers[0], azimuth_deg=60, distance_m=1.5, start_s=2.0)
    robot = Loudspeaker(speech=scene.talkers[2].speech, start_s=0.2, delay_s=0.1, looped_back=False)
    changes = {"room": Room(rt60_s=0), "x_m": {2.5: 0, 5.5: 1.5}, "yaw_deg": {3: 0, 5: 20}, "duration_s": 192 * 0.032}
    write_scene(tmp_path / "bag", Renderer(replace(scene, talkers=[visitor], loudspeaker=robot, **changes)))
    values = {"array.file": ARRAY, "fixed_frame": "odom"}
    configuration = load_configuration(values=values)
    pipeline = Pipeline(configuration.array, configuration.pipeline)
    updates = list(process_events(pipeline, open_input(tmp_path / "bag", configuration).read_events()))

    ros = get_session_with_interfaces(request, monkeypatch, "tf2")
    clouds, position_clouds = (ros.collect_messages(PointCloud2, f"doa/{topic}") for topic in ("tracks", "positions"))
    goals, marker_arrays = (
        ros.collect_messages(PoseWithCovarianceStamped, "doa/focus/position"),
        ros.collect_messages(MarkerArray, "doa/markers"),
    )
    barge_ins = ros.collect_messages(UInt32, "doa/barge_in")
    navigation_goals = ros.collect_messages(PoseStamped, "doa/focus/goal")
    node = request.getfixturevalue("localizer")(
        values | {"use_sim_time": True, "period_s": 0.064, "goal_standoff_m": 0.8}
    )
    ros.node.destroy_publisher(node.audio)
    node.wait_for_status()
    player = ros.start_node("player", {"player.file": tmp_path / "bag", "player.clock": True, "player.rate": 3})
    ros.spin_until(lambda: len(clouds) == len(position_clouds) == len(updates) and player.poll() == 0)
    ros.spin_until(lambda: goals and get_header_stamp_ns(goals[-1].header) == updates[-1].stamp_ns)

    assert [get_header_stamp_ns(cloud.header) for cloud in position_clouds] == [update.stamp_ns for update in updates]
    (talker,), (position,), goal = updates[-1].tracks, read_positions(position_clouds[-1]), goals[-1].pose
    assert get_azimuths_by_id(read_tracks(clouds[-1])) == pytest.approx(get_azimuths_by_id([talker]), abs=1)
    assert [message.data for message in barge_ins] == [talker.id] == [position.id]
    assert (position.x, position.y, position.distance) == pytest.approx((0.75, 1.3, 1.5), abs=0.2)
    assert (goal.pose.position.x, goal.pose.position.y, goal.covariance[7]) == pytest.approx(
        (position.x, position.y, position.cov_yy), rel=1e-5
    )
    assert math.degrees(2 * math.atan2(goal.pose.orientation.z, goal.pose.orientation.w)) == pytest.approx(120, abs=6)
    assert position_clouds[-1].header.frame_id == goals[-1].header.frame_id == "odom"
    target = navigation_goals[-1].pose
    yaw = 2 * math.atan2(target.orientation.z, target.orientation.w)
    faced_xy = (target.position.x + 0.8 * math.cos(yaw), target.position.y + 0.8 * math.sin(yaw))
    assert faced_xy == pytest.approx((0.75, 1.3), abs=0.4)
    assert navigation_goals[-1].header.frame_id == "odom" and len(navigation_goals) <= 4 < len(goals)
    markers = {marker.ns: marker for marker in marker_arrays[-1].markers}
    assert markers["positions"].header.frame_id == "odom"
    assert (markers["positions"].pose.position.y, markers["arrows"].scale.x) == pytest.approx((1.3, 1.5), abs=0.2)

    status = node.wait_for_status(input_rate_hz=0)
    assert status["message"] == "OK" and "ERROR" not in node.process.output.partition("listening to")[2]
    assert float(status["echo_delay_ms"]) == pytest.approx(100, abs=10) and float(status["echo_removed_db"]) > 3
