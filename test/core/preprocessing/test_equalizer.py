import functools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listening import make_talker, simulate_scene
from open_air import RING

from doa_ros import MicArray, load_configuration
from doa_ros.core.array.steering_table import SteeringTable
from doa_ros.core.preprocessing.equalizer import GainEqualizer

SQUARE = replace(load_configuration("respeaker_usb").array, channels=(), stream_channels=0, playback_channels=())
WIDE = MicArray(x=[0.3, 0, -0.3, 0], y=[0, 0.3, 0, -0.3])
ERRORS_DB = np.array([1, -1, 0.5, 0, 0, -0.5, 1, -1])


@functools.cache
def simulate_room(array=RING, start_s=0.3):
    """Eight seconds of one talker in diffuse noise."""
    return simulate_scene(
        [make_talker(40, start_s=start_s, end_s=8)], array=array, seconds=8, rt60_s=0.3, snr_db=20
    ).mixture


def run_equalizer(samples, equalizer=None, adapt=True):
    equalizer = equalizer or GainEqualizer(RING)
    for update in np.split(samples[: len(samples) // 512 * 512].T.astype(np.float32), len(samples) // 512, axis=1):
        equalizer.update(update, adapt)
        equalizer.last = equalizer.apply_gains(update)
    return equalizer


def make_noise(rms, n_samples):
    return np.random.default_rng(0).normal(0, rms, n_samples)


def apply_gains_db(samples, gains_db):
    return samples * 10 ** (np.asarray(gains_db) / 20)


def test_a_good_array_is_left_as_it_is():
    equalizer = run_equalizer(simulate_room()[:16384])
    assert np.abs(equalizer.gains_db).max() < 0.2
    assert np.abs(run_equalizer(simulate_room()[16384:], equalizer).gains_db).max() < 0.2
    assert not equalizer.left_out_s


@pytest.mark.parametrize("errors_db", [ERRORS_DB, 20 * np.eye(8)[0], -12 * np.eye(8)[3]], ids=["±1", "+20", "-12"])
def test_gains_are_learned_within_a_second_and_the_level_is_kept(errors_db):
    equalizer = run_equalizer(apply_gains_db(simulate_room()[:15872], errors_db))
    assert equalizer.gains_db == pytest.approx(errors_db, abs=0.35)
    assert equalizer.last.std(1) == pytest.approx(simulate_room()[15360:15872].std(0), rel=0.08)
    assert not equalizer.left_out_s


def test_a_high_frequency_error_is_corrected_by_the_response():
    samples = simulate_room().copy()
    samples[:, 2] = np.convolve(samples[:, 2], [-0.15, 1.3, -0.15], "same")
    equalizer = run_equalizer(samples)
    correction_db = 20 * np.log10(equalizer.response.get_factors(9)[2, [1, 4, 6]]) - equalizer.gains_db[2]
    assert correction_db == pytest.approx([-0.2, -2.3, -3.6], abs=0.5)


@pytest.mark.parametrize("is_steady", [True, False], ids=["a fan", "a loudspeaker"])
def test_a_near_source_is_not_taken_for_gains(is_steady):
    """Beside the array its level slopes by ±4 dB. A fan fills the background, and a voice the louder moments."""
    speech, near = simulate_room()[:, 0], make_noise(0.2 * simulate_room().std(), len(simulate_room()))
    near = near if is_steady else 3 * np.roll(speech, 3000) * (np.arange(len(speech)) > 24000)
    samples = simulate_room() + apply_gains_db(near[:, None], 4 * np.cos(np.arange(8) * np.pi / 4))
    assert np.abs(run_equalizer(samples).gains_db).max() < 1


def test_nothing_is_learned_while_the_robot_speaks():
    assert not run_equalizer(apply_gains_db(simulate_room()[:32000], 6 * ERRORS_DB), adapt=False).gains_db.any()


def test_the_level_differences_of_a_steering_table_stay_and_larger_ones_go():
    shadow_db = np.array([[4, 4, 0, 0, 0, 0, -4, -4], [-4, -4, 0, 0, 0, 0, 4, 4]])
    response = np.tile(10 ** (shadow_db / 20), (257, 1, 1)).astype(np.complex64)
    table = SteeringTable(RING.positions, np.array([0, 3.0]), np.zeros((2, 8)), response)
    equalizer = run_equalizer(
        apply_gains_db(simulate_room()[:32000], shadow_db[0] * 0.8 + 12 * np.eye(8)[0]), GainEqualizer(RING, table)
    )
    assert equalizer.gains_db == pytest.approx(11.2 * np.eye(8)[0], abs=0.4)


def test_a_gain_that_is_changed_and_put_back_is_followed():
    equalizer, raised = run_equalizer(simulate_room()[:32000]), 12 * np.eye(8)[5]
    assert run_equalizer(apply_gains_db(simulate_room()[32000:64000], raised), equalizer).gains_db == pytest.approx(
        raised, abs=1
    )
    assert run_equalizer(simulate_room()[64000:96000], equalizer).gains_db == pytest.approx(np.zeros(8), abs=1)
    assert not equalizer.left_out_s


@pytest.mark.parametrize("array", [RING, SQUARE, WIDE], ids=["ring", "square", "wide"])
@pytest.mark.parametrize(("fault", "level"), [("noisy", 3.0), ("noisy", 0.3), ("dead", 0.0)])
def test_a_faulty_microphone_is_left_out_quickly_and_taken_back(array, fault, level):
    samples = simulate_room(array).copy()
    samples[32000:64000, 1] = 0.01 + make_noise(level * samples.std(), 32000)
    equalizer = run_equalizer(samples[:38912], GainEqualizer(array))
    assert equalizer.faults == {1: fault}
    assert equalizer.mics == [0, *range(2, array.n_mics)] and len(equalizer.last) == array.n_mics - 1
    assert run_equalizer(samples[38912:64000], equalizer).faults == {1: fault}
    assert run_equalizer(samples[64000:], equalizer).faults == {}
    assert 1.5 < equalizer.left_out_s[1, fault] < 5
    assert np.abs(equalizer.gains_db).max() < 0.5


def test_a_microphone_that_is_noisy_from_the_start_is_left_out():
    samples = simulate_room().copy()[:32000]
    samples[:, 6] = make_noise(samples.std(), len(samples))
    assert run_equalizer(samples).faults == {6: "noisy"}


def test_a_microphone_that_a_near_mouth_overloads_is_kept():
    samples = simulate_room().copy()[:48000]
    samples[16000:, 4] = 0.3 * np.tanh(30 * samples[16000:, 4]) + make_noise(0.03, 32000)
    assert not run_equalizer(samples).left_out_s


def test_a_microphone_far_from_the_others_is_not_taken_for_noisy():
    array = MicArray(x=[0] * 4, y=[-0.6, 0, 0.02, 0.04])
    assert not run_equalizer(simulate_scene(array=array, seconds=2, snr_db=0).mixture, GainEqualizer(array)).left_out_s


def test_a_knock_on_one_microphone_changes_nothing():
    samples = simulate_room().copy()[:48000]
    samples[32000:33000, 4] += make_noise(30 * samples.std(), 1000)
    equalizer = run_equalizer(samples)
    assert not equalizer.left_out_s and np.abs(equalizer.gains_db).max() < 0.3


@settings(max_examples=25)
@given(st.integers(2, 9), st.lists(st.sampled_from([0, 1e-30, 1e-4, 1, 1e5]), min_size=9, max_size=9), st.booleans())
def test_any_levels_give_finite_audio(n_mics, levels, is_shared):
    random = np.random.default_rng(n_mics)
    array = MicArray(x=np.cos(np.arange(n_mics)) / 10, y=np.sin(np.arange(n_mics)) / 10)
    signals = random.normal(0, 1, (12288, 1 if is_shared else n_mics))
    equalizer = run_equalizer(signals * levels[:n_mics], GainEqualizer(array))
    run_equalizer(signals * levels[-n_mics:], equalizer)
    assert np.isfinite(equalizer.last).all() and np.isfinite(equalizer.response.get_factors(257)).all()
    assert len(equalizer.last) == len(equalizer.mics) == len(equalizer.response.get_factors(257))
