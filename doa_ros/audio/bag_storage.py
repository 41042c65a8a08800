"""Find and decompress the storage files of a bag."""

import importlib
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import yaml

from doa_ros.core.errors import InputError
from doa_ros.optional import import_optional

RECOVERY_COMMANDS = {
    ".mcap": "mcap recover FILE -o NEW.mcap",
    ".db3": "sqlite3 FILE .recover | sqlite3 NEW.db3",
    ".bag": "rosbag reindex FILE",
}
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # a CDR header never starts with these bytes


def find_storage_files(path: Path) -> list[Path]:
    """Return `[path]` for a file. For a directory, return the files that metadata.yaml lists, or else all."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.suffix == ".active":
        raise InputError(f"{path}: never closed: run `rosbag reindex` on a copy, and name that NEW.bag")
    if path.is_file():
        return [path]
    # Prefer the uncompressed file if both exist: a killed recorder leaves the compressed one incomplete.
    file_by_name = {_strip_zstd_suffix(file.name): file for file in sorted(path.iterdir(), reverse=True)}
    names = _read_metadata_file_names(path / "metadata.yaml") or sorted(
        name for name in file_by_name if Path(name).suffix in RECOVERY_COMMANDS
    )
    if missing := [name for name in names if name not in file_by_name]:
        fix = "copy it too, or remove metadata.yaml to read the files that are there"
        raise InputError(f"{path}: {missing[0]}, which its metadata.yaml lists, is missing: {fix}")
    if not names:
        raise InputError(f"{path}: not a bag: it holds no {', '.join(RECOVERY_COMMANDS)} file")
    return [file_by_name[name] for name in names]


def decompress_file(file: Path, directory: Path) -> Path:
    """Decompress the .zstd `file` into `directory`, and return the new file's path."""
    output_path = directory / f"unpacked{Path(file.stem).suffix}"
    try:
        with import_zstd().open(file, "rb") as source, output_path.open("wb") as destination:
            shutil.copyfileobj(source, destination)
    except OSError as error:
        fix = "set TMPDIR to a directory with enough free space"
        raise InputError(f"{file}: cannot decompress it into {directory.parent} ({error.strerror}): {fix}") from None
    return output_path


@cache
def import_zstd() -> ModuleType:
    """Import the Zstandard module that `rosbags` depends on, which varies with its version and Python's."""
    for name in ("compression.zstd", "backports.zstd"):
        with suppress(ImportError):
            return importlib.import_module(name)
    return import_optional("zstandard", "a compressed bag")


def _read_metadata_file_names(metadata: Path) -> list[str]:
    """Return the storage file names in `metadata`, or [] if it is missing or invalid."""
    try:
        paths = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        return list(dict.fromkeys(_strip_zstd_suffix(Path(path).name) for path in paths))
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return []


def _strip_zstd_suffix(name: str) -> str:
    return name.removesuffix(".zstd")
