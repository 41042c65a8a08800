"""Publish AudioBlocks as any supported message type."""

import math
import time
from collections.abc import Mapping

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio import get_codec
from doa_ros.ros.message_types import get_message_class, make_message
from doa_ros.ros.node import ConfiguredNode

QUEUE_DEPTH = 200  # enough for a catch-up burst, or for a subscriber that stalls for six seconds
INFO_INTERVAL_S = 1.0


class AudioPublisher:
    """Publishes audio on `topic`. For a type without format fields, it also publishes AudioInfo on `<topic>_info`."""

    def __init__(self, node: ConfiguredNode, topic: str, type_name: str, depth: int = QUEUE_DEPTH):
        self._codec = get_codec(type_name)
        self.publisher = node.add_publisher(get_message_class(self._codec.type_name), topic, depth)
        info_type = self._codec.info_type
        self._info_publisher = node.add_publisher(get_message_class(info_type), f"{topic}_info") if info_type else None
        self._info_published_s = -math.inf
        if self._info_publisher and "coding_format" not in get_message_class(info_type).get_fields_and_field_types():
            raise InputError(f"the installed audio_common_msgs has an incompatible {type_name}: use its AudioStamped")

    @property
    def has_subscribers(self) -> bool:
        return self.publisher.get_subscription_count() > 0

    def publish(self, block: AudioBlock, frame_id: str, metadata: Mapping[str, str] | None = None) -> None:
        """Publish `block`. `metadata` is included only if the message type has a field for it."""
        if self._info_publisher and time.monotonic() - self._info_published_s > INFO_INTERVAL_S:
            self._info_published_s = time.monotonic()
            self._info_publisher.publish(self._codec.encode_info(block, make_message))
        message = self._codec.encode(block, frame_id, make_message)
        if metadata:
            self._codec.add_metadata(message, metadata)
        self.publisher.publish(message)
