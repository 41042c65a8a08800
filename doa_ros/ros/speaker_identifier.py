"""The `speaker_identifier` node: republishes the localizer's utterances with the id of the person who spoke."""

import re
import sys
import time
from typing import Any

from rclpy.subscription import Subscription
from std_msgs.msg import String
from std_srvs.srv import Trigger

from doa_ros.core.errors import InputError
from doa_ros.messages.audio import get_codec
from doa_ros.messages.audio.audio_data import DATA
from doa_ros.messages.utterances import add_speaker, read_utterance
from doa_ros.ros.message_types import get_message_class
from doa_ros.ros.node import ConfiguredNode, run_node
from doa_ros.ros.outputs.diagnostics import EVENT_S, Diagnostics
from doa_ros.ros.outputs.topics import UTTERANCE_QUEUE_DEPTH
from doa_ros.speakers.identifier import Identity, SpeakerIdentifier
from doa_ros.speakers.model import load_encoder

INPUT_TOPIC = "doa/utterances"
PERIOD_S = 0.25


class SpeakerIdentifierNode(ConfiguredNode):
    """Without the model, it reports how to install it and passes each utterance on with speaker 0."""

    def __init__(self) -> None:
        super().__init__("speaker_identifier", uses=("output.audio_type", "speakers."))
        type_name = get_codec(self.configuration.output.audio_type).type_name
        if type_name == DATA:
            raise InputError(
                "AudioData cannot carry a speaker: for speaker_identifier, choose another output.audio_type"
            )
        self._message_class = get_message_class(type_name)
        self._diagnostics = Diagnostics(self, self._get_diagnostics)
        self._identifier = self._create_identifier()
        self._utterance_count = self._unknown_count = 0
        self._capture_offset_ns: int | None = None  # the utterances' clock minus the monotonic clock
        self._subscription: Subscription | None = None
        self._publisher = self.add_publisher(self._message_class, "~/identified_utterances", UTTERANCE_QUEUE_DEPTH)
        self.add_subscription(String, "~/store_voice", self._handle_store_voice)
        self.create_service(Trigger, "~/reset", self._handle_reset)
        self.create_steady_timer(PERIOD_S, self._on_timer)

    def _create_identifier(self) -> SpeakerIdentifier | None:
        try:
            encoder = load_encoder(self.configuration.speakers.model_directory)
        except InputError as error:
            self._diagnostics.report_error("model", f"{error}, and restart this node. Until then, every speaker is 0")
            return None
        return SpeakerIdentifier(encoder, self.configuration.speakers)

    def _on_timer(self) -> None:
        """Expire voices, and subscribe only while the output has a subscriber: utterances cost the localizer CPU."""
        if self._identifier and self._capture_offset_ns is not None:
            self._identifier.forget_expired_voices(time.monotonic_ns() + self._capture_offset_ns)
        has_subscribers = self._publisher.get_subscription_count() > 0
        if has_subscribers and not self._subscription:
            self._subscription = self.add_subscription(
                self._message_class, INPUT_TOPIC, self._handle_utterance, UTTERANCE_QUEUE_DEPTH
            )
        elif self._subscription and not has_subscribers:
            self.destroy_subscription(self._subscription)
            self._subscription = None

    def _handle_utterance(self, message: Any) -> None:
        try:
            utterance = read_utterance(message)
        except InputError as error:
            self._diagnostics.report_warning("input", f"a message on {INPUT_TOPIC} is dropped: {error}", EVENT_S)
            return
        start_ns = utterance.start_ns or 0  # a zero stamp, as at the start of a file, is read as None
        self._capture_offset_ns = (utterance.end_ns or start_ns) - time.monotonic_ns()
        identity = Identity()
        if self._identifier:
            identity = self._identifier.identify_samples(utterance.samples, utterance.id, start_ns)
        self._utterance_count += 1
        self._unknown_count += not identity.speaker
        add_speaker(message, *identity)
        self._publisher.publish(message)

    def _handle_store_voice(self, message: String) -> None:
        try:
            if not (request := re.fullmatch(r"([0-9]{1,10}) (.+)", message.data)):
                raise InputError(
                    f"~/store_voice got {message.data[:80]!r}: send a speaker id and a name, as in '2 Ada'"
                )
            if not self._identifier:
                raise InputError("cannot store a voice without the speaker model")
            self._identifier.store_voice(int(request[1]), request[2])
        except (InputError, OSError) as error:
            self._diagnostics.report_warning("store_voice", str(error), EVENT_S)
        else:
            self.get_logger().info(f"speaker {request[1]} is stored in {self.configuration.speakers.voices_file}")

    def _handle_reset(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success, response.message = True, "all unnamed voices are forgotten"
        try:
            if self._identifier:
                self._identifier.reset()
        except InputError as error:
            response.success, response.message = False, f"all voices are forgotten, and none was loaded: {error}"
        return response

    def _get_diagnostics(self) -> dict[str, object]:
        publishers = self.get_publishers_info_by_topic(self.resolve_topic_name(INPUT_TOPIC))
        type_name = get_codec(self.configuration.output.audio_type).type_name
        problem = (
            f"nothing publishes {type_name} on {INPUT_TOPIC}: start the localizer, with the same output.audio_type"
        )
        self._diagnostics.set_warning(
            "setup", "" if any(info.topic_type == type_name for info in publishers) else problem
        )
        return {
            "voices": self._identifier.speaker_count if self._identifier else 0,
            "utterances": self._utterance_count,
            "unknown": self._unknown_count,
        }


def main() -> int:
    return run_node(SpeakerIdentifierNode)


if __name__ == "__main__":
    sys.exit(main())
