"""Simulate scenes with the demo's voices, and run the pipeline on them."""

import math

import numpy as np
import pytest
import soundfile
from open_air import RING, VOICES

from doa_ros import AudioBlock, Pipeline, Settings
from doa_ros.evaluation.simulation import Room, Scene, Talker, simulate

SPEECH = [soundfile.read(path, dtype="float32")[0] for path in VOICES]


def make_talker(azimuth_deg, voice=0, start_s=0.3, end_s=None, **placement):
    return Talker(speech=SPEECH[voice], azimuth_deg=azimuth_deg, start_s=start_s, end_s=end_s, **placement)


def simulate_scene(talkers=(), noises=(), array=RING, seconds=4.0, rt60_s=0.0, snr_db=25, **scene_options):
    room = Room((7, 6, 3), rt60_s)
    return simulate(Scene(array, talkers, noises, room, diffuse_snr_db=snr_db, duration_s=seconds, **scene_options))


def run_pipeline(simulation, values=None, samples=None):
    """Return all updates, given the simulation's orientations. `values` are settings by name."""
    pipeline = Pipeline(simulation.scene.array, Settings().with_values(values or {}))
    for orientation in simulation.orientations:
        pipeline.orient(orientation)
    return pipeline.push(
        AudioBlock(simulation.mixture if samples is None else samples, simulation.scene.sample_rate, 0)
    )


def get_trajectories(updates):
    """Return {id: (times, azimuths in degrees)}."""
    points = {}
    for update in updates:
        for track in update.tracks:
            points.setdefault(track.id, []).append((update.time, math.degrees(track.azimuth)))
    return {track_id: np.array(path).T for track_id, path in points.items()}


def get_final_azimuths_deg(updates):
    return sorted(math.degrees(track.azimuth) for track in updates[-1].tracks)


def get_angular_error_deg(estimate, truth):
    return np.abs((np.subtract(estimate, truth) + 180) % 360 - 180)


def make_bang(decay_s, seed=0):
    times = np.arange(8000) / 16000
    return (np.random.default_rng(seed).standard_normal(len(times)) * np.exp(-times / decay_s)).astype(np.float32)


def assert_equal_updates(updates, expected):
    """The network's matrix products are rounded differently in batches of different sizes."""
    for update, reference in zip(updates, expected, strict=True):
        assert (update.time, update.stamp_ns) == (reference.time, reference.stamp_ns)
        np.testing.assert_allclose(update.psi, reference.psi, atol=1e-4)
        for track, expected_track in zip(update.tracks, reference.tracks, strict=True):
            assert track == pytest.approx(expected_track, abs=1e-3, nan_ok=True)
        for voice, expected_voice in zip(update.voices, reference.voices, strict=True):
            np.testing.assert_allclose(voice.samples, expected_voice.samples, atol=1e-4)
