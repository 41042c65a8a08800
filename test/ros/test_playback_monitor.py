"""The recipe of docs/echo.md from end to end: a sink's monitor, a capture node and the localizer."""

import re
import subprocess
from dataclasses import replace

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from driver import get_azimuth_difference_deg, get_azimuths_by_id
from listening import SPEECH, make_talker, simulate_scene
from needs import CHECKOUT
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt32
from virtual_microphone import VirtualMicrophone

from doa_ros import load_configuration
from doa_ros.evaluation.simulation import Loudspeaker
from doa_ros.messages.tracks import read_tracks


def test_the_robot_is_cancelled_through_the_monitor_of_its_sink(ros, tmp_path, monkeypatch):
    (recipe,) = re.findall(r"```bash\n(sink=.*?)```", (CHECKOUT / "docs" / "echo.md").read_text(), re.DOTALL)
    robot = Loudspeaker(speech=SPEECH[2], start_s=1, end_s=7, level_db=15, delay_s=0.02, looped_back=False)
    array = replace(load_configuration("respeaker_usb").array, playback_channels=())
    simulation = simulate_scene([make_talker(100, 1, 5, 7)], array=array, seconds=7, rt60_s=0.3, loudspeaker=robot)
    with VirtualMicrophone(tmp_path, monkeypatch, "ReSpeaker 4 Mic Array") as server:
        server.plug_in()
        server.add_default_sink("loudspeaker")
        subprocess.run(["bash", "-ec", recipe], check=True)
        clouds, barge_ins = (
            ros.collect_messages(PointCloud2, "doa/tracks"),
            ros.collect_messages(UInt32, "doa/barge_in"),
        )
        reports = ros.collect_messages(DiagnosticArray, "/diagnostics")
        remappings = ["audio:=playback", "__node:=playback_capture"]
        ros.start_node("capture", {"device": "robot_voice", "array.stream_channels": 1}, remappings)
        ros.start_node("localizer")
        ros.spin_until(lambda: clouds and ros.node.count_subscribers("/playback"))
        server.play_audio(simulation.playback[:, None].repeat(6, 1), "loudspeaker")
        player = server.play_audio(0.9 * simulation.mixture / np.abs(simulation.mixture).max())
        ros.spin_until(lambda: player.poll() is not None and barge_ins)
    statuses = [status for report in reports for status in report.status if status.name == "/doa"]
    values = [{pair.key: pair.value for pair in status.values} for status in statuses]
    assert max(float(each.get("echo_removed_db") or 0) for each in values) > 8
    tracks = [track for cloud in clouds for track in get_azimuths_by_id(read_tracks(cloud)).items()]
    assert {track_id for track_id, _ in tracks} == {barge_ins[0].data}
    assert max(get_azimuth_difference_deg(azimuth, 100) for _, azimuth in tracks) < 15
