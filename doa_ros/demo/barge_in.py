"""The barge-in demo: a visitor interrupts the robot's speech, and the localizer cancels the echo and reports them."""

import tempfile
from pathlib import Path

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt32

from doa_ros.configuration.loader import load_configuration
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.demo.clip import play_into_localizer
from doa_ros.demo.demo_view import UPDATES_PER_LINE, format_tracks, get_elapsed_s
from doa_ros.evaluation.simulation import Loudspeaker, Renderer, Room, Scene, Talker
from doa_ros.evaluation.simulation.output import write_scene
from doa_ros.resources import get_share_directory
from doa_ros.ros.session import Session

ROBOT_INTERVAL_S = (0.5, 7.0)
VISITOR_INTERVAL_S = (4.0, 8.0)
VISITOR_DEG = 60
ECHO_RATIO_DB = 20  # the loudspeaker's level above the visitor's


def make_barge_in_scene() -> Scene:
    demo = get_share_directory() / "demo"
    robot = Loudspeaker(
        speech=demo / "voices/cori.flac",
        level_db=ECHO_RATIO_DB - 10,
        start_s=ROBOT_INTERVAL_S[0],
        end_s=ROBOT_INTERVAL_S[1],
    )
    visitor = Talker(
        speech=demo / "voices/john.flac",
        azimuth_deg=VISITOR_DEG,
        level_db=-10,
        start_s=VISITOR_INTERVAL_S[0],
        end_s=VISITOR_INTERVAL_S[1],
    )
    return Scene(load_configuration(demo / "array.yaml").array, [visitor], room=Room(rt60_s=0.3), loudspeaker=robot)


def run_demo(rate: float = 1.0) -> None:
    """Run the demo at `rate` times real time, and print its results."""
    print(
        f"A simulated robot speaks, {ECHO_RATIO_DB} dB louder than the visitor who interrupts it from {VISITOR_DEG}°."
    )
    print("The localizer gets what the loudspeaker plays on the topic `playback`, and cancels it.\n")
    print(f"  time | {'who speaks':<15} | found (id)", flush=True)
    with tempfile.TemporaryDirectory() as directory, Session() as session:
        recording = Path(directory, "interruption.flac")
        # Also writes the playback as a sidecar file, which the player loads.
        write_scene(recording, Renderer(make_barge_in_scene()))
        session.node.create_subscription(PointCloud2, "doa/tracks", _print_tracks, 1000)
        session.node.create_subscription(UInt32, "doa/barge_in", _print_barge_in, 10)
        play_into_localizer(session, {"player.file": recording, "player.rate": rate})


def _print_tracks(cloud: PointCloud2) -> None:
    time_s = get_elapsed_s(cloud)
    if round(time_s / UPDATE_S) % UPDATES_PER_LINE == 0:
        intervals = {"robot": ROBOT_INTERVAL_S, "visitor": VISITOR_INTERVAL_S}
        speaking = " + ".join(name for name, (start_s, end_s) in intervals.items() if start_s <= time_s < end_s)
        print(f"{time_s:5.1f}s | {speaking:<15} | {format_tracks(cloud)}", flush=True)


def _print_barge_in(talker: UInt32) -> None:
    print(f"{'':6} | ~/barge_in: talker {talker.data} interrupts, so a dialogue system would stop talking", flush=True)
