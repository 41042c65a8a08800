"""The localizer as a managed node. test_capture.py and test_head_follower.py switch the other nodes off."""

import sys

from driver import ARRAY, SINGLE_TALKER_CLIP, get_pipeline_azimuths
from interfaces.build import get_session_with_interfaces
from std_msgs.msg import Bool, Int16MultiArray

from doa_ros.ros.launch.plan import STATE_FILE_VARIABLE

BOND_LISTENER = """
import rclpy
from bond.msg import Status
rclpy.init()
node = rclpy.create_node("manager")
node.create_subscription(Status, "bond", lambda status: print(status.id, status.active, flush=True), 100)
rclpy.spin(node)
"""


def activate_localizer(ros, node):
    assert ros.change_state(node.name, "activate")
    node.wait_for_discovery()


def deactivate_localizer(ros, node):
    assert ros.change_state(node.name, "deactivate")
    ros.spin_until(lambda: not node.audio.get_subscription_count())


def test_deactivation_discards_all_audio_and_a_mute_applies_across_it(ros, localizer):
    utterances = ros.collect_messages(Int16MultiArray, "doa/utterances")
    mute = ros.node.create_publisher(Bool, "doa/mute", 10)
    node = localizer({"pan_joint": "pan"}).wait_for_discovery()
    assert ros.get_state("doa") == "active"
    assert node.process_audio(SINGLE_TALKER_CLIP)[-1]  # it ends within an utterance

    deactivate_localizer(ros, node)
    ros.spin_until(lambda: not ros.node.count_subscribers("/joint_states"))
    node.publish_audio(SINGLE_TALKER_CLIP)
    mute.publish(Bool(data=True))
    assert node.wait_for_status("switched off", state="inactive", muted=True)["level"] == b"\0"
    assert len(node.clouds) == 64

    for _ in range(2):  # the mute was sent while inactive, then is in force at a deactivation
        activate_localizer(ros, node)
        assert not any(node.process_audio(SINGLE_TALKER_CLIP))
        deactivate_localizer(ros, node)
    mute.publish(Bool(data=False))
    assert ros.set_parameters("doa", {"prior.exclude_deg": [0, 60]}) == ""
    activate_localizer(ros, node)
    assert not utterances
    tracks = node.process_audio(SINGLE_TALKER_CLIP)
    assert not any(0 < azimuth < 60 for azimuths in tracks for azimuth in azimuths.values())
    node.wait_for_status(state="active", muted=False)


def test_the_off_state_survives_a_respawn(ros, localizer, tmp_path, monkeypatch):
    monkeypatch.setenv(STATE_FILE_VARIABLE, str(tmp_path / "memory"))
    first = localizer(namespace="/first")
    assert ros.change_state(first.name, "deactivate")
    first.process.kill()

    second = localizer(namespace="/second")
    assert ros.get_state(second.name) == "inactive"
    assert not second.audio.get_subscription_count()
    activate_localizer(ros, second)
    assert second.process.stop() == 0
    assert ros.get_state(localizer().name) == "active"


def test_the_transition_sequences_of_nav2s_manager(ros, localizer):
    node = localizer({"autostart": False})
    assert ros.get_state("doa") == "unconfigured"
    # After a respawn, the manager's hard reset requests transitions that are not available.
    assert not ros.change_state("doa", "deactivate") and not ros.change_state("doa", "cleanup")
    assert ros.change_state("doa", "configure") and ros.get_state("doa") == "inactive"
    assert not node.audio.get_subscription_count()
    for _ in range(2):  # a reset and a start-up give the results of a new process
        activate_localizer(ros, node)
        assert node.process_audio(SINGLE_TALKER_CLIP) == get_pipeline_azimuths(SINGLE_TALKER_CLIP)
        deactivate_localizer(ros, node)
        assert ros.change_state("doa", "cleanup") and ros.get_state("doa") == "unconfigured"
        assert ros.change_state("doa", "configure")
    assert ros.change_state("doa", "cleanup") and ros.change_state("doa", "unconfigured_shutdown")
    assert ros.get_state("doa") == "finalized"
    assert node.process.stop() == 0


def test_a_failed_activation_leaves_the_node_inactive(ros):
    program = "import sys; sys.modules['tf2_msgs'] = None; from doa_ros.ros.localizer import main; main()"
    parameters = ["-p", f"array.file:={ARRAY}", "-p", "fixed_frame:=odom", "-p", "autostart:=false"]
    process = ros.start_process([sys.executable, "-c", program, "--ros-args", *parameters])
    assert ros.change_state("doa", "configure") and not ros.change_state("doa", "activate")
    assert ros.get_state("doa") == "inactive"
    assert "fixed_frame needs tf2_msgs" in process.output


def test_the_bond_lasts_from_activation_to_cleanup_with_compiled_type(request, monkeypatch):
    ros = get_session_with_interfaces(request, monkeypatch, "bond")
    listener = ros.start_process([sys.executable, "-c", BOND_LISTENER])
    ros.start_node("head_follower", {"autostart": False})
    ros.spin_until(lambda: ros.node.count_subscribers("/bond"))
    assert ros.change_state("head_follower", "configure")
    ros.spin_for(0.5)
    assert not listener.output  # a heartbeat from a respawned node would hide its crash from the manager

    for transition in ("activate", "deactivate"):
        assert ros.change_state("head_follower", transition)
        count = listener.output.count("head_follower True")
        ros.spin_until(lambda count=count: listener.output.count("head_follower True") > count + 1)
    assert "False" not in listener.output
    assert ros.change_state("head_follower", "cleanup")
    ros.spin_until(lambda: listener.output.endswith("head_follower False\n"))
    listener.kill()
