from doa_ros.core.results import Track
from doa_ros.core.voices.barge_in import BargeInDetector


def get_barge_in_events(speech_ticks, robot_ticks, get_activity=lambda tick: 1.0):
    """Return [(tick, id)], given the ticks of 0.1 s at which each talker and the robot speak."""
    detector, events = BargeInDetector(), []
    for tick in range(99):
        ids = [track_id for track_id, ticks in speech_ticks.items() if tick in ticks]
        tracks = [Track(track_id, 0, 0, 0, 0, get_activity(tick), 0, 0) for track_id in ids]
        if track_id := detector.process(tracks, tick in robot_ticks, tick / 10):
            events.append((tick, track_id))
    return events


def test_a_doubtful_turn_is_reported_only_once_it_is_certain():
    speech_ticks = {1: range(20, 25), 2: range(40, 60)}
    assert get_barge_in_events(speech_ticks, range(99), lambda tick: 0.7 if tick < 43 else 0.95) == [(43, 2)]


def test_each_turn_that_begins_while_the_robot_speaks_is_reported_once():
    speech_ticks = {3: [*range(20, 30), *range(34, 40), *range(60, 70)], 5: range(25, 28)}
    assert get_barge_in_events(speech_ticks, range(10, 99)) == [(20, 3), (25, 5), (60, 3)]


def test_a_turn_that_begins_before_or_after_the_robots_speech_is_not_reported():
    assert get_barge_in_events({1: range(5, 30), 2: range(60, 70)}, range(10, 50)) == []
