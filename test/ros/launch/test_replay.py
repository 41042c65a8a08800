from dataclasses import replace

import numpy as np
import pytest
import soundfile
from needs import CHECKOUT, require_module

from doa_ros.audio.bag_reader import BagReader
from doa_ros.audio.commands.localizer_topics import POINT_CLOUD
from doa_ros.audio.inputs import open_input, process_events
from doa_ros.configuration.loader import load_configuration
from doa_ros.core.errors import InputError
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.evaluation.simulation import Renderer
from doa_ros.evaluation.simulation.output import write_scene
from doa_ros.evaluation.simulation.scene_file import read_scene
from doa_ros.evaluation.trial import Trial, run_trial
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.tf import make_tf_message
from doa_ros.messages.tracks import read_tracks
from doa_ros.ros.launch.plan import OnExit
from doa_ros.ros.launch.replay import plan_replay

DEMO = {"bag": str(CHECKOUT / "demo/clip.flac"), "array": str(CHECKOUT / "demo/array.yaml")}


def test_localizer_uses_the_player_clock_and_reliable_qos():
    localizer, player, rviz = plan_replay(DEMO | {"rate": "4", "pan_joint": "neck", "estimator": "vem", "rviz": "true"})
    assert localizer.parameters.items() >= {"use_sim_time": True, "input.reliable": True, "estimator": "vem"}.items()
    assert player.parameters.items() >= {"player.clock": True, "player.rate": 4.0, "player.file": DEMO["bag"]}.items()
    assert localizer.parameters["pan_joint"] == player.parameters["pan_joint"] == "neck"
    assert (
        localizer.get_exit_action(0) is player.get_exit_action(0) is OnExit.END_LAUNCH
        and rviz.parameters["use_sim_time"]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bag": ""}, "give bag:="),
        ({"bag": "lost.flac"}, "no such file"),
        ({"array": ""}, "give array:="),
        ({"array": "ring8_20cm"}, "6 channel"),
        ({"playback": "lost.wav"}, "no such file"),
        ({"fixed_frame": "odom"}, "holds no TF"),
        ({"rate": "fast"}, "needs a number"),
    ],
)
def test_invalid_argument_is_rejected_before_any_node_starts(change, message):
    with pytest.raises(InputError, match=message):
        plan_replay(DEMO | change)


def test_a_fixed_frame_is_kept_only_if_the_bag_has_tf_and_the_playback_goes_to_the_player(tmp_path):
    from bag_files import START_NS, BagBuilder

    (tmp_path / "robot.yaml").write_text("fixed_frame: odom\n")
    arguments = DEMO | {"params": str(tmp_path / "robot.yaml"), "playback": str(CHECKOUT / "demo/voices/john.flac")}
    localizer, player = plan_replay(arguments)
    assert localizer.parameters["fixed_frame"] == "" and player.parameters["player.playback"] == arguments["playback"]

    bags, pose = BagBuilder(), Transform("odom", "mic_array", START_NS, RigidTransform((0, 0, 0), (0, 0, 0, 1)), False)
    messages = [
        (START_NS, "/tf", make_tf_message([pose], bags.make_message)),
        *bags.make_audio_entries(np.zeros((512, 6), np.float32)),
    ]
    localizer, _ = plan_replay(arguments | {"bag": str(bags.write_ros2(tmp_path / "bag", messages))})
    assert "fixed_frame" not in localizer.parameters


def test_recorded_live_tracks_score_the_same_as_the_offline_run(ros, tmp_path):
    require_module("pyroomacoustics")
    from bag_files import BagBuilder
    from rclpy.serialization import serialize_message
    from sensor_msgs.msg import PointCloud2

    scene = replace(read_scene(CHECKOUT / "demo/scene.yaml"), duration_s=4.8)
    write_scene(tmp_path / "played", Renderer(scene))
    clouds = ros.collect_messages(PointCloud2, "/doa/tracks")
    localizer, player = plan_replay({"bag": str(tmp_path / "played"), "array": DEMO["array"], "rate": "3"})
    ros.start_node(localizer.executable, localizer.parameters)
    ros.spin_until(lambda: ros.node.count_publishers("/doa/tracks"))
    ros.start_node(player.executable, player.parameters)
    ros.spin_until(lambda: len(clouds) == 150)

    bags, configuration = BagBuilder(), load_configuration(DEMO["array"])
    messages = [
        (time_ns, topic, message)
        for topic, time_ns, message in BagReader(tmp_path / "played").read_messages(["/audio"])
    ]
    for cloud in clouds:
        message = bags.store.deserialize_cdr(serialize_message(cloud), POINT_CLOUD)
        messages.append((get_header_stamp_ns(cloud.header), "/doa/tracks", message))
    trial = Trial(bags.write_ros2(tmp_path / "recorded", messages), configuration, truth=tmp_path / "played.truth.csv")
    offline, recorded = (run_trial(replace(trial, recorded=recorded)) for recorded in (False, True))
    assert offline.metrics["tracks"] == 2
    assert recorded.metrics == pytest.approx({name: offline.metrics[name] for name in recorded.metrics}, rel=1e-3)


def test_replay_obeys_the_recorded_mute_as_the_offline_run_does(ros, tmp_path):
    from bag_files import BagBuilder
    from sensor_msgs.msg import PointCloud2

    bags, samples = BagBuilder(), soundfile.read(DEMO["bag"], 100 * 512, dtype="float32")[0]
    entries = [bags.make_value_entry(seconds, "/doa/mute", seconds < 2) for seconds in (1.5, 2.5)]
    bag = bags.write_ros2(tmp_path / "bag", bags.make_audio_entries(samples) + entries)
    clouds = ros.collect_messages(PointCloud2, "/doa/tracks")
    localizer, player = plan_replay({"bag": str(bag), "array": DEMO["array"], "rate": "3"})
    ros.start_node(localizer.executable, localizer.parameters)
    ros.spin_until(lambda: ros.node.count_publishers("/doa/tracks"))
    ros.start_node(player.executable, player.parameters | {"player.discovery_s": 1.0})
    ros.spin_until(lambda: len(clouds) == 100)

    configuration = load_configuration(DEMO["array"])
    pipeline = Pipeline(configuration.array, configuration.pipeline)
    updates = list(process_events(pipeline, open_input(bag, configuration).read_events()))
    assert updates[60].is_muted and updates[60].tracks
    for cloud, update in zip(clouds, updates, strict=True):
        expected = [value for track in update.tracks for value in (track.id, track.azimuth, track.activity)]
        assert np.ravel(read_tracks(cloud)[["id", "azimuth", "activity"]].tolist()) == pytest.approx(expected, abs=1e-3)
