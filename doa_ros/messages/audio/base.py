"""The interface of an audio message codec, and helpers for std_msgs/Header."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.stream.block import AudioBlock

# make_message(type_name, **fields) builds a message. All fields are passed, with numeric arrays as numpy arrays.
MessageFactory = Callable[..., Any]


class StreamFormat(NamedTuple):
    """The format of a stream according to parameters or AudioInfo. Zero or empty means unknown."""

    sample_rate: int = 0
    n_channels: int = 0
    sample_format: str = ""
    coding: str = ""  # such as "mp3"


class Codec(ABC):
    """Converts between AudioBlocks and one ROS message type."""

    type_name: str
    definitions: Mapping[str, str] = {}  # .msg text by type name, for bags that embed none
    info_type = ""  # the type of the separate format message, such as AudioInfo; empty if there is none

    @abstractmethod
    def decode(self, message: Any, stream_format: StreamFormat) -> AudioBlock:
        """Decode `message`, whose own format fields override `stream_format`. Raise InputError if it is invalid."""

    @abstractmethod
    def encode(self, block: AudioBlock, frame_id: str, make_message: MessageFactory) -> Any:
        """Return a message with the samples of `block`, and with its stamp and `frame_id` if the type has a header."""

    def encode_info(self, block: AudioBlock, make_message: MessageFactory) -> Any:
        """Return the `info_type` message with the format in which `encode` writes `block`."""
        raise NotImplementedError(f"{self.type_name} has no info_type")

    def get_arrival_ns(self, message: Any) -> int | None:
        """Return the stamp in ns if the type's driver stamps at reception rather than at capture; otherwise None."""
        return None

    def check_array(self, message: Any, array: MicArray) -> None:  # noqa: B027
        """Raise InputError if the message's channel layout contradicts the geometry of `array`."""

    def get_metadata(self, message: Any) -> dict[str, str]:
        """Return the message's `frame_id`, if it has one, and the values stored by `add_metadata`."""
        return {"frame_id": message.header.frame_id} if hasattr(message, "header") else {}

    def add_metadata(self, message: Any, metadata: Mapping[str, str]) -> None:  # noqa: B027
        """Store key-value pairs in an encoded message. Does nothing for a type that has no field for them."""


def get_header_stamp_ns(header: Any) -> int | None:
    """Return the header's stamp in ns, or None if it is zero, which means unset."""
    return header.stamp.sec * 1_000_000_000 + header.stamp.nanosec or None


def make_header(stamp_ns: int | None, frame_id: str, make_message: MessageFactory) -> Any:
    """Build a std_msgs/Header. A `stamp_ns` that is None or negative gives a zero stamp."""
    sec, nanosec = divmod(max(stamp_ns or 0, 0), 1_000_000_000)
    stamp = make_message("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
    return make_message("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id)
