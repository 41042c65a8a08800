"""AudioData and AudioDataStamped of ros-drivers/audio_common: raw bytes, with the format on an AudioInfo topic."""

from typing import Any

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio.base import Codec, MessageFactory, StreamFormat, get_header_stamp_ns, make_header
from doa_ros.messages.audio.pcm import decode_pcm, to_int16

DATA, STAMPED, INFO = (f"audio_common_msgs/msg/{name}" for name in ("AudioData", "AudioDataStamped", "AudioInfo"))
DEFINITIONS = {
    DATA: "uint8[] data",
    STAMPED: "std_msgs/Header header\naudio_common_msgs/AudioData audio",
    INFO: "uint8 channels\nuint32 sample_rate\nstring sample_format\nuint32 bitrate\nstring coding_format",
}
WRONG_PACKAGE_MESSAGE = (
    "this audio_common_msgs is mgonzs13/audio_common's, not ros-drivers/audio_common's: "
    "use its AudioStamped, or source the other package"
)


def parse_audio_info(info: Any) -> StreamFormat:
    """Return the StreamFormat in an AudioInfo message."""
    if not hasattr(info, "coding_format"):
        raise InputError(WRONG_PACKAGE_MESSAGE)
    return StreamFormat(info.sample_rate, info.channels, info.sample_format, info.coding_format.lower())


class AudioData(Codec):
    type_name, definitions, info_type = DATA, DEFINITIONS, INFO

    def decode(self, message: Any, stream_format: StreamFormat, stamp_ns: int | None = None) -> AudioBlock:
        if not hasattr(message, "data"):
            raise InputError(WRONG_PACKAGE_MESSAGE)
        if stream_format.coding not in ("", "wave", "wav", "pcm", "raw"):
            raise InputError(
                f"the audio is coded as {stream_format.coding.upper()}, which loses the phase between microphones: "
                "start audio_capture with format:=wave"
            )
        if not stream_format.sample_format:
            raise InputError(
                "no AudioInfo has described the audio's bytes (audio_capture sends one every 5 s): "
                "if none comes, set input.sample_format and input.sample_rate"
            )
        return decode_pcm(
            message.data, stream_format.sample_format, stream_format.n_channels, stream_format.sample_rate, stamp_ns
        )

    def encode(self, block: AudioBlock, frame_id: str, make_message: MessageFactory) -> Any:
        return make_message(DATA, data=to_int16(block.samples).view(np.uint8))

    def encode_info(self, block: AudioBlock, make_message: MessageFactory) -> Any:
        n_channels, rate = block.samples.shape[1], block.sample_rate
        bitrate = 16 * n_channels * rate
        return make_message(
            INFO, channels=n_channels, sample_rate=rate, sample_format="S16LE", bitrate=bitrate, coding_format="wave"
        )


class AudioDataStamped(AudioData):
    type_name = STAMPED

    def decode(self, message: Any, stream_format: StreamFormat, stamp_ns: int | None = None) -> AudioBlock:
        return super().decode(message.audio, stream_format, get_header_stamp_ns(message.header))

    def encode(self, block: AudioBlock, frame_id: str, make_message: MessageFactory) -> Any:
        header = make_header(block.stamp_ns, frame_id, make_message)
        return make_message(STAMPED, header=header, audio=super().encode(block, frame_id, make_message))
