"""Kinds of reverberant scene that are hard for a detector or a tracker, each scored over consecutive seeds."""

from dataclasses import replace

import numpy as np
import pytest
from listening import SPEECH, make_talker, run_pipeline

from doa_ros import MicArray, load_configuration
from doa_ros.evaluation.scoring.metrics import TrackLog, compute_tracking_metrics, score_tracks
from doa_ros.evaluation.simulation import Noise, Room, Scene, Talker, simulate

SEED_COUNT = 3
ARRAYS = {
    "ring": load_configuration("ring8_20cm").array,
    "wide": MicArray(x=(0.3, 0, -0.3, 0), y=(0, 0.3, 0, -0.3)),
    "pair": MicArray(x=(0, 0), y=(-0.03, 0.03)),
}


def draw_speech(rng, duration_s, voice=0):
    start = rng.integers(0, len(SPEECH[voice]) - round(16000 * duration_s))
    return SPEECH[voice][start : start + round(16000 * duration_s)]


def make_single_talker(rng, azimuth_deg):
    return [Talker(speech={0.3: draw_speech(rng, 4)}, azimuth_deg=azimuth_deg, elevation_deg=15, distance_m=2)]


def make_leaning_talker(rng, azimuth_deg):
    """The talker moves by 11° during one word, and speaks again from there."""
    speech = {0.3: SPEECH[1][:9000], 3.3: SPEECH[1][9000:26000]}
    return [Talker(speech=speech, azimuth_deg={0.3: azimuth_deg, 0.9: azimuth_deg + 11})]


def make_departing_talker(rng, azimuth_deg):
    path = {0: azimuth_deg, 1.5: azimuth_deg, 4.5: azimuth_deg + rng.uniform(70, 130)}
    return [make_talker(path, rng.integers(3), end_s=4.5)]


def make_band_split_talker(rng, azimuth_deg):
    """The low and high bands of one voice arrive 13° apart, as after diffraction at a table's edge."""
    low_band = np.convolve(SPEECH[1][:64000], np.hanning(7) / 3, "same").astype(np.float32)
    return [
        Talker(speech={0.3: low_band}, azimuth_deg=azimuth_deg),
        Noise(sound=SPEECH[1][:64000] - low_band, azimuth_deg=azimuth_deg + 13, start_s=0.3, level_db=-10),
    ]


def make_crossing_talkers(rng, azimuth_deg):
    first, second = {0: azimuth_deg - 45, 4.5: azimuth_deg + 36}, {0: azimuth_deg + 30, 4.5: azimuth_deg - 24}
    return [make_talker(first, end_s=4.5), make_talker(second, 1, 0.6, 4.5)]


def make_alternating_talkers(rng, azimuth_deg):
    return [Talker(speech={0.3 + 1.4 * n: draw_speech(rng, 1.3, n)}, azimuth_deg=35.0 * (n - 1)) for n in range(3)]


def score_scene(make_sources, array_name, seed):
    rng, array = np.random.default_rng(seed), ARRAYS[array_name]
    azimuth_deg = rng.uniform(-40, 100) if array.n_mics > 2 else rng.uniform(-30, 30)
    room = Room((7, 6, 3), rng.uniform(0.4, 0.7), (3.0, rng.uniform(1.7, 3.5), rng.uniform(0.5, 1.2)))
    sources = [*make_sources(rng, azimuth_deg), Noise(azimuth_deg=-10, distance_m=1, level_db=-18)]
    talkers, noises = ([source for source in sources if type(source) is kind] for kind in (Talker, Noise))
    scene = Scene(array, talkers, noises, room, 22, duration_s=4.5, seed=seed)
    simulation = simulate(replace(scene, position_error_m=0.01 if array_name == "wide" else 0.001))
    return score_tracks(TrackLog(run_pipeline(simulation)), simulation.truth)


def count_shared_ids(score):
    """Count each further talker that a track id was matched to."""
    ids = np.array(score.matched_ids)
    return sum(len(set(np.nonzero(ids == track_id)[0])) - 1 for track_id in set(ids[ids > 0]))


@pytest.mark.parametrize(
    ("make_sources", "array_name", "max_missed", "max_ghosts", "max_id_changes"),
    [
        (make_single_talker, "wide", 0.06, 0.03, 0),
        (make_leaning_talker, "ring", 0.1, 0.03, 0),
        (make_alternating_talkers, "pair", 0.12, 0.03, 0),
        # A talker who sets off in a pause gets a new id, and a masked walker's course is not known at the crossing.
        (make_departing_talker, "ring", 0.05, 0.2, 1),
        (make_crossing_talkers, "ring", 0.18, 0.15, 6),
    ],
)
def test_misses_ghosts_and_id_changes_are_bounded(make_sources, array_name, max_missed, max_ghosts, max_id_changes):
    scores = [score_scene(make_sources, array_name, seed) for seed in range(SEED_COUNT)]
    metrics = compute_tracking_metrics(scores)
    assert metrics["missed"] < max_missed
    assert metrics["ghosts"] < max_ghosts
    assert max(metrics["id_changes"], sum(map(count_shared_ids, scores))) <= max_id_changes


def test_a_voice_whose_bands_arrive_apart_makes_no_ghost_in_most_rooms():
    """A room either has a lasting ghost or none, so rooms are counted."""
    scores = [score_scene(make_band_split_talker, "ring", seed) for seed in range(9)]
    assert sum(compute_tracking_metrics([score])["ghosts"] < 0.2 for score in scores) >= 6
