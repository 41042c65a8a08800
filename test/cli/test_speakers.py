"""`doa speakers`, and the speakers of `doa utterances`, with the real model."""

import json
import zipfile

import numpy as np
import pytest
import soundfile
from demo_voices import VOICE_PATHS
from listening import make_bang, make_talker, simulate_scene
from needs import CHECKOUT
from scipy.signal import resample_poly

from doa_ros import load_configuration
from doa_ros.cli.main import main
from doa_ros.evaluation.simulation import Noise
from doa_ros.speakers.model import get_model_path, is_model_installed, load_encoder

CLIP, ARRAY = (CHECKOUT / "demo" / name for name in ("clip.flac", "array.yaml"))


@pytest.fixture
def doa(tmp_path, monkeypatch, capsys):
    """Run a command in `tmp_path`. Return its standard output, or its standard error if `status` is not 0."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr()[bool(status)]

    return run_command


def test_a_stored_voice_is_named_in_the_utterances_until_it_is_removed(speaker_model, doa):
    soundfile.write("john.wav", resample_poly(soundfile.read(VOICE_PATHS["john"])[0], 3, 1), 48000, "FLOAT")
    doa("speakers", "store", "voices.json", "John", "john.wav")
    assert "John" in doa("speakers", "list", "voices.json")
    output = doa(
        "utterances", CLIP, "--array", ARRAY, "--json", "--out", "out", "--set", "speakers.voices_file=voices.json"
    )
    rows = [json.loads(line) for line in output.splitlines()]
    speakers = {
        (10 * round(row["azimuth_deg"] / 10), row["speaker"], row["speaker_name"]) for row in rows if row["speaker"]
    }
    # Unnamed speakers are numbered in the order in which their first utterances end, and these two overlap.
    assert speakers in [
        {(130, 1, "John"), (first, 2, None), (second, 3, None)} for first, second in [(30, -80), (-80, 30)]
    ]
    doa("speakers", "remove", "voices.json", "John")
    assert doa("speakers", "list", "voices.json") == "no voice is stored\n"
    assert "no voice is named 'John'" in doa("speakers", "remove", "voices.json", "John", status=1)


def test_sounds_are_written_on_request_with_levels_and_no_speaker(speaker_model, doa, tmp_path):
    knocks = Noise(sound=make_bang(0.08)[:4000], azimuth_deg=-70, start_s=2.5, end_s=3.3, level_db=3)
    scene = simulate_scene([make_talker(40, end_s=2)], [knocks], array=load_configuration(ARRAY).array, seconds=3.5)
    soundfile.write("scene.wav", scene.mixture, 16000, "FLOAT")
    arguments = ("utterances", "scene.wav", "--array", ARRAY, "--json", "--out", "out", "--force")
    *utterances, sound = map(json.loads, doa(*arguments, "--sounds").splitlines())
    assert {(row["kind"], row["speaker"]) for row in utterances} == {("utterance", 1)}
    assert (sound["kind"], sound["speaker"], sound["file"]) == (
        "sound",
        0,
        f"out/sound_0001_track_{sound['track']}.wav",
    )
    assert sound["azimuth_deg"] == pytest.approx(-70, abs=5) and soundfile.info(sound["file"]).duration > 0.7
    assert all(row["level_db"] < 0 and row["snr_db"] > 5 for row in [*utterances, sound])
    assert list(map(json.loads, doa(*arguments).splitlines())) == utterances
    assert not list(tmp_path.glob("out/sound*"))


def test_utterances_have_no_speaker_without_the_model(doa, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    soundfile.write("one.wav", soundfile.read(CLIP, 40000)[0], 16000)
    arguments = ("utterances", "one.wav", "--array", ARRAY, "--json", "--out", "out", "--force")
    assert "speaker" not in json.loads(doa(*arguments).splitlines()[0])
    assert "run `doa speakers install`" in doa(*arguments, "--set", "speakers.voices_file=voices.json", status=1)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.zeros(16000), "is silent"),
        (np.zeros((16000, 2)), "give a mono file"),
        (np.sin(np.arange(16000)), "needs 3 s"),
    ],
)
def test_unsuitable_audio_is_not_stored(speaker_model, doa, tmp_path, samples, cause):
    soundfile.write("voice.wav", samples, 16000)
    assert cause in doa("speakers", "store", "voices.json", "A", "voice.wav", status=1)
    assert not (tmp_path / "voices.json").exists()


def test_install_from_a_file_accepts_only_the_published_checkpoint(speaker_model_directory, doa, tmp_path):
    checkpoint = get_model_path(speaker_model_directory).read_bytes()
    (tmp_path / "changed.pt").write_bytes(checkpoint[:-1] + bytes([checkpoint[-1] ^ 1]))
    (tmp_path / "truncated.whl").write_bytes(b"PK")
    for source, cause in [("changed.pt", "SHA-256"), ("truncated.whl", "not a complete wheel"), ("no.pt", "No such")]:
        assert cause in doa("speakers", "install", "--directory", "models", "--from", source, status=1)
        assert not is_model_installed("models")
    with zipfile.ZipFile("model.whl", "w") as wheel:
        wheel.writestr("resemblyzer/pretrained.pt", checkpoint)
    doa("speakers", "install", "--directory", "models", "--from", "model.whl")
    assert load_encoder("models").embedding_size == 256
    (tmp_path / "changed.pt").replace(get_model_path("models"))
    error = doa("speakers", "store", "--directory", "models", "voices.json", "A", VOICE_PATHS["john"], status=1)
    assert "SHA-256" in error and "doa speakers install --directory models" in error


def test_a_failed_download_gives_the_offline_alternative(doa, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", ".")
    assert "give the wheel to --from" in doa("speakers", "install", "--directory", "models", status=1)
