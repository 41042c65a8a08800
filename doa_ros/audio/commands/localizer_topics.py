"""Find a localizer node among the topics of a bag, and read its diagnostics."""

from collections.abc import Iterator
from typing import NamedTuple

from doa_ros.audio.bag_reader import BagReader
from doa_ros.configuration.parameter_file import LOCALIZER_NODE_NAME
from doa_ros.core.errors import InputError
from doa_ros.messages.commands import COMMANDS_MESSAGE, COMMANDS_TOPIC
from doa_ros.messages.steering import LISTEN_TOPIC, PEOPLE_TOPIC

POINT_CLOUD, POSE_ARRAY = "sensor_msgs/msg/PointCloud2", "geometry_msgs/msg/PoseArray"
LASER_SCAN, POSE_STAMPED = "sensor_msgs/msg/LaserScan", "geometry_msgs/msg/PoseStamped"
DIAGNOSTIC_ARRAY = "diagnostic_msgs/msg/DiagnosticArray"
MUTE_TOPIC, PIN_TOPIC = "mute", "focus/pin"
TOPIC_TYPES = {
    COMMANDS_TOPIC: COMMANDS_MESSAGE,
    MUTE_TOPIC: "std_msgs/msg/Bool",
    PIN_TOPIC: "std_msgs/msg/UInt32",
    LISTEN_TOPIC: POSE_ARRAY,
    PEOPLE_TOPIC: POSE_ARRAY,
    "tracks": POINT_CLOUD,
    "sounds": POINT_CLOUD,
    "psi": LASER_SCAN,
    "focus/direction": POSE_STAMPED,
}
# These identify a localizer under any node name. Other nodes have topics named `mute` or `tracks` too.
DISTINCTIVE_TOPICS = (PIN_TOPIC, "psi", "sounds", "focus/direction")


class NodeStatus(NamedTuple):
    """One entry of a node in /diagnostics."""

    time_ns: int  # recording time
    problems: str  # empty at the level OK
    values: dict[str, str]


class LocalizerTopics:
    """The topics of the localizer that listened to `audio_topic`, or of the one named `node_name`.

    Raises InputError if `node_name` has no topic in the bag, or if it is empty and several nodes are equally near.
    """

    def __init__(self, bag: BagReader, audio_topic: str, node_name: str = ""):
        self.bag = bag
        self.notes: dict[str, str] = {}  # the first warning from reading each topic
        self.node_name = f"/{node_name.strip('/')}" if node_name else self._find_node_name(audio_topic)
        if node_name and not any(map(self.get_topic, TOPIC_TYPES)):
            raise InputError(f"{bag.path}: it has no topic of a localizer {self.node_name}: correct --commands")

    def get_topic(self, name: str) -> str:
        """Return the full name of the private topic `name`, a key of TOPIC_TYPES, or '' if the bag lacks it."""
        topic = f"{self.node_name}/{name}"
        return topic if self.bag.topics.get(topic) == TOPIC_TYPES[name] else ""

    def read_statuses(self) -> Iterator[NodeStatus]:
        """Yield the node's diagnostics in recording order."""
        topics = [topic for topic in self.bag.get_topics_of_type(DIAGNOSTIC_ARRAY) if topic.endswith("/diagnostics")]
        for _, time_ns, message in self.bag.read_messages(topics):
            for status in message.status:
                if status.name == self.node_name:
                    values = {entry.key: entry.value for entry in status.values}
                    yield NodeStatus(time_ns, status.message if status.level else "", values)

    def _find_node_name(self, audio_topic: str) -> str:
        """Return the localizer in the innermost namespace that contains `audio_topic`, or else the only one."""
        node_names = {
            topic.removesuffix(f"/{name}")
            for topic, type_name in self.bag.topics.items()
            for name, expected_type in TOPIC_TYPES.items()
            if type_name == expected_type
            and topic.endswith(f"/{name}" if name in DISTINCTIVE_TOPICS else f"/{LOCALIZER_NODE_NAME}/{name}")
        }
        namespaces = {node_name: node_name.rpartition("/")[0] for node_name in sorted(node_names)}
        enclosing = [namespace for namespace in namespaces.values() if audio_topic.startswith(f"{namespace}/")]
        nearest = [name for name in namespaces if not enclosing or namespaces[name] == max(enclosing, key=len)]
        if len(nearest) > 1:
            raise InputError(
                f"{self.bag.path}: it has several localizers: give --commands one of {', '.join(nearest)}, or none"
            )
        return nearest[0] if nearest else f"{audio_topic.rpartition('/')[0]}/{LOCALIZER_NODE_NAME}"
