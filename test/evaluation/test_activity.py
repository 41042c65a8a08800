import pytest

from doa_ros.core.preprocessing.faults import Fault
from doa_ros.core.stream.commands import Mute, Pin, Reset
from doa_ros.evaluation.activity import ActivityLog
from doa_ros.evaluation.frame import Frame


def list_activities(log, start_s=0, end_s=100):
    return [
        (item.kind.value, pytest.approx(item.start_s), pytest.approx(item.end_s), item.text)
        for item in log.get_activities(start_s, end_s)
    ]


def test_frames_are_merged_until_the_state_changes():
    log = ActivityLog()
    states = [(1, "first", False)] * 10 + [(2, "louder", False)] * 10 + [(0, "timeout", True)] * 5
    for number, (focus_id, reason, is_muted) in enumerate(states, 1):
        log.add_frame(Frame(0.032 * number, {}, None, focus_id=focus_id, focus_reason=reason, is_muted=is_muted))
    assert list_activities(log, 0.1) == [
        ("focus", 0.1, 0.32, "first"),
        ("focus", 0.32, 0.64, "louder"),
        ("focus", 0.64, 0.64, "timeout"),
        ("muted", 0.64, 0.8, ""),
    ]


def test_counted_fault_is_listed_only_while_it_recurs():
    log = ActivityLog()
    for time, count in enumerate([1, 2, 2, 2, 2, 3]):
        log.add_faults([Fault("gaps", f"gaps ({count})", count), Fault("dead", "was dead")], time, time + 1)
    log.add_problem("gaps (40)", 1.5, 2.5)  # the node's own count
    assert list_activities(log) == [("fault", 0, 2.5, "gaps (40)"), ("fault", 5, 6, "gaps (3)")]


def test_only_commands_that_change_something_are_listed():
    log = ActivityLog()
    for time, command in enumerate([Reset(), Pin(0), Pin(3, 0.1), Pin(3, 0.2), Mute(), Pin(0), Reset()], -1):
        log.add_command(command, time)
    assert [(time, text.split()[0]) for _, time, _, text in list_activities(log)] == [
        (1, "pin"),
        (4, "end"),
        (5, "reset:"),
    ]
