"""Write the WAV files of `doa separate`, `doa track` and `doa utterances`."""

import argparse
import json
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from doa_ros.audio.writer import AudioWriter
from doa_ros.cli.options import check_output
from doa_ros.core.errors import InputError
from doa_ros.core.results import Voice
from doa_ros.core.stream.block import RATE
from doa_ros.outputs import stage_directory

BATCH_SAMPLES = 30 * RATE  # buffered per track, because each write reopens and syncs the file


def add_output_option(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "--out", type=Path, required=required, metavar="DIR", help="the directory for the talkers' audio"
    )


def stage_output_directory(args: argparse.Namespace, file_name_pattern: str) -> AbstractContextManager[Path]:
    """Return a context manager that yields a staging directory for `args.out`.

    Existing files that match the regular expression `file_name_pattern` are previous outputs. They require --force, and
    are removed on success.
    """
    if args.out.exists() and not args.out.is_dir():
        raise InputError(f"{args.out} is a file: give --out a directory")
    previous_outputs = sorted(
        path for path in args.out.glob("*") if re.fullmatch(file_name_pattern, path.name) and path.is_file()
    )
    for path in previous_outputs:
        check_output(path, args.force, [args.input, Path(args.playback)])
    return stage_directory(args.out, previous_outputs)


def open_voice(path: Path, append: bool = False) -> AudioWriter:
    """Open a mono 16 kHz WAV file. Samples are float32, so that a quiet recording loses no resolution."""
    return AudioWriter(path, RATE, 1, "FLOAT", append)


class TrackFiles:
    """Writes a WAV file per track, zero-filled while the track is not reported, and their offsets to index.json."""

    FILE_NAME_PATTERN = r"track_\d+\.wav|index\.json"

    def __init__(self, directory: Path):
        self._directory = directory
        self._start_samples: dict[int, int] = {}
        self._pending: dict[int, list[Voice]] = {}

    def add_voices(self, voices: Iterable[Voice]) -> None:
        for voice in voices:
            pending = self._pending.setdefault(voice.track_id, [])
            pending.append(voice)
            if voice.start_sample - pending[0].start_sample >= BATCH_SAMPLES:
                self._flush_track(voice.track_id)

    def finalize_files(self) -> None:
        """Flush the buffered audio, and write index.json."""
        for track_id in list(self._pending):
            self._flush_track(track_id)
        index = [
            {"id": i, "file": self.get_file_name(i), "start_sample": start}
            for i, start in sorted(self._start_samples.items())
        ]
        (self._directory / "index.json").write_text(json.dumps(index, indent=1) + "\n")

    @staticmethod
    def get_file_name(track_id: int) -> str:
        return f"track_{track_id}.wav"

    def _flush_track(self, track_id: int) -> None:
        voices = self._pending.pop(track_id)
        file_exists = track_id in self._start_samples
        start = self._start_samples.setdefault(track_id, int(voices[0].start_sample))
        with open_voice(self._directory / self.get_file_name(track_id), file_exists) as file:
            end, chunks = start + file.n_samples, []
            for voice in voices:
                if voice.start_sample > end:
                    chunks.append(np.zeros(voice.start_sample - end, np.float32))
                chunks.append(voice.samples[max(end - voice.start_sample, 0) :])
                end = max(end, voice.start_sample + len(voice.samples))
            file.write(np.concatenate(chunks))
