"""AudioStamped of mgonzs13/audio_common, which whisper_ros reads. Its package is also named audio_common_msgs."""

from typing import Any

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio.base import Codec, MessageFactory, StreamFormat, get_header_stamp_ns, make_header
from doa_ros.messages.audio.pcm import decode_pcm, to_int16

STAMPED, AUDIO, DATA, INFO = (
    f"audio_common_msgs/msg/{name}" for name in ("AudioStamped", "Audio", "AudioData", "AudioInfo")
)
# PortAudio format code -> (the dtype of the array field in use, the sample format).
FORMATS = {
    1: ("float32", "F32LE"),
    2: ("int32", "S32LE"),
    8: ("int16", "S16LE"),
    16: ("int8", "S8"),
    32: ("uint8", "U8"),
}
PORTAUDIO_INT16 = 8
DEFINITIONS = {
    STAMPED: "std_msgs/Header header\naudio_common_msgs/Audio audio",
    AUDIO: "audio_common_msgs/AudioData audio_data\naudio_common_msgs/AudioInfo info",
    DATA: "\n".join(f"{dtype}[] {dtype}_data" for dtype, _ in FORMATS.values()),
    INFO: "int32 format\nint32 channels\nint32 rate\nint32 chunk",
}


class AudioStamped(Codec):
    type_name, definitions = STAMPED, DEFINITIONS

    def decode(self, message: Any, stream_format: StreamFormat) -> AudioBlock:
        info = message.audio.info
        if info.format not in FORMATS:
            raise InputError(f"the audio's format code is {info.format}: publish one of {list(FORMATS)}")
        dtype, sample_format = FORMATS[info.format]
        data = getattr(message.audio.audio_data, f"{dtype}_data")
        n_channels, rate = info.channels or stream_format.n_channels, info.rate or stream_format.sample_rate
        return decode_pcm(data, sample_format, n_channels, rate, get_header_stamp_ns(message.header))

    def encode(self, block: AudioBlock, frame_id: str, make_message: MessageFactory) -> Any:
        n_frames, n_channels = block.samples.shape
        arrays = {f"{dtype}_data": np.empty(0, dtype) for dtype, _ in FORMATS.values()}
        data = make_message(DATA, **arrays | {"int16_data": to_int16(block.samples)})
        info = make_message(INFO, format=PORTAUDIO_INT16, channels=n_channels, rate=block.sample_rate, chunk=n_frames)
        header = make_header(block.stamp_ns, frame_id, make_message)
        return make_message(STAMPED, header=header, audio=make_message(AUDIO, audio_data=data, info=info))
