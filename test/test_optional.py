import sys

import numpy as np
import pytest

from doa_ros.core.errors import InputError
from doa_ros.optional import get_install_command, import_optional


def test_install_command_pins_numpy(monkeypatch):
    with pytest.raises(InputError, match=f"needs the package no-such: pip install no-such numpy=={np.__version__}"):
        import_optional("no_such.module", "a test", "no-such")
    monkeypatch.setattr(sys, "prefix", "/usr")
    assert get_install_command("matplotlib") == "sudo apt install python3-matplotlib"
    assert f"numpy=={np.__version__}" in get_install_command("rosbags")


@pytest.mark.parametrize(
    ("version", "expected"), [("24.04", "pip install sounddevice"), ("26.04", "python3-sounddevice")]
)
def test_sounddevice_comes_from_apt_where_ubuntu_has_it(monkeypatch, version, expected):
    monkeypatch.setattr(sys, "prefix", "/usr")
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID": "ubuntu", "VERSION_ID": version})
    assert expected in get_install_command("sounddevice")


def test_broken_package_is_distinguished_from_missing_one(tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text("raise ImportError('compiled for\\nanother numpy')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"fails to import \(compiled for another numpy\)"):
        import_optional("broken", "a test")
