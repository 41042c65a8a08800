"""The `player` node: publishes an audio file or a bag in real time, or at `player.rate` times that."""

import os
import sys
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rclpy.duration import Duration
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from doa_ros.audio.backlog import split_into_updates
from doa_ros.audio.events import PlaybackBlock, RecordedEvent, StampedCommand
from doa_ros.audio.inputs import open_input
from doa_ros.configuration.parameter_file import LOCALIZER_NODE_NAME
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import UPDATE_S, AudioBlock
from doa_ros.core.stream.commands import Command, Mute, Pin
from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.transforms import Transform
from doa_ros.evaluation.sidecar_files import resolve_playback
from doa_ros.messages.audio.base import make_header
from doa_ros.messages.commands import REPLAY_COMMANDS_TOPIC, encode_command
from doa_ros.messages.joint_state import make_pan_joint_state
from doa_ros.messages.tf import STATIC_TF_TOPIC, TF_MESSAGE, TF_TOPIC, make_tf_message
from doa_ros.messages.topics import PLAYBACK_TOPIC
from doa_ros.ros.graph import UNKNOWN_NODE_NAME, find_other_publishers
from doa_ros.ros.inputs.replay_commands import QUEUE_DEPTH
from doa_ros.ros.message_types import get_message_class, make_message
from doa_ros.ros.node import ConfiguredNode, run_node
from doa_ros.ros.outputs.audio_publisher import AudioPublisher

FILE_START_NS = 1_000_000_000  # a file's first stamp on /clock, since a zero time means unset in ROS
CONNECTION_DELAY_S = 0.5  # after the first subscriber, for the other nodes of a launch to connect
PLAYBACK_SUBSCRIBER_TIMEOUT_S = 2.0  # not every consumer of the audio subscribes to the playback
COMMAND_LEAD_S = 0.5  # of wall time, by which a command precedes its audio, since topics are not ordered
MAX_LEAD_EVENTS = 5000
MAX_LAG_S = 0.1  # after a longer stall, the schedule is shifted instead of publishing a burst
PARAMETERS = (
    *("player.", "array.", "input.sample_", "playback.", "pan_joint", "fixed_frame"),
    *("mute_timeout_s", "tracker.memory_s"),  # to interpret recorded commands
)


class Player(ConfiguredNode):
    """Starts when `audio` has a subscriber, and exits when the last message has been acknowledged."""

    def __init__(self) -> None:
        super().__init__("player", uses=PARAMETERS)
        self._options = self.configuration.player
        if not self._options.file:
            raise InputError("there is nothing to play: set player.file to an audio file or a bag")
        path = Path(self._options.file).expanduser()
        playback = resolve_playback(path, os.path.expanduser(self._options.playback))
        self._input = open_input(path, self.configuration, self._options.topic, playback)
        self._audio = AudioPublisher(self, "audio", self._options.audio_type)
        has_playback = self._input.has_playback
        self._playback = AudioPublisher(self, PLAYBACK_TOPIC, self._options.audio_type) if has_playback else None
        self._tf = self._create_tf_publishers() if self._input.has_tf else None
        self._static_transforms: dict[str, Transform] = {}  # by child frame
        self._joint_publisher = (
            self.add_publisher(JointState, "joint_states", 1000) if self.configuration.pan_joint else None
        )
        self._clock_publisher = self.add_publisher(Clock, "/clock") if self._options.clock else None
        commands_topic = f"{LOCALIZER_NODE_NAME}/{REPLAY_COMMANDS_TOPIC}"
        self._commands_publisher = self.add_publisher(String, commands_topic, QUEUE_DEPTH) if self._input.bag else None
        self._steps = self._generate_steps()
        self._next_step_s = self._start_time_s = time.monotonic()
        self.create_steady_timer(max(UPDATE_S / self._options.rate / 2, 0.002), self._run_due_steps)
        self.get_logger().info(f"{self._options.file} plays once {self._audio.publisher.topic_name} has a subscriber")

    def _create_tf_publishers(self) -> tuple[Publisher, Publisher] | None:
        """Return the publishers of (/tf, /tf_static), or None if tf2_msgs is not installed."""
        try:
            message_type = get_message_class(TF_MESSAGE)
        except InputError as error:
            self.get_logger().warning(f"the bag's TF is not played: {error}")
            return None
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        return self.add_publisher(message_type, TF_TOPIC, 1000), self.add_publisher(
            message_type, STATIC_TF_TOPIC, latched
        )

    def _run_due_steps(self) -> None:
        now = time.monotonic()
        self._next_step_s = max(self._next_step_s, now - MAX_LAG_S)
        while self._next_step_s <= now and not self.finished and time.monotonic() - now < MAX_LAG_S:
            self._next_step_s += next(self._steps)

    def _generate_steps(self) -> Iterator[float]:
        """Run the whole replay as a coroutine that yields the delay in seconds before each next step."""
        while not self._audio.has_subscribers:
            yield UPDATE_S
        deadline = time.monotonic() + PLAYBACK_SUBSCRIBER_TIMEOUT_S
        while self._playback and not self._playback.has_subscribers and time.monotonic() < deadline:
            yield UPDATE_S
        yield CONNECTION_DELAY_S
        # Fast DDS announces a participant every 3 s, and a new one often misses the first announcement.
        while self._get_exclusive_publishers() and time.monotonic() < self._start_time_s + self._options.discovery_s:
            self._check_other_publishers(is_discovering=True)
            yield UPDATE_S
        end_ns = yield from self._play_once(self.now_ns())
        for note in self._input.notes:
            self.get_logger().warning(f"{self._options.file}: {note}")
        while self._options.loop:
            end_ns = yield from self._play_once(end_ns)
        self._audio.publisher.wait_for_all_acked(Duration(seconds=5))
        yield CONNECTION_DELAY_S  # a best-effort subscriber acknowledges nothing
        self.get_logger().info("played to the end")
        self.finished = True
        yield 0.0

    def _get_exclusive_publishers(self) -> list[Publisher]:
        """Return the clock, TF and joint state publishers, whose messages would corrupt a live robot's state."""
        return [
            publisher for publisher in (self._clock_publisher, *(self._tf or ()), self._joint_publisher) if publisher
        ]

    def _check_other_publishers(self, is_discovering: bool = False) -> None:
        """Raise InputError if another node also publishes the clock, TF or joint states that the replay publishes.

        If the replay does not require TF, a TF conflict only disables its TF output. This runs before every block,
        since discovery can be late and a robot can start during the replay. With `is_discovering`, a publisher whose
        node name is still unknown is skipped.
        """
        is_tf_required = self._options.clock or self.configuration.fixed_frame
        for publisher in self._get_exclusive_publishers():
            # hri_bridge publishes only the frames of the replayed talkers.
            nodes = ", ".join(find_other_publishers(self, publisher, ignored_node="hri_bridge"))
            if not nodes or (is_discovering and UNKNOWN_NODE_NAME in nodes):
                continue
            conflict = f"{publisher.topic_name} is also published by {nodes}"
            if is_tf_required or publisher is self._joint_publisher:
                raise InputError(f"the replay is refused, since {conflict}: use a ROS_DOMAIN_ID that no robot uses")
            if self._tf:
                self._tf = None
                self.get_logger().warning(f"the bag's TF is not played, since {conflict}")

    def _play_once(self, start_ns: int) -> Generator[float, None, int]:
        """Publish the input once, yielding delays in seconds, and return the stamp of its end in ns.

        Without `player.clock`, the stamps are shifted to begin at `start_ns`.
        """
        first_ns = self._input.start_ns if self._input.bag else FILE_START_NS
        shift_ns, end_ns = 0 if self._clock_publisher else start_ns - first_ns, None
        # Published just before the next microphone block.
        side_events: list[PlaybackBlock | Orientation | Transform] = []
        for event in _advance_commands(self._read_stamped_events(), COMMAND_LEAD_S * self._options.rate):
            if isinstance(event, StampedCommand):
                self._publish_command(event.command, event.stamp_ns + shift_ns)
                continue
            if not isinstance(event, AudioBlock):
                side_events.append(event)
                continue
            stamp_ns = (event.stamp_ns or 0) + shift_ns
            # As from a live device, a block is published at the capture time of its end.
            gap_ns = 0 if end_ns is None else max(stamp_ns - end_ns, 0)
            yield (gap_ns + event.duration_ns) / 1e9 / self._options.rate
            end_ns = stamp_ns + event.duration_ns
            self._check_other_publishers()
            if self._clock_publisher:
                self._clock_publisher.publish(Clock(clock=make_header(end_ns, "", make_message).stamp))
            self._publish_side_events(side_events, shift_ns)
            side_events.clear()
            self._audio.publish(_shift_stamp(event, shift_ns), self.configuration.array.frame_id)
        if end_ns is None:
            raise InputError(f"{self._options.file}: it holds no audio")
        if self._options.loop:
            self._publish_command(Mute(False), end_ns)
            self._publish_command(Pin(0), end_ns)
        return end_ns

    def _publish_command(self, command: Command, stamp_ns: int) -> None:
        if self._commands_publisher:
            self._commands_publisher.publish(String(data=encode_command(command, stamp_ns)))

    def _read_stamped_events(self) -> Iterator[RecordedEvent]:
        """Yield the input's events, with the microphone audio stamped and split into blocks of at most 32 ms."""
        n_samples = 0
        for event in self._input.read_raw_events():
            if isinstance(event, AudioBlock):
                counted_ns = FILE_START_NS + n_samples * 1_000_000_000 // event.sample_rate
                n_samples += len(event.samples)
                yield from split_into_updates(replace(event, stamp_ns=counted_ns) if event.stamp_ns is None else event)
            elif isinstance(event, PlaybackBlock) and not self._input.bag:
                yield PlaybackBlock(_shift_stamp(event.block, FILE_START_NS))
            else:
                yield event

    def _publish_side_events(self, events: Sequence[PlaybackBlock | Orientation | Transform], shift_ns: int) -> None:
        transforms = []
        for event in events:
            if isinstance(event, Transform):
                transforms.append(event._replace(stamp_ns=event.stamp_ns + shift_ns))
            elif isinstance(event, Orientation):
                if self._joint_publisher:
                    orientation = event._replace(stamp_ns=event.stamp_ns + shift_ns)
                    self._joint_publisher.publish(
                        make_pan_joint_state(orientation, self.configuration.pan_joint, make_message)
                    )
            elif self._playback:
                self._playback.publish(_shift_stamp(event.block, shift_ns), "")
        if self._tf and (static := {transform.child: transform for transform in transforms if transform.is_static}):
            # A late subscriber gets only the last message, so it must hold all of them.
            self._static_transforms |= static
            self._tf[1].publish(make_tf_message(self._static_transforms.values(), make_message))
        if self._tf and (dynamic := [transform for transform in transforms if not transform.is_static]):
            self._tf[0].publish(make_tf_message(dynamic, make_message))


def _advance_commands(events: Iterable[RecordedEvent], lead_s: float) -> Iterator[RecordedEvent]:
    """Yield `events`, with each command moved `lead_s` seconds of audio, or MAX_LEAD_EVENTS events, earlier."""
    delayed: deque[tuple[float, RecordedEvent]] = deque()  # each with the duration of the audio up to it
    audio_s = 0.0
    for event in events:
        if isinstance(event, StampedCommand):
            yield event
            continue
        audio_s += event.duration_ns / 1e9 if isinstance(event, AudioBlock) else 0
        delayed.append((audio_s, event))
        while delayed[0][0] < audio_s - lead_s or len(delayed) > MAX_LEAD_EVENTS:
            yield delayed.popleft()[1]
    yield from (event for _, event in delayed)


def _shift_stamp(block: AudioBlock, shift_ns: int) -> AudioBlock:
    """Return `block` with `shift_ns` added to its stamp. The minimum is 1 ns, since zero means unstamped."""
    return block if block.stamp_ns is None else replace(block, stamp_ns=max(block.stamp_ns + shift_ns, 1))


def main() -> int:
    return run_node(Player)


if __name__ == "__main__":
    sys.exit(main())
