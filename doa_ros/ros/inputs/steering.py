"""The subscriptions to `~/listen` and `~/people`, and to the TF that their frames need."""

from geometry_msgs.msg import PoseArray
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.subscription import Subscription

from doa_ros.core.errors import InputError
from doa_ros.core.stream.commands import Command
from doa_ros.messages.steering import LISTEN_TOPIC, PEOPLE_TOPIC, SteeringDecoder, read_pose_count
from doa_ros.messages.tf import STATIC_TF_TOPIC, TF_MESSAGE, TF_TOPIC, read_transforms
from doa_ros.ros.inputs.polling import PolledSubscription, take_queued_messages
from doa_ros.ros.inputs.poses import QUEUE_DEPTH, STATIC_QOS
from doa_ros.ros.message_types import get_message_class
from doa_ros.ros.node import ConfiguredNode
from doa_ros.ros.outputs.diagnostics import Diagnostics

# Only the latest message counts. A best-effort subscription matches any detector's publisher.
QOS_BY_TOPIC = {
    LISTEN_TOPIC: QoSProfile(depth=1),
    PEOPLE_TOPIC: QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT),
}


class SteeringInput:
    """Turns both topics into commands. TF is subscribed to only once a message is not in the array's frame."""

    def __init__(self, node: ConfiguredNode, diagnostics: Diagnostics):
        self._node, self._diagnostics = node, diagnostics
        self._subscriptions = {
            topic: PolledSubscription(node.add_subscription(PoseArray, f"~/{topic}", None, qos))
            for topic, qos in QOS_BY_TOPIC.items()
        }
        for polled in self._subscriptions.values():
            polled.subscription.raw = True  # deserialising thousands of poses would take longer than their period
        self._decoders: dict[str, SteeringDecoder] = {}  # by topic; empty until the first message
        self._tf_subscriptions: list[tuple[Subscription, bool]] = []  # each with whether it is static
        self._arrival_times: dict[str, float] = {}  # by topic, on time.monotonic()

    def collect_commands(self, audio_ns: int) -> list[tuple[Command, float]]:
        """Return the new commands, each with its message's arrival on time.monotonic(), oldest first.

        `audio_ns` is the stamp of the newest audio.
        """
        for topic, subscription in self._subscriptions.items():
            for data, self._arrival_times[topic] in subscription.take_messages():
                array_frame = self._node.configuration.array.frame_id
                self._decoders = self._decoders or {name: SteeringDecoder(name, array_frame) for name in QOS_BY_TOPIC}
                if self._decoders[topic].check_pose_count(read_pose_count(data)):
                    self._decoders[topic].add_message(deserialize_message(data, PoseArray), audio_ns)
        if not self._decoders:
            return []
        if any(decoder.needs_transforms for decoder in self._decoders.values()):
            self._collect_transforms(audio_ns)
        commands = []
        for topic, decoder in self._decoders.items():
            if command := decoder.pop_command(audio_ns):
                commands.append((command, self._arrival_times[topic]))
            self._diagnostics.set_warning(f"{topic} message", decoder.problem)
        return sorted(commands, key=lambda entry: entry[1])

    def _collect_transforms(self, audio_ns: int) -> None:
        if not self._tf_subscriptions:
            try:
                message_type = get_message_class(TF_MESSAGE)
            except InputError:
                text = "~/listen and ~/people need tf2_msgs for other frames: install ros-$ROS_DISTRO-tf2-msgs"
                self._diagnostics.report_warning("tf2_msgs", text)
                return
            self._tf_subscriptions = [
                (self._node.add_subscription(message_type, STATIC_TF_TOPIC, None, STATIC_QOS), True),
                (self._node.add_subscription(message_type, TF_TOPIC, None, QUEUE_DEPTH), False),
            ]
        for subscription, is_static in self._tf_subscriptions:
            for message in take_queued_messages(subscription):
                for transform in read_transforms(message, is_static, audio_ns):
                    for decoder in self._decoders.values():
                        decoder.add_transform(transform)
