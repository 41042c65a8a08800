"""The child process that writes a recording. It reads a pickled Recording on stdin, and prints the path or the error.

A thread would hold the interpreter lock for seconds in total, and so delay the localizer.
"""

import os
import pickle
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from rclpy.serialization import serialize_message
from std_msgs.msg import String

from doa_ros.audio.bag_writer import BagWriter
from doa_ros.audio.events import PlaybackBlock
from doa_ros.configuration.parameter_file import PARAMETERS_KEY
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.timeline import RESTART_NS
from doa_ros.evaluation.sidecar_files import SAVED_PARAMETERS_NAME
from doa_ros.messages.audio import CODECS
from doa_ros.messages.commands import COMMANDS_TOPIC, encode_command
from doa_ros.messages.topics import PLAYBACK_TOPIC
from doa_ros.outputs import stage_directory
from doa_ros.ros.message_types import get_type_name, make_message
from doa_ros.ros.outputs.topics import ResultPublishers
from doa_ros.ros.recorder.buffer import CommandRecord, Record, Recording, Result, SerializedMessage

AUDIO_CODEC = CODECS["std_msgs/msg/Float32MultiArray"]  # lossless for every input format
# Prefixes of the parameters that belong to other nodes, or would make a replay depend on this machine.
OMITTED_PARAMETERS = ("array.file", "autostart", "recorder.", "player.", "monitor.", "speakers.", "head.")
OMITTED_RESULT_TYPES = (*CODECS, "sensor_msgs/msg/LaserScan", "visualization_msgs/msg/MarkerArray")
NICENESS = 5


class RecordWriter:
    """Writes records as the localizer's topics, at increasing log times on the audio's clock.

    It offers the part of a node that ResultPublishers uses, so that the results are the messages that the node sent.
    """

    def __init__(self, bag: BagWriter, recording: Recording):
        self.configuration = recording.configuration
        self._bag, self._node_name = bag, recording.node_name
        first_block = next(record for record in recording.records if isinstance(record, AudioBlock))
        self._time_ns, self._time_offset_ns = max(first_block.stamp_ns or 0, 0), 0
        node: Any = self
        self._results = ResultPublishers(node)
        self._results.count_subscribers()

    def add_publisher(self, message_type: type, topic: str, qos: object = None) -> "_BagPublisher":
        return _BagPublisher(self, topic, get_type_name(message_type) not in OMITTED_RESULT_TYPES)

    def write_record(self, record: Record) -> None:
        match record:
            case AudioBlock():
                start_ns = (record.stamp_ns or 0) + self._time_offset_ns
                if start_ns < self._time_ns - RESTART_NS:  # the stamps have jumped back
                    self._time_offset_ns, start_ns = self._time_offset_ns + self._time_ns - start_ns, self._time_ns
                self._time_ns = max(self._time_ns, start_ns + record.duration_ns)
                self.write_message("audio", AUDIO_CODEC.encode(record, self.configuration.array.frame_id, make_message))
            case PlaybackBlock(block):
                self.write_message(PLAYBACK_TOPIC, AUDIO_CODEC.encode(block, "", make_message))
            case CommandRecord(command, stamp_ns):
                self.write_message(f"~/{COMMANDS_TOPIC}", String(data=encode_command(command, stamp_ns)))
            case SerializedMessage(topic, type_name, data, state_key):
                self._write_bytes(topic, type_name, data, is_latched=state_key is not None)
            case Result(update, array_xy):
                self._results.publish(update, np.zeros(0), array_xy)

    def write_message(self, topic: str, message: Any) -> None:
        """Write an rclpy message. A relative or private `topic` is resolved as by the node, without remapping."""
        namespace = self._node_name.rpartition("/")[0]
        full_name = self._node_name + topic[1:] if topic.startswith("~") else f"{namespace}/{topic}"
        self._write_bytes(full_name, get_type_name(type(message)), serialize_message(message))

    def _write_bytes(self, topic: str, type_name: str, data: bytes, is_latched: bool = False) -> None:
        self._bag.write_message(topic, type_name, self._time_ns, data, is_latched)
        self._time_ns += 1


class _BagPublisher(NamedTuple):
    writer: RecordWriter
    topic: str
    is_recorded: bool

    def get_subscription_count(self) -> int:
        return int(self.is_recorded)

    def publish(self, message: Any) -> None:
        self.writer.write_message(self.topic, message)


def write_recording(recording: Recording) -> Path:
    """Write a new bag in `recorder.directory`, and return its path. On failure, raise and leave nothing behind."""
    directory = get_output_directory(recording.configuration)
    stem = name = f"{recording.node_name.strip('/').replace('/', '_')}_{time.strftime('%Y_%m_%d-%H_%M_%S')}"
    index = 1
    while (directory / name).exists():
        index += 1
        name = f"{stem}_{index}"
    with stage_directory(directory) as staging_directory:
        bag_directory = staging_directory / name
        with BagWriter(bag_directory) as bag:
            writer = RecordWriter(bag, recording)
            for record in recording.records:
                writer.write_record(record)
        _write_parameter_file(bag_directory, _get_initial_configuration(recording))
        for path in bag_directory.iterdir():  # so that a power cut cannot truncate a bag that was reported as saved
            with path.open("rb") as file:
                os.fsync(file.fileno())
        bag_directory.chmod(0o700)  # it holds people's speech
    return directory / name


def get_output_directory(configuration: Configuration) -> Path:
    """Return `recorder.directory` as an absolute path, or its default."""
    default = os.path.join(os.environ.get("ROS_HOME") or "~/.ros", "doa_recordings")
    return Path(os.path.expanduser(configuration.recorder.directory or default)).absolute()


def _get_initial_configuration(recording: Recording) -> Configuration:
    """Return the configuration at the start of the recording, by undoing its Configure commands."""
    values: dict[str, Any] = {}
    for record in reversed(recording.records):
        if isinstance(record, CommandRecord) and record.previous_values:
            values |= record.previous_values
    return recording.configuration.with_values(values)


def _write_parameter_file(directory: Path, configuration: Configuration) -> None:
    """Write a parameter file that needs no file outside `directory`."""
    values = {
        parameter.name: list(parameter.value) if parameter.is_list else parameter.value
        for parameter in configuration.iterate_parameters()
        if not parameter.name.startswith(OMITTED_PARAMETERS)
    }
    if steering_file := configuration.array.steering_file:
        with suppress(FileNotFoundError):
            values["array.steering_file"] = Path(shutil.copy(os.path.expanduser(steering_file), directory)).name
    text = yaml.safe_dump({"/**": {PARAMETERS_KEY: values}}, default_flow_style=None, sort_keys=False)
    (directory / SAVED_PARAMETERS_NAME).write_text(text)


def main() -> int:
    os.nice(NICENESS)
    recording = pickle.load(sys.stdin.buffer)
    try:
        print(write_recording(recording))
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
