"""Read audio files: WAV of any bit depth, FLAC, and the other formats of libsndfile."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from doa_ros.audio.wav import SAMPLE_BYTES, find_data_chunk
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock

CHUNK_SAMPLES = 16384
# For these, Vorbis and Opus define a channel order that differs from WAV's.
OGG_REORDERED_CHANNEL_COUNTS = (3, 5, 6, 7, 8)


class AudioFile:
    """The audio source for a file. A WAV file is read to its end even if its header declares fewer samples."""

    def __init__(self, path: Path):
        self.path = path
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if path.suffix.lower() == ".raw":
            raise InputError(
                f"{path}: raw samples have no sample rate, format or channel count: convert them to WAV, as with sox"
            )
        try:
            self._info = info = soundfile.info(str(path))
        except RuntimeError as error:
            raise self._make_read_error(error) from None
        # ffmpeg and oggenc reorder the channels, sox and libsndfile do not, and the file does not record which.
        if info.format == "OGG" and info.channels in OGG_REORDERED_CHANNEL_COUNTS:
            raise InputError(
                f"{path}: Ogg encoders differ in how they order {info.channels} channels: "
                "give the original, or convert it to WAV with the program that encoded it"
            )
        self.sample_rate: int = info.samplerate
        self.n_channels: int = info.channels
        self.duration_s: float = info.duration
        self.notes: list[str] = []  # warnings about the file, one line each
        self._frame_bytes = SAMPLE_BYTES.get(info.subtype, 0) * info.channels
        self._raw_offset = self._check_length()

    def read_blocks(self) -> Iterator[AudioBlock]:
        """Yield unstamped blocks of float32 samples, shape (n_samples, n_channels)."""
        try:
            for samples in self._read_raw_chunks(self._raw_offset) if self._raw_offset else self._read_chunks():
                yield AudioBlock(samples, self.sample_rate)
        except RuntimeError as error:
            raise self._make_read_error(error) from None

    def _check_length(self) -> int:
        """Compare the declared and actual lengths, and update `duration_s` and `notes`.

        Return the byte offset of the samples if libsndfile would stop early, so that they must be read raw; else 0.
        """
        data = find_data_chunk(self.path, self._info.frames * self._frame_bytes) if self._frame_bytes else None
        if data is None:
            if not self._info.frames and self.path.stat().st_size > CHUNK_SAMPLES:
                fix = "repair it with sox --ignore-length IN OUT.wav"
                raise InputError(f"{self.path}: its header was never finished: {fix}")
            return 0
        n_frames = data.actual_size // self._frame_bytes
        self.duration_s = n_frames / self.sample_rate
        n_declared = n_frames if data.declared_size is None else data.declared_size // self._frame_bytes
        if abs(n_declared - n_frames) > 1:
            lengths = f"its header says {n_declared / self.sample_rate:.1f} s, but it holds {self.duration_s:.1f} s"
            cause = (
                "all of which is read: was the recorder killed?" if n_declared < n_frames else "so its end is missing"
            )
            self.notes.append(f"{lengths}, {cause}")
        return data.offset if n_frames > self._info.frames + 1 else 0

    def _read_chunks(self) -> Iterator[np.ndarray]:
        with soundfile.SoundFile(str(self.path)) as file:
            while len(samples := file.read(CHUNK_SAMPLES, "float32", always_2d=True)):
                yield samples

    def _read_raw_chunks(self, offset: int) -> Iterator[np.ndarray]:
        raw_format = {"samplerate": self.sample_rate, "channels": self._info.channels, "subtype": self._info.subtype}
        with self.path.open("rb") as file:
            file.seek(offset)
            while len(raw := file.read(CHUNK_SAMPLES * self._frame_bytes)) >= self._frame_bytes:
                with soundfile.SoundFile(io.BytesIO(raw), format="RAW", endian="LITTLE", **raw_format) as chunk:
                    yield chunk.read(len(raw) // self._frame_bytes, "float32", always_2d=True)

    def _make_read_error(self, error: RuntimeError) -> InputError:
        cause = getattr(error, "error_string", str(error)).rstrip(".")
        return InputError(f"{self.path}: cannot read it as audio ({cause}): give a whole WAV or FLAC file, or a bag")
