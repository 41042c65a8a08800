import math

import numpy as np
import pytest

from doa_ros.core.attention.pin import FocusPin
from doa_ros.core.attention.pose_history import PoseHistory
from doa_ros.core.attention.selection import FocusContext, FocusSelector
from doa_ros.core.attention.settings import AttentionSettings
from doa_ros.core.attention.turns import DETECTION_DELAY_S
from doa_ros.core.detection import DETECTION_TAIL_S
from doa_ros.core.results import FocusReason, Track
from doa_ros.core.stream.block import UPDATE_S

HOLD_S, MEMORY_S = 2.5, 30.0


def get_focus_changes(
    speech_intervals,
    seconds,
    pins=None,
    snrs_db=None,
    is_babble=False,
    seen_ids=None,
    get_activity=lambda track_id, time: 1.0,
    robot_interval=(0, 0),
    **settings,
):
    """Return [(time, id or 0, reason)] at each change of focus.

    The arguments are {id: [(start, end)]}, {update: id to pin} and {id: SNR, or a function of time}.
    """
    selector, pin, changes = FocusSelector(AttentionSettings(**settings)), FocusPin(PoseHistory(None)), [(0.0, 0)]
    for update in range(round(seconds / UPDATE_S)):
        time, tracks = update * UPDATE_S, []
        for track_id, intervals in speech_intervals.items():
            detected = [interval for interval in intervals if interval[0] + DETECTION_DELAY_S <= time]
            start, end = max(detected, default=(0, -math.inf))
            if time - end < HOLD_S:
                snr_db = (snrs_db or {}).get(track_id, 20.0)
                snr_db = snr_db(time) if callable(snr_db) else snr_db
                track = Track(
                    track_id,
                    0.0,
                    math.nan,
                    0.0,
                    0.0,
                    get_activity(track_id, time),
                    start,
                    max(time - end - DETECTION_TAIL_S, 0.0),
                )
                person = 0 if track_id in (seen_ids or ()) else -1
                tracks.append(track._replace(level_db=snr_db - 60, snr_db=snr_db, person=person))
        pin.track_id = (pins or {}).get(update, pin.track_id)
        pin.process(tracks, (), time, MEMORY_S)
        is_robot_turn, min_snr_db = robot_interval[0] <= time < robot_interval[1], 0.5 if is_babble else -math.inf
        focus = selector.process(
            tracks, FocusContext(time, min_snr_db, pin.effective_id, seen_ids is not None, is_robot_turn)
        )
        if (focus.id if focus else 0) != changes[-1][1]:
            changes.append((time, focus.id if focus else 0, selector.reason))
    return changes[1:]


def get_ids(changes):
    return [track_id for _, track_id, _ in changes]


def test_the_first_talker_takes_the_focus_at_once():
    assert get_focus_changes({1: [(1, 3)]}, 3) == [
        (pytest.approx(1.1 + DETECTION_DELAY_S, abs=0.1), 1, FocusReason.FREE)
    ]


def test_a_listed_talker_who_is_not_speaking_takes_no_focus():
    assert get_focus_changes({1: [(1, 0.7)]}, 3) == []


def test_doubtful_speech_takes_the_focus_only_if_it_lasts():
    assert get_focus_changes({1: [(1, 1.6)]}, 3, get_activity=lambda *_: 0.8) == []
    assert get_ids(get_focus_changes({1: [(1, 2.5)]}, 3, get_activity=lambda *_: 0.8)) == [1]


def test_doubtful_speech_under_a_clear_newcomer_is_a_pause():
    def get_activity(track_id, time):
        return 0.6 if track_id == 1 and time > 2 else 1.0

    assert get_ids(get_focus_changes({1: [(0, 4)], 2: [(2, 3)]}, 3.2, get_activity=get_activity)) == [1, 2]


def test_each_call_of_one_second_takes_the_focus_from_a_monologue():
    changes = get_focus_changes({1: [(0, 30)], 2: [(6, 7), (12, 13)]}, 15)
    assert get_ids(changes) == [1, 2, 1, 2, 1]
    assert changes[1][0] < 6.5 + DETECTION_TAIL_S and changes[2][0] == pytest.approx(8, abs=0.1)


def test_an_interjection_in_a_short_turn_does_not_take_the_focus():
    assert get_ids(get_focus_changes({1: [(0, 4)], 2: [(2, 3)]}, 4)) == [1]


def test_a_short_overlap_does_not_delay_the_switch():
    assert get_focus_changes({1: [(0, 2)], 2: [(1.4, 4)]}, 4)[1] == (pytest.approx(2.5, abs=0.1), 2, FocusReason.ANSWER)


def test_a_pause_and_a_cough_in_it_change_nothing():
    assert get_ids(get_focus_changes({1: [(0, 2), (4, 6)], 2: [(3, 3.3)]}, 6)) == [1]


def test_a_change_of_turn_is_followed_within_0_7_s():
    changes = get_focus_changes({1: [(0, 2)], 2: [(2.1, 5)]}, 5)
    assert get_ids(changes) == [1, 2] and changes[1][0] < 2.1 + 0.7


def test_a_sustained_interruption_switches_the_focus_only_once():
    def make_intervals(start):
        return [(index, index + 2.2) for index in np.arange(start, 30, 3)]

    changes = get_focus_changes({1: make_intervals(0), 2: make_intervals(1.1)}, 30)
    assert get_ids(changes) == [1, 2] and changes[1][0] > 1.1 + 4


def test_the_focus_is_reserved_for_its_talker_until_rest_s_has_passed():
    assert get_ids(get_focus_changes({1: [(0, 1)], 2: [(6, 6.3)]}, 7)) == [1, 0]
    assert get_ids(get_focus_changes({1: [(0, 1)], 2: [(10, 10.3)]}, 11)) == [1, 0, 2]


def test_a_pin_holds_until_it_is_released():
    changes = get_focus_changes({1: [(0, 9)], 2: [(1, 2)]}, 9, pins={50: 2, 200: 0})
    assert get_ids(changes) == [1, 2, 0, 1]
    assert [changes[1][0], changes[3][0]] == pytest.approx([50 * UPDATE_S, 200 * UPDATE_S])


def test_a_pin_on_an_unknown_id_does_not_disable_attention():
    assert get_ids(get_focus_changes({1: [(1, 3)]}, 3, pins={0: 7})) == [1]


def test_a_pin_has_no_effect_once_the_tracker_has_deleted_its_id():
    changes = get_focus_changes({1: [(0, 1)], 2: [(25, 40)]}, 40, pins={10: 1})
    assert get_ids(changes) == [1, 0, 2]
    assert changes[2][0] == pytest.approx(1 + HOLD_S + MEMORY_S, abs=0.1)


def test_a_source_that_talks_on_does_not_take_the_focus_back():
    changes = get_focus_changes({1: [(0, 24), (26, 50)], 2: [(20, 21), (40, 41)]}, 50)
    assert get_ids(changes) == [1, 2, 0, 2, 0]


def test_pauses_in_which_nobody_answers_do_not_end_a_monologue():
    programme = [(start, start + 8) for start in range(0, 80, 10)]
    assert get_ids(get_focus_changes({1: programme, 2: [(31, 32)]}, 50)) == [1, 2, 0]
    assert get_ids(get_focus_changes({1: programme}, 80)) == [1]


def test_a_monologue_keeps_the_focus_for_four_times_background_s():
    assert get_focus_changes({1: [(0, 70)]}, 70)[1:] == [(pytest.approx(60, abs=0.1), 0, FocusReason.BACKGROUND)]
    assert get_ids(get_focus_changes({1: [(0, 70)]}, 70, background_s=0)) == [1]
    assert get_ids(get_focus_changes({1: [(0, 70)]}, 70, seen_ids=[1])) == [1]


def test_long_turns_with_pauses_are_not_background():
    turns = {1: [(start, start + 12) for start in range(0, 80, 16)], 2: [(t, t + 3) for t in np.arange(12.5, 80, 16)]}
    assert get_ids(get_focus_changes(turns, 80)) == [1, 2] * 5


def test_a_much_louder_voice_from_a_background_source_s_direction_takes_the_focus():
    snrs_db = {1: lambda time: 20 + 12 * (time > 40)}
    changes = get_focus_changes({1: [(0, 45)], 2: [(20, 21)]}, 45, snrs_db=snrs_db)
    assert get_ids(changes) == [1, 2, 0, 1] and changes[-1][0] == pytest.approx(40, abs=0.1)


def test_in_babble_only_a_call_takes_the_focus_and_in_a_quiet_room_a_faint_voice_does():
    speech, snrs_db = {1: [(0, 9)], 2: [(2, 7)], 3: [(4, 4.3)]}, {1: -3, 2: -1, 3: 4}
    changes = get_focus_changes(speech, 9, snrs_db=snrs_db, is_babble=True)
    assert get_ids(changes) == [3, 0] and changes[0][2] is FocusReason.CALL
    assert get_ids(get_focus_changes({1: [(0, 2)]}, 2, snrs_db=snrs_db)) == [1]


@pytest.mark.parametrize(("first_db", "second_db", "expected_ids"), [(9, 3, [1]), (3, 9, [1, 2])])
def test_in_babble_the_louder_of_two_overlapping_calls_has_the_focus(first_db, second_db, expected_ids):
    speech, snrs_db = {1: [(1, 1.5)], 2: [(1.3, 2.3)]}, {1: first_db, 2: second_db}
    assert get_ids(get_focus_changes(speech, 3, snrs_db=snrs_db, is_babble=True)) == expected_ids


def test_in_babble_a_caller_keeps_the_focus_with_softer_speech():
    snrs_db = {1: lambda time: 5 if time < 1 else -2, 2: -2}
    speech = {1: [(0, 1), (6, 8), (12, 14)], 2: [(0, 14)]}
    assert get_ids(get_focus_changes(speech, 14, snrs_db=snrs_db, is_babble=True)) == [1, 0, 1, 0, 1]


def test_the_robot_s_turn_does_not_count_towards_rest_s():
    assert get_ids(get_focus_changes({1: [(0, 1)], 2: [(12, 12.3)]}, 13, robot_interval=(2, 11))) == [1, 0]


def test_a_seen_talker_takes_the_focus_from_an_unseen_one_and_keeps_it_through_short_pauses():
    changes = get_focus_changes({1: [(0, 2.8), (3.2, 9)], 2: [(1, 3), (4.2, 6)]}, 9, seen_ids=[2])
    assert changes[1:] == [
        (pytest.approx(1.45 + DETECTION_TAIL_S, abs=0.1), 2, FocusReason.PERSON),
        (pytest.approx(7.5, abs=0.1), 1, FocusReason.ANSWER),
    ]


@pytest.mark.parametrize(("seen_ids", "expected_ids"), [([2], [2, 0]), ([], []), (None, [1])])
def test_require_person_applies_only_while_people_are_known(seen_ids, expected_ids):
    changes = get_focus_changes({1: [(0, 7)], 2: [(2, 3)]}, 7, seen_ids=seen_ids, require_person=True)
    assert get_ids(changes) == expected_ids
