"""`localize`, `track`, `separate` and `utterances` on the demo clip."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from needs import CHECKOUT, require_module

from doa_ros.cli.main import main
from doa_ros.cli.track import format_json_line
from doa_ros.core.results import Position, Track, Update
from doa_ros.evaluation.simulation import simulate
from doa_ros.evaluation.simulation.scene_file import read_scene

CLIP, ARRAY = (str(CHECKOUT / "demo" / name) for name in ("clip.flac", "array.yaml"))
TRUE_DEG = [30, 130, -80]


@pytest.fixture
def doa(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, *options, source=CLIP):
        status = main([command, source, "--array", ARRAY, *options])
        out, error = capsys.readouterr()
        assert error.count("\n") == status
        return error if status else out

    return run


@pytest.fixture(scope="module")
def images():
    """(n_talkers, n_samples) at the first microphone."""
    require_module("pyroomacoustics")
    return simulate(read_scene(CHECKOUT / "demo" / "scene.yaml")).images[:, :, 0]


def correlate_with_images(voice, images):
    """Return the normalised correlation of `voice` with each talker's image, shape (n_talkers,)."""
    voice = np.pad(voice, (0, images.shape[1]))[: images.shape[1]]
    return images @ voice / np.linalg.norm(images, axis=1) / np.linalg.norm(voice)


def test_the_program_prints_only_json():
    command = [sys.executable, "-m", "doa_ros", "localize", CLIP, "--array", ARRAY, "--json"]
    process = subprocess.run(command, capture_output=True, check=True)
    assert sorted(s["azimuth_deg"] for s in json.loads(process.stdout)["sources"]) == pytest.approx(
        sorted(TRUE_DEG), abs=2
    )
    assert not process.stderr


def test_track_prints_a_line_per_update_and_aligned_voices(doa, images):
    updates = [json.loads(line) for line in doa("track", "--json", "--out", "out").splitlines()]
    assert [u["time"] for u in updates] == pytest.approx(0.032 * np.arange(1, -(-images.shape[1] // 512) + 1))
    last = {track["id"]: track["azimuth_deg"] for update in updates for track in update["tracks"]}
    assert last == pytest.approx(dict(enumerate(TRUE_DEG, 1)), abs=2)
    with open("out/index.json") as file:
        index = json.load(file)
    assert [entry["id"] for entry in index] == [1, 2, 3]
    for talker, entry in enumerate(index):
        voice = np.pad(soundfile.read(f"out/{entry['file']}")[0], (entry["start_sample"], 0))
        assert (
            correlate_with_images(voice, images)[talker]
            > 0.5
            > 0.15
            > np.delete(correlate_with_images(voice, images), talker).max()
        )


def test_utterances_are_written_in_order_and_aligned_with_the_input(doa, images, tmp_path):
    rows = [json.loads(line) for line in doa("utterances", "--json", "--out", "out").splitlines()]
    assert [row["file"] for row in rows] == sorted(f"out/{path.name}" for path in (tmp_path / "out").iterdir())
    assert [row["start_s"] for row in rows] == sorted(row["start_s"] for row in rows)
    talkers = set()
    for row in rows:
        voice, rate = soundfile.read(row["file"])
        assert rate == 16000 and len(voice) == round(rate * (row["end_s"] - row["start_s"]))
        talker = correlate_with_images(np.pad(voice, (round(rate * row["start_s"]), 0)), images).argmax()
        assert row["azimuth_deg"] == pytest.approx(TRUE_DEG[talker], abs=3)
        talkers.add((talker, row["track"]))
    assert len(talkers) == len(dict(talkers)) == 3
    assert "--force" in doa("utterances", "--out", "out")


def test_a_line_of_track_holds_sounds_positions_and_barge_in():
    sound = Track(7, 1.0, math.nan, 0, 0.01, 0.5, 0, 0)
    talker = sound._replace(id=2, position=Position(1.5, -2, (0.04, 0, 0.01)), level_db=-31.04, snr_db=12, person=1)
    line = json.loads(format_json_line(Update(0.032, 0, (talker,), talker, None, sounds=(sound,), barge_in=2)))
    both = {"azimuth_deg": 57.3, "elevation_deg": None, "sigma_deg": 0.57, "activity": 0.5, "listen_index": -1}
    measured = {"level_db": -31.0, "snr_db": 12, "person": 1}
    unmeasured = {"level_db": None, "snr_db": None, "person": -1}
    assert line == {
        "time": 0.032,
        "tracks": [{"id": 2, **both, "position_m": [1.5, -2], "position_sigma_m": 0.2, **measured}],
        "sounds": [{"id": 7, **both, "position_m": None, "position_sigma_m": None, **unmeasured}],
        "focus": 2,
        "barge_in": 2,
        "focus_reason": "none",
        "muted": False,
    }


def test_separate_writes_each_talker_at_full_length(doa, images):
    sources = json.loads(doa("separate", "--json", "--out", "out"))["sources"]
    assert len(sources) == 3
    for source in sources:
        voice = soundfile.read(source["file"])[0]
        assert len(voice) == images.shape[1]
        assert TRUE_DEG[correlate_with_images(voice, images).argmax()] == pytest.approx(source["azimuth_deg"], abs=2)


@pytest.mark.parametrize(("command", "header"), [("localize", "azimuth_deg"), ("track", "from_s")])
def test_default_output_is_table_and_plot(doa, tmp_path, command, header):
    require_module("matplotlib")
    assert header in doa(command, "--plot", "out.png")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert "--force" in doa(command, "--plot", "out.png")


def test_outputs_are_replaced_only_with_force_and_on_success(doa, tmp_path):
    (tmp_path / "out").mkdir()
    earlier, other = tmp_path / "out" / "track_9.wav", tmp_path / "out" / "notes.txt"
    earlier.touch(), other.touch()
    soundfile.write("stereo.wav", np.zeros((1600, 2)), 16000)
    assert "track_9.wav exists" in doa("track", "--out", "out")
    assert "2 channel(s)" in doa("track", "--out", "out", "--force", source="stereo.wav")
    assert earlier.exists()
    doa("track", "--out", "out", "--force")
    assert other.exists() and not earlier.exists()


@pytest.mark.parametrize("command", ["localize", "track"])
def test_invalid_input_gives_one_line_error(doa, tmp_path, command):
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write("empty.wav", np.zeros((0, 6)), 16000)
    assert "gone.wav: no such file" in doa(command, source="gone.wav")
    assert "text.wav: cannot read" in doa(command, source="text.wav")
    assert "empty.wav: there is no audio" in doa(command, source="empty.wav")
    assert "did you mean 'tracker.hold_s'" in doa(command, "--set", "tracker.hold=1")
    assert "NAME=VALUE" in doa(command, "--set", "estimator")
