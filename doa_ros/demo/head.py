"""The head demo: the localizer, the head follower and a simulated head as three processes in a closed loop."""

import math
from pathlib import Path

from sensor_msgs.msg import JointState, PointCloud2

from doa_ros.core.errors import InputError
from doa_ros.demo.demo_view import get_elapsed_s
from doa_ros.demo.head_record import HeadRecord
from doa_ros.demo.head_scene import FAN_DEG, JOINT, LIMIT_DEG, TURN_S, TURNS
from doa_ros.demo.simulated_head import CYCLES_PER_UPDATE, FULL_HISTORY_QOS
from doa_ros.evaluation.report.plots import check_plot_path
from doa_ros.messages.tracks import read_tracks
from doa_ros.resources import get_share_directory
from doa_ros.ros.session import Session
from doa_ros.terminal.table import format_table

DEMO_TIMEOUT_S = 300
BAR_WIDTH = 45  # characters between the joint limits
STATES_PER_LINE = 8 * CYCLES_PER_UPDATE


class HeadLoop:
    """Starts the three nodes at `rate` times real time, and fills `record` while the session spins."""

    def __init__(self, session: Session, rate: float = 1.0):
        self.record = HeadRecord()
        session.node.create_subscription(JointState, "joint_states", self._on_state, FULL_HISTORY_QOS)
        session.node.create_subscription(PointCloud2, "doa/tracks", self._on_tracks, 1000)
        audio_parameters = {
            "array.file": get_share_directory() / "demo" / "array.yaml",
            "source": "topic",
            "input.reliable": True,
        }
        head_parameters = {
            "head.array_on": "head",
            "head.pan_joint": JOINT,
            "head.pan_limits_deg": [-LIMIT_DEG, LIMIT_DEG],
        }
        self.localizer = session.start_node(
            "localizer", audio_parameters | {"pan_joint": JOINT, "use_sim_time": True, "period_s": 0.002}
        )
        self.follower = session.start_node("head_follower", head_parameters | {"use_sim_time": True})
        session.spin_until(lambda: session.node.count_publishers("doa/tracks"))
        self.head = session.start_node("demo.simulated_head", {"player.rate": rate})

    def _on_state(self, state: JointState) -> None:
        if get_elapsed_s(state) > 0.001:  # skip start-up, during which the clock advances by 1 ns per step
            self.record.times.append(get_elapsed_s(state))
            self.record.pans_deg.append(math.degrees(state.position[0]))

    def _on_tracks(self, cloud: PointCloud2) -> None:
        self.record.tracks += [
            (get_elapsed_s(cloud), int(track.id), math.degrees(track.azimuth)) for track in read_tracks(cloud)
        ]


def run_demo(plot: Path | None = None) -> None:
    """Run the demo, print the step responses, and save a figure to `plot` if it is given."""
    if plot:
        check_plot_path(plot)
    print("Two synthetic voices take turns beside a fan. The array is on a simulated head, which follows them.")
    print("▲ head   ● talker   ○ silent talker   * fan\n")
    print(f"  time |{'left':<{BAR_WIDTH // 2 - 2}}front{'right':>{BAR_WIDTH // 2 - 2}}| head", flush=True)
    with Session() as session:
        loop, next_index = HeadLoop(session), 0

        def print_new_lines() -> bool:
            nonlocal next_index
            while next_index < len(loop.record.times):
                print(_format_line(loop.record.times[next_index], loop.record.pans_deg[next_index]), flush=True)
                next_index += STATES_PER_LINE
            return any(process.poll() is not None for process in session.processes)

        session.spin_until(print_new_lines, DEMO_TIMEOUT_S)
        if loop.head.returncode != 0:
            raise InputError(
                f"a demo node exited early. Output:\n{''.join(process.output for process in session.processes)}"
            )
    rows = [
        (
            f"{turn.azimuth_deg:g}°",
            *(f"{seconds:.2f} s" for seconds in response[:2]),
            *(f"{deg:.1f}°" for deg in response[2:]),
        )
        for turn, response in zip(TURNS, map(loop.record.get_step_response, TURNS), strict=True)
    ]
    print("\n" + format_table(("talker", "moves after", "settles after", "overshoot", "final error"), rows))
    if plot:
        loop.record.save_plot(plot)


def _format_line(time_s: float, pan_deg: float) -> str:
    marks = {FAN_DEG: "*"} | {turn.azimuth_deg: "○" for turn in TURNS}
    marks |= {turn.azimuth_deg: "●" for turn in TURNS if 0 <= time_s - turn.start_s < TURN_S}
    cells = [" "] * BAR_WIDTH
    for azimuth, mark in [*marks.items(), (pan_deg, "▲")]:
        cells[round((LIMIT_DEG - azimuth) / (2 * LIMIT_DEG) * (BAR_WIDTH - 1))] = mark
    return f"{time_s:5.1f}s |{''.join(cells)}| {round(pan_deg):3}°"
