"""The array presets: parameter files in config/arrays/, each with its metadata in a `preset` section."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from doa_ros.resources import get_share_directory


@dataclass(frozen=True)
class Preset:
    name: str
    product: str
    source: str  # where the microphone positions are published
    forward: str  # the physical feature that +x points at
    verified_on_hardware: bool
    note: str = ""
    device_name: str = ""  # a substring of the ALSA device name


def find_preset_files() -> dict[str, Path]:
    """Return the path of each preset by name."""
    return {path.stem: path for path in sorted((get_share_directory() / "config" / "arrays").glob("*.yaml"))}


@cache
def load_presets() -> tuple[Preset, ...]:
    """Return the metadata of every preset, sorted by name."""
    return tuple(
        Preset(name, **yaml.safe_load(path.read_bytes())["preset"]["ros__parameters"])
        for name, path in find_preset_files().items()
    )
