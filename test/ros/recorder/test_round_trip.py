"""A recording that starts after the node, read by the command line and the replay without any option."""

import json

import pytest
from driver import CLIP
from std_msgs.msg import UInt32
from std_srvs.srv import Trigger

from doa_ros.cli.main import main
from doa_ros.ros.launch.replay import plan_replay


def test_pin_in_a_late_recording_selects_the_same_talker(ros, localizer, tmp_path, capsys):
    pin = ros.node.create_publisher(UInt32, "/doa/focus/pin", 10)
    node = localizer({"recorder.directory": tmp_path})
    ros.spin_until(pin.get_subscription_count)
    node.wait_for_discovery()
    node.process_audio(CLIP[310 * 512 : 345 * 512])  # a talker at -80° takes the first id
    assert ros.set_parameters(node.name, {"recorder.duration_s": 60.0}) == ""
    azimuths = node.process_audio(CLIP[65 * 512 : 130 * 512])[-1]  # one at 30° has the focus, and one at 130° joins
    pinned_id = min(azimuths, key=lambda track_id: abs(azimuths[track_id] - 130))
    pin.publish(UInt32(data=pinned_id))
    pin.wait_for_all_acked()
    node_azimuth = node.process_audio(CLIP[130 * 512 : 135 * 512])[-1][pinned_id]
    bag = ros.call_service(Trigger, "/doa/save_recording", Trigger.Request()).message

    assert main(["track", bag, "--json"]) == 0
    last = json.loads(capsys.readouterr().out.splitlines()[-1])
    (focus,) = (track for track in last["tracks"] if track["id"] == last["focus"])
    assert last["focus_reason"] == "pin" and focus["id"] != pinned_id
    assert focus["azimuth_deg"] == pytest.approx(node_azimuth, abs=3)
    assert main(["evaluate", bag, "--recorded", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"][0]["tracks"] >= 2
    assert [plan.parameters["params"] for plan in plan_replay({"bag": bag})] == [f"{bag}/parameters.yaml"] * 2
