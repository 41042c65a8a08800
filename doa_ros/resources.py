"""Locate the package's config, launch and demo files."""

from pathlib import Path


def get_share_directory() -> Path:
    """Return the directory that contains `config/`: the source checkout, or the installed `share/doa_ros`."""
    for parent in Path(__file__).resolve().parents:
        for directory in (parent, parent / "share" / "doa_ros"):
            if (directory / "config" / "localize.yaml").is_file() and (directory / "package.xml").is_file():
                return directory
    raise FileNotFoundError("the config directory of doa_ros is not installed: reinstall the package")
