"""Read a localizer's commands from a bag, and give each the capture time at which the node applied it."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from heapq import merge
from operator import itemgetter

from doa_ros.audio.command_scheduler import MAX_LATENCY_NS, CommandScheduler
from doa_ros.audio.commands.localizer_topics import MUTE_TOPIC, PIN_TOPIC, LocalizerTopics
from doa_ros.audio.commands.steering import SteeringReader
from doa_ros.audio.events import StampedCommand
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.commands import Command, Mute, Pin
from doa_ros.messages.commands import COMMANDS_TOPIC, decode_command

MAX_DISCOVERY_NS = 5_000_000_000  # a recorder receives a latched message up to this long after it starts
MAX_LOG_DELAY_NS = 10_000_000_000  # between recording an audio block and a stamped command that applies to it

TimedCommand = tuple[int, Command]  # with its recording time in ns


class CommandLogReader:
    """Reads `~/commands`, on which the node lists every command, and every change of mute, with its capture time."""

    def __init__(self, topics: LocalizerTopics):
        topic = topics.get_topic(COMMANDS_TOPIC)
        try:
            self._entries = deque(
                (time_ns, StampedCommand(*decode_command(message.data)))
                for _, time_ns, message in topics.bag.read_messages([topic])
            )
        except InputError as error:
            raise InputError(f"{topics.bag.path}, topic {topic}: {error}") from None
        # A recorder that starts late receives only the latest commands, which may not include the mute in force.
        first_mute = next((entry.command for _, entry in self._entries if isinstance(entry.command, Mute)), None)
        if first_mute == Mute(False) or (not first_mute and _starts_muted(topics)):
            self._entries.appendleft((0, StampedCommand(Mute(True), 0)))

    def pop_commands(self, block: AudioBlock, time_ns: int) -> list[StampedCommand]:
        """Return the commands to submit before the stamped `block`, which was recorded at `time_ns`."""
        commands, end_ns = [], (block.stamp_ns or 0) + block.duration_ns
        while self._entries:
            command_time_ns, entry = self._entries[0]
            # Stamps alone do not order the two topics, since they can jump back.
            if command_time_ns > time_ns + (MAX_LOG_DELAY_NS if entry.stamp_ns < end_ns else 0):
                break
            commands.append(self._entries.popleft()[1])
        return commands


class InputTopicReader:
    """Reads the node's input topics, and takes each message's recording time for the time of its receipt."""

    def __init__(self, topics: LocalizerTopics, configuration: Configuration, tf_topics: tuple[str, str]):
        self._steering = SteeringReader(topics, configuration.array.frame_id, tf_topics)
        mutes = _apply_mute_timeout(_read_mutes(topics), configuration.mute_timeout_s)
        pins = (
            (time_ns, Pin(message.data))
            for _, time_ns, message in topics.bag.read_messages([topics.get_topic(PIN_TOPIC)])
        )
        self._entries = deque[TimedCommand](merge(pins, mutes, key=itemgetter(0)))
        self._scheduler, self._start_time_ns = CommandScheduler(), topics.bag.start_time_ns

    def pop_commands(self, block: AudioBlock, time_ns: int) -> list[StampedCommand]:
        """Return the commands to submit before the stamped `block`, which was recorded at `time_ns`."""
        commands, due_entries = [], []
        while self._entries and self._entries[0][0] <= time_ns:
            due_entries.append(self._entries.popleft())
        offset_ns = (block.stamp_ns or 0) + block.duration_ns - time_ns
        steering_entries = self._steering.pop_commands(time_ns, offset_ns if abs(offset_ns) > MAX_LATENCY_NS else 0)
        for command_time_ns, command in merge(due_entries, steering_entries, key=itemgetter(0)):
            if command_time_ns < self._start_time_ns:
                commands.append(StampedCommand(command, block.stamp_ns or 0))
            else:
                self._scheduler.add_command(command, command_time_ns)
        return commands + [StampedCommand(*entry) for entry in self._scheduler.pop_commands(block, time_ns)]


def create_command_reader(
    topics: LocalizerTopics, configuration: Configuration, tf_topics: tuple[str, str]
) -> CommandLogReader | InputTopicReader:
    """Return a reader for one pass over the bag. `~/commands` is preferred, since it is exact and complete."""
    if topics.get_topic(COMMANDS_TOPIC):
        return CommandLogReader(topics)
    return InputTopicReader(topics, configuration, tf_topics)


def _starts_muted(topics: LocalizerTopics) -> bool:
    return any(time_ns < topics.bag.start_time_ns for time_ns, _ in _read_mutes(topics))


def _read_mutes(topics: LocalizerTopics) -> list[TimedCommand]:
    """Return the requests to mute and unmute. A mute that was already in force has a time before the bag's start."""
    bag, topic = topics.bag, topics.get_topic(MUTE_TOPIC)
    mutes: list[TimedCommand] = [(time_ns, Mute(message.data)) for _, time_ns, message in bag.read_messages([topic])]
    first_ns, previous_ns = mutes[0][0] if mutes else math.inf, bag.start_time_ns - 1
    if mutes and mutes[0][1] == Mute(True) and bag.is_latched(topic) and first_ns < previous_ns + MAX_DISCOVERY_NS:
        return [(previous_ns, Mute(True)), *mutes]
    # Until the first message, the diagnostics show a mute that began earlier, or whose topic was not recorded.
    inferred: list[TimedCommand] = []
    for status in topics.read_statuses():
        if status.time_ns >= first_ns:
            break
        is_muted = status.values.get("muted") == "True"
        inferred.append((previous_ns if is_muted else status.time_ns, Mute(is_muted)))
        previous_ns = status.time_ns
    return inferred + mutes


def _apply_mute_timeout(mutes: Iterable[TimedCommand], timeout_s: float) -> Iterator[TimedCommand]:
    """Yield the changes of the mute state, which also ends `timeout_s` after the last request. 0 is no timeout."""
    expiry_ns: float | None = None  # None while not muted
    for time_ns, mute in mutes:
        if expiry_ns is not None and expiry_ns < time_ns:
            yield round(expiry_ns), Mute(False)
            expiry_ns = None
        if mute != Mute(expiry_ns is not None):
            yield time_ns, mute
        expiry_ns = time_ns + (round(timeout_s * 1e9) or math.inf) if mute == Mute(True) else None
    if expiry_ns is not None and expiry_ns < math.inf:
        yield round(expiry_ns), Mute(False)
