import math

import pytest
import soundfile
from driver import CLIP, RATE
from interfaces.build import get_session_with_interfaces
from sensor_msgs.msg import PointCloud2

from doa_ros.messages.audio.audio_buffer import AUDIO_BUFFER
from doa_ros.messages.tracks import read_tracks
from doa_ros.ros.launch.localize import get_demo_parameters


def test_localizer_decodes_the_compiled_type_of_naoqi(request, monkeypatch, tmp_path):
    ros = get_session_with_interfaces(request, monkeypatch, "naoqi")
    soundfile.write(tmp_path / "one.wav", CLIP[: 64 * 512], RATE)
    localizer, player = get_demo_parameters(loop=False)
    clouds = ros.collect_messages(PointCloud2, "doa/tracks")
    ros.start_node("localizer", localizer | {"use_sim_time": True})
    ros.spin_until(lambda: ros.node.count_publishers("doa/tracks"))
    ros.start_node(
        "player", player | {"player.file": tmp_path / "one.wav", "player.audio_type": AUDIO_BUFFER, "player.rate": 4}
    )
    ros.spin_until(lambda: len(clouds) == 64)
    assert [math.degrees(talker.azimuth) for talker in read_tracks(clouds[-1])] == [pytest.approx(30, abs=5)]
