"""Write serialized messages of the standard types to a ROS 2 bag, with `rosbags`."""

from pathlib import Path
from typing import Any

from doa_ros.audio.bag_reader import create_typestore
from doa_ros.optional import import_optional


class BagWriter:
    """A context manager that creates the MCAP bag `directory`. A failed write raises OSError."""

    def __init__(self, directory: Path):
        rosbag2 = import_optional("rosbags.rosbag2", "writing a bag")
        # Version 8 is the newest that Humble opens.
        self._writer = rosbag2.Writer(directory, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
        self._typestore = create_typestore({})
        self._connections: dict[str, Any] = {}

    def __enter__(self) -> "BagWriter":
        self._writer.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._writer.__exit__(*exception)

    def write_message(self, topic: str, type_name: str, time_ns: int, data: bytes, is_latched: bool = False) -> None:
        """Write the CDR bytes `data`. `ros2 bag play` publishes a topic that `is_latched` as transient local."""
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, type_name, typestore=self._typestore, offered_qos_profiles=[_make_latched_qos()] * is_latched
            )
        self._writer.write(self._connections[topic], time_ns, data)


def _make_latched_qos() -> Any:
    interfaces = import_optional("rosbags.interfaces", "writing a bag")
    unlimited = interfaces.QosTime(0, 0)
    return interfaces.Qos(
        history=interfaces.QosHistory.KEEP_LAST,
        depth=100,
        reliability=interfaces.QosReliability.RELIABLE,
        durability=interfaces.QosDurability.TRANSIENT_LOCAL,
        deadline=unlimited,
        lifespan=unlimited,
        liveliness=interfaces.QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unlimited,
        avoid_ros_namespace_conventions=False,
    )
