"""The default demo: play the demo clip through ROS topics into the localizer."""

import math
import re
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from doa_ros.demo.demo_view import DemoView
from doa_ros.ros.launch.localize import get_demo_parameters
from doa_ros.ros.monitor import URL_PREFIX
from doa_ros.ros.session import NodeProcess, Session

PLAYER_TIMEOUT_S = 120


def run_demo() -> None:
    """Play the clip once, and print the results. In a terminal, then repeat it for the live page until SIGINT."""
    print("Three synthetic voices in a simulated room go from a player node to the localizer node.", flush=True)
    with Session() as session:
        address_line = f"{URL_PREFIX}{wait_for_page_url(session, session.start_node('monitor', {'monitor.port': 0}))}"
        print(f"{address_line}\n", flush=True)
        view = DemoView(session.node)
        play_into_localizer(session, {})
        if sys.stdin.isatty() and sys.stdout.isatty():
            view.close()
            print(f"\n{address_line}\nThe clip repeats there until you press Ctrl+C.", flush=True)
            with suppress(KeyboardInterrupt):
                _repeat_clip(session)


def wait_for_page_url(session: Session, monitor: NodeProcess) -> str:
    """Return the address that the `monitor` process prints."""
    pattern = re.compile(rf"{URL_PREFIX}(\S+)\n")
    session.spin_until(lambda: pattern.search(monitor.output))
    return pattern.findall(monitor.output)[0]


def _repeat_clip(session: Session) -> None:
    """Play the clip in a loop on the wall clock, whose stamps do not jump back. Return if a node exits."""
    localizer_parameters, player_parameters = get_demo_parameters(loop=True)
    localizer = session.start_node("localizer", localizer_parameters)
    player = session.start_node("player", player_parameters | {"player.clock": False})
    session.spin_until(lambda: localizer.poll() is not None or player.poll() is not None, math.inf)


def play_into_localizer(session: Session, player_overrides: Mapping[str, Any]) -> None:
    """Run a localizer on the demo's array, and a player, until the last result has been received."""
    localizer_parameters, player_parameters = get_demo_parameters(loop=False)
    localizer = session.start_node("localizer", localizer_parameters | {"use_sim_time": True})
    session.spin_until(lambda: session.node.count_publishers("doa/tracks"))
    player_parameters["player.discovery_s"] = 0  # no robot is on the session's domain
    player = session.start_node("player", {**player_parameters, **player_overrides})
    session.spin_until(lambda: player.poll() == 0, PLAYER_TIMEOUT_S)
    localizer.send_signal(signal.SIGINT)  # it processes its queued audio before it exits
    session.spin_until(lambda: localizer.poll() is not None)
    session.spin_for(0.2)
