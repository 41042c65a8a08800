"""A node's health, on /diagnostics and in its log."""

import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from doa_ros.ros.managed_node import ManagedNode
from doa_ros.ros.node import ConfiguredNode

PERIOD_S = 1.0
EVENT_S = 3.0  # how long a transient fault stays in the status
MIN_LOG_INTERVAL_S = 5.0  # per subject


class _Problem(NamedTuple):
    level: bytes
    text: str
    expires_at: float


class Diagnostics:
    """Publishes the node's active problems once a second, with the values that `get_values` returns."""

    def __init__(self, node: ConfiguredNode, get_values: Callable[[], Mapping[str, object]]):
        self._node, self._get_values = node, get_values
        self._problems: dict[str, _Problem] = {}
        self._logged: dict[str, tuple[str, float]] = {}
        self.on_status: Callable[[str, DiagnosticArray], None] | None = None  # receives the topic and each message
        self._publisher = node.add_publisher(DiagnosticArray, "/diagnostics")
        node.create_steady_timer(PERIOD_S, self._publish_status)
        if isinstance(node, ManagedNode):
            node.transition_callbacks.append(self._publish_status)

    def report_warning(self, subject: str, text: str, duration_s: float = math.inf) -> None:
        """Set the problem of `subject` to a warning, until it is cleared or `duration_s` has passed."""
        if self._set_problem(subject, DiagnosticStatus.WARN, text, duration_s):
            self._node.get_logger().warning(text)

    def report_error(self, subject: str, text: str, duration_s: float = math.inf) -> None:
        """As `report_warning`, at the ERROR level."""
        if self._set_problem(subject, DiagnosticStatus.ERROR, text, duration_s):
            self._node.get_logger().error(text)

    def set_warning(self, subject: str, text: str) -> None:
        """`report_warning`, or `clear_problem` if the text is empty."""
        if text:
            self.report_warning(subject, text)
        else:
            self.clear_problem(subject)

    def set_error(self, subject: str, text: str) -> None:
        """`report_error`, or `clear_problem` if the text is empty."""
        if text:
            self.report_error(subject, text)
        else:
            self.clear_problem(subject)

    def clear_problem(self, subject: str) -> None:
        self._problems.pop(subject, None)

    def clear_problems(self) -> None:
        self._problems.clear()

    def _publish_status(self) -> None:
        values, summary = self._get_values(), "OK"
        if isinstance(self._node, ManagedNode):
            state = self._node.state.value
            values, summary = {**values, "state": state}, "OK" if self._node.is_active else f"switched off ({state})"
        now = time.monotonic()
        self._problems = {subject: problem for subject, problem in self._problems.items() if problem.expires_at > now}
        self._logged = {
            subject: (text if subject in self._problems else "", logged_at)
            for subject, (text, logged_at) in self._logged.items()
        }
        if not (self.on_status or self._publisher.get_subscription_count()):
            return
        problems = sorted(self._problems.values(), reverse=True)
        status = DiagnosticStatus(
            level=problems[0].level if problems else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name(),
            message="; ".join(problem.text for problem in problems) or summary,
            hardware_id=self._node.configuration.array.frame_id,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
        if self.on_status:
            self.on_status(self._publisher.topic_name, message)

    def _set_problem(self, subject: str, level: bytes, text: str, duration_s: float) -> bool:
        """Store the problem. Return True if it should be logged: its text is new, and the rate limit allows it."""
        now = time.monotonic()
        self._problems[subject] = _Problem(level, text, now + duration_s)
        logged, logged_at = self._logged.get(subject, ("", -math.inf))
        if text == logged or now - logged_at < MIN_LOG_INTERVAL_S:
            return False
        self._logged[subject] = text, now
        return True
