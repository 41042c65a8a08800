"""The speech files that benchmarks use in their scenes."""

import argparse
from pathlib import Path

from doa_ros.core.errors import InputError
from doa_ros.resources import get_share_directory


def add_speech_option(parser: argparse.ArgumentParser) -> None:
    help_text = "WAV or FLAC files, each of another speaker; by default the demo's synthetic voices"
    parser.add_argument(
        "--speech", type=Path, default=get_share_directory() / "demo" / "voices", metavar="DIR", help=help_text
    )


def find_speech_files(directory: Path, min_count: int) -> list[Path]:
    """Return the sorted WAV and FLAC files under `directory`. Raise InputError if there are fewer than `min_count`."""
    files = sorted(path for path in directory.rglob("*") if path.suffix.lower() in (".wav", ".flac"))
    if len(files) < min_count:
        raise InputError(f"{directory}: --speech needs a directory with at least {min_count} WAV or FLAC files")
    return files
