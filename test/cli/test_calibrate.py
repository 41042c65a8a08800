"""Microphones on a rigid sphere, whose response is known in closed form (Rayleigh's series)."""

import json

import numpy as np
import pytest
import soundfile
from full_disk import limit_file_size
from listening import SPEECH, get_angular_error_deg
from scipy import signal, special

from doa_ros.cli.main import main

RADIUS_M = 0.09
MICS_DEG = np.array([20, 80, -80, -20])
MEASURED_DEG = range(-180, 180, 20)
TEST_AZIMUTHS_DEG = (-150, -72, 9, 50, 91, 130)


def compute_head_response(azimuth_deg):
    """Return the sphere's impulse responses for a plane wave from `azimuth_deg`, shape (256, n_mics)."""
    ka, order = 2 * np.pi * np.fft.rfftfreq(256, 1 / 16000)[1:, None] * RADIUS_M / 343, np.arange(30)
    slope = special.spherical_jn(order, ka, True) - 1j * special.spherical_yn(order, ka, True)
    legendre = special.eval_legendre(order[:, None], np.cos(np.radians(MICS_DEG - azimuth_deg)))
    spectrum = ((2 * order + 1) * 1j ** (order - 1) / (ka**2 * slope)) @ legendre
    return np.roll(np.fft.irfft(np.vstack([np.ones(4), spectrum]), axis=0), 64, axis=0)


def render_speech(azimuth_deg, voice):
    clean = signal.fftconvolve(SPEECH[voice][:48000, None], compute_head_response(azimuth_deg), axes=0)
    return 0.3 * clean + np.random.default_rng(voice).normal(0, 3e-4, clean.shape)


@pytest.fixture
def doa(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, y = (RADIUS_M * axis(np.radians(MICS_DEG)) for axis in (np.cos, np.sin))
    (tmp_path / "head.yaml").write_text(f"array:\n  x: {x.tolist()}\n  y: {y.tolist()}\n")

    def run(*arguments):
        status = main([*arguments, "--array", "head.yaml", "--json"])
        out, error = capsys.readouterr()
        return error if status else json.loads(out.splitlines()[-1])

    return run


def write_measurements(sound, azimuths=MEASURED_DEG):
    for azimuth in azimuths:
        soundfile.write(f"at{azimuth}.wav", sound(azimuth), 16000, "FLOAT")
    return [f"at{azimuth}.wav={azimuth}" for azimuth in azimuths]


def measure_errors_deg(doa, *options, yaw_deg=0):
    estimates = []
    for azimuth in TEST_AZIMUTHS_DEG:
        soundfile.write("talker.wav", render_speech(azimuth, 1), 16000, "FLOAT")
        estimates.append(doa("localize", "talker.wav", "--sources", "1", *options)["sources"][0]["azimuth_deg"])
    return get_angular_error_deg(estimates, np.add(TEST_AZIMUTHS_DEG, yaw_deg))


@pytest.mark.parametrize("flags", [[], ["--impulse-responses"]], ids=["speech", "responses"])
def test_steering_table_corrects_errors_between_measured_directions_and_with_yaw(doa, flags):
    inputs = write_measurements(compute_head_response if flags else lambda azimuth: render_speech(azimuth, 0))
    assert doa("calibrate", *inputs, "--out", "head.npz", *flags)["directions"] == len(inputs)
    table = ("--set", "array.steering_file=head.npz")
    assert measure_errors_deg(doa).max() > 3
    assert measure_errors_deg(doa, *table, "--set", "array.yaw_deg=45", yaw_deg=45).max() < 1.5
    assert [track["azimuth_deg"] for track in doa("track", "talker.wav", *table)["tracks"]] == pytest.approx(
        [130], abs=1
    )
    assert "other microphone positions" in doa("track", "talker.wav", *table, "--set", "array.z=0,0,0,0.05")
    assert "--force" in doa("calibrate", *inputs, "--out", "head.npz", *flags)


def test_failed_write_keeps_previous_table(doa, tmp_path):
    inputs = write_measurements(compute_head_response, range(-180, 180, 60))
    (tmp_path / "head.npz").write_text("earlier")
    with limit_file_size(1000):
        error = doa("calibrate", *inputs, "--out", "head.npz", "--impulse-responses", "--force")
    assert "cannot write there" in error and (tmp_path / "head.npz").read_text() == "earlier"


def test_errors_name_cause(doa):
    responses = [*write_measurements(compute_head_response, [0, 30, 60]), "--out", "head.npz"]
    assert "nothing was measured near -150°" in doa("calibrate", *responses, "--impulse-responses")
    assert "at0.wav: it holds too little speech" in doa("calibrate", *responses)
    speech = write_measurements(lambda azimuth: render_speech(azimuth, 0), [90])
    assert "not an impulse response" in doa("calibrate", *speech, "--out", "head.npz", "--impulse-responses")
    noisy = render_speech(30, 0)
    noisy[:, 2] = np.random.default_rng(0).normal(0, 0.03, len(noisy))
    assert "noisy channel(s) 2" in doa("calibrate", *write_measurements(lambda _: noisy, [30]), "--out", "head.npz")
    assert "left.wav=90" in doa("calibrate", "at0.wav", "--out", "head.npz")
    assert "at0.wav: not a steering table" in doa("track", "at90.wav", "--set", "array.steering_file=at0.wav")
