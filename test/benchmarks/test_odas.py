"""The comparison with ODAS. No registry has odaslive, so a run of it is tested only where it is installed."""

import shutil

import numpy as np
import pytest
from needs import require_module
from open_air import RING, VOICES, simulate_open_air

from doa_ros.benchmarks.odas import RESIDUAL_DELAY_SAMPLES, SCENARIOS, SystemResults, align_voice, sample_scene
from doa_ros.benchmarks.odaslive import HOP, THRESHOLDS, OdasLive, hops_to_frames, parse_hops, split_voices_by_id
from doa_ros.cli.main import main
from doa_ros.evaluation.simulation import Renderer


def test_odas_slots_are_converted_to_tracks_and_voices_by_id():
    hop = '{\n "timeStamp": 1,\n "src": [{"id": 0, "x": 0.0, "y": 0.0}, {"id": ID, "x": 0.0, "y": 1.0}]\n}\n'
    hops = parse_hops(4 * hop.replace("ID", "3") + 4 * hop.replace("ID", "5"))
    assert [frame[:2] for frame in hops_to_frames(hops)] == [(0.032, {3: np.pi / 2}), (0.064, {5: np.pi / 2})]
    voices = split_voices_by_id(hops, np.tile([9.0, 1.0], (8 * HOP, 1)))
    assert {i: voice[:: 4 * HOP].tolist() for i, voice in voices.items()} == {3: [1, 0], 5: [0, 1]}


def test_delayed_voice_is_aligned_with_dry_speech():
    dry = np.random.default_rng(0).normal(size=8000)
    assert np.array_equal(
        align_voice(np.pad(-dry, (300, 0)), dry)[RESIDUAL_DELAY_SAMPLES:], -dry[:-RESIDUAL_DELAY_SAMPLES]
    )


@pytest.mark.parametrize("seed", range(3))
def test_talkers_cross_in_crossing_scenario(seed):
    require_module("pyroomacoustics")
    (scenario,) = (scenario for scenario in SCENARIOS if scenario.walk_deg)
    (first, second), _ = (
        Renderer(sample_scene(scenario, VOICES, np.random.default_rng(seed)))
        .get_truth()
        .interpolate_at(np.array([3, 11.9]))
    )
    assert np.sin(second - first).prod() < 0


def test_missing_odaslive_error_gives_build_instructions(monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert main(["benchmark", "odas"]) == 1
    assert "odaslive is not on the PATH" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("odaslive"), reason="needs odaslive, built from its source")
def test_odas_accepts_configuration_and_finds_talker(tmp_path):
    simulation, results = simulate_open_air((70,)), SystemResults()
    results.add_scene(simulation, *OdasLive(tmp_path, RING, simulation.mixture).run(THRESHOLDS[1], with_voices=True))
    assert np.nanmean(results.scores[0].errors_deg) < 5 and results.get_separation_metric("stoi") > 0.6
