"""Decode one topic's messages into stamped AudioBlocks, for both the node and the bag reader."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.arrival_clock import ArrivalClock
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio import get_codec
from doa_ros.messages.audio.audio_data import parse_audio_info
from doa_ros.messages.audio.base import StreamFormat


class Decoder:
    """Decodes microphone audio, and stamps unstamped blocks from their arrival times."""

    def __init__(self, type_name: str, configuration: Configuration):
        self.codec = get_codec(type_name)
        array, input_settings = configuration.array, configuration.input
        n_channels = array.stream_channels or (0 if array.channels else array.n_mics)
        self._stream_format = StreamFormat(input_settings.sample_rate, n_channels, input_settings.sample_format)
        self._array, self._clock = array, ArrivalClock()

    def update_format(self, info: Any) -> None:
        """Update the stream format from a `codec.info_type` message, whose fields override the parameters."""
        info_fields = parse_audio_info(info)._asdict()
        self._stream_format = self._stream_format._replace(
            **{name: value for name, value in info_fields.items() if value}
        )

    def decode(self, message: Any, arrival_ns: int, later_arrivals_ns: Iterable[int] = ()) -> AudioBlock:
        """Return the message as a stamped block. Raise InputError if it is invalid.

        `arrival_ns` is the ROS time of reception, or the bag's recording time. `later_arrivals_ns` are those of the
        messages that have already been received after it.
        """
        block = self.codec.decode(message, self._stream_format)
        self.codec.check_array(message, self._array)
        if block.stamp_ns is not None:
            return block
        if driver_arrival_ns := self.codec.get_arrival_ns(message):
            arrival_ns, later_arrivals_ns = driver_arrival_ns, ()
        return replace(block, stamp_ns=self._clock.get_stamp_ns(block.duration_ns, arrival_ns, later_arrivals_ns))

    def get_info_topic(self, topic: str, candidates: Iterable[str]) -> str:
        """Return the AudioInfo topic for the audio `topic`, given the existing topics `candidates`."""
        return find_info_topic(topic, candidates)


class PlaybackDecoder(Decoder):
    """Decodes the loudspeaker signal, with the `playback.*` parameters instead of the microphones' format."""

    def __init__(self, type_name: str, configuration: Configuration):
        super().__init__(type_name, configuration)
        playback_settings = configuration.playback
        self._stream_format = StreamFormat(
            playback_settings.sample_rate, playback_settings.channels, playback_settings.sample_format
        )

    def decode(self, message: Any, arrival_ns: int, later_arrivals_ns: Iterable[int] = ()) -> AudioBlock:
        """Decode `message`. An unstamped block stays unstamped, since it plays only after the blocks before it."""
        try:
            return self.codec.decode(message, self._stream_format)
        except InputError as error:
            cause = str(error).replace("input.", "playback.").replace("array.stream_channels", "playback.channels")
            raise InputError(f"the playback cannot be read: {cause}") from None

    def get_info_topic(self, topic: str, candidates: Iterable[str]) -> str:
        """Return `<topic>_info`. A sibling `audio_info` applies only if `topic` is named as audio_capture's are."""
        is_audio_capture_topic = topic.rpartition("/")[2] in ("audio", "audio_stamped")
        return find_info_topic(topic, candidates) if is_audio_capture_topic else f"{topic}_info"


def find_info_topic(audio_topic: str, candidates: Iterable[str] = ()) -> str:
    """Return `<audio_topic>_info` if it is in `candidates`, or else `audio_info` in the same namespace."""
    dedicated_topic = f"{audio_topic}_info"
    return dedicated_topic if dedicated_topic in candidates else f"{audio_topic.rpartition('/')[0]}/audio_info"
