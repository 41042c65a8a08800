import contextlib
import json
import time

import numpy as np
import pytest
from virtual_microphone import VirtualMicrophone, wait_until

from doa_ros.audio.device.capture import DeviceCapture
from doa_ros.cli.main import main
from doa_ros.configuration.loader import load_configuration
from doa_ros.optional import get_install_command


@pytest.fixture
def respeaker(tmp_path, monkeypatch):
    with VirtualMicrophone(tmp_path, monkeypatch, "ReSpeaker 4 Mic Array") as microphone:
        yield microphone


def test_array_connected_after_start_is_detected_and_captured_bit_exactly(respeaker):
    clip = np.random.default_rng(0).integers(1, 20000, (8000, 6)) / 32768
    with contextlib.closing(DeviceCapture(load_configuration(), lambda: time.monotonic_ns() + 10**15)) as capture:
        wait_until(lambda: "no array is recognised" in capture.problem)
        respeaker.plug_in()
        blocks = wait_until(capture.read)
        played_ns = time.monotonic_ns() + 10**15
        respeaker.play_audio(clip)
        wait_until(
            lambda: (
                blocks.extend(capture.read()) or sum(block.samples[:, 0].astype(bool).sum() for block in blocks) > 7999
            )
        )
        assert (capture.preset, capture.problem) == ("respeaker_usb", "")
    samples = np.concatenate([block.samples for block in blocks])
    assert np.array_equal(samples[samples.any(axis=1)], clip)
    assert played_ns < blocks[-1].stamp_ns < time.monotonic_ns() + 10**15


def test_devices_command_reports_the_matching_preset(respeaker, capsys):
    respeaker.plug_in()
    assert main(["devices", "--json"]) == 0
    preset_by_name = {device["name"]: device["preset"] for device in json.loads(capsys.readouterr().out)["devices"]}
    assert preset_by_name["ReSpeaker 4 Mic Array"] == "respeaker_usb"


def test_missing_portaudio_error_gives_the_install_command(tmp_path, monkeypatch, capsys):
    (tmp_path / "sitecustomize.py").write_text("import ctypes.util\nctypes.util.find_library = lambda name: None\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert main(["devices"]) == 1
    assert "apt install libportaudio2" in capsys.readouterr().err


def test_missing_sounddevice_error_gives_the_install_command(tmp_path, monkeypatch, capsys):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['sounddevice'] = None\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert main(["devices"]) == 1
    assert f"needs the package sounddevice: {get_install_command('sounddevice')}" in capsys.readouterr().err


def test_full_queue_counts_as_an_overflow(respeaker):
    respeaker.plug_in()
    with contextlib.closing(DeviceCapture(load_configuration(), max_queued_blocks=4)) as capture:
        wait_until(lambda: capture.overflows)
        assert len(capture.read()) == 4
