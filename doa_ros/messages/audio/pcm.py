"""Convert between interleaved PCM and float samples."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from doa_ros.core.array.geometry import MAX_CHANNELS
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, AudioBlock

MAX_MESSAGE_BYTES = 16 * 2**20  # over five seconds of 16 channels at 48 kHz and 32 bits
_FORMAT_PATTERN = re.compile(
    r"(?P<kind>[SU](?=8|16|24|32)|F(?=32|64))(?P<bits>\d\d?)(?:(?<=24)_(?P<padded>32))?_?(?P<end>[LB]E)?"
)


class _SampleFormat(NamedTuple):
    kind: str  # S (signed), U (unsigned) or F (float)
    bits: int
    n_bytes: int  # per sample, including padding
    byte_order: str  # numpy's < or >


def decode_pcm(data: Any, sample_format: str, n_channels: int, sample_rate: int, stamp_ns: int | None) -> AudioBlock:
    """Decode the buffer `data` to float32 samples, shape (n_samples, n_channels), full scale ±1.

    `sample_format` is a GStreamer name such as S16LE, S24LE, S24_32LE, F32LE or U8. Raise InputError if the format or
    the size is invalid.
    """
    raw, layout = np.frombuffer(data, np.uint8), _parse_sample_format(sample_format)
    if len(raw) > MAX_MESSAGE_BYTES:
        raise InputError(f"an audio message exceeds the limit of {MAX_MESSAGE_BYTES >> 20} MiB: send shorter blocks")
    if not sample_rate:
        raise InputError("the audio messages do not state their sample rate: set input.sample_rate")
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise InputError(
            f"the sample rate is {sample_rate} Hz: it must be from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
        )
    if not n_channels:
        raise InputError("the audio messages do not state their number of channels: set array.stream_channels")
    if not 0 < n_channels <= MAX_CHANNELS:
        raise InputError(f"the audio has {n_channels} channels: the count must be from 1 to {MAX_CHANNELS}")
    if len(raw) % (layout.n_bytes * n_channels):
        raise InputError(
            f"an audio message does not hold whole frames of {n_channels} channel(s) of {sample_format}: "
            "check the publisher, array.stream_channels and input.sample_format"
        )
    return AudioBlock(_convert_to_float(raw, layout).reshape(-1, n_channels), sample_rate, stamp_ns)


def to_int16(samples: np.ndarray) -> np.ndarray:
    """Convert `samples`, shape (n_samples, n_channels), full scale ±1, to flat interleaved int16, with clipping."""
    scaled = np.rint(samples.ravel() * 32768)
    return np.minimum(np.maximum(scaled, -32768), 32767).astype("<i2")  # faster than np.clip


@lru_cache(maxsize=16)
def _parse_sample_format(name: str) -> _SampleFormat:
    match = _FORMAT_PATTERN.fullmatch(name.strip().upper())
    if not match or match["bits"] not in ("8", "16", "24", "32", "64"):
        raise InputError(f"the sample format {name!r} is not known: use one such as S16LE, S24LE, S32LE, F32LE or U8")
    bits = int(match["bits"])
    return _SampleFormat(match["kind"], bits, int(match["padded"] or bits) // 8, ">" if match["end"] == "BE" else "<")


def _convert_to_float(raw: np.ndarray, layout: _SampleFormat) -> np.ndarray:
    kind, bits, n_bytes, byte_order = layout
    if layout == ("F", 32, 4, "<"):
        return raw.view("<f4").copy()
    if kind == "F":
        with np.errstate(over="ignore", invalid="ignore"):  # the pipeline handles and counts non-finite samples
            return raw.view(f"{byte_order}f{n_bytes}").astype(np.float32)
    if bits == 24:  # widen to 32 bits by padding the low byte, which preserves the sign
        triples = raw.reshape(-1, n_bytes)[:, :: 1 if byte_order == "<" else -1][:, :3]
        raw, bits, n_bytes, byte_order = np.pad(triples, ((0, 0), (1, 0))).ravel(), 32, 4, "<"
    samples = raw.view(f"{byte_order}{'i' if kind == 'S' else 'u'}{n_bytes}").astype(np.float32)
    samples *= 2.0 ** (1 - bits)
    return samples if kind == "S" else samples - 1
