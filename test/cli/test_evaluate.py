import io
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
import soundfile
from bag_files import BagBuilder
from needs import CHECKOUT, require_module
from report_page import ReportPage

from doa_ros.cli.main import main

for module in ("pyroomacoustics", "matplotlib", "pystoi"):
    require_module(module)

DEMO = CHECKOUT / "demo"
ARRAY = ("--array", DEMO / "array.yaml")
SCENE = f"""
array: {DEMO}/array.yaml
duration_s: 4
talkers:
  anna: {{speech: {DEMO}/voices/ljspeech.flac, azimuth_deg: 40, start_s: 0.3}}
  john: {{speech: {DEMO}/voices/john.flac, azimuth_deg: -100, start_s: 1.2}}
"""


def run_doa(*arguments):
    return main([str(argument) for argument in arguments])


def simulate_to_file(directory, name, scene=SCENE, *extra_arguments):
    (directory / "scene.yaml").write_text(scene)
    assert run_doa("simulate", directory / "scene.yaml", "--out", directory / name, *extra_arguments) == 0
    return directory / name


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return simulate_to_file(tmp_path_factory.mktemp("simulated"), "meeting")


@pytest.fixture
def evaluate(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert run_doa("evaluate", *ARRAY, "--json", *arguments) == status
        return json.loads(capsys.readouterr().out)

    return run


def get_deterministic_metrics(run):
    return {name: value for name, value in run.items() if name not in ("input", "cpu_per_s")}


def test_simulated_bag_is_scored_against_sidecar_files(bag, evaluate):
    (run,) = evaluate(bag)["runs"]
    assert run["audio_s"] == 4 and run["tracks"] == 2 and run["error_deg"] < 3 and run["track_error"] < 0.3
    assert run["sir_db"] > 5 and run["stoi"] > 0.5 and run["cpu_per_s"] > 0


def test_truth_topic_and_csv_give_same_metrics(bag, evaluate):
    table, topic = (
        evaluate(bag, "--excerpt", 0, *extra_arguments)["runs"][0] for extra_arguments in ((), ("--truth", "/truth"))
    )
    for name in ("error_deg", "missed", "ghosts", "onset_s"):
        assert topic[name] == pytest.approx(table[name], abs=0.05)


def test_metrics_do_not_depend_on_format_or_job_count(bag, evaluate, tmp_path):
    inputs = [bag, *(simulate_to_file(tmp_path, name) for name in ("a.mcap", "b.db3", "c.flac", "d.wav"))]
    result = evaluate(*inputs, "--jobs", 2, "--excerpt", 0)
    single_run = get_deterministic_metrics(evaluate(bag, "--excerpt", 0)["runs"][0])
    assert [get_deterministic_metrics(run) for run in result["runs"]] == [single_run] * 5
    assert (result["totals"][0]["audio_s"], result["totals"][0]["missed"]) == (20, single_run["missed"])


def test_joint_states_in_the_bag_keep_the_tracks_on_a_turning_array(evaluate, tmp_path, capsys):
    path = simulate_to_file(tmp_path, "turning", SCENE + "yaw_deg: {2.2: 0, 2.7: 120}")
    assert "--set pan_joint=head_pan" in capsys.readouterr().out
    without_joint, with_joint = (
        evaluate(path, "--excerpt", 0, *extra_arguments)["runs"][0]
        for extra_arguments in ((), ("--set", "pan_joint=head_pan"))
    )
    assert with_joint["id_changes"] == 0 and with_joint["track_error"] < without_joint["track_error"]


def test_tf_in_the_bag_gives_a_driving_robot_its_talkers_positions(evaluate, tmp_path):
    path = simulate_to_file(tmp_path, "driving", SCENE + "room: {rt60_s: 0}\nx_m: {0.5: -1, 3.5: 1}")
    (run,) = evaluate(path, "--excerpt", 0, "--set", "fixed_frame=odom")["runs"]
    assert run["id_changes"] == 0 and run["placed"] > 0.2 and run["position_error_m"] < 0.25 and not run["notes"]


def test_swapped_seats_misattribute_the_tracks_but_not_the_speakers(speaker_model, evaluate, tmp_path):
    scene = f"array: {DEMO}/array.yaml\nroom: {{rt60_s: 0}}\ntalkers:\n"
    for name, start_s, seats in (("ljspeech", 0.3, (40, -100)), ("john", 1.0, (-100, 40))):
        samples, rate = soundfile.read(DEMO / f"voices/{name}.flac")
        for index in range(2):
            soundfile.write(tmp_path / f"{name}{index}.wav", samples[3 * rate * index :][: 3 * rate], rate)
        scene += f"  {name}:\n    speech: {{0: {name}0.wav, 5.5: {name}1.wav}}\n    start_s: {start_s}\n"
        scene += f"    azimuth_deg: {{4.6: {seats[0]}, 4.7: {seats[1]}}}\n"
    (run,) = evaluate(simulate_to_file(tmp_path, "swap.wav", scene), "--excerpt", 0)["runs"]
    assert run["track_error"] < 0.3 < run["misattributed"]
    assert run["identified"] > 0.6 and run["misidentified"] < 0.1


def test_lost_audio_does_not_shift_the_tracks_against_the_truth(evaluate, tmp_path):
    samples, bags = soundfile.read(DEMO / "clip.flac", 5 * 16000, dtype="float32")[0], BagBuilder()
    path = bags.write_ros2(
        tmp_path / "bag", bags.make_audio_entries(samples[:4096]) + bags.make_audio_entries(samples[32000:], start_s=2)
    )
    (tmp_path / "bag.truth.csv").write_text("start_s,end_s,talker,azimuth_deg\n2.2,4,a,30\n3.2,5,b,130")
    (run,) = evaluate(path)["runs"]
    assert run["ghosts"] < 0.05 and run["missed"] < 0.4 and len(run["notes"]) == 1 and "gaps (1)" in run["notes"][0]


def test_estimators_and_parameter_files_are_compared(bag, evaluate, tmp_path):
    (tmp_path / "turned.yaml").write_text("array.yaw_deg: 60")
    runs = evaluate(
        bag, "--excerpt", 0, "--estimator", "onset_mixture,srp_phat", "--compare", tmp_path / "turned.yaml"
    )["runs"]
    turned = f" + {tmp_path}/turned.yaml"
    assert [run["method"] for run in runs] == [
        "onset_mixture",
        "srp_phat",
        f"onset_mixture{turned}",
        f"srp_phat{turned}",
    ]
    assert runs[0]["missed"] < 0.3 < 0.9 < runs[2]["missed"]


def test_a_corrupt_bag_fails_the_run_but_not_the_other_bags(bag, tmp_path, capsys):
    broken = tmp_path / "broken.mcap"
    broken.write_bytes(next(bag.glob("*.mcap")).read_bytes()[:100_000])
    assert run_doa("evaluate", broken, bag, *ARRAY, "--truth", "/truth") == 1
    output = capsys.readouterr()
    assert re.fullmatch(r"doa evaluate: .*broken\.mcap: .*mcap recover.*\n", output.err)
    assert re.search(r"\| tracks +\| 2 ", output.out)


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        (("--fail-above", "error_deg=5"), 0),
        (("--fail-above", "tracks=1"), 3),
        (("--fail-below", "tracks=3"), 3),
        (("--fail-below", "sdr_db=0"), 3),
    ],
)
def test_violated_or_unmeasured_limit_sets_exit_status(bag, evaluate, limit, status):
    assert len(evaluate(bag, "--truth", "/truth", *limit, status=status)["failed"]) == bool(status)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--fail-above", "mised=1"), "no metric 'mised'"),
        (("--fail-above", "missed"), "missed=NUMBER"),
        (("--truth", "/nobody"), "one of /truth"),
        (("--truth", "nothing.csv"), "nothing.csv: no such file"),
        (("--truth", "a.csv", "--truth", "b.csv"), "give one, or one each"),
        (("--recorded",), "no tracks topic"),
        (("--estimator", "magic"), "choose from"),
        (("--jobs", "0"), "--jobs is 0"),
        (("--report", "report.wav"), "ends in .html"),
    ],
)
def test_invalid_option_gives_one_line_error(bag, capsys, arguments, message):
    assert run_doa("evaluate", bag, *ARRAY, *arguments) == 1
    assert re.fullmatch(f"doa evaluate: .*{message}.*\n", capsys.readouterr().err)


def test_truth_on_another_clock_is_not_scored(bag, evaluate, tmp_path):
    (tmp_path / "t.csv").write_text("start_s,end_s,talker,azimuth_deg\n1700000001,1700000003,anna,40")
    assert "seconds from the first sample" in evaluate(bag, "--truth", tmp_path / "t.csv", status=1)["errors"][0]


def test_report_embeds_media_and_escapes_user_text(bag, evaluate, tmp_path):
    name = "<script>$x^$ & 李<iframe>"
    path = shutil.copy(next(bag.glob("*.mcap")), tmp_path / f"{name}.mcap")
    (tmp_path / "t.csv").write_text(f"start_s,end_s,talker,azimuth_deg\n0.3,4,{name},40", "utf-8")
    evaluate(path, "--truth", tmp_path / "t.csv", "--report", tmp_path / "report.html")
    page = ReportPage(tmp_path / "report.html")
    assert page.tags.count("script") == 1 and "iframe" not in page.tags and page.text.count(name) >= 3
    tracks, activities, errors = ("".join(ElementTree.fromstring(svg).itertext()) for svg in page.embedded["img"])
    assert name in tracks and "focus" in activities and "ghost tracks" in errors
    durations = [soundfile.info(io.BytesIO(sound)).duration for sound in page.embedded["audio"]]
    assert durations[0] == 4 and min(durations[:3]) > 2
    listed = re.findall(r"track \d+ .*?([\d.]+) to ([\d.]+) s, at (-?\d+)°", page.text.partition("Utterances")[2])
    assert [float(end) - float(start) for start, end, _ in listed] == pytest.approx(durations[3:], abs=0.11)
    assert {10 * round(int(azimuth) / 10) for *_, azimuth in listed} == {40, -100}


def test_report_without_truth_has_plot_and_requires_force(bag, evaluate, tmp_path, capsys):
    arguments = (next(bag.glob("*.mcap")), "--excerpt", 0, "--report", tmp_path / "report.html")
    (tmp_path / "report.html").write_text("mine")
    assert run_doa("evaluate", *ARRAY, *arguments) == 1
    assert "--force" in capsys.readouterr().err and (tmp_path / "report.html").read_text() == "mine"
    assert "missed" not in evaluate(*arguments, "--force")["runs"][0]
    page = ReportPage(tmp_path / "report.html")
    assert len(page.embedded["img"]) == 2 and not page.embedded["audio"] and "people's speech" not in page.text


def test_simulate_replaces_only_its_outputs_with_force_and_on_success(tmp_path, capsys):
    path = simulate_to_file(tmp_path, "bag")
    (tmp_path / "loud.yaml").write_text(SCENE.replace("start_s: 1.2", "level_db: 30"))
    (tmp_path / "songs").mkdir()
    (tmp_path / "songs/mine.flac").write_text("mine")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    for scene, out, extra_arguments, message in [
        ("scene.yaml", path, (), "add --force"),
        ("scene.yaml", tmp_path, ("--force",), "the scene's own files"),
        ("scene.yaml", tmp_path / "songs", ("--force",), "other files"),
        ("loud.yaml", path, ("--force",), "clips"),
    ]:
        assert run_doa("simulate", tmp_path / scene, "--out", out, *extra_arguments) == 1
        assert message in capsys.readouterr().err
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == before
    simulate_to_file(tmp_path, "bag", SCENE.replace("anna", "eve"), "--force")
    assert sorted(file.stem for file in (tmp_path / "bag.references").iterdir()) == ["eve", "john"]
