"""The echo canceller behind a real PortAudio device."""

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from driver import get_azimuth_difference_deg, get_azimuths_by_id
from listening import SPEECH, make_talker, simulate_scene
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt32
from virtual_microphone import VirtualMicrophone

from doa_ros import load_configuration
from doa_ros.evaluation.simulation import Loudspeaker
from doa_ros.messages.tracks import read_tracks


def test_a_respeaker_cancels_its_loop_back_with_no_setting(ros, tmp_path, monkeypatch):
    robot = Loudspeaker(speech=SPEECH[2], start_s=0.3, end_s=5, level_db=15, delay_s=0.02)
    array = load_configuration("respeaker_usb").array
    stream = simulate_scene([make_talker(100, 1, 3, 5)], array=array, seconds=5, rt60_s=0.3, loudspeaker=robot).mixture
    with VirtualMicrophone(tmp_path, monkeypatch, "ReSpeaker 4 Mic Array") as microphone:
        microphone.plug_in()
        clouds, barge_ins = (
            ros.collect_messages(PointCloud2, "doa/tracks"),
            ros.collect_messages(UInt32, "doa/barge_in"),
        )
        reports = ros.collect_messages(DiagnosticArray, "/diagnostics")
        ros.start_node("localizer")
        ros.spin_until(lambda: clouds)
        player = microphone.play_audio(0.9 * stream / np.abs(stream).max())
        ros.spin_until(lambda: player.poll() is not None and barge_ins)
    tracks = [track for cloud in clouds for track in get_azimuths_by_id(read_tracks(cloud)).items()]
    assert {track_id for track_id, _ in tracks} == {barge_ins[0].data}
    assert max(get_azimuth_difference_deg(azimuth, 100) for _, azimuth in tracks) < 15
    values = [{pair.key: pair.value for pair in report.status[0].values} for report in reports]
    found = [each for each in values if each.get("echo_delay_ms")]
    assert float(found[-1]["echo_delay_ms"]) == pytest.approx(20.4, abs=1)
    assert max(float(each["echo_removed_db"]) for each in found) > 8
