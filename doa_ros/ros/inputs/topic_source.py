"""Audio from a topic, whose type and reliability are found from the graph."""

import math
import time
from collections.abc import Callable
from itertools import islice

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio import CODECS
from doa_ros.messages.audio.decoder import Decoder
from doa_ros.messages.topics import is_microphone_candidate
from doa_ros.ros.inputs.polling import PolledSubscription, take_queued_messages
from doa_ros.ros.message_types import get_message_class
from doa_ros.ros.node import ConfiguredNode

QUEUE_DEPTH = 1000  # the AudioQueue decides what is shed, and counts it; the middleware would drop silently
MESSAGE_TIMEOUT_S = 0.3  # without a message: its publisher may have come back with another type or reliability


class TopicSource:
    """Subscribes to an audio topic. `on_error` receives the InputError of each message that cannot be decoded.

    The subscription is reliable if every publisher is, since a best-effort one loses most large messages, and always
    with `must_be_reliable`. `search_period_s` is the interval between graph queries while there is no publisher.
    """

    def __init__(
        self,
        node: ConfiguredNode,
        topic: str,
        decoder_class: type[Decoder],
        on_error: Callable[[InputError], None],
        must_be_reliable: bool = False,
        search_period_s: float = 0.0,
    ):
        self.name = node.resolve_topic_name(topic)
        self.fault = ""  # why its publishers cannot be subscribed to
        self._node, self._topic, self._decoder_class, self._on_error = node, topic, decoder_class, on_error
        self._must_be_reliable, self._search_period_s = must_be_reliable, search_period_s
        self._next_search_time = -math.inf
        self._reader: tuple[PolledSubscription, Decoder] | None = None
        self._info_subscription: Subscription | None = None

    @property
    def problem(self) -> str:
        """The likely cause, for use while no audio arrives."""
        if not self._node.count_publishers(self.name):
            return f"nothing publishes {self.name}{self._describe_alternatives()}"
        return self.fault or f"{self.name} has a publisher, but no usable audio comes from it"

    def read(self) -> list[tuple[AudioBlock, float]]:
        """The blocks received since the last call, with their arrivals on time.monotonic(). Call it regularly."""
        now = time.monotonic()
        if self._reader and (messages := self._reader[0].take_messages()):
            self._next_search_time = now + MESSAGE_TIMEOUT_S
            return self._decode_messages(messages, self._reader[1], now)
        if now >= self._next_search_time:
            self._search_publishers()
            self._next_search_time = now + (MESSAGE_TIMEOUT_S if self._reader or self.fault else self._search_period_s)
        return []

    def close(self) -> None:
        for subscription in filter(None, (self._reader and self._reader[0].subscription, self._info_subscription)):
            self._node.destroy_subscription(subscription)
        self._reader = self._info_subscription = None

    def _decode_messages(
        self, messages: list[tuple[object, float]], decoder: Decoder, now: float
    ) -> list[tuple[AudioBlock, float]]:
        blocks, now_ns = [], self._node.now_ns()
        infos = take_queued_messages(self._info_subscription) if self._info_subscription else []
        arrivals_ns = [now_ns - round(max(now - arrival, 0) * 1e9) for _, arrival in messages]
        for index, (message, arrival) in enumerate(messages):
            try:
                while infos:
                    decoder.update_format(infos.pop(0))
                block = decoder.decode(message, arrivals_ns[index], islice(arrivals_ns, index + 1, None))
                blocks.append((block, arrival))
            except InputError as error:
                self._on_error(error)
        return blocks

    def _search_publishers(self) -> None:
        self.fault = ""
        if not self._node.count_publishers(self.name):  # far cheaper than get_publishers_info_by_topic
            return
        publishers = self._node.get_publishers_info_by_topic(self.name)
        types = sorted({publisher.topic_type for publisher in publishers}, key=lambda name: name not in CODECS)
        best_effort = [p.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for p in publishers]
        if not publishers:
            return
        if self._must_be_reliable and all(best_effort):
            self.fault = f"{self.name} is published best-effort: set input.reliable to false"
            return
        is_reliable = self._must_be_reliable or not any(best_effort)
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        if self._reader:
            polled_subscription, decoder = self._reader
            if (
                decoder.codec.type_name in types
                and polled_subscription.subscription.qos_profile.reliability == reliability
            ):
                return
            self.close()
        try:
            self._create_subscription(types[0], QoSProfile(depth=QUEUE_DEPTH, reliability=reliability))
        except InputError as error:
            self.fault = f"{self.name}: {error}"

    def _create_subscription(self, type_name: str, qos: QoSProfile) -> None:
        decoder = self._decoder_class(type_name, self._node.configuration)
        audio_class = get_message_class(type_name)
        if decoder.codec.info_type:
            topic = decoder.get_info_topic(self.name, dict(self._node.get_topic_names_and_types()))
            info_qos = qos if self._must_be_reliable else QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
            self._info_subscription = self._node.add_subscription(
                get_message_class(decoder.codec.info_type), topic, None, info_qos
            )
        self._reader = PolledSubscription(self._node.add_subscription(audio_class, self._topic, None, qos)), decoder

    def _describe_alternatives(self) -> str:
        topics = self._node.get_topic_names_and_types()
        others = [name for name, types in topics if types[0] in CODECS and name != self.name]
        others = list(filter(is_microphone_candidate, others))
        return f" (to use {' or '.join(others[:4])}, set audio_topic:= or remap audio)" if others else ""
