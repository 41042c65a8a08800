"""The tracker alone, on detections with no audio behind them."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doa_ros.core.array.prior import DirectionPrior
from doa_ros.core.detection import Detection
from doa_ros.core.stream.poses import EgoMotionState
from doa_ros.core.tracking.lifecycle import MAX_SOUNDS, TrackerSettings
from doa_ros.core.tracking.tracker import Tracker

SIGMA_DEG = 1.5


def make_detection(azimuth_deg, talker_logit=5.0, sound_logit=-5.0, **fields):
    return Detection(math.radians(azimuth_deg), 0.0, math.radians(SIGMA_DEG) ** 2, talker_logit, sound_logit, **fields)


def run_tracker(detections_by_block):
    tracker = Tracker(TrackerSettings(), DirectionPrior(), None)
    return [
        tracker.process(block, EgoMotionState(), 0.032 * (index + 1)) for index, block in enumerate(detections_by_block)
    ]


def get_azimuths_by_id(lists):
    return {track.id: math.degrees(track.azimuth) for track in lists.talkers}


def test_a_sound_that_proves_to_be_speech_keeps_its_id():
    results = run_tracker([[make_detection(30, 3, 3)]] * 3 + [[make_detection(30)]])
    assert not results[2].talkers and not results[3].sounds
    assert [track.id for track in results[2].sounds] == [track.id for track in results[3].talkers] == [1]


def test_activity_is_the_probability_of_speech():
    results = run_tracker(
        [[make_detection(0)]] * 30 + [[make_detection(0, 0, math.log(3))], [make_detection(0, -5, 5)], []]
    )
    assert [lists.talkers[0].activity for lists in results[-4:]] == pytest.approx([1, 0.2, 0, 0], abs=0.01)


def test_a_known_talker_returns_on_less_evidence_than_a_new_one_needs():
    uncertain = [[make_detection(0, 0.5)]]
    assert not run_tracker(uncertain)[-1].talkers
    assert list(get_azimuths_by_id(run_tracker([[make_detection(0)]] * 30 + [[]] * 150 + uncertain)[-1])) == [1]


@pytest.mark.parametrize(("azimuth_deg", "track_id"), [(10, 1), (25, 2)])
def test_after_a_long_silence_only_the_old_direction_leads_back_to_the_id(azimuth_deg, track_id):
    results = run_tracker([[make_detection(0)]] * 30 + [[]] * 150 + [[make_detection(azimuth_deg)]] * 10)
    assert get_azimuths_by_id(results[-1]) == {track_id: pytest.approx(azimuth_deg, abs=2)}


def test_a_sound_that_began_like_speech_leaves_the_talkers_before_it_ends():
    results = run_tracker([[make_detection(30, 3)]] * 5 + [[make_detection(30, -3, 5)]] * 5)
    assert [track.id for track in results[4].talkers] == [track.id for track in results[-1].sounds] == [1]
    assert not results[-1].talkers


def test_detections_without_information_hardly_move_a_track():
    results = run_tracker([[make_detection(0, information=5.0)]] * 10 + [[make_detection(5, information=0.0)]] * 10)
    assert get_azimuths_by_id(results[-1]) == {1: pytest.approx(0, abs=0.1)}


def test_talkers_stay_listed_through_blocks_that_cannot_be_heard():
    (track,) = run_tracker([[make_detection(0)]] * 30 + [None] * 1000)[-1].talkers
    assert track.activity == 0 and track.silent_s > 0.2


def test_a_mirror_image_updates_the_source_on_its_own_side():
    results = run_tracker([[make_detection(150)]] * 30 + [[make_detection(30, mirror_azimuth=math.radians(150))]] * 30)
    assert get_azimuths_by_id(results[-1]) == {1: pytest.approx(150)}


@pytest.mark.parametrize("speeds_deg", [(20, -5), (15, -15), (25, 0)])
def test_ids_hold_through_crossings_that_merge_the_detections(speeds_deg):
    correct_count = 0
    for seed in range(20):
        rng, blocks = np.random.default_rng(seed), []
        for time_s in np.arange(-3, 3, 0.032):
            azimuths = np.multiply(speeds_deg, time_s) + rng.normal(0, SIGMA_DEG, 2)
            azimuths = azimuths[rng.random(2) < 0.8] if blocks else azimuths
            if len(azimuths) == 2 and np.ptp(azimuths) < 11:
                azimuths = [np.average(azimuths, weights=rng.random(2))]
            blocks.append(list(map(make_detection, azimuths)))
        expected = {index + 1: pytest.approx(3 * speed, abs=4) for index, speed in enumerate(speeds_deg)}
        correct_count += get_azimuths_by_id(run_tracker(blocks)[-1]) == expected
    assert correct_count >= 19


@settings(max_examples=30)
@given(
    st.lists(
        st.lists(st.tuples(st.floats(-180, 180), st.floats(-99, 99), st.floats(-99, 99)), max_size=14), max_size=20
    )
)
def test_any_detections_give_bounded_lists_of_distinct_finite_tracks(blocks):
    for talkers, sounds in run_tracker([[make_detection(*values) for values in block] for block in blocks]):
        assert len(talkers) <= 8 and len(sounds) <= MAX_SOUNDS
        assert len({track.id for track in talkers + sounds}) == len(talkers + sounds)
        assert all(
            abs(track.azimuth) <= math.pi and track.sigma > 0 and 0 <= track.activity <= 1 for track in talkers + sounds
        )


def test_a_newcomer_is_listed_at_once_when_the_list_is_full():
    crowd = [make_detection(45 * index - 170) for index in range(8)]
    talkers = run_tracker([crowd] * 100 + [[*crowd, make_detection(32)]] * 2)[-1].talkers
    assert len(talkers) == 8 and 9 in [track.id for track in talkers]
