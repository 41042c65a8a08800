"""Paths of a recording's sidecar files. `doa simulate` writes them, and the other commands use them by default."""

from collections.abc import Sequence
from pathlib import Path

from doa_ros.audio.bag_reader import is_bag
from doa_ros.configuration.loader import load_configuration

SAVED_PARAMETERS_NAME = "parameters.yaml"  # written by the flight recorder
RECORDING_SUFFIXES = (".wav", ".flac", ".mcap", ".db3", ".bag")


def get_truth_path(recording: Path) -> Path:
    """Return the path of the recording's ground-truth CSV file."""
    return _get_sidecar_path(recording, "truth.csv")


def get_references_directory(recording: Path) -> Path:
    """Return the directory of the recording's reference signals, one file per talker."""
    return _get_sidecar_path(recording, "references")


def get_playback_path(recording: Path) -> Path:
    """Return the path of the loudspeaker signal, which starts at the recording's first sample."""
    return _get_sidecar_path(recording, "playback.flac")


def resolve_playback(recording: Path, argument: str) -> str:
    """Return the `playback` for `open_input`: the user's `argument`, else the sidecar file if it exists, else ""."""
    return argument or (str(get_playback_path(recording)) if get_playback_path(recording).is_file() else "")


def add_saved_parameters(recording: Path, params: Sequence[str]) -> list[str]:
    """Return the parameter files `params`, preceded by the one in the bag's directory unless they give a geometry."""
    path = (recording if recording.is_dir() else recording.parent) / SAVED_PARAMETERS_NAME
    is_saved = is_bag(recording) and path.is_file() and path.with_name("metadata.yaml").is_file()
    return [str(path), *params] if is_saved and not _has_geometry(params) else [*params]


def _has_geometry(params: Sequence[str]) -> bool:
    return bool(load_configuration("", params).array.x)


def _get_sidecar_path(recording: Path, suffix: str) -> Path:
    return (
        recording.parent
        / f"{recording.stem if recording.suffix.lower() in RECORDING_SUFFIXES else recording.name}.{suffix}"
    )
