"""The base class of the package's nodes, and the main loop that runs one."""

import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.service import Service
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription
from rclpy.timer import Timer

from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.ros import EXIT_MISCONFIGURED
from doa_ros.ros.inputs.polling import PolledCallbackGroup
from doa_ros.ros.parameters import NodeParameters
from doa_ros.ros.services import ServiceDispatcher

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks  # type: ignore[no-redef]

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class ConfiguredNode(Node):
    """A node whose ROS parameters are a subset of the Configuration.

    `uses` holds the name prefixes, such as "array.", of the parameters that it declares. `live` holds the prefixes of
    those that can change at run time. Other parameters are validated too, so that one file serves every node.
    """

    def __init__(self, name: str, uses: Sequence[str], live: Sequence[str] = ()):
        self._detached_service_count = 0
        # Undeclared names must reach NodeParameters, which suggests the closest valid name.
        super().__init__(name, allow_undeclared_parameters=True, automatically_declare_parameters_from_overrides=True)
        self.finished = False  # set it to make `run_node` return
        self.parameters = NodeParameters(self, tuple(uses), tuple(live), self.apply_configuration)

    @property
    def configuration(self) -> Configuration:
        return self.parameters.configuration

    @property
    def services(self) -> Iterator[Service]:
        """The services that the executor waits for."""
        return iter(self._services[self._detached_service_count :])

    def detach_services(self) -> list[Service]:
        """Return the services that exist now, and hide them from the executor. They must not be destroyed singly."""
        services, self._detached_service_count = list(self.services), len(self._services)
        return services

    def apply_configuration(self, configuration: Configuration) -> None:
        """Apply `configuration` before a live parameter changes. Raise InputError to reject the change."""

    def start(self) -> None:
        """Finish the start-up, between the constructor and the first callback."""

    def close(self) -> None:
        """Release resources before shutdown. Publishing still works at this point."""

    def now_ns(self) -> int:
        """Return the ROS time in ns."""
        return self.get_clock().now().nanoseconds

    def add_publisher(self, message_type: Any, topic: str, qos: QoSProfile | int = 10) -> Publisher:
        """Create a publisher without the default QoS event handlers, which slow every executor wake-up."""
        callbacks = PublisherEventCallbacks(use_default_callbacks=False)
        return self.create_publisher(message_type, topic, qos, event_callbacks=callbacks)

    def add_subscription(
        self, message_type: Any, topic: str, callback: Callable[[Any], None] | None, qos: QoSProfile | int = 10
    ) -> Subscription:
        """Create a subscription without the default QoS event handlers.

        If `callback` is None, it never wakes the executor: read its messages with `inputs.polling`.
        """
        return self.create_subscription(
            message_type,
            topic,
            callback or (lambda message: None),
            qos,
            callback_group=None if callback else PolledCallbackGroup(),
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )

    def create_steady_timer(self, period_s: float, callback: Callable[[], None]) -> Timer:
        """Create a timer on the steady clock, which keeps firing while simulated time is paused."""
        return self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def run_node(node_factory: Callable[[], ConfiguredNode]) -> int:
    """Create and spin a node until it finishes or gets SIGINT or SIGTERM. Return the process's exit status."""
    # rclpy's signal handlers would shut the context down before `close` can publish, and crash on a second SIGINT.
    signal_read_fd, signal_write_fd = os.pipe()
    os.set_blocking(signal_write_fd, False)
    signal.set_wakeup_fd(signal_write_fd)
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: None)
    try:
        _initialise_rclpy()
        _spin_until_finished(node_factory(), signal_read_fd)
    except InputError as error:
        rclpy.logging.get_logger("doa_ros").fatal(str(error))
        return EXIT_MISCONFIGURED
    finally:
        for signal_number in STOP_SIGNALS:
            signal.signal(signal_number, signal.SIG_IGN)
        rclpy.try_shutdown()
    return 0


def _initialise_rclpy() -> None:
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        cause = str(error).partition(", at ")[0].strip()
        raise InputError(f"{cause}: a file that --params-file refuses can be given as -p params:=FILE") from None


def _spin_until_finished(node: ConfiguredNode, signal_read_fd: int) -> None:
    def wait_for_signal() -> None:
        """Wake the executor on a signal. Python runs no signal handler while the executor is blocked."""
        os.read(signal_read_fd, 1)
        if not node.finished:
            stop_guard.trigger()

    stop_guard = node.create_guard_condition(lambda: setattr(node, "finished", True))
    threading.Thread(target=wait_for_signal, daemon=True).start()
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    node.start()
    gc.freeze()  # otherwise each full garbage collection scans all imported objects, which adds latency
    try:
        with ServiceDispatcher(node, node.detach_services(), executor):
            while not node.finished:
                executor.spin_once()
    finally:
        node.finished = True
        node.close()
        executor.shutdown()
        node.destroy_node()
