"""The tracker in simulated rooms, and the benchmarks that measure it."""

import pytest
from listening import get_trajectories, make_talker, run_pipeline, simulate_scene
from needs import require_module

from doa_ros.cli.main import main

require_module("pyroomacoustics")


def run_benchmark(capsys, *arguments):
    """Run a benchmark, and return its table's cells and its whole stdout."""
    assert main(["benchmark", *arguments]) == 0
    out = capsys.readouterr().out
    lines = [line for line in out.splitlines() if line.startswith("|")][2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines], out


def test_reflections_are_not_talkers():
    assert list(
        get_trajectories(
            run_pipeline(simulate_scene([make_talker(25, distance_m=2.2)], rt60_s=0.7, snr_db=40, seconds=6))
        )
    ) == [1]


def test_every_hard_scene_is_tracked(capsys):
    table, out = run_benchmark(capsys, "tracking", "--array", "ring8_20cm", "--trials", "1", "--noise-minutes", "0.3")
    assert len(table) == 7
    for name, missed, ghosts, error_deg, *_ in table:
        assert float(missed) + float(ghosts) < 0.15 and float(error_deg) < 3, name
    assert "diffuse noise: 0\n" in out


def test_speed_table_has_value_for_each_interface(capsys):
    options = ["--mics", "4", "--rate", "16000", "--seconds", "2", "--no-node", "--method", "onset_mixture", "SRP"]
    ours, peer = run_benchmark(capsys, "speed", *options)[0]
    assert [cell == "-" for cell in ours[3:] + peer[3:]] == [False, False, True, False, True, True, True, False]
    assert float(ours[3]) != pytest.approx(0)
