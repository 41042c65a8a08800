"""The `~/mute` topic, from volatile and from transient-local (latched) publishers."""

import math
import time
from collections import deque
from contextlib import suppress

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool

from doa_ros.ros.inputs.polling import PolledSubscription
from doa_ros.ros.node import ConfiguredNode
from doa_ros.ros.outputs.diagnostics import Diagnostics
from doa_ros.ros.state_file import StateFile

TOPIC, QUEUE_DEPTH = "~/mute", 100
DISCOVERY_TIMEOUT_S = 1.0  # for the middleware to find existing publishers; again for their latched messages
GRAPH_POLL_PERIOD_S = 1.0  # while the number of publishers is unchanged
LONG_MUTE_S = 60.0  # without a message, after which the diagnostics warn
TIMEOUT_WARNING_S = 30.0


class MuteInput:
    """The requested mute state. Times are on time.monotonic().

    A transient-local subscription matches no volatile publisher, and a volatile one receives no latched message, so
    there is one of each. The first is created on demand: a volatile publisher would log it as incompatible.
    """

    def __init__(self, node: ConfiguredNode, diagnostics: Diagnostics):
        self._node, self._diagnostics = node, diagnostics
        self._volatile = PolledSubscription(node.add_subscription(Bool, TOPIC, None, QUEUE_DEPTH))
        self._latched: PolledSubscription | None = None
        self._created_at = self._received_at = time.monotonic()
        self._publisher_count, self._next_poll_at = 0, -math.inf
        self._recent_messages: deque[tuple[int, bool]] = deque(maxlen=2 * QUEUE_DEPTH)  # (source timestamp, value)
        self._latched_message_count = 0
        self._latest_source_ns = 0
        self._changes: list[tuple[bool, float]] = []
        self.is_muted = False
        self._state_file = StateFile()  # exists while muted, and holds the source timestamp of that mute
        if (saved_source_ns := self._state_file.read_value()) is not None:
            with suppress(ValueError):
                self._latest_source_ns = int(saved_source_ns)
            self._set_state(True, self._created_at)

    def wait_for_latched_state(self) -> None:
        """Block until the messages latched before the node started have arrived. Open the audio afterwards."""
        time.sleep(max(self._created_at + DISCOVERY_TIMEOUT_S - time.monotonic(), 0))
        deadline = time.monotonic() + DISCOVERY_TIMEOUT_S
        while self._latched_message_count < self._count_latched_publishers() and time.monotonic() < deadline:
            time.sleep(0.01)
            self._receive_messages()

    def pop_changes(self) -> list[tuple[bool, float]]:
        """Return each change of `is_muted` since the last call, with its time. Call it regularly."""
        self._receive_messages()
        timeout_s, elapsed_s = self._node.configuration.mute_timeout_s, time.monotonic() - self._received_at
        if self.is_muted and 0 < timeout_s < elapsed_s:
            self._set_state(False, time.monotonic())
            advice = "send false when the robot has finished speaking, and true again to stay muted for longer"
            text = f"mute has ended, {timeout_s:g} s after the last true: {advice}"
            self._diagnostics.report_warning("mute", text, TIMEOUT_WARNING_S)
        elif self.is_muted and elapsed_s > LONG_MUTE_S:
            topic = self._volatile.subscription.topic_name
            self._diagnostics.report_warning(
                "mute", f"muted for over {LONG_MUTE_S:g} s: publish false on {topic} to resume"
            )
        changes, self._changes = self._changes, []
        return changes

    def refresh_state(self) -> None:
        """Update `is_muted` while no audio is processed. The next `pop_changes` returns only the latest change."""
        self._changes = self.pop_changes()[-1:]

    def _count_latched_publishers(self) -> int:
        publishers = self._node.get_publishers_info_by_topic(self._volatile.subscription.topic_name)
        return sum(info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for info in publishers)

    def _subscribe_if_latched(self) -> None:
        count, now = self._node.count_publishers(self._volatile.subscription.topic_name), time.monotonic()
        if count and (count != self._publisher_count or now >= self._next_poll_at):
            self._next_poll_at = now + GRAPH_POLL_PERIOD_S
            if self._count_latched_publishers():
                qos = QoSProfile(depth=QUEUE_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
                self._latched = PolledSubscription(self._node.add_subscription(Bool, TOPIC, None, qos))
        self._publisher_count = count

    def _receive_messages(self) -> None:
        if self._latched is None:
            self._subscribe_if_latched()
        entries = [(*entry, False) for entry in self._volatile.take_with_source_time()]
        if self._latched:
            entries += [(*entry, True) for entry in self._latched.take_with_source_time()]
        for message, arrival, source_ns, is_latched in sorted(entries, key=lambda entry: entry[2]):
            self._latched_message_count += is_latched
            is_duplicate = source_ns and (source_ns, message.data) in self._recent_messages
            if is_duplicate or (is_latched and not message.data and source_ns < self._latest_source_ns):
                continue
            self._recent_messages.append((source_ns, message.data))
            self._latest_source_ns, self._received_at = max(self._latest_source_ns, source_ns), arrival
            self._diagnostics.clear_problem("mute")
            # A mute starts when it was sent and ends when it is received, so transport delay only lengthens it.
            sent_at = time.monotonic() - (time.time_ns() - source_ns) / 1e9
            self._set_state(message.data, min(arrival, sent_at) if message.data else arrival)

    def _set_state(self, is_muted: bool, changed_at: float) -> None:
        if is_muted == self.is_muted:
            return
        self.is_muted = is_muted
        self._changes.append((is_muted, changed_at))
        try:
            self._state_file.write_value(str(self._latest_source_ns) if is_muted else None)
        except OSError as error:
            self._diagnostics.report_warning("mute state", f"the mute state cannot be saved for a restart: {error}")
