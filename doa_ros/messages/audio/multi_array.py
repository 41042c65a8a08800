"""std_msgs/Int16MultiArray and Float32MultiArray.

They have no header, so the first dimension's label carries one:
`frames;rate=16000;stamp_ns=1700000000000000000;frame_id=voice_3`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio.base import Codec, MessageFactory, StreamFormat
from doa_ros.messages.audio.pcm import decode_pcm, to_int16

MAX_STAMP_NS = 2**31 * 1_000_000_000 - 1  # the limit of builtin_interfaces/Time


def parse_label_fields(message: Any) -> dict[str, str]:
    """Return the `name=value` pairs in the first dimension's label, such as `rate`, `stamp_ns` and `frame_id`."""
    label = message.layout.dim[0].label if message.layout.dim else ""
    pairs = (part.partition("=") for part in label.split(";"))
    return {name.strip(): value.strip() for name, equals, value in pairs if equals}


class MultiArray(Codec):
    """Decodes interleaved or planar (channels first) arrays, and encodes interleaved ones."""

    def __init__(self, type_name: str, sample_format: str):
        self.type_name, self._sample_format = type_name, sample_format

    def decode(self, message: Any, stream_format: StreamFormat) -> AudioBlock:
        fields, dims = parse_label_fields(message), message.layout.dim
        if len(dims) > 2:
            raise InputError(f"the audio's layout has {len(dims)} dimensions: it needs two, frames and then channels")
        is_planar = len(dims) == 2 and dims[0].label.lower().startswith("channel")
        n_channels = dims[0 if is_planar else 1].size if len(dims) == 2 else stream_format.n_channels
        data = message.data[message.layout.data_offset :] if message.layout.data_offset else message.data
        rate = _parse_integer_field(fields, "rate") or stream_format.sample_rate
        stamp_ns = _parse_integer_field(fields, "stamp_ns") or None  # zero means unstamped, as in a header
        block = decode_pcm(data, self._sample_format, n_channels, rate, stamp_ns)
        return AudioBlock(block.samples.reshape(n_channels, -1).T, rate, stamp_ns) if is_planar else block

    def encode(self, block: AudioBlock, frame_id: str, make_message: MessageFactory) -> Any:
        n_frames, n_channels = block.samples.shape
        stamp = "" if block.stamp_ns is None else f";stamp_ns={max(block.stamp_ns, 0)}"
        label = f"frames;rate={block.sample_rate}{stamp};frame_id={frame_id}"
        dims = [
            make_message("std_msgs/msg/MultiArrayDimension", label=label, size=n_frames, stride=n_frames * n_channels),
            make_message("std_msgs/msg/MultiArrayDimension", label="channels", size=n_channels, stride=n_channels),
        ]
        data = to_int16(block.samples) if self._sample_format == "S16LE" else block.samples.astype(np.float32).ravel()
        return make_message(
            self.type_name, layout=make_message("std_msgs/msg/MultiArrayLayout", dim=dims, data_offset=0), data=data
        )

    def get_metadata(self, message: Any) -> dict[str, str]:
        return parse_label_fields(message)

    def add_metadata(self, message: Any, metadata: Mapping[str, str]) -> None:
        message.layout.dim[0].label += "".join(f";{name}={value}" for name, value in metadata.items())


def _parse_integer_field(fields: dict[str, str], name: str) -> int | None:
    if name not in fields:
        return None
    digits = fields[name].removesuffix(".0")
    if not (digits.isdecimal() and len(digits) < 20 and int(digits) <= MAX_STAMP_NS):
        raise InputError(
            f"the audio's label has {name}={fields[name][:40]!r}: it must be an integer from 0 to {MAX_STAMP_NS}"
        )
    return int(digits)
