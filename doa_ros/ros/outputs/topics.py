"""The localizer's result publishers. Messages are built only for topics that have subscribers."""

from collections.abc import Iterable, Sequence

import numpy as np
from geometry_msgs.msg import PoseArray, PoseStamped, PoseWithCovarianceStamped
from rclpy.publisher import Publisher
from sensor_msgs.msg import LaserScan, PointCloud2
from std_msgs.msg import UInt32
from visualization_msgs.msg import MarkerArray

from doa_ros.core.results import Update, Utterance, Voice
from doa_ros.core.stream.block import RATE, UPDATE_S, AudioBlock
from doa_ros.messages.utterances import get_sound_frame_id, get_utterance_metadata, get_voice_frame_id
from doa_ros.ros.node import ConfiguredNode
from doa_ros.ros.outputs.audio_publisher import AudioPublisher
from doa_ros.ros.outputs.markers import make_markers
from doa_ros.ros.outputs.navigation_goal import NavigationGoalFilter
from doa_ros.ros.outputs.result_messages import ResultMessages

QUEUE_DEPTH = 100  # a long input message, or a fast bag, gives a burst of updates
UTTERANCE_QUEUE_DEPTH = 20  # each may be 2 MB
MARKER_INTERVAL_UPDATES = 3  # about 10 Hz, since markers are slow to build


class ResultPublishers:
    """Publishes Updates. Call `count_subscribers` before each batch of updates."""

    def __init__(self, node: ConfiguredNode):
        self._node, configuration = node, node.configuration
        self._messages = ResultMessages(configuration.array.frame_id, configuration.fixed_frame.lstrip("/"))
        self._directions = node.add_publisher(PoseArray, "~/directions", QUEUE_DEPTH)
        self._tracks = node.add_publisher(PointCloud2, "~/tracks", QUEUE_DEPTH)
        self._sounds = node.add_publisher(PointCloud2, "~/sounds", QUEUE_DEPTH)
        self._positions = node.add_publisher(PointCloud2, "~/positions", QUEUE_DEPTH)
        self._psi = node.add_publisher(LaserScan, "~/psi", QUEUE_DEPTH)
        self._markers = node.add_publisher(MarkerArray, "~/markers")
        self._barge_in = node.add_publisher(UInt32, "~/barge_in")
        self._focus_direction = node.add_publisher(PoseStamped, "~/focus/direction", QUEUE_DEPTH)
        self._focus_position = node.add_publisher(PoseWithCovarianceStamped, "~/focus/position", QUEUE_DEPTH)
        self._focus_goal = node.add_publisher(PoseStamped, "~/focus/goal")
        self._focus_person = node.add_publisher(PoseStamped, "~/focus/person", QUEUE_DEPTH)
        self._goal_filter = NavigationGoalFilter()
        audio_type, n_slots = configuration.output.audio_type, configuration.pipeline.output.slots
        self._focus_audio = AudioPublisher(node, "~/focus/audio", audio_type)
        self._slots = [AudioPublisher(node, f"~/separated/slot_{slot}", audio_type) for slot in range(n_slots)]
        self._utterances = AudioPublisher(node, "~/utterances", audio_type, UTTERANCE_QUEUE_DEPTH)
        self._sound_events = AudioPublisher(node, "~/sound_events", audio_type, UTTERANCE_QUEUE_DEPTH)
        self._voice_publishers = {audio.publisher for audio in (self._focus_audio, *self._slots)}
        self._optional_publishers = [
            self._directions,
            self._tracks,
            self._sounds,
            self._psi,
            self._markers,
            self._focus_direction,
        ]
        self._optional_publishers += [*self._voice_publishers, self._utterances.publisher, self._sound_events.publisher]
        self._optional_publishers += (
            [self._positions, self._focus_position, self._focus_goal] if configuration.fixed_frame else []
        )
        self._subscribed: set[Publisher] = set()

    def count_subscribers(self) -> None:
        """Refresh the cached set of topics that have subscribers."""
        self._subscribed = {publisher for publisher in self._optional_publishers if publisher.get_subscription_count()}

    @property
    def wants_psi(self) -> bool:
        return self._psi in self._subscribed

    @property
    def wants_voices(self) -> bool:
        return not self._subscribed.isdisjoint(self._voice_publishers)

    @property
    def wants_utterances(self) -> bool:
        return self._utterances.publisher in self._subscribed

    @property
    def wants_sound_events(self) -> bool:
        return self._sound_events.publisher in self._subscribed

    def publish(self, update: Update, azimuths: np.ndarray, array_xy: Sequence[float] | None) -> None:
        """Publish `update` on every topic that has subscribers.

        `azimuths` (rad), shape (n_directions,), is the grid of `update.psi`. `array_xy` is the array's position in the
        fixed frame in m, or None if it is unknown.
        """
        messages, subscribed, focus = self._messages, self._subscribed, update.focus
        messages.set_stamp(update.stamp_ns)
        if update.barge_in:
            self._barge_in.publish(UInt32(data=update.barge_in))
        if self._directions in subscribed:
            self._directions.publish(messages.fill_directions(update.tracks))
        if self._tracks in subscribed:
            self._tracks.publish(messages.fill_tracks(update.tracks))
        if self._sounds in subscribed:
            self._sounds.publish(messages.fill_tracks(update.sounds))
        if self._positions in subscribed:
            self._positions.publish(messages.fill_positions(update.tracks if array_xy else (), array_xy or ()))
        if focus and self._focus_direction in subscribed:
            self._focus_direction.publish(messages.fill_direction(focus))
        if update.focus_person and self._focus_person.get_subscription_count():
            self._focus_person.publish(messages.make_person(update.focus_person))
        if focus and focus.position and array_xy and self._focus_position in subscribed:
            self._focus_position.publish(messages.fill_focus_position(focus.position, array_xy))
        # Without a subscriber the filter gets no focus, so that the first subscriber gets a goal at once.
        goal_focus = focus if self._focus_goal in subscribed else None
        standoff_m = self._node.configuration.goal_standoff_m
        if goal := self._goal_filter.update_goal(goal_focus, array_xy, standoff_m, update.time):
            self._focus_goal.publish(messages.make_navigation_goal(goal))
        if update.psi is not None:
            self._psi.publish(messages.fill_scan(azimuths, update.psi))
        self.publish_audio(update.voices, update.focus_audio, update.utterances)
        self.publish_sound_events(update.sound_events)
        if self._markers in subscribed and round(update.time / UPDATE_S) % MARKER_INTERVAL_UPDATES == 0:
            self._markers.publish(make_markers(update, messages.header, messages.fixed_header, array_xy))

    def publish_audio(self, voices: Iterable[Voice], focus: Iterable[Voice], utterances: Iterable[Utterance]) -> None:
        """Publish the separated `voices` on their slots' topics, the `focus` audio, and the `utterances`."""
        for voice in focus:
            self._publish_voice(voice, self._focus_audio)
        for voice in voices:
            if voice.slot >= 0:
                self._publish_voice(voice, self._slots[voice.slot])
        for utterance in utterances:
            self._publish_voice(utterance, self._utterances, get_utterance_metadata(utterance))

    def publish_sound_events(self, events: Iterable[Utterance]) -> None:
        for event in events:
            block = AudioBlock(event.samples[:, None], RATE, event.stamp_ns)
            self._sound_events.publish(block, get_sound_frame_id(event.track_id), get_utterance_metadata(event))

    def _publish_voice(
        self, voice: Voice | Utterance, audio: AudioPublisher, metadata: dict[str, str] | None = None
    ) -> None:
        if audio.publisher in self._subscribed:
            audio.publish(
                AudioBlock(voice.samples[:, None], RATE, voice.stamp_ns), get_voice_frame_id(voice.track_id), metadata
            )
