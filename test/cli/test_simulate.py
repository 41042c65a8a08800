import json

import numpy as np
import pytest
import soundfile
from full_disk import limit_file_size
from needs import require_module
from open_air import VOICES

from doa_ros import load_configuration
from doa_ros.audio.inputs import open_input
from doa_ros.cli.main import main
from doa_ros.core.stream.poses import Orientation
from doa_ros.evaluation.scoring.truth_csv import read_truth

require_module("rosbags")

SCENE = f"""
array: respeaker_usb
room: {{rt60_s: 0}}
duration_s: 1
talkers:
  anna: {{speech: {VOICES[0]}, azimuth_deg: 90, distance_m: 2}}
"""
LOUDSPEAKER = f"loudspeaker: {{speech: {VOICES[1]}, level_db: 0, looped_back: false}}\n"


@pytest.fixture
def simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, out):
        (tmp_path / "scene.yaml").write_text(text)
        status = main(["simulate", "scene.yaml", "--out", out, "--force", "--json"])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def test_playback_sidecar_is_written_and_removed_with_its_scene(simulate, tmp_path):
    playback = tmp_path / simulate(SCENE + LOUDSPEAKER, "out.wav")["playback"]
    assert soundfile.info(playback).frames == 16000 and soundfile.read(playback)[0].any()
    assert list(simulate(SCENE, "out.wav")) == ["recording", "truth", "references"] and not playback.exists()


def test_bag_has_playback_and_poses_and_truth_has_positions(simulate, tmp_path):
    written = simulate(SCENE + LOUDSPEAKER + "x_m: {0: 0, 1: 0.5}\nyaw_deg: 90", "bag")
    bag = open_input(tmp_path / "bag", load_configuration("respeaker_usb", values={"fixed_frame": "odom"}))
    assert sum(len(block.samples) for block in bag.read_playback_blocks()) == 16000
    last = [event for event in bag.read_events() if isinstance(event, Orientation)][-1]
    assert (*last.position, *last.quaternion) == pytest.approx((0.5, 0, 0, 0, 0, 0.5**0.5, 0.5**0.5), abs=0.02)
    assert read_truth(tmp_path / written["truth"]).get_positions(np.array([0.5]))[0] == pytest.approx([2j])


@pytest.mark.parametrize("out", ["out.wav", "out.flac", "out.mcap", "out.db3", "bag"])
def test_failed_write_gives_one_line_error_and_keeps_previous_outputs(simulate, tmp_path, out):
    scene = SCENE + "sensor_snr_db: -10"
    simulate(scene, out)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with limit_file_size(100_000):
        error = simulate(scene, out)
    assert "cannot write there" in error and error.count("\n") == 1
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
