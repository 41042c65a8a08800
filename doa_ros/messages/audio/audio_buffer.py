"""AudioBuffer of naoqi_bridge_msgs, in which naoqi_driver2 publishes the microphones of NAO and Pepper."""

from dataclasses import replace
from typing import Any

import numpy as np

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio.base import Codec, MessageFactory, StreamFormat, get_header_stamp_ns, make_header
from doa_ros.messages.audio.pcm import decode_pcm, to_int16

AUDIO_BUFFER = "naoqi_bridge_msgs/msg/AudioBuffer"
DEFINITION = "std_msgs/Header header\nuint16 frequency\nuint8[] channel_map\nint16[] data"
MAX_SAMPLE_RATE = 2**16 - 1

FRONT_LEFT, FRONT, FRONT_RIGHT, REAR_LEFT, REAR, REAR_RIGHT = range(6)  # the position codes in channel_map
# The two microphone layouts, in the channel order of the driver and of the presets.
SQUARE_LAYOUT = (REAR_LEFT, REAR_RIGHT, FRONT_LEFT, FRONT_RIGHT)  # Pepper, and NAO from V5 on
CROSS_LAYOUT = (FRONT_LEFT, FRONT_RIGHT, FRONT, REAR)  # older NAOs


class AudioBuffer(Codec):
    """The header's stamp is the time at which the driver received the block, so it includes network jitter."""

    type_name, definitions = AUDIO_BUFFER, {AUDIO_BUFFER: DEFINITION}

    def decode(self, message: Any, stream_format: StreamFormat) -> AudioBlock:
        channel_map, layout = list(message.channel_map), _find_layout(message)
        n_channels, rate = len(channel_map) or stream_format.n_channels, message.frequency or stream_format.sample_rate
        block = decode_pcm(message.data, "S16LE", n_channels, rate, None)
        if layout and tuple(channel_map) != layout:
            return replace(block, samples=block.samples[:, [channel_map.index(code) for code in layout]])
        return block

    def encode(self, block: AudioBlock, frame_id: str, make_message: MessageFactory) -> Any:
        if block.sample_rate > MAX_SAMPLE_RATE:
            raise InputError(f"{AUDIO_BUFFER} cannot state a rate of {block.sample_rate} Hz: choose another type")
        return make_message(
            AUDIO_BUFFER,
            header=make_header(
                None if block.stamp_ns is None else block.stamp_ns + block.duration_ns, frame_id, make_message
            ),
            frequency=block.sample_rate,
            # A placeholder: the positions are unknown here.
            channel_map=np.full(block.samples.shape[1], FRONT, np.uint8),
            data=to_int16(block.samples),
        )

    def get_arrival_ns(self, message: Any) -> int | None:
        return get_header_stamp_ns(message.header)

    def check_array(self, message: Any, array: MicArray) -> None:
        """Compare the layouts: the pairs (0, 1) and (2, 3) are parallel in a square, and perpendicular in a cross."""
        layout = _find_layout(message)
        if not layout or array.n_mics != 4 or tuple(array.channels) not in ((), (0, 1, 2, 3)):
            return
        first, second = array.positions[0::2] - array.positions[1::2]
        is_square = abs(first @ second) > np.linalg.norm(np.cross(first, second))
        if is_square != (layout == SQUARE_LAYOUT):
            description, fix = (
                ("at the corners of a square", "use the preset pepper, or for NAO V5 and V6 an array file of your own")
                if layout == SQUARE_LAYOUT
                else ("left, right, front and rear", "use the preset nao_v4")
            )
            raise InputError(f"the channel map puts the microphones {description}, and the array does not: {fix}")


def _find_layout(message: Any) -> tuple[int, ...] | None:
    """Return the layout of which the message's `channel_map` is a permutation, or None."""
    channel_map = sorted(message.channel_map)
    return next((layout for layout in (SQUARE_LAYOUT, CROSS_LAYOUT) if channel_map == sorted(layout)), None)
