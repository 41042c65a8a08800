"""The choice of an interpreter by `make`, and the dependencies in package.xml."""

import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from needs import CHECKOUT, require_dependency

VERSION = "{}.{}".format(*sys.version_info)


@pytest.fixture
def environment(tmp_path):
    """Variables under which PATH has make's tools, and only interpreters that fail like an inactive pyenv shim."""
    require_dependency(shutil.which("make"), "make")
    (tmp_path / "bin").mkdir()
    for name in ("make", "cat", "uname"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    for name in ("python3", f"python{VERSION}"):
        (tmp_path / "bin" / name).write_text("#!/bin/sh\necho 'pyenv: command not found' >&2\nexit 127\n")
        (tmp_path / "bin" / name).chmod(0o755)
    return {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path)}


def run_command(environment, *command):
    return subprocess.run(command, cwd=CHECKOUT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "directory", ["later", f".pyenv/versions/{VERSION}.1/bin", f".local/share/uv/python/cpython-{VERSION}.1-linux/bin"]
)
def test_an_interpreter_is_found_behind_an_inactive_shim(environment, tmp_path, directory):
    (tmp_path / directory).mkdir(parents=True)
    (tmp_path / directory / "python3").symlink_to(os.path.realpath(sys.executable))
    environment["PATH"] += f":{tmp_path / 'later'}"
    result = run_command(environment, ".ci/find-python", "3.99", VERSION)
    assert (result.returncode, result.stderr) == (0, "")
    assert os.path.samefile(result.stdout.strip(), sys.executable)
    assert run_command(environment, ".ci/find-python", "3.99").returncode == 1


def test_without_an_interpreter_make_says_what_to_install(environment, tmp_path):
    require_dependency(os.uname().machine == "x86_64", "x86-64")
    result = run_command(environment, "make", "demo", f"VENV={tmp_path / 'venv'}")
    (message,) = [line for line in result.stderr.splitlines() if not line.startswith("make:")]
    assert result.returncode and f"install Python {(CHECKOUT / '.python-version').read_text().strip()}" in message
    assert not (tmp_path / "venv").exists()


def test_no_dependency_has_a_pip_key_which_bloom_refuses():
    keys = [element.text for element in ElementTree.parse(CHECKOUT / "package.xml").iter() if "depend" in element.tag]
    assert "rclpy" in keys and not [key for key in keys if key.endswith("-pip")]
