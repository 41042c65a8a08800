"""Copied channels, wrapped samples, separate clocks and input below one bit: live, offline and in check-array."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from listening import SPEECH, get_angular_error_deg, get_final_azimuths_deg, get_trajectories, simulate_scene
from open_air import RING
from scipy import ndimage, signal

from doa_ros import AudioBlock, InputError, MicArray, Offline, Pipeline, Settings
from doa_ros.core.array_check.check import ArrayCheck
from doa_ros.core.array_check.clip import Clip
from doa_ros.core.preprocessing.wraparound import WraparoundRepairer
from doa_ros.evaluation.simulation import Talker

PAIR = MicArray(x=(0, 0), y=(0.029, -0.029))
TINY_PAIR = MicArray(x=(0, 0), y=(0.006, -0.006))
SQUARE = MicArray(x=(0.032, 0, -0.032, 0), y=(0, 0.032, 0, -0.032))


@functools.cache
def render_speech(array, azimuth_deg=60, duration_s=3):
    source = Talker(speech=np.tile(SPEECH[0], 4), azimuth_deg=azimuth_deg, start_s=0.2, end_s=duration_s)
    return simulate_scene([source], array=array, seconds=duration_s, rt60_s=0.3).mixture


def run_pipeline(array, samples):
    pipeline = Pipeline(array, wants_psi=False)
    blocks = [AudioBlock(samples[start : start + 1024].astype("f4"), 16000) for start in range(0, len(samples), 1024)]
    return [update for block in blocks for update in pipeline.push(block)], pipeline.faults()


def open_offline(array, samples):
    return Offline(array, Settings(), lambda: [AudioBlock(samples.astype("f4"), 16000)])


def run_array_check(array, samples):
    return ArrayCheck(array, [Clip.from_blocks([AudioBlock(samples.astype("f4"), 16000)])])


def get_kinds(faults):
    return [fault.kind for fault in faults]


def wrap_samples(samples):
    return (samples + 1) % 2 - 1


def apply_drift(samples, drifts_ppm):
    indices = np.arange(len(samples))
    columns = zip(samples.T, drifts_ppm, strict=True)
    return np.column_stack([ndimage.map_coordinates(column, [indices * (1 + ppm / 1e6)]) for column, ppm in columns])


@pytest.mark.parametrize(("array", "gains"), [(PAIR, [1, 1]), (SQUARE, [1, 0.5, -1, 2])])
def test_copies_of_one_channel_give_no_direction(array, gains):
    samples = render_speech(array)[:, :1] * gains
    updates, faults = run_pipeline(array, samples)
    assert not get_trajectories(updates) and faults[0].is_error and "copies" in faults[0].text
    assert "duplicate" in get_kinds(faults)
    with pytest.raises(InputError, match="copies"):
        open_offline(array, samples)


def test_a_copied_channel_is_left_out_until_it_is_distinct_again():
    samples = render_speech(RING).copy()
    samples[:32000, 5] = samples[:32000, 1]
    updates, faults = run_pipeline(RING, samples[:32000])
    assert get_final_azimuths_deg(updates) == pytest.approx([60], abs=3)
    assert [(fault.kind, fault.channels, fault.is_standing) for fault in faults] == [("duplicate", (1, 5), True)]
    assert not any(fault.is_standing for fault in run_pipeline(RING, samples)[1])


@pytest.mark.parametrize("array", [PAIR, TINY_PAIR])
def test_a_talker_straight_ahead_of_a_pair_is_no_fault(array):
    updates, faults = run_pipeline(array, render_speech(array, 0))
    assert not faults and get_final_azimuths_deg(updates) == pytest.approx([0], abs=6)


def test_wrapped_samples_are_named_and_repaired():
    expected = 3 * render_speech(SQUARE) / np.abs(render_speech(SQUARE)).max()
    samples = wrap_samples(expected)
    updates, faults = run_pipeline(SQUARE, samples)
    assert get_kinds(faults) == ["wrapped"]
    ((_, azimuths_deg),) = get_trajectories(updates).values()
    assert get_angular_error_deg(azimuths_deg, 60).max() < 8

    offline = open_offline(SQUARE, samples)
    repaired = np.concatenate(list(offline.recording.read_chunks(1)), axis=1).T
    assert get_kinds(offline.faults()) == ["wrapped"]
    assert np.sum(np.abs(repaired - expected) > 1) < 0.1 * np.sum(np.abs(samples - expected) > 1)
    assert [(found.kind, found.repaired) for found in run_array_check(SQUARE, samples).findings] == [("wrapped", False)]


@given(st.floats(100, 300), st.floats(1.2, 3.5), st.integers(300, 2000))
def test_a_wrapped_tone_is_restored_across_block_boundaries(frequency_hz, amplitude, block_size):
    expected, repairer = (
        amplitude * np.sin(2 * np.pi * frequency_hz * np.arange(4000)[:, None] / 16000),
        WraparoundRepairer(),
    )
    blocks = np.split(wrap_samples(expected), range(block_size, 4000, block_size))
    actual = np.concatenate([repairer.repair_block(block, 16000) for block in blocks])
    assert np.mean(np.abs(actual - expected) > 1e-6) < 0.01


@given(st.floats(50, 7999), st.floats(0.5, 20))
def test_a_loud_or_clipped_tone_is_not_changed(frequency_hz, amplitude):
    samples = np.clip(amplitude * np.sin(2 * np.pi * frequency_hz * np.arange(2000)[:, None] / 16000), -1, 1)
    assert WraparoundRepairer().repair_block(samples, 16000) is samples


@pytest.mark.parametrize(("array", "drifts_ppm"), [(PAIR, [0, -60]), (SQUARE, [0, 40, -20, 60])])
def test_separate_clocks_are_named_and_give_no_direction(array, drifts_ppm):
    samples = render_speech(array, duration_s=18)
    assert not run_pipeline(array, samples)[1]
    samples = apply_drift(samples, drifts_ppm)
    updates, faults = run_pipeline(array, samples)
    assert (faults[0].kind, faults[0].is_error) == ("clocks", True)
    assert not get_trajectories(updates[-100:])
    with pytest.raises(InputError, match="separate sample clocks"):
        open_offline(array, samples)
    check = run_array_check(array, samples[: 8 * 16000])
    assert get_kinds(check.findings) == ["clocks"] and check.corrected is None


def test_a_moving_talker_and_periodic_sound_are_not_taken_for_separate_clocks():
    source = np.random.default_rng(0).normal(0, 0.03, 160000)
    indices, noise = np.arange(160000), np.random.default_rng(1).normal(0, 1e-3, (160000, 4))
    delays = 16000 / 343 * SQUARE.positions[:, :2] @ [np.cos(indices / 80000), np.sin(indices / 80000)]
    moving = np.column_stack([ndimage.map_coordinates(source, [indices + delay]) for delay in delays])
    assert not run_pipeline(SQUARE, moving + noise)[1]
    buzz = 0.1 * signal.sawtooth(2 * np.pi * 131.3 * (indices[:, None] + [0.5, 0, -0.5, 0]) / 16000)
    assert not run_pipeline(SQUARE, buzz + noise)[1]


def test_room_noise_below_one_bit_condemns_no_microphone():
    speech = render_speech(SQUARE)
    samples = np.concatenate([np.random.default_rng(0).normal(0, 5e-6, (20 * 16000, 4)), 0.001 * speech / speech.std()])
    samples = np.round(samples * 32768) / 32768
    updates, faults = run_pipeline(SQUARE, samples)
    assert not faults and get_final_azimuths_deg(updates) == pytest.approx([60], abs=4)
    assert not open_offline(SQUARE, samples).faults()
    assert get_kinds(open_offline(SQUARE, samples * [1, 1, 0, 1]).faults()) == ["dead"]
