"""A command that ends early keeps the previous outputs, and leaves no partial file or child process."""

import importlib
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from full_disk import limit_file_size
from needs import CHECKOUT, require_module

from doa_ros.audio.writer import AudioWriter
from doa_ros.cli.main import main
from doa_ros.core.offline import Offline

CLIP, ARRAY = CHECKOUT / "demo" / "clip.flac", ("--array", str(CHECKOUT / "demo" / "array.yaml"))
PREVIOUS_OUTPUTS = (
    "track_1.wav",
    "index.json",
    "talker_1.wav",
    "utterance_0001_track_1.wav",
    "plot.png",
    "report.html",
)


@pytest.fixture
def out(tmp_path, monkeypatch):
    """Create `short.wav`, and `out/` with previous outputs. At teardown, assert that `out/` is unchanged."""
    monkeypatch.chdir(tmp_path)
    soundfile.write("short.wav", *soundfile.read(CLIP, 24000))
    (directory := tmp_path / "out").mkdir()
    for name in PREVIOUS_OUTPUTS:
        (directory / name).write_text("earlier")
    yield
    assert {path.name: path.read_text() for path in directory.iterdir()} == dict.fromkeys(PREVIOUS_OUTPUTS, "earlier")


def test_truncated_input(out, capsys):
    Path("cut.flac").write_bytes(CLIP.read_bytes()[:250_000])
    assert main(["track", "cut.flac", *ARRAY, "--out", "out", "--force"]) == 1
    assert "cut.flac: cannot read" in capsys.readouterr().err


def test_ctrl_c_in_separate(out, monkeypatch):
    def separate_then_interrupt(self, directions):
        yield np.zeros((len(directions), 100))
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Offline, "separate", separate_then_interrupt)
    assert main(["separate", "short.wav", *ARRAY, "--sources", "1", "--out", "out", "--force"]) == 130


@pytest.mark.parametrize(
    "command",
    [
        "track --out out",
        "separate --out out --sources 1",
        "track --plot out/plot.png",
        "evaluate --report out/report.html --excerpt 0",
    ],
)
def test_failed_write_gives_one_line_error(out, capsys, command):
    require_module("matplotlib")
    importlib.import_module("matplotlib.figure")  # which may write its cache of fonts
    name, *options = command.split()
    with limit_file_size(8000):
        assert main([name, "short.wav", *ARRAY, "--force", *options]) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith(f"doa {name}: out/") and "cannot write" in last


def test_flac_write_failure_on_close_is_detected(tmp_path):
    with limit_file_size(2000), pytest.raises(OSError, match="full"), AudioWriter(tmp_path / "a.flac", 16000) as file:
        file.write(np.random.default_rng(0).uniform(-1, 1, 3000))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def read_process_status(directory):
    """Return the state and parent pid of the process at `directory` in /proc. A reaped process has the state "Z"."""
    try:
        return (directory / "stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return ["Z", ""]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_evaluate_workers_exit_with_parent(number, status, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-m", "doa_ros", "evaluate", CLIP, *ARRAY, "--estimator", "all", "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:

        def find_workers():
            children = [
                entry for entry in Path("/proc").glob("[0-9]*") if read_process_status(entry)[1] == str(process.pid)
            ]
            return children if len(children) >= 2 else None

        started = wait_until(find_workers)
        process.send_signal(number)
    assert process.returncode == status
    wait_until(lambda: all(read_process_status(worker)[0] == "Z" for worker in started))
