import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from doa_ros.core.results import Position, Track
from doa_ros.ros.outputs.navigation_goal import NavigationGoalFilter

POINTS = st.tuples(st.floats(-20, 20), st.floats(-20, 20))
ORIGIN = (0.0, 0.0)


def make_talker(x, y, track_id=1):
    return Track(track_id, 0.0, 0.0, 0.0, 0.1, 1.0, 0.0, 0.0, position=Position(x, y, (0.01, 0.0, 0.01)))


@given(POINTS, POINTS, st.floats(0.1, 10))
def test_the_goal_faces_the_talker_from_the_standoff_on_the_side_of_the_array(talker_xy, array_xy, standoff_m):
    assume(math.dist(talker_xy, array_xy) > 0.01)
    x, y, yaw = NavigationGoalFilter().update_goal(make_talker(*talker_xy), array_xy, standoff_m, 0.0)
    assert (x + standoff_m * math.cos(yaw), y + standoff_m * math.sin(yaw)) == pytest.approx(talker_xy, abs=1e-9)
    assert math.dist((x, y), array_xy) == pytest.approx(abs(math.dist(talker_xy, array_xy) - standoff_m), abs=1e-9)


def test_jitter_and_the_robots_approach_give_no_new_goal():
    goals = NavigationGoalFilter()
    assert goals.update_goal(make_talker(4, 0), ORIGIN, 1.0, 0.0) == (3, 0, 0)
    for step in range(1, 31):
        assert goals.update_goal(make_talker(4.1, 0.1 * (-1) ** step), (step / 10, 0.0), 1.0, float(step)) is None


def test_a_talker_who_walks_gives_at_most_one_goal_a_second():
    goals = NavigationGoalFilter()
    times = [step / 32 for step in range(100)]
    assert [t for t in times if goals.update_goal(make_talker(4 + t, 0), ORIGIN, 1.0, t)] == [0, 1, 2, 3]


def test_a_new_focus_or_standoff_gives_a_goal_and_a_gap_in_the_position_does_not():
    goals, talker = NavigationGoalFilter(), make_talker(4, 0)
    assert goals.update_goal(talker, ORIGIN, 1.0, 0.0)
    assert goals.update_goal(talker._replace(position=None), ORIGIN, 1.0, 2.0) is None
    assert goals.update_goal(talker, None, 1.0, 3.0) is goals.update_goal(talker, ORIGIN, 1.0, 4.0) is None
    assert goals.update_goal(talker, ORIGIN, 2.0, 5.0) == (2, 0, 0)
    assert goals.update_goal(make_talker(4, 0, track_id=2), ORIGIN, 2.0, 5.1)
