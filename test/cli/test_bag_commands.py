"""The commands that read a bag obey its recorded commands, and --start and --end."""

import io
import json
import re

import numpy as np
import pytest
import soundfile
from bag_files import BagBuilder
from needs import CHECKOUT, require_module
from report_page import ReportPage

from doa_ros.cli.main import main
from doa_ros.core.stream.block import RATE

BAGS = BagBuilder()
ARRAY = ("--array", CHECKOUT / "demo/array.yaml")
TRUTH = ("--truth", CHECKOUT / "demo/truth.csv")
# One talker speaks at 30° from 0.6 s, and another at 130° from 3.2 s.
SAMPLES = soundfile.read(CHECKOUT / "demo/clip.flac", round(5.12 * RATE), dtype="float32")[0]
MUTED_SAMPLES = slice(round(2.2 * RATE), round(3.0 * RATE))


def write_bag(path, samples=SAMPLES):
    """Write a bag that mutes from 2.2 to 3 s. At 4.2 s it pins the second talker, whose id in the node was 8."""
    entries = [BAGS.make_value_entry(seconds, "/doa/mute", seconds < 3) for seconds in (2.2, 3.0)]
    entries += [BAGS.make_value_entry(4.2, "/doa/focus/pin", 8), BAGS.make_status_entry(1.5, "the <b>CPU</b> is slow")]
    entries += [BAGS.make_tracks_entry(seconds, {8: 130}) for seconds in np.arange(3.5, 5, 0.1)]
    return BAGS.write_ros2(path, BAGS.make_audio_entries(samples) + entries)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("commands") / "bag")


@pytest.fixture
def run_json(capsys):
    def run(*arguments):
        assert main([*map(str, (*arguments, *ARRAY, "--json"))]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def get_focus_azimuth_deg(update):
    return next(track["azimuth_deg"] for track in update["tracks"] if track["id"] == update["focus"])


def test_pin_selects_the_same_talker_under_another_id(bag, run_json):
    index = round(4.25 / 0.032)
    assert get_focus_azimuth_deg(run_json("track", bag)[index]) == pytest.approx(130, abs=5)
    assert get_focus_azimuth_deg(run_json("track", bag, "--commands", "none")[index]) == pytest.approx(30, abs=5)


def test_recorded_people_and_listening_directions_are_obeyed(run_json, tmp_path):
    entries = [BAGS.make_pose_array_entry(t / 5, "/doa/people", "", (0, -2, 0), (1.73, 1, 0)) for t in range(10)]
    entries.append(BAGS.make_pose_array_entry(0.1, "/doa/listen", "", (0, 0, np.radians(-150))))
    bag = BAGS.write_ros2(tmp_path / "bag", BAGS.make_audio_entries(SAMPLES[: 60 * 512]) + entries)
    commanded, talker = sorted(run_json("track", bag)[-1]["tracks"], key=lambda track: track["azimuth_deg"])
    assert (commanded["azimuth_deg"], commanded["listen_index"]) == (pytest.approx(-150, abs=1), 0)
    assert talker["person"] == 1 and -60 < talker["level_db"] < 0 and talker["snr_db"] > 10


@pytest.mark.parametrize("command", ["track", "utterances", "separate"])
def test_output_does_not_depend_on_muted_audio(bag, run_json, tmp_path, command):
    samples = SAMPLES.copy()
    samples[MUTED_SAMPLES] = SAMPLES[MUTED_SAMPLES][::-1, ::-1]
    outputs = []
    for index, path in enumerate((bag, write_bag(tmp_path / "other", samples))):
        run_json(command, path, "--out", tmp_path / str(index), "--end", 4)
        outputs.append({file.name: soundfile.read(file)[0] for file in (tmp_path / str(index)).glob("*.wav")})
    assert outputs[0] and outputs[0].keys() == outputs[1].keys()
    assert all(np.array_equal(samples, outputs[1][name]) and samples.any() for name, samples in outputs[0].items())


def test_window_selects_the_updates_of_a_whole_run(bag, run_json):
    expected = [update for update in run_json("track", bag) if 3.5 < update["time"] <= 4.48]
    assert run_json("track", bag, "--start", 3.5, "--end", 4.48) == expected


def test_window_selects_the_talkers_of_a_batch_command(run_json):
    (result,) = run_json("localize", CHECKOUT / "demo/clip.flac", "--start", 9.8, "--sources", 1)
    assert result["sources"][0]["azimuth_deg"] == pytest.approx(-80, abs=5)


@pytest.mark.parametrize("command", ["track", "localize", "evaluate"])
def test_start_after_the_end_of_the_input_is_an_error(tmp_path, capsys, command):
    soundfile.write(tmp_path / "short.wav", SAMPLES[:RATE], RATE)
    assert main([*map(str, (command, tmp_path / "short.wav", *ARRAY, "--start", 9))]) == 1
    assert re.search(r"short\.wav: --start is 9, but the audio ends at 1\.0 s\n", capsys.readouterr().err)


def test_muted_speech_is_not_scored(bag, run_json):
    (result,) = run_json("evaluate", bag, *TRUTH, "--start", 2.25, "--end", 2.95)
    assert result["runs"][0].items() >= {"audio_s": 0.704, "missed": 0, "ghosts": 0, "error_deg": None}.items()


def test_report_explains_the_window_and_holds_no_other_speech(bag, run_json, tmp_path):
    require_module("matplotlib")
    run_json("evaluate", bag, *TRUTH, "--start", 1, "--end", 5, "--report", tmp_path / "report.html")
    page = ReportPage(tmp_path / "report.html")
    assert "holds people's speech" in page.text and "the <b>CPU</b> is slow" in page.text
    assert re.search(r"2\.2 to 3\.\d s\s*muted", page.text) and "pin the focus on the node's track 8" in page.text
    assert re.search(r"4\.2 to 5\.0 s\s*focus on 2 at 1[23]\d°\s*[^°]*pin", page.text)
    assert len(page.clip_starts_s) >= 4
    for start_s, clip in zip(page.clip_starts_s, page.embedded["audio"], strict=True):
        samples = soundfile.read(io.BytesIO(clip))[0]
        times = start_s + np.arange(len(samples)) / RATE
        assert times[0] > 0.98 and times[-1] < 5.02
        assert np.abs(samples[(times > 2.3) & (times < 2.95)]).max(initial=0) < 1e-3
