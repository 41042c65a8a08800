import shutil

import pytest
from needs import get_shared_file, require_module
from open_air import VOICES

from doa_ros.benchmarks.papers import departures, xiao
from doa_ros.benchmarks.papers.scenes import RING_ROOMS, Plan
from doa_ros.benchmarks.speech import find_speech_files
from doa_ros.cli.main import main


def parse_first_values(text, method):
    """Return the first number in each table row of `method`."""
    rows = [[cell.strip() for cell in line.split("|")] for line in text.splitlines()]
    return [float(row[row.index(method) + 1]) for row in rows if method in row]


@pytest.fixture
def plan(tmp_path):
    require_module("pyroomacoustics")
    return Plan(find_speech_files(get_shared_file("data/speech"), 2), trials=1, seed=0, out=tmp_path)


def test_command_prints_tables_and_saves_plots(tmp_path, capsys):
    for module in ("pyroomacoustics", "pystoi", "matplotlib"):
        require_module(module)
    options = ["--speech", str(get_shared_file("data/speech")), "--trials", "1", "--out", str(tmp_path / "plots")]
    assert main(["benchmark", "papers", *options, "--only", "laufer", "plots", "live"]) == 0
    text = capsys.readouterr().out
    separated, unprocessed = (parse_first_values(text, method) for method in ("mcwf", "unprocessed"))
    assert len(separated) == 3
    assert all(ours > raw + 3 for ours, raw in zip(separated, unprocessed, strict=True))
    assert parse_first_values(text, "vem")[0] < 3
    assert sorted(path.name for path in (tmp_path / "plots").iterdir()) == ["eight-talkers.png", "seven-degrees.png"]


def test_xiao_table_has_small_error_in_small_room(plan):
    text = xiao.tabulate_results(plan, {"small": RING_ROOMS["small"]})
    assert parse_first_values(text, "eigen_em, winner takes all")[0] < 3


def test_approximations_are_measured_against_first_variant(plan):
    text = departures.tabulate_approximations(plan, {"the defaults": {}, "segments": {"vem.segment_s": 2}})
    assert parse_first_values(text, "the defaults") == [0]
    assert 0 < parse_first_values(text, "segments")[0] < 1


@pytest.mark.parametrize(
    ("directory", "trials", "message"),
    [("absent", "1", "needs a directory"), (".", "1", "at least 8"), (".", "0", "--trials")],
)
def test_invalid_option_gives_one_line_error(tmp_path, capsys, directory, trials, message):
    shutil.copy(VOICES[0], tmp_path)
    assert main(["benchmark", "papers", "--speech", str(tmp_path / directory), "--trials", trials]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
