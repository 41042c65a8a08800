"""Locate the samples of a WAV file whose header has a wrong size, as after the recorder was killed."""

import re
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
MAX_HEADER_CHUNKS = 100  # the number of chunks searched for `data`
UNKNOWN_SIZE = 0x7FFF0000  # recorders that write to a pipe declare a size of about 2 or 4 GB
_CHUNK_HEADER = struct.Struct("<4sI")


class WavDataChunk(NamedTuple):
    """The location of the `data` chunk's samples, in bytes."""

    offset: int  # of the first sample
    declared_size: int | None  # from the header; None if the header marks it as unknown
    actual_size: int  # up to the end of the file or to trailing metadata


def find_data_chunk(path: Path, bytes_read: int) -> WavDataChunk | None:
    """Locate the samples, or return None if `path` is not a WAV file. `bytes_read` is their size per libsndfile."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        if not re.fullmatch(b"(RIFF|RF64)....WAVE", file.read(12), re.DOTALL):
            return None
        for _ in range(MAX_HEADER_CHUNKS):
            name, length = _CHUNK_HEADER.unpack(file.read(_CHUNK_HEADER.size).ljust(_CHUNK_HEADER.size))
            if name == b"data":
                offset = file.tell()
                declared_size = length if length < UNKNOWN_SIZE else None
                end = offset + (bytes_read if declared_size is None else declared_size)
                # Chunks are padded to an even size.
                has_trailing_metadata = any(
                    _is_metadata_start(file, position, file_size) for position in (end, end + 1)
                )
                return WavDataChunk(offset, declared_size, (end if has_trailing_metadata else file_size) - offset)
            file.seek(length + length % 2, 1)
    return None


def _is_metadata_start(file: BinaryIO, position: int, file_size: int) -> bool:
    """Return whether a RIFF chunk that fits in the file, or an ID3 tag, starts at the byte offset `position`."""
    file.seek(position)
    name, length = _CHUNK_HEADER.unpack(file.read(_CHUNK_HEADER.size).ljust(_CHUNK_HEADER.size, b"\xff"))
    is_chunk = re.fullmatch(rb"[\w ]{4}", name) and position + _CHUNK_HEADER.size + length <= file_size
    return bool(is_chunk) or name.startswith((b"ID3", b"TAG"))
