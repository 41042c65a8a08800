"""Locate an installed doa_ros through the ament index, and run its executables on the demo clip."""

import json
import math
import os
import subprocess
from pathlib import Path

from ament_index_python import get_package_prefix
from sensor_msgs.msg import PointCloud2

from doa_ros.messages.tracks import read_tracks
from doa_ros.resources import get_share_directory
from doa_ros.ros.session import Session

prefix = Path(get_package_prefix("doa_ros"))
share, executable_directory = prefix / "share" / "doa_ros", prefix / "lib" / "doa_ros"
assert get_share_directory() == share, f"{get_share_directory()} is not the installed copy"
for name in ("localize.launch.py", "replay.launch.py"):
    assert (share / "launch" / name).is_file(), name
for name in ("localizer", "player", "capture", "head_follower", "hri_bridge", "speaker_identifier", "monitor", "doa"):
    assert os.access(executable_directory / name, os.X_OK), name

clip, array = share / "demo" / "clip.flac", share / "demo" / "array.yaml"
for doa in ("doa", executable_directory / "doa"):
    result = json.loads(subprocess.check_output([doa, "localize", clip, "--array", array, "--sources", "3", "--json"]))
    assert len(result["sources"]) == 3, result
subprocess.run(["doa", "evaluate", clip, "--array", array, "--report", "report.html", "--force"], check=True)

with Session() as session:
    clouds = session.collect_messages(PointCloud2, "doa/tracks")
    session.start_process([executable_directory / "localizer", "--ros-args", "-p", f"array.file:={array}"])
    session.start_process(
        [executable_directory / "player", "--ros-args", "-p", f"player.file:={clip}", "-p", "player.loop:=true"]
    )
    session.spin_until(
        lambda: clouds and any(abs(math.degrees(track.azimuth) - 30) < 5 for track in read_tracks(clouds[-1]))
    )
    assert [process.stop() for process in session.processes] == [0, 0]
print(f"doa_ros works as installed in {prefix}")
