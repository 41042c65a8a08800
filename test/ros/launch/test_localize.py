import runpy

import pytest
import yaml
from needs import CHECKOUT

from doa_ros import load_configuration
from doa_ros.ros import EXIT_MISCONFIGURED
from doa_ros.ros.launch.localize import LOCALIZE_ARGUMENTS, plan_localize
from doa_ros.ros.launch.plan import OnExit, plan_or_get_error
from doa_ros.ros.launch.replay import REPLAY_ARGUMENTS

HEAD = "head: {array_on: head, pan_joint: neck, pan_limits_deg: [-90, 90]}\n"


def plan_by_executable(**arguments):
    return {plan.executable: plan for plan in plan_localize(arguments)}


def test_no_arguments_start_only_the_localizer_and_override_nothing():
    (plan,) = plan_localize({})
    assert (plan.executable, plan.parameters, plan.remappings) == ("localizer", {}, ())


def test_device_or_audio_topic_sets_the_source_and_stays_a_string():
    assert plan_by_executable(device="2")["localizer"].parameters == {"device": "2", "source": "device"}
    plan = plan_by_executable(audio_topic="/mic/raw", array="respeaker_usb", use_sim_time="True")["localizer"]
    assert plan.parameters == {"array.file": "respeaker_usb", "source": "topic", "use_sim_time": True}
    assert plan.remappings == (("audio", "/mic/raw"),)


def test_autostart_false_reaches_the_managed_nodes_and_true_overrides_no_file():
    planned = plan_by_executable(autostart="false", head="true", hri="true", monitor="true")
    assert {name: plan.parameters.get("autostart") for name, plan in planned.items()} == {
        "localizer": False,
        "head_follower": False,
        "hri_bridge": None,
        "monitor": None,
    }
    assert plan_by_executable(autostart="true")["localizer"].parameters == {}


def test_demo_adds_the_player_and_viewer_and_rviz_uses_simulated_time():
    planned = plan_by_executable(demo="true", rviz="true")
    assert list(planned) == ["localizer", "player", "demo_view", "rviz2"]
    assert planned["rviz2"].parameters == {"use_sim_time": True}
    layout = yaml.safe_load((CHECKOUT / planned["rviz2"].arguments[1]).read_text())
    topics = [
        display["Topic"]["Value"] for display in layout["Visualization Manager"]["Displays"] if "Topic" in display
    ]
    assert topics == ["doa/markers", "doa/psi"]


def test_tf_namespace_remaps_tf_for_every_node():
    planned = plan_by_executable(
        namespace="robot1", tf_namespace="true", head="true", hri="true", rviz="true", audio_topic="raw"
    )
    assert len(planned) == 4 and ("audio", "raw") in planned["localizer"].remappings
    assert all(plan.remappings[-2:] == (("/tf", "tf"), ("/tf_static", "tf_static")) for plan in planned.values())
    assert not plan_by_executable(namespace="robot1")["localizer"].remappings


def test_head_mounted_array_gets_the_pan_joint(tmp_path):
    for extra_yaml, pan_joint in (("", "neck"), ("fixed_frame: odom\n", None)):
        (tmp_path / "robot.yaml").write_text(HEAD + extra_yaml)
        planned = plan_by_executable(head="true", params=str(tmp_path / "robot.yaml"))
        assert planned["localizer"].parameters.get("pan_joint") == pan_joint
        assert planned["head_follower"].parameters["params"] == str(tmp_path / "robot.yaml")


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"array": "respeeker"}, "neither a file nor a preset"),
        ({"estimator": "best"}, "choose from"),
        ({"params": "missing.yaml"}, "missing.yaml"),
        ({"rviz": "maybe"}, "true or false"),
        ({"namespace": "robot-1"}, "not a ROS name"),
        ({"playback_topic": "tts audio"}, "not a ROS name"),
        ({"rviz": "true"}, "rviz2 is not installed"),
        ({"demo": "true", "array": "respeaker_usb"}, "its own audio"),
        ({"demo": "true", "head": "true"}, "real head"),
    ],
)
def test_invalid_argument_returns_an_error_message_instead_of_raising(arguments, expected_error):
    assert expected_error in plan_or_get_error(plan_localize, arguments, {"doa_ros": "/opt"})


@pytest.mark.parametrize("status", [0, 1, -9, -11, EXIT_MISCONFIGURED])
def test_nodes_respawn_unless_misconfigured_and_never_shut_down_a_parent(status):
    *package_plans, rviz = plan_by_executable(head="true", hri="true", rviz="true").values()
    assert [plan.executable for plan in package_plans] == ["localizer", "head_follower", "hri_bridge"]
    expected = OnExit.STAY_DOWN if status == EXIT_MISCONFIGURED else OnExit.RESTART
    assert {plan.get_exit_action(status) for plan in package_plans} == {expected} and rviz.get_exit_action(
        status
    ) is OnExit.STAY_DOWN
    assert {plan.get_exit_action(status) for plan in plan_by_executable(demo="true").values()} == {OnExit.END_PLAN}


def test_the_playback_topic_is_remapped_and_implies_no_source():
    plan = plan_by_executable(playback_topic="/tts/audio", namespace="/left/")["localizer"]
    assert (plan.remappings, plan.parameters) == ((("playback", "/tts/audio"),), {})


def test_every_planned_node_has_an_executable():
    planned = plan_by_executable(head="true", hri="true") | plan_by_executable(demo="true")
    assert all((CHECKOUT / "scripts" / executable).is_file() for executable in planned)


def test_every_argument_is_documented():
    page = (CHECKOUT / "docs" / "launch.md").read_text()
    assert not [name for name in LOCALIZE_ARGUMENTS | REPLAY_ARGUMENTS if f"`{name}`" not in page]


def test_the_template_changes_no_default():
    assert load_configuration(params=[CHECKOUT / "config" / "localize.yaml"]) == load_configuration()


@pytest.mark.parametrize("name", ["localize", "replay"])
def test_the_launch_files_declare_their_arguments(name):
    pytest.importorskip("launch_ros")  # it comes with ROS, but is not on PyPI
    description = runpy.run_path(str(CHECKOUT / "launch" / f"{name}.launch.py"))["generate_launch_description"]()
    assert {"array", "params", "namespace"} < {argument.name for argument in description.get_launch_arguments()}
