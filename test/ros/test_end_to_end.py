"""End to end: the player's process publishes on ROS topics to the localizer's process."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from driver import ARRAY, CLIP, RATE, get_azimuth_difference_deg, get_azimuths_by_id
from needs import CHECKOUT, get_shared_file, require_module
from sensor_msgs.msg import LaserScan, PointCloud2
from std_msgs.msg import Int16MultiArray

from doa_ros import Pipeline, load_configuration
from doa_ros.audio.inputs import open_input, process_events
from doa_ros.cli.main import main
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.audio.multi_array import parse_label_fields
from doa_ros.messages.tracks import read_tracks
from doa_ros.ros import EXIT_MISCONFIGURED
from doa_ros.ros.launch.localize import get_demo_parameters
from doa_ros.ros.launch.replay import plan_replay


def run_player(ros, n_updates, localizer, player):
    """Start a localizer and a player with these parameters, and return every `~/tracks` message."""
    clouds = ros.collect_messages(PointCloud2, "doa/tracks")
    ros.start_node("localizer", localizer)
    ros.spin_until(lambda: ros.node.count_publishers("doa/tracks"))
    process = ros.start_node("player", player)
    ros.spin_until(lambda: process.poll() == 0, 90)
    ros.spin_until(lambda: len(clouds) >= n_updates)
    ros.spin_for(0.3)  # for the last update's other topics
    return clouds


def get_real_recording():
    name = "aira_clean-3source090180.flac"
    index = json.loads(get_shared_file("data/recordings/index.json").read_text())
    entry = next(entry for entry in index if entry["file"] == name)
    array = {f"array.{axis}": values for axis, *values in zip("xyz", *entry["mics_m"], strict=True)}
    return get_shared_file(f"data/recordings/{name}"), array, entry["azimuths_deg"]


def get_demo_clip():
    return CHECKOUT / "demo" / "clip.flac", {"array.file": ARRAY}, [30, 130, -80]


@pytest.mark.parametrize("recording", [get_demo_clip, get_real_recording])
def test_three_talkers_give_tracks_maps_and_voices(ros, recording):
    path, array, labels = recording()
    scans = ros.collect_messages(LaserScan, "doa/psi")
    slots = [ros.collect_messages(Int16MultiArray, f"doa/separated/slot_{slot}") for slot in range(4)]
    localizer = array | {"source": "topic", "input.reliable": True, "use_sim_time": True}
    n_updates = math.ceil(soundfile.info(path).frames / 512)  # the last, partial one is flushed when the stream stops
    clouds = run_player(ros, n_updates, localizer, {"player.file": path, "player.rate": 4, "player.clock": True})

    assert len(clouds) == n_updates
    phasors_by_id = defaultdict(list)
    for talker in (talker for cloud in clouds for talker in read_tracks(cloud)):
        phasors_by_id[talker.id].append(np.exp(1j * talker.azimuth))
    azimuth_by_id = {
        track_id: math.degrees(np.angle(sum(phasors)))
        for track_id, phasors in phasors_by_id.items()
        if len(phasors) > 30
    }
    assert len(azimuth_by_id) == 3
    assert all(
        min(get_azimuth_difference_deg(azimuth, label) for azimuth in azimuth_by_id.values()) < 10 for label in labels
    )
    assert len(scans) == len(clouds)
    assert all(sum(scan.intensities) == pytest.approx(1, abs=1e-3) for scan in scans)
    voices = [Counter(parse_label_fields(message)["frame_id"] for message in slot) for slot in slots]
    slot_by_frame = {name: slot for slot, counts in enumerate(voices) for name, count in counts.items() if count > 30}
    assert set(slot_by_frame) == {f"voice_{track_id}" for track_id in azimuth_by_id}
    assert len(set(slot_by_frame.values())) == 3
    assert all(
        np.std(np.concatenate([message.data for message in slots[slot]])) > 10 for slot in slot_by_frame.values()
    )


def test_a_replayed_bag_gives_the_tracks_that_evaluate_scores(ros, tmp_path):
    require_module("rosbags")
    require_module("pyroomacoustics")
    from doa_ros.evaluation.simulation.output import PAN_JOINT, write_scene
    from doa_ros.evaluation.simulation.render import Renderer
    from doa_ros.evaluation.simulation.scene import Room
    from doa_ros.evaluation.simulation.scene_file import read_scene

    turning = {"room": Room(rt60_s=0), "yaw_deg": {1.5: 0, 2.5: 60}, "duration_s": 160 * 0.032}
    bag, scene = tmp_path / "bag", read_scene(CHECKOUT / "demo" / "scene.yaml")
    write_scene(bag, Renderer(replace(scene, talkers=scene.talkers[:2], **turning)))
    configuration = load_configuration(ARRAY, values={"pan_joint": PAN_JOINT})
    pipeline = Pipeline(configuration.array, configuration.pipeline)
    updates = list(process_events(pipeline, open_input(bag, configuration).read_events()))

    plans = plan_replay({"bag": str(bag), "array": str(ARRAY), "pan_joint": PAN_JOINT, "rate": "4"})
    clouds = run_player(ros, len(updates), *(plan.parameters for plan in plans))

    assert [get_header_stamp_ns(cloud.header) for cloud in clouds] == [update.stamp_ns for update in updates]
    assert sum(len(update.tracks) for update in updates) > 100
    for cloud, update in zip(clouds, updates, strict=True):
        assert get_azimuths_by_id(read_tracks(cloud)) == pytest.approx(get_azimuths_by_id(update.tracks), abs=0.5)


def test_looping_player_resets_the_localizer(ros, tmp_path):
    soundfile.write(tmp_path / "short.wav", CLIP[: 64 * 512], RATE)
    localizer, player = get_demo_parameters(loop=True)
    clouds = ros.collect_messages(PointCloud2, "doa/tracks")
    ros.start_node("localizer", localizer | {"use_sim_time": True})
    ros.spin_until(lambda: ros.node.count_publishers("doa/tracks"))
    ros.start_node("player", player | {"player.file": tmp_path / "short.wav", "player.rate": 4})
    ros.spin_until(lambda: len(clouds) >= 128)

    assert [cloud.header for cloud in clouds[:64]] == [cloud.header for cloud in clouds[64:128]]
    assert not len(read_tracks(clouds[64]))
    (first,), (second,) = read_tracks(clouds[63]), read_tracks(clouds[127])
    assert second.id > first.id
    assert second.azimuth == pytest.approx(first.azimuth, abs=0.02)


def test_demo_prints_true_and_estimated_directions(capsys):
    assert main(["demo"]) == 0

    lines = capsys.readouterr().out.splitlines()
    assert lines[1].startswith("The live page is at http://127.0.0.1:")
    *_, bar, truth_text, tracks_text = next(line for line in lines if "  2.7s" in line).split("|")
    assert truth_text.strip() == "30°"
    assert int(tracks_text.partition("°")[0]) == pytest.approx(30, abs=5)
    assert bar.index(max(bar)) in (14, 15)


@pytest.mark.parametrize(
    ("file", "expected_error"), [("", "set player.file"), ("missing.wav", "missing.wav: no such file")]
)
def test_player_reports_a_missing_file(ros, file, expected_error):
    process = ros.start_node("player", {"player.file": file})
    assert process.wait(30) == EXIT_MISCONFIGURED
    assert expected_error in process.output
