"""The `demo_view` node: prints the localizer's results for the demo clip beside the ground truth."""

import math
import sys
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import LaserScan, PointCloud2

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.evaluation.scoring.truth_csv import read_truth
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.tracks import read_tracks
from doa_ros.resources import get_share_directory
from doa_ros.ros.node import ConfiguredNode, run_node
from doa_ros.ros.player import FILE_START_NS

BAR_WIDTH = 36  # characters for 360°
BAR_GLYPHS = " ▁▂▃▄▅▆▇█"
UPDATES_PER_LINE = 12
HEADING = (
    f"  time |{'ψ: 180°  left':<{BAR_WIDTH // 2 - 2}}front{'right  -180°':>{BAR_WIDTH // 2 - 3}}"
    f"| {'true':<14} | found (id)"
)


class DemoView:
    """Prints a line for about every 0.4 s of the clip. It uses no cursor control, so it also suits a launch log."""

    def __init__(self, node: Node):
        self._n_lines = 0
        self._truth = read_truth(get_share_directory() / "demo" / "truth.csv")
        self._scan: Any = None
        self._node = node
        self._subscriptions = [
            node.create_subscription(LaserScan, "doa/psi", lambda scan: setattr(self, "_scan", scan), 100),
            node.create_subscription(PointCloud2, "doa/tracks", self._print_tracks, 100),
        ]

    def close(self) -> None:
        """Stop printing."""
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def _print_tracks(self, cloud: PointCloud2) -> None:
        time_s = get_elapsed_s(cloud)
        line_index, remainder = divmod(round(time_s / UPDATE_S), UPDATES_PER_LINE)
        if remainder or self._scan is None:
            return
        if line_index == 1 or not self._n_lines:
            print(HEADING)
        azimuths, speaking = self._truth.interpolate_at(np.array([time_s]))
        truth_text = " ".join(f"{math.degrees(azimuth):.0f}°" for azimuth in azimuths[speaking])
        print(f"{time_s:5.1f}s |{format_psi_bar(self._scan)}| {truth_text:<14} | {format_tracks(cloud)}", flush=True)
        self._n_lines += 1


def get_elapsed_s(message: Any) -> float:
    """Return the message's stamp in seconds from the start of the played file."""
    return ((get_header_stamp_ns(message.header) or 0) - FILE_START_NS) / 1e9


def format_tracks(cloud: PointCloud2) -> str:
    """Format the tracks as `<azimuth>°(<id>)`, sorted by id."""
    talkers = sorted(read_tracks(cloud), key=lambda talker: talker.id)
    return " ".join(f"{math.degrees(talker.azimuth):.0f}°({talker.id})" for talker in talkers)


def format_psi_bar(scan: LaserScan) -> str:
    """Format ψ as a bar chart of `BAR_WIDTH` azimuth sectors, from +180° (left) to −180°."""
    azimuths = wrap_angle(scan.angle_min + scan.angle_increment * np.arange(len(scan.intensities)))
    fractions, _ = np.histogram(azimuths, BAR_WIDTH, (-math.pi, math.pi), weights=np.asarray(scan.intensities, float))
    # Empty for a uniform ψ; full when a sector has half of its sum.
    heights = np.sqrt(np.clip((fractions[::-1] - 1 / BAR_WIDTH) / 0.5, 0, 1))
    return "".join(BAR_GLYPHS[round(height * (len(BAR_GLYPHS) - 1))] for height in heights)


def _create_node() -> ConfiguredNode:
    node = ConfiguredNode("demo_view", uses=())
    DemoView(node)
    return node


def main() -> int:
    return run_node(_create_node)


if __name__ == "__main__":
    sys.exit(main())
