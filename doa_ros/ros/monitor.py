"""The `monitor` node: serves the live page of the localizer in its namespace."""

import sys
import time

from std_msgs.msg import UInt32

from doa_ros.configuration.parameter_file import LOCALIZER_NODE_NAME
from doa_ros.monitor.server import MonitorServer
from doa_ros.ros.monitor_inputs import MonitorInputs
from doa_ros.ros.node import ConfiguredNode, run_node

PERIOD_S = 0.1
URL_PREFIX = "The live page is at "


class Monitor(ConfiguredNode):
    """Has subscriptions and a running timer only from a browser's request until `monitor.idle_timeout_s` after one."""

    def __init__(self) -> None:
        super().__init__("monitor", uses=("monitor.",))
        self._inputs: MonitorInputs | None = None
        self._timer = self.create_steady_timer(PERIOD_S, self._on_timer)
        self._timer.cancel()
        pin_publisher = self.add_publisher(UInt32, f"{LOCALIZER_NODE_NAME}/focus/pin")
        self._server = MonitorServer(
            self.configuration.monitor.host,
            self.configuration.monitor.port,
            on_first_request=self.create_guard_condition(self._subscribe).trigger,
            on_pin=lambda track_id: pin_publisher.publish(UInt32(data=track_id)),
        )
        print(URL_PREFIX + self._server.url, flush=True)  # not logged, since /rosout would publish the token

    def close(self) -> None:
        self._server.close()

    def _subscribe(self) -> None:
        if self._inputs is None:
            self._inputs = MonitorInputs(self, time.monotonic())
            self._timer.reset()

    def _on_timer(self) -> None:
        if self._inputs is None:
            return
        now = time.monotonic()
        if now - self._server.requested_at < self.configuration.monitor.idle_timeout_s:
            self._server.set_snapshot(self._inputs.collect_snapshot(now))
        else:
            self._timer.cancel()
            self._inputs.close()
            self._inputs = None
            self._server.set_snapshot(None)


def main() -> int:
    return run_node(Monitor)


if __name__ == "__main__":
    sys.exit(main())
