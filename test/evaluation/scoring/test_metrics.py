"""Each metric on cases with known results. Frame n is at 32 n ms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doa_ros.core.results import Position
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.evaluation.frame import Frame
from doa_ros.evaluation.scoring.metrics import TrackLog, compute_tracking_metrics, score_tracks
from doa_ros.evaluation.scoring.speaker_metrics import SpeakerSegment, compute_speaker_metrics, score_speakers
from doa_ros.evaluation.scoring.truth import GroundTruthSegment, Truth


def make_segment(talker, first, stop, degrees, end_degrees=None):
    """Return a segment of speech that covers the frames `first` to `stop`, excluding `stop`."""
    angles = np.radians([degrees, degrees if end_degrees is None else end_degrees])
    return GroundTruthSegment((first - 0.5) * UPDATE_S, (stop - 0.5) * UPDATE_S, talker, *angles)


def score_runs(segments, *runs_of_frames):
    """Score tracks that are given as runs of (frame count, {track id: azimuth in degrees})."""
    log = TrackLog()
    for number, tracks in enumerate(tracks for count, tracks in runs_of_frames for _ in range(count)):
        log.add_frame(Frame(number * UPDATE_S, {i: math.radians(degrees) for i, degrees in tracks.items()}, None))
    return score_tracks(log, Truth(segments))


def assert_metrics(scores, **expected):
    metrics = compute_tracking_metrics(scores if isinstance(scores, list) else [scores])
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-4, nan_ok=True)


def test_late_track_with_small_error():
    assert_metrics(
        score_runs([make_segment("a", 0, 100, 30)], (10, {}), (45, {1: 32}), (45, {1: 26})),
        error_deg=3,
        missed=0.1,
        ghosts=0,
        track_error=0.1,
        id_changes=0,
        onset_s=0.32,
        count_error=0.1,
        ospa_deg=(10 * 30 + 45 * 2 + 45 * 4) / 100,
    )


def test_errors_wrap_at_180_degrees():
    assert_metrics(score_runs([make_segment("a", 0, 10, 179)], (10, {1: -178})), error_deg=3, missed=0)


def test_track_outside_gate_is_miss_and_ghost_without_count_error():
    result = score_runs([make_segment("a", 0, 10, 0)], (10, {1: 20}))
    assert_metrics(result, error_deg=math.nan, missed=1, ghosts=1, count_error=0, ospa_deg=20, onset_s=9 * UPDATE_S)


def test_matching_is_one_to_one():
    assert_metrics(
        score_runs([make_segment("a", 0, 10, 0), make_segment("b", 0, 10, 10)], (10, {1: 4})), missed=0.5, ospa_deg=17
    )
    assert_metrics(
        score_runs([make_segment("a", 0, 10, 0)], (10, {1: 1, 2: 8})), ghosts=1, count_error=1, ospa_deg=15.5
    )


def test_hangover_and_lead_are_not_ghosts():
    result = score_runs([make_segment("a", 20, 120, 0)], (234, {1: 0}))  # 8 frames before and 94 after are free
    assert_metrics(result, ghosts=(12 + 20) / 100, count_error=32 / 234, ospa_deg=32 * 30 / 132)


def test_speaking_talker_has_matching_priority():
    assert_metrics(
        score_runs([make_segment("a", 0, 10, 0), make_segment("b", 10, 20, 10)], (20, {1: 0})), missed=0, error_deg=5
    )


def test_id_changes_count_each_change_even_across_a_pause():
    segments = [make_segment("a", 0, 30, 0), make_segment("a", 200, 210, 0)]
    assert_metrics(
        score_runs(segments, (10, {1: 0}), (10, {2: 0}), (10, {1: 0}), (170, {}), (10, {3: 0})), id_changes=3
    )


def test_hysteresis_prevents_id_changes_between_close_tracks():
    segments = [make_segment("a", 0, 20, 0), make_segment("b", 0, 20, 3)]
    assert_metrics(score_runs(segments, (10, {1: 0, 2: 3}), (10, {1: 2, 2: 1})), id_changes=0)


def test_onset_is_median_over_turns_and_ignores_short_pauses():
    segments = [
        make_segment("a", 0, 20, 0),
        make_segment("a", 30, 40, 0),
        make_segment("a", 200, 240, 0),
        make_segment("b", 0, 40, 90),
    ]
    result = score_runs(segments, (2, {}), (3, {1: 0}), (35, {1: 0, 2: 90}), (180, {}), (20, {1: 0}))
    assert sorted(result.get_onset_delays_s()) == pytest.approx([2 * UPDATE_S, 5 * UPDATE_S, 20 * UPDATE_S])
    assert_metrics(result, onset_s=5 * UPDATE_S)


def test_azimuth_is_interpolated_along_shorter_arc():
    result = score_runs(
        [make_segment("a", 0, 4, 172, -172)], (1, {1: 174}), (1, {1: 178}), (1, {1: -178}), (1, {1: -174})
    )
    assert_metrics(result, error_deg=0, missed=0)


def test_ghosts_are_counted_per_frame_without_speech():
    assert_metrics(score_runs([], (30, {}), (10, {1: 0})), ghosts=0.25, missed=0, onset_s=math.nan, ospa_deg=30)


def test_pooling_is_weighted_by_speech_duration():
    runs = [
        score_runs([make_segment("a", 0, 10, 0)], (10, {})),
        score_runs([make_segment("a", 0, 30, 0)], (30, {1: 2})),
    ]
    assert_metrics(runs, missed=0.25, error_deg=2, ospa_deg=9)


def test_a_run_longer_than_one_batch():
    assert_metrics(
        score_runs([make_segment("a", 0, 5000, 0)], (4500, {1: 1}), (500, {2: 1})), id_changes=1, ospa_deg=1, missed=0
    )


@given(st.lists(st.integers(-180, 180), max_size=4), st.lists(st.integers(-180, 180), max_size=4), st.integers(0, 359))
def test_counts_are_consistent_and_ospa_is_rotation_invariant(talkers, tracks, turn):
    def score_rotated(offset_deg):
        segments = [make_segment(str(n), 0, 2, degrees + offset_deg) for n, degrees in enumerate(talkers)]
        return score_runs(segments, (2, {n: degrees + offset_deg for n, degrees in enumerate(tracks, 1)}))

    result = score_rotated(0)
    assert (result.ghosts - result.misses == len(tracks) - len(talkers)).all()
    np.testing.assert_allclose(score_rotated(turn).ospa_deg, result.ospa_deg, atol=1e-3)


def score_frames(segments, frames):
    log = TrackLog()
    for number, frame in enumerate(frames):
        log.add_frame(frame._replace(time=number * UPDATE_S))
    return score_tracks(log, Truth(segments))


def test_sound_is_detected_in_either_list_and_misclassified_as_talker():
    segments = [make_segment("anna", 0, 100, 0), make_segment("bell", 0, 100, 10)._replace(is_speech=False)]
    bell = math.radians(10)
    frames = [Frame(0, {1: 0}, None)] * 20 + [Frame(0, {1: 0}, None, {2: bell})] * 50
    frames += [Frame(0, {1: 0, 2: bell}, None)] * 30
    assert_metrics(score_frames(segments, frames), missed=0, ghosts=0.3, sounds_found=0.8, fooled=0.3)


def test_positions_are_scored_only_where_labelled():
    segments = [make_segment("anna", 0, 100, 0)._replace(position=(2, 1)), make_segment("ben", 0, 100, 90)]
    tracks, covariance = {1: 0, 2: math.pi / 2}, (1, 0, 1)
    with_positions = Frame(0, tracks, None, {}, {2: Position(9, 9, covariance), 1: Position(2.3, 1.4, covariance)})
    assert_metrics(
        score_frames(segments, [Frame(0, tracks, None)] * 25 + [with_positions] * 75), placed=0.75, position_error_m=0.5
    )
    assert not {"placed", "fooled"} & set(compute_tracking_metrics([score_frames(segments[1:], [with_positions])]))


@pytest.fixture
def swapped_seats_score():
    """Two talkers speak in turn, swap seats and speak again. Each track stays with its seat."""
    turns = [("anna", 0), ("ben", 90), ("anna", 90), ("ben", 0)]
    segments = [make_segment(name, 100 * n, 100 * n + 100, degrees) for n, (name, degrees) in enumerate(turns)]
    return score_runs(segments, (100, {1: 0}), (200, {2: 90}), (100, {1: 0}))


def test_tracks_that_stay_with_their_seats_misattribute_the_later_turns(swapped_seats_score):
    assert_metrics(swapped_seats_score, track_error=0, misattributed=0.5)


def test_new_id_for_the_same_talker_is_no_misattribution():
    assert_metrics(score_runs([make_segment("anna", 0, 100, 0)], (50, {1: 0}), (50, {2: 0})), misattributed=0)


@pytest.mark.parametrize(
    ("speakers", "identified", "misidentified"),
    [
        ((7, 3, 7, 3), 1, 0),
        ((1, 2, 2, 1), 0.5, 0.5),
        ((1, 2, 0, 0), 0.5, 0),
        ((1, 1, 1, 1), 0.5, 0.5),
        ((0,) * 4, 0, 0),
    ],
)
def test_speaker_ids_are_scored_by_person(swapped_seats_score, speakers, identified, misidentified):
    segments = [
        SpeakerSegment((100 * n - 0.5) * UPDATE_S, (100 * n + 99.5) * UPDATE_S, track_id, speaker)
        for n, (track_id, speaker) in enumerate(zip((1, 2, 2, 1), speakers, strict=True))
    ]
    metrics = compute_speaker_metrics([score_speakers(segments, swapped_seats_score)])
    assert metrics == {"identified": identified, "misidentified": misidentified}
