"""Import optional dependencies, with an error message that gives the install command."""

import importlib.util
import platform
import sys
from pathlib import Path
from types import ModuleType

from doa_ros.core.errors import InputError

# By PyPI name: the apt package, and the first Ubuntu release that has it. An empty string stands for any system.
APT_PACKAGES = {"matplotlib": ("python3-matplotlib", ""), "sounddevice": ("python3-sounddevice", "26.04")}


def import_optional(module: str, purpose: str, package: str = "") -> ModuleType:
    """Import and return `module`, or raise an InputError with the command that installs it.

    `purpose` names the feature that needs it. `package` is its PyPI name, if that differs from the module's.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        root = module.partition(".")[0]
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == root
        state = "" if is_missing else f", which fails to import ({' '.join(str(error).split())[:120]})"
        package = package or root
        raise InputError(f"{purpose} needs the package {package}{state}: {get_install_command(package)}") from None


def get_install_command(package: str) -> str:
    """Return a shell command that installs the PyPI `package` into this interpreter.

    The command pins numpy: pip would otherwise upgrade it, which breaks a scipy that apt installed.
    """
    import numpy

    command = f"pip install {package} numpy=={numpy.__version__}"
    if sys.prefix != "/usr":
        return command
    apt_package, min_version = APT_PACKAGES.get(package, ("", ""))
    if apt_package and _get_ubuntu_version() >= min_version:
        return f"sudo apt install {apt_package}"
    if not importlib.util.find_spec("pip"):  # ros-base has none
        command = f"sudo apt install python3-pip && {command}"
    is_externally_managed = any(Path(sys.prefix, "lib").glob("python3*/EXTERNALLY-MANAGED"))  # as on Ubuntu 24.04
    return f"{command} --user --break-system-packages" if is_externally_managed else command


def _get_ubuntu_version() -> str:
    """Return a version such as "24.04", or an empty string on another system."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return ""
    return release.get("VERSION_ID", "") if release["ID"] == "ubuntu" else ""
