"""The monitor's subscriptions, which exist only while a browser shows the page."""

import math
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import LaserScan, PointCloud2
from std_msgs.msg import String

from doa_ros.configuration.parameter_file import LOCALIZER_NODE_NAME
from doa_ros.core.errors import InputError
from doa_ros.messages.audio import get_codec
from doa_ros.messages.utterances import IDENTIFIED_UTTERANCES_TOPIC, read_utterance
from doa_ros.monitor.readers import read_psi, read_sources, read_status
from doa_ros.monitor.state import MAX_UTTERANCE_COUNT, MonitorState, Snapshot
from doa_ros.ros.inputs.polling import take_queued_messages
from doa_ros.ros.message_types import get_message_class
from doa_ros.ros.node import ConfiguredNode

# Best effort, so that the localizer never retransmits or waits. Only the latest result is deserialised.
RESULT_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
STATUS_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
GRAPH_POLL_PERIOD_S = 1.0
DIAGNOSED_NODES = (LOCALIZER_NODE_NAME, "capture", "head_follower", "hri_bridge", "speaker_identifier")

Handler = Callable[[Any, float], None]  # takes a message and the time on time.monotonic()


class MonitorInputs:
    """Polls the localizer's topics into a MonitorState, until `close`."""

    def __init__(self, node: ConfiguredNode, now: float):
        self._node, namespace = node, node.get_namespace().rstrip("/")
        self._diagnosed_names = {f"{namespace}/{name}" for name in DIAGNOSED_NODES}
        localizer = f"{namespace}/{LOCALIZER_NODE_NAME}"
        self._state = state = MonitorState(localizer, now)
        # By topic, in the order of polling.
        self._subscriptions: dict[str, tuple[Subscription, Handler]] = {}
        self._subscribe(String, f"{localizer}/status", STATUS_QOS, self._add_status)
        self._subscribe(DiagnosticArray, "/diagnostics", STATUS_QOS, self._add_diagnostics)
        self._subscribe_to_result(PointCloud2, localizer, "tracks", read_sources)
        self._subscribe_to_result(PointCloud2, localizer, "sounds", read_sources)
        self._subscribe_to_result(LaserScan, localizer, "psi", read_psi)
        self._audio_handlers: dict[str, Handler] = {
            f"{localizer}/utterances": lambda message, now: state.add_utterance(read_utterance(message), now),
            f"{namespace}/{IDENTIFIED_UTTERANCES_TOPIC}": lambda message, _: state.add_speaker(read_utterance(message)),
        }
        self._next_graph_poll_at = -math.inf

    def collect_snapshot(self, now: float) -> Snapshot:
        """Take the queued messages, and return the state at `now`. An invalid message becomes a warning."""
        if now >= self._next_graph_poll_at:
            self._next_graph_poll_at = now + GRAPH_POLL_PERIOD_S
            for topic in self._audio_handlers:
                try:
                    self._subscribe_to_audio(topic)
                except InputError as error:
                    self._state.add_input_error(topic, str(error), now)
        for topic, (subscription, handler) in self._subscriptions.items():
            for message in take_queued_messages(subscription):
                try:
                    handler(message, now)
                except InputError as error:
                    self._state.add_input_error(topic, str(error), now)
        return self._state.update_snapshot(now)

    def close(self) -> None:
        for subscription, _ in self._subscriptions.values():
            self._node.destroy_subscription(subscription)

    def _subscribe(self, message_type: Any, topic: str, qos: QoSProfile | int, handler: Handler) -> None:
        self._subscriptions[topic] = self._node.add_subscription(message_type, topic, None, qos), handler

    def _subscribe_to_result(self, message_type: Any, localizer: str, name: str, read: Callable[[Any], Any]) -> None:
        """Keep the field `name` of the state's Results equal to the latest message of the topic of that name."""

        def store_result(message: Any, now: float) -> None:
            setattr(self._state.results, name, read(message))

        self._subscribe(message_type, f"{localizer}/{name}", RESULT_QOS, store_result)

    def _subscribe_to_audio(self, topic: str) -> None:
        """Subscribe with the type of the topic's publisher, which depends on its `output.audio_type`."""
        if not (publishers := self._node.get_publishers_info_by_topic(topic)):
            return
        message_type = get_message_class(get_codec(publishers[0].topic_type).type_name)
        if topic in self._subscriptions:
            if self._subscriptions[topic][0].msg_type is message_type:
                return
            self._node.destroy_subscription(self._subscriptions.pop(topic)[0])
        self._subscribe(message_type, topic, MAX_UTTERANCE_COUNT, self._audio_handlers[topic])

    def _add_status(self, message: String, now: float) -> None:
        self._state.add_status(read_status(message), now)

    def _add_diagnostics(self, message: DiagnosticArray, now: float) -> None:
        for status in message.status:
            if status.name in self._diagnosed_names:
                self._state.add_diagnostics(status, now)
