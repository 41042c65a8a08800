import json
import math

import numpy as np
import pytest
import soundfile
from full_disk import limit_file_size
from needs import CHECKOUT, get_shared_file
from virtual_microphone import VirtualMicrophone

from doa_ros.cli.main import main
from doa_ros.configuration.loader import load_configuration
from doa_ros.core.array.geometry import MicArray
from doa_ros.evaluation.simulation import Room, Scene, Talker, simulate

HEXAGON = "respeaker_6mic_hat"  # microphones on channels 0 to 5 of 8
TURNS = ("--directions", 0, 90)


def simulate_recording(array, azimuths=(0, 90)):
    """Return the mixture for 3 s of speech from each of `azimuths` in turn."""
    speech = soundfile.read(CHECKOUT / "demo" / "voices" / "john.flac", 48000)[0]
    talkers = [Talker(speech=speech, azimuth_deg=deg, start_s=0.3 + 3.5 * turn) for turn, deg in enumerate(azimuths)]
    return simulate(Scene(array, talkers, [], Room(rt60_s=0.4), diffuse_snr_db=20)).mixture


@pytest.fixture(scope="module")
def speech():
    return simulate_recording(load_configuration(HEXAGON).array)


@pytest.fixture
def doa(tmp_path, monkeypatch, capsys):
    """Runs a command on samples, and returns its exit status and its JSON."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, samples, *options, array=HEXAGON):
        soundfile.write("in.wav", samples, 16000)
        status = main([command, "in.wav", "--array", str(array), "--json", *map(str, options)])
        return status, json.loads(capsys.readouterr().out)

    return run_command


def get_fault_kinds(report):
    return {finding["kind"] for finding in report["findings"]}


def replace_channel(samples, channel, signal):
    samples = samples.copy()
    samples[:, channel] = signal
    return samples


def generate_modulated_noise(n_samples):
    """Return loud white noise whose level changes every 100 ms."""
    rng = np.random.default_rng(0)
    return rng.normal(0, 0.05 * rng.uniform(0.2, 2, n_samples // 1600 + 1).repeat(1600)[:n_samples])


def assert_localizes(doa, samples, array, azimuths_deg, within_deg=8):
    _, output = doa("localize", samples, "--sources", len(azimuths_deg), array=array)
    estimates = np.array([source["azimuth_deg"] for source in output["sources"]])
    assert all(np.abs((estimates - azimuth + 180) % 360 - 180).min() < within_deg for azimuth in azimuths_deg), (
        estimates
    )


def test_correct_array_writes_no_file(doa, speech):
    status, report = doa("check-array", speech, *TURNS)
    assert (status, report["findings"], report["file"]) == (0, [], None)
    assert report["gains_db"] == pytest.approx(dict.fromkeys("012345", 0), abs=0.3)


def test_gains_are_measured_and_large_mismatch_is_fault(doa, speech):
    status, report = doa("check-array", speech * 10 ** (np.array([0, 20, 0, -2, 0, 0, 0, 0]) / 20) / 4)
    assert (status, [(finding["kind"], finding["channels"]) for finding in report["findings"]]) == (1, [("gain", [1])])
    assert list(report["gains_db"].values()) == pytest.approx([0, 20, 0, -2, 0, 0], abs=0.3)


def test_briefly_noisy_microphone_is_reported(doa, speech):
    samples = speech.copy()
    samples[16000:26000, 2] = generate_modulated_noise(10000)
    (finding,) = doa("check-array", samples)[1]["findings"]
    assert (finding["kind"], finding["channels"], finding["repaired"]) == ("noisy", [2], False)


def test_input_faults_are_printed(speech, tmp_path, capsys):
    samples = speech[:48000].copy()
    samples[:100] = np.nan
    soundfile.write(tmp_path / "in.wav", samples, 16000, "FLOAT")
    assert main(["check-array", str(tmp_path / "in.wav"), "--array", HEXAGON]) == 0
    assert "NaN" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("corrupt", "options", "faults", "channels"),
    [
        (lambda x: x[:, [1, 0, 2, 3, 4, 5, 6, 7]], (), {"order"}, (1, 0, 2, 3, 4, 5)),
        (lambda x: x[:, [4, 0, 3, 1, 5, 2, 6, 7]], TURNS, {"order"}, (1, 3, 5, 2, 0, 4)),
        (lambda x: x[:, [2, 1, 0, 5, 4, 3, 6, 7]], TURNS, {"mirrored"}, (0, 1, 2, 3, 4, 5)),
        (lambda x: x[:, [1, 2, 3, 4, 5, 0, 6, 7]], TURNS, {"yaw"}, (0, 1, 2, 3, 4, 5)),
        (lambda x: np.roll(x, 2, axis=1), TURNS, {"dead", "order"}, (2, 3, 4, 5, 6, 7)),
        (lambda x: replace_channel(x, 2, 0.01), (), {"dead"}, (0, 1, 3, 4, 5)),
        (lambda x: replace_channel(x, 2, generate_modulated_noise(len(x))), (), {"noisy"}, (0, 1, 3, 4, 5)),
        (lambda x: replace_channel(x, 1, x[:, 4]), (), {"duplicate"}, (0, 2, 3, 1, 5)),
        (lambda x: replace_channel(x, 3, -x[:, 3]), (), {"inverted"}, (0, 1, 2, 4, 5)),
        (lambda x: replace_channel(x, 0, np.roll(x.mean(1), 500)), (), {"processed"}, (1, 2, 3, 4, 5)),
        (lambda x: replace_channel(x, 0, x[:, 1:6].mean(1)), (), {"processed"}, (1, 2, 3, 4, 5)),
    ],
    ids=[
        "swapped",
        "shuffled",
        "mirrored",
        "turned",
        "shifted",
        "dead",
        "noisy",
        "copied",
        "inverted",
        "delayed",
        "mixed",
    ],
)
def test_corrupted_channels_are_repaired(doa, speech, corrupt, options, faults, channels):
    status, report = doa("check-array", corrupt(speech), *options)
    assert (status, get_fault_kinds(report)) == (0, faults)
    assert load_configuration(report["file"]).array.channels == channels
    assert_localizes(doa, corrupt(speech), report["file"], [0, 90])


@pytest.mark.parametrize("scale", [0.5, 10])
def test_a_wrong_scale_is_repaired(doa, speech, scale):
    true = load_configuration(HEXAGON).array
    sizes = [f"--set=array.{axis}={[scale * coordinate for coordinate in getattr(true, axis)]}" for axis in "xy"]
    _, report = doa("check-array", speech, *sizes)
    assert get_fault_kinds(report) == {"scale"}
    assert load_configuration(report["file"]).array.x == pytest.approx(true.x, rel=0.15)


def test_reversed_linear_array_is_repaired(doa):
    line = MicArray(x=[0] * 4, y=[-0.12, -0.04, 0.04, 0.12])
    samples = simulate_recording(line, (0, 50))[:, ::-1]
    values = ["--set=array.x=0,0,0,0", f"--set=array.y={list(line.y)}"]
    _, report = doa("check-array", samples, *values, "--directions", 0, 50, array="")
    assert_localizes(doa, samples, report["file"], [0, 50])


@pytest.mark.parametrize(("tilt", "azimuths"), [({"pitch_deg": 90}, (0, 50)), ({"roll_deg": 35}, (0, 90))])
def test_tilted_array_passes_and_mirroring_is_repaired(doa, tilt, azimuths):
    true = load_configuration(HEXAGON, values={f"array.{name}": value for name, value in tilt.items()}).array
    samples, options = (
        simulate_recording(true, azimuths),
        [f"--set=array.{name}={value}" for name, value in tilt.items()],
    )
    assert doa("check-array", samples, *options, "--directions", *azimuths)[1]["findings"] == []
    options = [f"--set=array.{name}={value if name == 'pitch_deg' else -value}" for name, value in tilt.items()]
    _, report = doa("check-array", samples[:, [2, 1, 0, 5, 4, 3, 6, 7]], *options, "--directions", *azimuths)
    corrected = load_configuration(report["file"]).array
    assert corrected.positions[np.argsort(corrected.channels)][[2, 1, 0, 5, 4, 3]] == pytest.approx(
        true.positions, abs=1e-3
    )
    assert math.cos(math.radians(corrected.reported_side_deg)) > 0.9


def test_the_microphones_of_a_wider_stream_are_found(doa, speech):
    wide = replace_channel(np.roll(speech, 1, axis=1), 0, np.roll(speech[:, 0], 800))
    _, report = doa("check-array", wide, "--set=array.channels=", "--set=array.stream_channels=0")
    assert load_configuration(report["file"]).array.channels == (1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("corrupt", "options", "fault"),
    [
        (lambda x: 30 * x, (), "clipped"),
        (lambda x: x * [0, 1, 0, 1, 0, 0, 0, 0], (), "ambiguous"),
        (lambda x: 0 * x, (), "unusable"),
        (lambda x: np.random.default_rng(0).normal(0, 0.01, x.shape), (), "silent"),
        (lambda x: x[:, [4, 0, 3, 1, 5, 2, 6, 7]], (), "undecided"),
        (lambda x: x, ("--directions", 0, 145), "directions"),
    ],
)
def test_ambiguous_faults_are_not_repaired(doa, speech, corrupt, options, fault):
    status, report = doa("check-array", corrupt(speech), *options)
    assert (status, report["file"]) == (1, None) and fault in get_fault_kinds(report)


def test_overwriting_requires_force(doa, speech, tmp_path, capsys):
    mine = tmp_path / "corrected_array.yaml"
    mine.write_text("mine")
    assert doa("check-array", replace_channel(speech[:48000], 2, 0))[1]["file"] == "corrected_array_2.yaml"
    assert main(["check-array", "in.wav", "--array", HEXAGON, "--out", str(mine)]) == 1
    assert "add --force" in capsys.readouterr().err and mine.read_text() == "mine"
    with limit_file_size(10):
        assert main(["check-array", "in.wav", "--array", HEXAGON, "--out", str(mine), "--force"]) == 1
    assert "cannot write there" in capsys.readouterr().err and mine.read_text() == "mine"
    assert main(["check-array", "in.wav", "--array", HEXAGON, "--out", str(mine), "--force"]) == 0
    assert "channel 2 is dead" in capsys.readouterr().out and load_configuration(mine).array.n_mics == 5


@pytest.mark.parametrize("fault", ["order", "mirrored", "dead"])
def test_real_recordings_are_repaired(doa, tmp_path, fault):
    """Two ReSpeaker recordings share a talker at 180°, and differ in the other, at 45° and at 135°."""
    directory = get_shared_file("data/recordings")
    entries = [entry for entry in json.loads((directory / "index.json").read_text()) if "respeaker" in entry["file"]]
    x, y, _ = zip(*entries[0]["mics_m"], strict=True)
    (tmp_path / "square.yaml").write_text(f"array: {{x: {list(x)}, y: {list(y)}}}")
    samples = np.concatenate([soundfile.read(directory / entry["file"])[0] for entry in entries])
    corrupted = {
        "order": samples[:, [1, 0, 2, 3]],
        "mirrored": samples[:, ::-1],
        "dead": replace_channel(samples, 1, 0),
    }[fault]
    _, report = doa("check-array", corrupted, "--directions", 45, 135, array="square.yaml")
    assert fault in get_fault_kinds(report)
    assert_localizes(doa, corrupted[: len(corrupted) // 2], report["file"], [45], within_deg=20)


def test_a_recognised_device_is_checked_live(tmp_path, monkeypatch):
    speech = replace_channel(simulate_recording(load_configuration("respeaker_usb").array, [30]), 3, 0)
    with VirtualMicrophone(tmp_path, monkeypatch, "ReSpeaker 4 Mic Array") as microphone:
        microphone.plug_in()
        microphone.play_audio(np.tile(speech, (8, 1)))
        assert main(["check-array", "--seconds", "2.5", "--out", str(tmp_path / "out.yaml")]) == 0
    corrected = load_configuration(tmp_path / "out.yaml")
    assert (corrected.array.channels, corrected.device) == ((1, 2, 4), "ReSpeaker 4 Mic Array")
