"""The `hri_bridge` node: publishes the localizer's talkers as the voices of ROS4HRI (REP-155)."""

import math
import sys
import time
from typing import NamedTuple

import numpy as np
from rclpy.duration import Duration
from rclpy.publisher import Publisher
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Bool, Header

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.messages.audio import get_codec
from doa_ros.messages.audio.audio_data import DATA
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.tf import TF_MESSAGE, TF_TOPIC, make_tf_message
from doa_ros.messages.tracks import read_tracks
from doa_ros.messages.utterances import IDENTIFIED_UTTERANCES_TOPIC, read_utterance
from doa_ros.ros.graph import UNKNOWN_NODE_NAME, find_other_publishers
from doa_ros.ros.hri_voices import ExternalVoices, HriVoice, HriVoices
from doa_ros.ros.inputs.polling import take_queued_messages
from doa_ros.ros.message_types import get_message_class, make_message
from doa_ros.ros.node import ConfiguredNode, run_node
from doa_ros.ros.outputs.diagnostics import EVENT_S, Diagnostics
from doa_ros.ros.talker_points import SPEAKING_THRESHOLD, TalkerPointResolver

VOICES_NAMESPACE = "/humans/voices"
IDS_LIST = "hri_msgs/msg/IdsList"
IDS_MATCH = "hri_msgs/msg/IdsMatch"
PERIOD_S = 0.064
REPUBLISH_INTERVAL_S = 0.5  # an unchanged list of voices is repeated for late subscribers
QUEUE_DEPTH = 200  # six seconds of updates


class _VoiceTopics(NamedTuple):
    audio: Publisher
    is_speaking: Publisher


class HriBridge(ConfiguredNode):
    def __init__(self) -> None:
        super().__init__("hri_bridge", uses=("output.audio_type", "output.slots", "head.look_distance_m"))
        _check_packages()
        slot_type = get_codec(self.configuration.output.audio_type).type_name
        if slot_type == DATA:
            raise InputError("AudioData does not name its talker: for hri_bridge, choose another output.audio_type")
        self._voices = HriVoices()
        self._topics: dict[str, _VoiceTopics] = {}  # by voice id
        self._external_voices = ExternalVoices()
        self._published_ids: list[str] = []
        self._ids_published_s = -math.inf

        self._ids_publisher = self.add_publisher(get_message_class(IDS_LIST), f"{VOICES_NAMESPACE}/tracked")
        self._tf = self.add_publisher(get_message_class(TF_MESSAGE), TF_TOPIC, QUEUE_DEPTH)
        self._points = TalkerPointResolver(self)
        self._slots = [
            self.add_subscription(get_message_class(slot_type), f"doa/separated/slot_{slot}", None, QUEUE_DEPTH)
            for slot in range(self.configuration.pipeline.output.slots)
        ]
        self._external_ids = self.add_subscription(get_message_class(IDS_LIST), "~/other_voices", None)
        self._focus_input = self.add_subscription(get_message_class(slot_type), "doa/focus/audio", None, QUEUE_DEPTH)
        self._focus_output = self.add_publisher(get_message_class(DATA), "~/focus/audio", QUEUE_DEPTH)
        self._tracks = self.add_subscription(PointCloud2, "doa/tracks", None, QUEUE_DEPTH)
        self._identified_utterances = self.add_subscription(
            get_message_class(slot_type), IDENTIFIED_UTTERANCES_TOPIC, None
        )
        self._matches = self.add_publisher(get_message_class(IDS_MATCH), "/humans/candidate_matches", QUEUE_DEPTH)
        self._diagnostics = Diagnostics(self, self._get_diagnostics)
        self.create_steady_timer(PERIOD_S, self._on_timer)

    def close(self) -> None:
        self._publish_ids([])
        self._ids_publisher.wait_for_all_acked(Duration(seconds=1))

    def _on_timer(self) -> None:
        now_s = time.monotonic()
        try:
            self._poll_inputs(now_s)
            self._relay_focus_audio()
            self._publish_matches()
        except InputError as error:
            self._diagnostics.report_warning("input", f"the localizer's results cannot be read: {error}", EVENT_S)
        voices = self._voices.get_active_voices(now_s)
        ids = [voice.id for voice in voices]
        for message in take_queued_messages(self._external_ids):
            self._external_voices.add_ids(message.ids, now_s)
        all_ids = list(dict.fromkeys(ids + self._external_voices.get_ids(now_s)))
        if all_ids != self._published_ids or now_s - self._ids_published_s > REPUBLISH_INTERVAL_S:
            self._update_publishers(ids)
            self._publish_ids(all_ids)
            self._published_ids, self._ids_published_s = all_ids, now_s
        for voice in voices:
            self._publish_voice(voice, self._topics[voice.id], now_s)

    def _poll_inputs(self, now_s: float) -> None:
        # Audio is read before the tracks but assigned after them, so that a localizer restart is detected first.
        chunks = [read_utterance(message) for slot in self._slots for message in take_queued_messages(slot)]
        transforms: dict[str, Transform] = {}
        for cloud in take_queued_messages(self._tracks):
            stamp_ns = get_header_stamp_ns(cloud.header) or 0
            self._voices.detect_restart(stamp_ns)
            for track in read_tracks(cloud):
                voice = self._voices.refresh_voice(int(track.id), now_s)
                if track.activity >= SPEAKING_THRESHOLD:
                    voice.last_speech_s = now_s
                pose = RigidTransform(
                    self._points.get_point(int(track.id), (track.x, track.y, track.z), stamp_ns), (0, 0, 0, 1)
                )
                transforms[voice.id] = Transform(cloud.header.frame_id, f"voice_{voice.id}", stamp_ns, pose, False)
        for chunk in sorted(chunks, key=lambda chunk: chunk.start_ns or 0):  # a talker may have changed slots
            self._voices.refresh_voice(chunk.id, now_s).add_audio(chunk.samples)
        if transforms:
            self._tf.publish(make_tf_message(transforms.values(), make_message))

    def _relay_focus_audio(self) -> None:
        """Convert the focus stream to AudioData, the only type that ROS4HRI's recogniser reads."""
        messages = take_queued_messages(self._focus_input)
        if messages and self._focus_output.get_subscription_count():
            _publish_samples(
                self._focus_output, np.concatenate([read_utterance(message).samples for message in messages])
            )

    def _publish_matches(self) -> None:
        """Publish the speaker of each identified utterance as a match of its voice to a person."""
        ids_match = get_message_class(IDS_MATCH)
        for utterance in map(read_utterance, take_queued_messages(self._identified_utterances)):
            for voice_id, person_id, confidence in self._voices.match_person(
                utterance.id, utterance.speaker_uid, utterance.speaker_probability
            ):
                types = {"id1_type": ids_match.VOICE, "id2_type": ids_match.PERSON}
                self._matches.publish(ids_match(id1=voice_id, id2=person_id, confidence=confidence, **types))

    def _update_publishers(self, ids: list[str]) -> None:
        """Create the publishers of new voice ids, and destroy those of ids that are no longer in `ids`."""
        for ended_id in self._topics.keys() - ids:
            for publisher in self._topics[ended_id]:
                self.destroy_publisher(publisher)
        self._topics = {voice_id: self._topics.get(voice_id) or self._create_publishers(voice_id) for voice_id in ids}

    def _create_publishers(self, voice_id: str) -> _VoiceTopics:
        audio = self.add_publisher(get_message_class(DATA), f"{VOICES_NAMESPACE}/{voice_id}/audio", QUEUE_DEPTH)
        return _VoiceTopics(audio, self.add_publisher(Bool, f"{VOICES_NAMESPACE}/{voice_id}/is_speaking"))

    def _publish_ids(self, ids: list[str]) -> None:
        self._ids_publisher.publish(
            make_message(IDS_LIST, header=Header(stamp=self.get_clock().now().to_msg()), ids=ids)
        )

    def _publish_voice(self, voice: HriVoice, topics: _VoiceTopics, now_s: float) -> None:
        samples = voice.pop_audio(topics.audio.get_subscription_count() > 0, now_s)
        if topics.is_speaking.get_subscription_count():
            topics.is_speaking.publish(Bool(data=voice.is_speaking(now_s)))
        if samples is not None:
            _publish_samples(topics.audio, samples)

    def _get_diagnostics(self) -> dict[str, object]:
        topics = [subscription.topic_name for subscription in (self._tracks, *self._slots)]
        missing_topic = next((topic for topic in topics if not self.count_publishers(topic)), "")
        advice = "start the localizer, with the same output.audio_type and output.slots"
        self._diagnostics.set_warning("setup", missing_topic and f"nothing publishes {missing_topic}: {advice}")
        nodes = ", ".join(
            name for name in find_other_publishers(self, self._ids_publisher) if UNKNOWN_NODE_NAME not in name
        )
        conflict = (
            f"{self._ids_publisher.topic_name} is also published by {nodes}, so each list deletes the other's voices: "
            f"remap that node's topic to {self._external_ids.topic_name}"
        )
        self._diagnostics.set_warning("publishers", nodes and conflict)
        return {"voices": len(self._topics)}


def _publish_samples(publisher: Publisher, samples: np.ndarray) -> None:
    """Publish `samples`, shape (n_samples,) at 16 kHz, as AudioData."""
    publisher.publish(get_codec(DATA).encode(AudioBlock(samples[:, None], RATE), "", make_message))


def _check_packages() -> None:
    """Raise InputError if a required message package is missing or is the wrong one."""
    sources = {
        IDS_LIST: "ros-$ROS_DISTRO-hri-msgs, or build ros4hri/hri_msgs",
        IDS_MATCH: "ros-$ROS_DISTRO-hri-msgs, or build ros4hri/hri_msgs",
        DATA: "ros-$ROS_DISTRO-audio-common-msgs",
        TF_MESSAGE: "ros-$ROS_DISTRO-tf2-msgs",
    }
    for type_name, source in sources.items():
        try:
            get_message_class(type_name)
        except InputError:
            raise InputError(f"hri_bridge needs {type_name}: install {source}, and source it") from None
    if "data" not in get_message_class(DATA).get_fields_and_field_types():
        raise InputError(
            "hri_bridge needs the audio_common_msgs of ros-drivers/audio_common, and mgonzs13's is sourced"
        )


def main() -> int:
    return run_node(HriBridge)


if __name__ == "__main__":
    sys.exit(main())
