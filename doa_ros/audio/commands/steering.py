"""Read a bag's `~/listen` and `~/people`, and transform them into the array's frame with its TF."""

from doa_ros.audio.commands.localizer_topics import LocalizerTopics
from doa_ros.core.stream.commands import Command
from doa_ros.messages.steering import LISTEN_TOPIC, PEOPLE_TOPIC, SteeringDecoder
from doa_ros.messages.tf import read_transforms


class SteeringReader:
    """Makes its own pass over the bag. `tf_topics` are the topics of dynamic and static TF; either may be empty.

    The first message that gives no command is described in `topics.notes`.
    """

    def __init__(self, topics: LocalizerTopics, array_frame: str, tf_topics: tuple[str, str]):
        self._notes, (self._tf_topic, static_topic) = topics.notes, tf_topics
        self._decoders = {
            topic: SteeringDecoder(name, array_frame)
            for name in (LISTEN_TOPIC, PEOPLE_TOPIC)
            if (topic := topics.get_topic(name))
        }
        for _, time_ns, message in topics.bag.read_messages([static_topic] if self._decoders else []):
            self._add_transforms(message, True, time_ns)
        self._messages = topics.bag.read_messages([*self._decoders, self._tf_topic] if self._decoders else [])
        self._next_message = next(self._messages, None)

    def pop_commands(self, end_ns: int, clock_offset_ns: int) -> list[tuple[int, Command]]:
        """Return (recording time, command) up to the recording time `end_ns`.

        `clock_offset_ns` is added to a recording time to give the time on the clock of the stamps.
        """
        commands = []
        while self._next_message and self._next_message[1] <= end_ns:
            (topic, time_ns, message), self._next_message = self._next_message, next(self._messages, None)
            if topic == self._tf_topic:
                self._add_transforms(message, False, time_ns)
            else:
                self._decoders[topic].add_message(message, time_ns + clock_offset_ns)
            for decoder_topic, decoder in self._decoders.items():
                if command := decoder.pop_command(time_ns + clock_offset_ns):
                    commands.append((time_ns, command))
                elif decoder.problem:
                    self._notes.setdefault(decoder_topic, decoder.problem.replace("the last message", "a message"))
        return commands

    def _add_transforms(self, message: object, is_static: bool, time_ns: int) -> None:
        for transform in read_transforms(message, is_static, time_ns):
            for decoder in self._decoders.values():
                decoder.add_transform(transform)
