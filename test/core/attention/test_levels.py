import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listening import make_talker, run_pipeline, simulate_scene
from open_air import RING

from doa_ros import AudioBlock, Pipeline
from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.attention.background import BackgroundEstimator
from doa_ros.core.attention.levels import LevelMeter
from doa_ros.core.results import Track
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.stft import Stft


def get_level_db(samples):
    return 10 * math.log10(np.square(samples).mean())


def make_track(track_id):
    return Track(track_id, 0.0, math.nan, 0.0, 0.0, 1.0, 0.0, 0.0)


@settings(max_examples=10)
@given(st.floats(-70, -10), st.floats(0, 30))
def test_a_source_s_level_and_snr_are_recovered_despite_a_dc_offset(level_db, snr_db):
    noise, source = np.random.default_rng(0).standard_normal((2, 8, 100 * 512), np.float32)
    samples = noise * 10 ** ((level_db - snr_db) / 20) + 0.1
    samples[:, 60 * 512 :] += source[:, 60 * 512 :] * 10 ** (level_db / 20)
    meter, spectra = LevelMeter(ArrayModel(RING)), Stft(8).push(samples)
    for index in range(100):
        meter.add_block(spectra[2 * index :][:2], [make_track(1)] * (index > 65), [], index * UPDATE_S, False)
    (track,) = meter.add_levels([make_track(1)])
    assert (track.level_db, track.snr_db) == pytest.approx((level_db, snr_db), abs=0.5)


def test_an_utterance_has_its_talker_s_level():
    mixture = simulate_scene([make_talker(40, start_s=1.5, end_s=4)], seconds=5, rt60_s=0.3, snr_db=20).mixture
    updates = Pipeline(RING, wants_utterances=True).push(AudioBlock(mixture, 16000, 0))
    utterance = max((item for update in updates for item in update.utterances), key=lambda item: len(item.samples))
    speech_db, noise_db = get_level_db(mixture[24000:64000]), get_level_db(mixture[:24000])
    assert utterance.level_db == pytest.approx(speech_db, abs=2)
    assert utterance.snr_db == pytest.approx(speech_db - noise_db, abs=3)


def test_simultaneous_talkers_have_their_own_levels():
    simulation = simulate_scene([make_talker(40, end_s=4), make_talker(-70, 1, end_s=4, level_db=-8)], rt60_s=0.3)
    tracks = [track for update in run_pipeline(simulation)[30:] for track in update.tracks if not track.silent_s]
    loud_db, soft_db = (np.median([t.level_db for t in tracks if t.azimuth * sign > 0]) for sign in (1, -1))
    assert loud_db - soft_db == pytest.approx(8, abs=3)


def run_background(estimator, seconds, level_db, spread_db, talker_ids, talker_level_db=-50):
    """Add a background whose segments fluctuate by `spread_db`. The talkers speak in turn, half of the time."""
    rng = np.random.default_rng(0)
    for index, offset_db in enumerate(np.repeat(rng.normal(0, spread_db, 1000), 8)[: round(seconds / UPDATE_S)]):
        talkers = [make_track(talker_ids[index // 40 % len(talker_ids)])] * (index % 40 < 20)
        estimator.add_block(10 ** ((level_db + offset_db) / 10), talkers, [], index * UPDATE_S)
        for talker in talkers:
            estimator.add_talker_level(talker.id, talker_level_db, index * UPDATE_S)
    return estimator.min_snr_db > -math.inf


@pytest.mark.parametrize(
    ("spread_db", "talker_ids", "talker_level_db", "is_babble"),
    [(2, (1, 2, 3), -45, True), (0.2, (1, 2, 3), -45, False), (2, (1, 2), -45, False), (2, (1, 2, 3), -25, False)],
    ids=["crowd", "faint talkers beside a fan", "two faint talkers", "clear talkers"],
)
def test_babble_is_a_fluctuating_background_with_several_faint_talkers(
    spread_db, talker_ids, talker_level_db, is_babble
):
    estimator = BackgroundEstimator()
    assert run_background(estimator, 12, -40, spread_db, talker_ids, talker_level_db) == is_babble
    assert estimator.level_db == pytest.approx(-40, abs=1.5)


def test_the_background_follows_within_a_second_when_the_room_falls_quiet():
    estimator = BackgroundEstimator()
    assert run_background(estimator, 12, -40, 2, (1, 2, 3))
    assert not run_background(estimator, 1, -65, 0, (1,))
    assert estimator.level_db == pytest.approx(-65, abs=1)
