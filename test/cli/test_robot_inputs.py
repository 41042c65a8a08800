"""Every command that processes audio accepts the playback reference, and reports the same input faults."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from bag_files import BagBuilder
from open_air import VOICES, simulate_open_air

from doa_ros import load_configuration
from doa_ros.cli.main import main
from doa_ros.core.array.steering_table import SteeringTable
from doa_ros.evaluation.simulation import Loudspeaker, Room, Scene, Talker, simulate

COMMANDS = ("localize", "separate", "track", "utterances", "evaluate")
RESPEAKER = load_configuration("respeaker_usb").array


@pytest.fixture
def doa(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, source, *options):
        out = ("--out", "out", "--force") * (command in ("separate", "utterances"))
        status = main([command, str(source), "--array", "respeaker_usb", "--json", *out, *options])
        printed = capsys.readouterr()
        return status, [json.loads(line) for line in printed.out.splitlines()], printed.err

    return run


def get_printed_azimuths(lines):
    """Return every talker azimuth in the JSON `lines`, rounded to 20°."""
    talkers = [talker for line in lines for talker in line.get("tracks", line.get("sources", [line]))]
    return {20 * round(talker["azimuth_deg"] / 20) for talker in talkers}


@pytest.fixture(scope="module")
def barge_in_simulation():
    """The robot speaks from 0°, and a visitor at 100° joins in."""
    robot = Loudspeaker(speech=VOICES[2], start_s=0.2, end_s=4, looped_back=False, delay_s=0.03)
    visitor = Talker(speech=VOICES[1], azimuth_deg=100, start_s=2, end_s=4)
    return simulate(Scene(RESPEAKER, [visitor], room=Room(rt60_s=0), loudspeaker=robot, duration_s=4))


@pytest.mark.parametrize(
    ("command", "playback_source"),
    [("localize", "bag"), ("separate", "named"), ("track", "bag"), ("utterances", "sidecar")],
)
def test_playback_reference_suppresses_robot_track(doa, barge_in_simulation, tmp_path, command, playback_source):
    bags, playback = BagBuilder(), barge_in_simulation.playback.reshape(-1, 1)
    if playback_source == "bag":
        source = bags.write_ros2(
            tmp_path / "bag",
            bags.make_audio_entries(playback, "/playback") + bags.make_audio_entries(barge_in_simulation.mixture),
        )
    else:
        soundfile.write(source := "in.wav", barge_in_simulation.mixture, 16000)
        soundfile.write("in.playback.flac" if playback_source == "sidecar" else "sent.wav", playback, 16000)
    status, lines, error = doa(command, source, *("--playback", "sent.wav") * (playback_source == "named"))
    assert (status, get_printed_azimuths(lines), error) == (0, {100}, "")


def test_evaluate_shows_fewer_ghosts_with_playback(doa, barge_in_simulation, tmp_path):
    soundfile.write("in.wav", barge_in_simulation.mixture, 16000)
    soundfile.write("in.playback.flac", barge_in_simulation.playback, 16000)
    (tmp_path / "in.truth.csv").write_text("start_s,end_s,talker,azimuth_deg\n2,4,visitor,100")
    cancelled, uncancelled = (
        doa("evaluate", "in.wav", *options)[1][0]["runs"][0] for options in ((), ("--playback", "none"))
    )
    assert cancelled["ghosts"] < 0.1 < 1 < uncancelled["ghosts"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_reports_input_faults(doa, tmp_path, command):
    samples = simulate_open_air((-100,), RESPEAKER).mixture.copy()
    samples[-4096:, 1] = np.nan
    soundfile.write("in.wav", samples, 16000, "FLOAT")
    content = (tmp_path / "in.wav").read_bytes()
    size = content.index(b"data") + 4
    (tmp_path / "in.wav").write_bytes(content[:size] + bytes(4) + content[size + 4 :])
    status, _, error = doa(command, "in.wav")
    assert status == 0 and "NaN or infinity were replaced" in error and "but it holds 2.0 s" in error


@pytest.mark.parametrize("command", COMMANDS)
def test_front_back_ambiguity_gives_error_and_no_azimuth(doa, tmp_path, command):
    soundfile.write("in.wav", simulate_open_air((-100,), RESPEAKER).mixture * [1, 1, 0, 0, 1, 1], 16000)
    status, lines, error = doa(command, "in.wav")
    assert status == 1 and "cannot tell two sides" in error and not (tmp_path / "out").exists()
    assert command == "evaluate" or not get_printed_azimuths(lines)


def test_results_before_microphone_failure_are_kept(doa, tmp_path):
    samples = simulate_open_air((-100,), RESPEAKER).mixture
    soundfile.write("in.wav", np.concatenate([samples, samples * [1, 1, 0, 0, 1, 1]]), 16000)
    status, _, error = doa("track", "in.wav", "--out", "out")
    assert status == 1 and "cannot tell two sides" in error and (tmp_path / "out" / "track_1.wav").exists()


def test_constant_stamps_are_reported_as_stamp_error(doa, tmp_path):
    bags = BagBuilder()
    messages = bags.make_audio_entries(simulate_open_air((-100,), RESPEAKER).mixture)
    (tmp_path / "t.csv").write_text("start_s,end_s,talker,azimuth_deg\n0.3,2,anna,-100")
    for stamp, status, expected_message in [(0, 0, ""), (10**18, 1, "stamps of its 2.0 s of audio advance by only")]:
        for _, _, message in messages:
            message.layout.dim[0] = replace(message.layout.dim[0], label=f"frames;rate=16000;stamp_ns={stamp}")
        actual_status, _, error = doa(
            "evaluate", bags.write_ros2(tmp_path / f"bag{stamp}", messages), "--truth", "t.csv"
        )
        assert actual_status == status and expected_message in error


def test_localize_reads_a_steering_table_once(doa, monkeypatch):
    SteeringTable(RESPEAKER.positions, np.zeros(1), np.zeros((1, 4)), np.ones((257, 1, 4), "c8")).save(Path("head.npz"))
    loads, load = [], SteeringTable.load
    monkeypatch.setattr(SteeringTable, "load", lambda array: loads.append(array) or load(array))
    soundfile.write("in.wav", simulate_open_air((-100,), RESPEAKER).mixture, 16000)
    status, lines, _ = doa("localize", "in.wav", "--set", "array.steering_file=head.npz")
    assert (status, get_printed_azimuths(lines), len(loads)) == (0, {-100}, 1)


@pytest.mark.parametrize("section", ["/**", "head_follower"])
def test_track_takes_the_pan_joint_from_the_head_settings(doa, tmp_path, section):
    """The joint turns while the audio is that of a still array, so using the joint changes the tracks."""
    bags, samples = BagBuilder(), simulate_open_air((-100,), RESPEAKER).mixture
    samples = np.concatenate([samples, np.zeros_like(samples[:16000])])
    audio = bags.make_audio_entries(samples)
    states = [bags.make_joint_entry(step / 50, "pan", max(step / 50 - 2.1, 0)) for step in range(150)]
    source = bags.write_ros2(tmp_path / "bag", states + audio)
    (tmp_path / "robot.yaml").write_text(
        f"{section}:\n  ros__parameters:\n    head: {{array_on: head, pan_joint: pan}}"
    )
    expected = doa("track", source, "--set", "pan_joint=pan")
    assert doa("track", source, "--params", "robot.yaml") == expected != doa("track", source)

    status, _, error = doa("track", bags.write_ros2(tmp_path / "still", audio), "--params", "robot.yaml")
    assert status == 0 and "no states of head.pan_joint 'pan'" in error
