"""AudioFrame of introlab/audio_utils, which odas_ros reads. Its stamp marks the end of the frame."""

from dataclasses import replace
from typing import Any

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio.base import Codec, MessageFactory, StreamFormat, get_header_stamp_ns, make_header
from doa_ros.messages.audio.pcm import decode_pcm, to_int16

FORMATS = {"float": "F32LE", "double": "F64LE"} | {
    f"{sign}_{width}": f"{sign[0].upper()}{bits}LE"
    for sign in ("signed", "unsigned")
    for width, bits in (("8", "8"), ("16", "16"), ("24", "24"), ("padded_24", "24_32"), ("32", "32"))
}
DEFINITION = (
    "std_msgs/Header header\nstring format\nuint32 channel_count\nuint32 sampling_frequency\n"
    "uint32 frame_sample_count\nuint8[] data"
)


class AudioFrame(Codec):
    def __init__(self, type_name: str):
        self.type_name, self.definitions = type_name, {type_name: DEFINITION}

    def decode(self, message: Any, stream_format: StreamFormat) -> AudioBlock:
        if message.format not in FORMATS:
            raise InputError(f"the audio's format is {message.format[:40]!r}: publish one of {', '.join(FORMATS)}")
        n_channels, rate = (
            message.channel_count or stream_format.n_channels,
            message.sampling_frequency or stream_format.sample_rate,
        )
        block = decode_pcm(message.data, FORMATS[message.format], n_channels, rate, None)
        end_ns = get_header_stamp_ns(message.header)
        return block if end_ns is None else replace(block, stamp_ns=end_ns - block.duration_ns)

    def encode(self, block: AudioBlock, frame_id: str, make_message: MessageFactory) -> Any:
        end_ns = None if block.stamp_ns is None else block.stamp_ns + block.duration_ns
        return make_message(
            self.type_name,
            header=make_header(end_ns, frame_id, make_message),
            format="signed_16",
            channel_count=block.samples.shape[1],
            sampling_frequency=block.sample_rate,
            frame_sample_count=len(block.samples),
            data=to_int16(block.samples).view(np.uint8),
        )
