"""The localizer's side of the flight recorder: what it stores, and `~/save_recording`."""

import importlib.util
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import serialize_message
from std_msgs.msg import String
from std_srvs.srv import Trigger

from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.results import Update
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.commands import Command, Configure, Mute, Pin, Reset
from doa_ros.messages.commands import COMMANDS_TOPIC, encode_command
from doa_ros.optional import get_install_command
from doa_ros.ros.managed_node import ManagedNode
from doa_ros.ros.message_types import get_type_name
from doa_ros.ros.recorder.buffer import CommandRecord, Recording, RecordingBuffer, Result, SerializedMessage

COMMANDS_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Other commands can come at a camera's rate, and would displace these from the history of ~/commands.
LATCHED_COMMANDS = (Mute, Pin, Reset, Configure)
WRITER_COMMAND = (sys.executable, "-m", "doa_ros.ros.recorder.writer")
SHUTDOWN_TIMEOUT_S = 2.0  # to pass a recording to the writer, which then finishes on its own


class FlightRecorder:
    """Stores what the pipeline receives and returns, and publishes the commands on `~/commands` for other recorders.

    With a `recorder.duration_s` of 0 it keeps only the commands and static transforms that are in force.
    """

    def __init__(self, node: ManagedNode):
        self._node = node
        self._commands_publisher = node.add_publisher(String, f"~/{COMMANDS_TOPIC}", COMMANDS_QOS)
        self._save_thread: threading.Thread | None = None
        self._response: Future[Trigger.Response] | None = None  # of the latest save
        self.validate_configuration(node.configuration)
        self.clear_buffer(is_muted=False)
        node.create_service(Trigger, "~/save_recording", self._handle_save)  # type: ignore[arg-type]

    @property
    def is_enabled(self) -> bool:
        return self._buffer.duration_s > 0

    @staticmethod
    def validate_configuration(configuration: Configuration) -> None:
        """Raise InputError if a recording could not be written, so that this is known before one is needed."""
        if configuration.recorder.duration_s and not importlib.util.find_spec("rosbags"):
            raise InputError(f"recorder.duration_s needs the package rosbags: {get_install_command('rosbags')}")

    def clear_buffer(self, is_muted: bool) -> None:
        """Discard everything. The next audio starts muted if `is_muted`."""
        self._buffer = RecordingBuffer(self._node.configuration.recorder.duration_s)
        if is_muted:  # not published: ~/commands carries only the changes of the mute state
            self._buffer.add_command(CommandRecord(Mute(True), 0))

    def close(self) -> None:
        if self._save_thread:
            self._save_thread.join(SHUTDOWN_TIMEOUT_S)

    def apply_configuration(self, configuration: Configuration, stamp_ns: int) -> None:
        """Record the change from the node's configuration to `configuration`, which applies from `stamp_ns`."""
        self._buffer.set_duration(configuration.recorder.duration_s)
        pairs = zip(*(c.pipeline.iterate_parameters() for c in (self._node.configuration, configuration)), strict=True)
        if changes := [(old, new) for old, new in pairs if old.value != new.value]:
            values = tuple(
                (new.name, ",".join(map(str, new.value)) if new.is_list else str(new.value)) for _, new in changes
            )
            self.add_command(Configure(values), stamp_ns, {old.name: old.value for old, _ in changes})

    def add_command(self, command: Command, stamp_ns: int, previous_values: dict[str, Any] | None = None) -> None:
        self._buffer.add_command(CommandRecord(command, stamp_ns, previous_values))
        if isinstance(command, LATCHED_COMMANDS) or self._commands_publisher.get_subscription_count():
            self._commands_publisher.publish(String(data=encode_command(command, stamp_ns)))

    def add_audio(self, block: AudioBlock) -> None:
        self._buffer.add_audio(block)

    def add_playback(self, block: AudioBlock) -> None:
        if self.is_enabled:
            self._buffer.add_playback(block)

    def add_message(self, topic: str, message: Any, state_key: Hashable = None) -> None:
        """Store an rclpy message. With a `state_key`, it stays in force until another has the same key."""
        if self.is_enabled or state_key is not None:
            type_name = get_type_name(type(message))
            self._buffer.add_message(SerializedMessage(topic, type_name, serialize_message(message), state_key))

    def add_result(self, update: Update, array_xy: Sequence[float] | None) -> None:
        """Store `update` without its separated audio and its map, which exist only while they have subscribers."""
        if self.is_enabled:
            audio_fields: dict[str, Any] = {
                name: ()
                for name, value in vars(update).items()
                if isinstance(value, tuple) and value and hasattr(value[0], "samples")
            }
            update = replace(update, psi=None, **audio_fields)
            self._buffer.add_result(Result(update, None if array_xy is None else tuple(array_xy)))

    def advance_idle_time(self) -> None:
        """Let the recording expire while no audio arrives. Call it about once a second."""
        self._buffer.advance_idle_time(time.monotonic())

    def _handle_save(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response | Future:
        node = self._node
        if not self.is_enabled:
            response.message = "the recorder is off: set recorder.duration_s, which can change while the node runs"
        elif not node.is_active:
            response.message = f"the node is {node.state.value}, so it keeps no audio"
        elif self._response and not self._response.done():
            response.message = "the previous recording is still being written: call again when it has been saved"
        elif not (records := self._buffer.get_records()):
            response.message = f"no audio has arrived in the last {self._buffer.duration_s:g} s"
        else:
            self._response = Future()
            arguments = Recording(node.get_fully_qualified_name(), node.configuration, records), self._response
            self._save_thread = threading.Thread(target=self._save_recording, args=arguments, name="save", daemon=True)
            self._save_thread.start()
            return self._response
        return response

    def _save_recording(self, recording: Recording, future: Future) -> None:
        try:
            response = Trigger.Response(success=True, message=_run_writer(recording))
            self._node.get_logger().info(f"the recording is saved as {response.message}")
        except OSError as error:
            response = Trigger.Response(success=False, message=f"the recording is not saved: {error}")
            self._node.get_logger().error(response.message)
        future.set_result(response)


def _run_writer(recording: Recording) -> str:
    """Run the writer process, and return the bag's path. Raise OSError with its last line if it fails."""
    pipe = subprocess.PIPE
    # In a session of its own, Ctrl-C does not interrupt it.
    with subprocess.Popen(WRITER_COMMAND, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as process:
        assert process.stdin is not None
        with suppress(BrokenPipeError):  # its stderr gives the cause
            pickle.dump(recording, process.stdin, pickle.HIGHEST_PROTOCOL)  # it releases the GIL for each frame
        output, errors = (data.decode(errors="replace").strip() for data in process.communicate())
    if process.returncode:
        raise OSError(errors.rpartition("\n")[2] or f"the writer exited with status {process.returncode}")
    return output
