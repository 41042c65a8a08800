"""Write bags in every supported format. An entry is (recording time in ns, topic, message[, serialized bytes])."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import yaml
from needs import require_module

from doa_ros.audio.bag_reader import create_typestore
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.messages.audio import CODECS
from doa_ros.messages.audio.base import make_header
from doa_ros.messages.commands import encode_command
from doa_ros.messages.tf import make_tf_message
from doa_ros.messages.tracks import TRACK_DTYPE

require_module("rosbags")
from rosbags import interfaces, rosbag1, rosbag2, typesys  # noqa: E402

START_NS = 1_600_000_000 * 10**9
INT16 = "std_msgs/msg/Int16MultiArray"
LATCHED_QOS = interfaces.Qos(
    history=interfaces.QosHistory.KEEP_LAST,
    depth=1,
    reliability=interfaces.QosReliability.RELIABLE,
    durability=interfaces.QosDurability.TRANSIENT_LOCAL,
    liveliness=interfaces.QosLiveliness.AUTOMATIC,
    avoid_ros_namespace_conventions=False,
    **dict.fromkeys(("deadline", "lifespan", "liveliness_lease_duration"), interfaces.QosTime(0, 0)),
)


class BagBuilder:
    """Builds messages and writes bags for one audio type. `seconds` and `start_s` count from `START_NS`."""

    def __init__(self, audio_type=INT16, ros1=False):
        self.codec = CODECS[audio_type]
        self.store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC) if ros1 else create_typestore({})
        self.latched_topics = ()  # written with transient-local durability
        self._extra_fields = {"std_msgs/msg/Header": {"seq": 0}} if ros1 else {}
        for name, text in self.codec.definitions.items():
            self.store.register(typesys.get_types_from_msg(text, name))

    def make_message(self, type_name, /, **fields):
        return self.store.types[type_name](**fields, **self._extra_fields.get(type_name, {}))

    def make_header(self, seconds, frame_id=""):
        return make_header(START_NS + round(seconds * 1e9), frame_id, self.make_message)

    def make_stamped_entry(self, seconds, topic, type_name, frame_id="", **fields):
        message = self.make_message(type_name, header=self.make_header(seconds, frame_id), **fields)
        return START_NS + round(seconds * 1e9), topic, message

    def make_audio_entries(self, samples, topic="/audio", start_s=0.0):
        """Return the entries for `samples`, shape (n_samples, n_channels) at 16 kHz, in blocks of 512 samples."""
        messages = []
        for offset in range(0, len(samples), 512):
            block = AudioBlock(samples[offset : offset + 512], RATE, START_NS + round((start_s + offset / RATE) * 1e9))
            messages.append(
                (block.stamp_ns + block.duration_ns, topic, self.codec.encode(block, "mic", self.make_message))
            )
        return messages

    def make_value_entry(self, seconds, topic, value):
        """Return the entry of a std_msgs Bool, UInt32 or String, by the type of `value`."""
        type_name = {bool: "Bool", int: "UInt32", str: "String"}[type(value)]
        return START_NS + round(seconds * 1e9), topic, self.make_message(f"std_msgs/msg/{type_name}", data=value)

    def make_command_entry(self, seconds, command, delay_s=0.0):
        """Return the entry of `command` on /doa/commands, stamped `seconds` and recorded `delay_s` later."""
        text = encode_command(command, START_NS + round(seconds * 1e9))
        return self.make_value_entry(seconds + delay_s, "/doa/commands", text)

    def make_status_entry(self, seconds, problem="", name="/doa", **values):
        pairs = [self.make_message("diagnostic_msgs/msg/KeyValue", key=k, value=str(v)) for k, v in values.items()]
        fields = {"level": int(bool(problem)), "name": name, "message": problem or "OK", "hardware_id": ""}
        status = self.make_message("diagnostic_msgs/msg/DiagnosticStatus", values=pairs, **fields)
        return self.make_stamped_entry(seconds, "/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", status=[status])

    def make_tracks_entry(self, seconds, tracks, topic="/doa/tracks", names=TRACK_DTYPE.names):
        """Return the entry of a point cloud. `tracks` holds the azimuths in degrees, by id."""
        points = np.zeros(len(tracks), TRACK_DTYPE)
        points["id"], points["azimuth"] = list(tracks), np.radians(list(tracks.values()))
        fields = [
            self.make_message("sensor_msgs/msg/PointField", name=name, offset=0, datatype=7, count=1) for name in names
        ]
        shape = {"height": 1, "width": len(points), "point_step": TRACK_DTYPE.itemsize, "row_step": points.nbytes}
        flags = {"is_bigendian": False, "is_dense": True}
        return self.make_stamped_entry(
            seconds, topic, "sensor_msgs/msg/PointCloud2", fields=fields, data=points.view(np.uint8), **shape, **flags
        )

    def make_pose_array_entry(self, seconds, topic, frame_id, *poses):
        """Return the entry of a PoseArray. Each of `poses` is (x, y, yaw in radians)."""
        messages = [
            self.make_message(
                "geometry_msgs/msg/Pose",
                position=self.make_message("geometry_msgs/msg/Point", x=x, y=y, z=0.0),
                orientation=self.make_message(
                    "geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=np.sin(yaw / 2), w=np.cos(yaw / 2)
                ),
            )
            for x, y, yaw in poses
        ]
        return self.make_stamped_entry(seconds, topic, "geometry_msgs/msg/PoseArray", frame_id, poses=messages)

    def make_joint_entry(self, seconds, name, position):
        fields = {"name": [name], "position": np.array([position]), "velocity": np.zeros(0), "effort": np.zeros(0)}
        return self.make_stamped_entry(seconds, "/joint_states", "sensor_msgs/msg/JointState", **fields)

    def make_transform_entry(self, seconds, parent, child, x=0.0, y=0.0, yaw=0.0, topic="/tf"):
        stamp_ns, pose = (
            START_NS + round(seconds * 1e9),
            RigidTransform((x, y, 0.0), Orientation.from_yaw(0, yaw).quaternion),
        )
        return stamp_ns, topic, make_tf_message([Transform(parent, child, stamp_ns, pose)], self.make_message)

    def write_ros2(self, path, messages, storage="MCAP", compression="NONE"):
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        return self._write_messages(writer, messages, self.store.serialize_cdr)

    def write_ros1(self, path, messages, compression=None):
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        return self._write_messages(writer, messages, self.store.serialize_ros1)

    def write_split(self, path, messages, storage="MCAP"):
        """Write a bag of two files whose names sort in reverse order, as part_9 and part_10 of a long recording do."""
        suffix, half = {"MCAP": ".mcap", "SQLITE3": ".db3"}[storage], len(messages) // 2
        names = [f"part_9{suffix}", f"part_10{suffix}"]
        next(self.write_ros2(path, messages, storage).glob(f"*{suffix}")).unlink()
        for name, part in zip(names, (messages[:half], messages[half:]), strict=True):
            next(self.write_ros2(path / "scratch", part, storage).glob(f"*{suffix}")).rename(path / name)
            shutil.rmtree(path / "scratch")
        return edit_metadata(path, relative_file_paths=names, files=[])

    def write_humble(self, path, messages):
        """Write an sqlite3 bag with Humble's schema, which has no message definitions."""
        with closing(sqlite3.connect(next(self.write_ros2(path, messages, "SQLITE3").glob("*.db3")))) as database:
            database.executescript(
                "DROP TABLE message_definitions; ALTER TABLE topics DROP COLUMN type_description_hash;"
                "UPDATE schema SET schema_version = 3, ros_distro = 'humble';"
            )
        return edit_metadata(path, version=5)

    def _write_messages(self, writer, messages, serialize):
        connections = {}
        with writer:
            for time_ns, topic, message, *raw in sorted(messages, key=lambda entry: entry[0]):
                if topic not in connections:
                    qos = {"offered_qos_profiles": [LATCHED_QOS]} if topic in self.latched_topics else {}
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=self.store, **qos)
                writer.write(connections[topic], time_ns, raw[0] if raw else serialize(message, message.__msgtype__))
        return writer.path


def edit_metadata(path, **changes):
    metadata = yaml.safe_load((path / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"] |= changes
    (path / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    return path
