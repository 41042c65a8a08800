"""Read microphone audio, playback, ego-motion and commands from a bag, with the same decoders as the node."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from doa_ros.audio.bag_reader import BagReader
from doa_ros.audio.commands.localizer_topics import LocalizerTopics
from doa_ros.audio.commands.reader import create_command_reader
from doa_ros.audio.events import PlaybackBlock, RecordedEvent
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.timeline import JITTER_NS
from doa_ros.messages.audio import CODECS
from doa_ros.messages.audio.decoder import Decoder, PlaybackDecoder
from doa_ros.messages.joint_state import read_pan_orientation
from doa_ros.messages.tf import STATIC_TF_TOPIC, TF_MESSAGE, TF_TOPIC, read_transforms
from doa_ros.messages.topics import PLAYBACK_TOPIC, is_microphone_candidate

JOINT_STATE = "sensor_msgs/msg/JointState"

EventDecoder = Callable[[Any, int], list[Any]]  # (message, recording time in ns) -> events


def find_input_topics(bag: BagReader) -> list[str]:
    """Return the bag's audio topics, except the playback topic and the localizer's own outputs."""
    return list(filter(is_microphone_candidate, bag.get_topics_of_type(*CODECS)))


class BagAudio:
    """The audio source for a bag.

    `topic` selects the microphone topic, and may be empty if there is only one. `playback` is the topic of the
    loudspeaker signal: empty to search for a topic named `playback`, or None to ignore playback.
    `localizer` is the node whose commands are read: empty to search for it, or None to ignore commands.
    """

    def __init__(
        self,
        path: Path,
        configuration: Configuration,
        topic: str = "",
        playback: str | None = "",
        localizer: str | None = "",
    ):
        self.bag, self._configuration = BagReader(path), configuration
        self.duration_s = self.bag.duration_s
        self.notes: list[str] = []
        audio_topics = self.bag.get_topics_of_type(*CODECS)
        if playback:
            playback = self.bag.select_topic(playback, audio_topics, "audio", "--playback")
        candidates = [name for name in (audio_topics if topic else find_input_topics(self.bag)) if name != playback]
        self.topic = self.bag.select_topic(topic, candidates, "audio", "--topic")
        if playback == "" and (found := self._find_nearest_topic(audio_topics, PLAYBACK_TOPIC)) != self.topic:
            playback = found
        self.playback_topic = playback or ""
        tf_topics = self.bag.get_topics_of_type(TF_MESSAGE)
        self._tf_topic, self._static_topic = (
            self._find_nearest_topic(tf_topics, name) for name in (TF_TOPIC, STATIC_TF_TOPIC)
        )
        self.has_tf = bool(self._tf_topic or self._static_topic)
        self.localizer = None if localizer is None else LocalizerTopics(self.bag, self.topic, localizer)

    def read_playback_blocks(self) -> Iterator[AudioBlock]:
        """Yield the playback audio, stamped. An unstamped block starts at its arrival or at the previous block's end,
        whichever is later.
        """
        now_ns = end_ns = self.start_ns
        for event in self.read_raw_events("", True, False):
            if isinstance(event, AudioBlock):
                now_ns = (event.stamp_ns or 0) + event.duration_ns
            elif isinstance(event, PlaybackBlock):
                stamp_ns = event.block.stamp_ns or max(now_ns, end_ns)
                end_ns = stamp_ns + event.block.duration_ns
                yield replace(event.block, stamp_ns=stamp_ns)

    def read_raw_events(self, joint: str, playback: bool, tf: bool) -> Iterator[RecordedEvent]:
        """Yield microphone blocks in recording order, interleaved with the commands and the requested other events.

        `joint` is the pan joint whose orientations are included; empty for none. `playback` and `tf` include the
        playback blocks and the transforms. Static transforms come first, regardless of their recording time.
        """
        microphone_decoder = self._create_decoder(self.topic, Decoder)
        decoders: dict[str, EventDecoder] = {self.topic: lambda *message: [microphone_decoder.decode(*message)]}
        if joint:
            decoders[self.find_joint_topic(joint)] = lambda message, time_ns: [
                read_pan_orientation(message, joint, time_ns)
            ]
        if playback and self.playback_topic:
            decoders[self.playback_topic] = self._create_playback_decoder()
        if tf:
            decoders[self._tf_topic] = lambda message, time_ns: read_transforms(message, False, time_ns)
            for _, time_ns, message in self.bag.read_messages([self._static_topic]):
                yield from read_transforms(message, True, time_ns)
        start_ns, is_first = self.start_ns, True
        tf_topics = self._tf_topic, self._static_topic
        commands = self.localizer and create_command_reader(self.localizer, self._configuration, tf_topics)
        for topic, time_ns, message in self.bag.read_messages(decoders):
            try:
                events = decoders[topic](message, time_ns)
            except InputError as error:
                raise self._add_error_context(topic, error) from None
            if is_first and topic == self.topic:
                is_first, events = False, [replace(events[0], stamp_ns=start_ns)]
            if commands and topic == self.topic:
                yield from commands.pop_commands(events[0], time_ns)
            yield from (event for event in events if event is not None)

    @cached_property
    def start_ns(self) -> int:
        """The capture time of the first sample, in ns.

        A zero stamp means unstamped, so such a block is stamped from its arrival time. If the second block's stamp
        equals the first block's duration, the stream's clock does start at zero, and the result is 0.
        """
        decoder = self._create_decoder(self.topic, Decoder)
        messages = list(islice(self.bag.read_messages([self.topic]), 2))
        if not messages:
            raise InputError(f"{self.bag.path}: the messages of {self.topic} are missing from it: copy it again")
        try:
            first, *others = (decoder.decode(message, time_ns) for _, time_ns, message in messages)
        except InputError as error:
            raise self._add_error_context(self.topic, error) from None
        if others and abs((others[0].stamp_ns or 0) - first.duration_ns) < JITTER_NS:
            return 0
        return first.stamp_ns or 0

    def _create_playback_decoder(self) -> EventDecoder:
        """Return a decoder that records the first playback error in `notes` instead of raising it."""
        decoder = self._create_decoder(self.playback_topic, PlaybackDecoder)

        def decode_playback(message: Any, time_ns: int) -> list[PlaybackBlock]:
            try:
                return [PlaybackBlock(decoder.decode(message, time_ns))]
            except InputError as error:
                if not self.notes:
                    self.notes.append(f"topic {self.playback_topic}: {error}")
                return []

        return decode_playback

    def _add_error_context(self, topic: str, error: InputError) -> InputError:
        return InputError(f"{self.bag.path}, topic {topic}: {error}")

    def _find_nearest_topic(self, topics: list[str], name: str) -> str:
        """Return the topic `name` in the innermost namespace that contains the microphone topic.

        If no such namespace has one, return the only topic of that name, or '' if there are none or several.
        """
        topic_by_namespace = {
            topic.rpartition("/")[0]: topic for topic in topics if f"/{topic}".endswith(f"/{name.lstrip('/')}")
        }
        enclosing = [namespace for namespace in topic_by_namespace if self.topic.startswith(f"{namespace}/")]
        if enclosing:
            return topic_by_namespace[max(enclosing, key=len)]
        return next(iter(topic_by_namespace.values())) if len(topic_by_namespace) == 1 else ""

    def _create_decoder(self, topic: str, decoder_class: type[Decoder]) -> Decoder:
        decoder = decoder_class(self.bag.topics[topic], self._configuration)
        info_topics = self.bag.get_topics_of_type(decoder.codec.info_type)
        # AudioInfo can be recorded seconds after the first audio, so it is read before any audio is decoded.
        if (info_topic_name := decoder.get_info_topic(topic, info_topics)) in info_topics:
            for _, _, info in islice(self.bag.read_messages([info_topic_name], decoder.codec.definitions), 1):
                decoder.update_format(info)
        return decoder

    def find_joint_topic(self, joint: str) -> str:
        """Return the first JointState topic that contains `joint`. Raise InputError if there is none."""
        other_joints: set[str] = set()
        for topic, _, message in self.bag.read_messages(self.bag.get_topics_of_type(JOINT_STATE)):
            if joint in message.name:
                return topic
            other_joints.update(message.name)
        advice = f"name one of {', '.join(sorted(other_joints))}" if other_joints else "record joint_states"
        raise InputError(f"{self.bag.path}: no states of pan_joint '{joint}': {advice}, or empty it (--set pan_joint=)")
