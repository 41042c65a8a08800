import math
from collections import deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trajectory_controller import TrajectoryController

from doa_ros.core.array.geometry import MicArray, compute_unit_vectors
from doa_ros.core.errors import InputError
from doa_ros.core.head.follower import Command, Follower
from doa_ros.core.head.settings import HeadSettings
from doa_ros.core.head.trajectory import GOAL_NS

STEP_S, STEP_NS = 0.032, 32_000_000
PAN = {"array_on": "head", "pan_joint": "pan", "pan_limits_deg": (-90, 90)}
TILT = {"tilt_joint": "tilt", "tilt_limits_deg": (-40, 40)}
RELEASES = ["humble", "jazzy", "lyrical"]
PLANAR_ARRAY = MicArray(x=(0.05, -0.05, 0), y=(0, 0, 0.05))
ARRAY_3D = MicArray(x=(0.05, -0.05, 0, 0), y=(0, 0, 0.05, 0), z=(0, 0, 0, 0.05))


class Robot:
    """Joints on trajectory controllers, a base, and an ideal localizer that is `latency` steps late."""

    def __init__(self, array=ARRAY_3D, latency=0, controller=("humble", 125), encoder=float, **values):
        self.settings = HeadSettings(**values)
        self.follower = Follower(self.settings, array)
        self.now_ns, self.heading, self.turn_rate = 10**9, 0.0, 0.0
        self.controllers = {name: TrajectoryController(*controller, encoder=encoder) for name in ("pan", "tilt")}
        self.encoder = encoder
        self.commands, self.pans_deg, self.headings_deg = [], [], []
        self.cycles_deg = []  # the pan at each of its controller's cycles
        self._directions, self._cycle_ns = deque(maxlen=latency + 1), self.now_ns

    @property
    def positions(self):
        return {name: controller.state for name, controller in self.controllers.items()}

    @property
    def goals(self):
        return [command.goal for command in self.commands if command.goal]

    def set_pan_position(self, pan_deg):
        """Move the pan joint, as another node would."""
        self.controllers["pan"].receive_goal(None, {0: math.radians(pan_deg)})
        self.controllers["pan"].state = self.controllers["pan"].command = math.radians(pan_deg)
        return self

    def run(self, seconds, azimuth_deg=None, elevation_deg=0, sensor=lambda position: position):
        """`sensor` turns a joint's true position into its reading; None for no joint states."""
        for _ in range(max(round(seconds / STEP_S), 1)):
            self._advance_simulation(sensor)
            if azimuth_deg is None:
                self.apply_command(self.follower.check_inputs(self.now_ns))
            else:
                self._directions.append((self.now_ns, self._get_direction(azimuth_deg, elevation_deg)))
                self.apply_command(self.follower.follow_direction(*self._directions[0], self.now_ns))
        return self

    def _advance_simulation(self, sensor):
        self.now_ns += STEP_NS
        self.heading += self.turn_rate * STEP_S
        while self._cycle_ns + self.controllers["pan"].period_ns <= self.now_ns:
            self._cycle_ns += self.controllers["pan"].period_ns
            for controller in self.controllers.values():
                controller.run_cycle(self._cycle_ns)
            self.cycles_deg.append(math.degrees(self.positions["pan"]))
            if sensor:
                readings = {name: sensor(self.encoder(position)) for name, position in self.positions.items()}
                self.follower.add_joint_state(self._cycle_ns, readings)
        self.pans_deg.append(math.degrees(self.positions["pan"]))
        self.headings_deg.append(math.degrees(self.heading))

    def _get_direction(self, azimuth_deg, elevation_deg):
        pan = self.positions["pan"] * (-1 if self.settings.pan_clockwise else 1) * self.settings.is_array_panned
        down = self.positions["tilt"] * (-1 if self.settings.tilt_upward else 1) * (self.settings.array_on == "head")
        x, y, z = compute_unit_vectors(math.radians(azimuth_deg) - self.heading - pan, math.radians(elevation_deg))
        return x * math.cos(down) - z * math.sin(down), y, x * math.sin(down) + z * math.cos(down)

    def apply_command(self, command):
        if command != Command():
            self.commands.append(command)
        for column, name in enumerate(command.goal.joints if command.goal else ()):
            points = {time_ns: positions[column] for time_ns, positions in command.goal.points.items()}
            self.controllers[name].receive_goal(command.goal.start_ns, points)
        self.turn_rate = self.turn_rate if command.turn_rate is None else command.turn_rate


@pytest.mark.parametrize("array_on", ["head", "neck", "body"])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_it_faces_the_talker_without_overshoot_despite_latency(array_on, is_reversed):
    signs = {"pan_clockwise": is_reversed, "tilt_upward": is_reversed}
    robot = Robot(latency=12, **PAN | TILT | signs | {"array_on": array_on}).run(3, 60, 25)
    sign = -1 if is_reversed else 1
    assert np.degrees(list(robot.positions.values())) == pytest.approx([sign * 60, sign * -25], abs=0.1)
    assert np.abs(robot.pans_deg).max() < 60.1
    assert all(goal.joints == ("pan", "tilt") for goal in robot.goals)


@pytest.mark.parametrize("array", [PLANAR_ARRAY, MicArray()])
def test_a_planar_or_unknown_array_on_the_head_disables_tilt(array):
    robot = Robot(array, **PAN | TILT).run(2, 30, 25)
    assert np.degrees(list(robot.positions.values())) == pytest.approx([30, 0], abs=0.1)


@pytest.mark.parametrize("missing_name", PAN)
def test_nothing_moves_while_a_required_setting_is_missing(missing_name):
    robot = Robot(**{name: value for name, value in PAN.items() if name != missing_name}).run(1, 60).run(1)
    assert not robot.commands and f"head.{missing_name}" in robot.settings.missing


def test_nothing_moves_without_joint_states_or_when_disabled():
    assert not Robot(**PAN).run(1, 60, sensor=None).commands
    assert not Robot(**PAN, enabled=False).run(1, 60).commands


@pytest.mark.parametrize("age_ns", [10**9, -(10**9)])
def test_a_stale_or_future_direction_moves_nothing(age_ns):
    robot = Robot(**PAN).run(2)
    assert robot.follower.follow_direction(robot.now_ns - age_ns, (0, 1, 0), robot.now_ns) == Command()


@pytest.mark.parametrize("limits", [(90,), (90, -90), (0, 1, 2)])
def test_bad_limits_are_rejected(limits):
    with pytest.raises(InputError, match="lowest and the highest"):
        HeadSettings(pan_limits_deg=limits)


def assert_safe(robot, slack_deg=0.001):
    """Every goal is within the limits and the speed, and so is what the joint really did."""
    (low, high), speed = robot.settings.pan_limits_deg, robot.settings.speed_deg_s
    for goal in robot.goals:
        pans, times = np.degrees([row[0] for row in goal.points.values()]), np.array(list(goal.points)) / 1e9
        assert low - 1e-6 <= pans.min() and pans.max() <= high + 1e-6
        assert (np.abs(np.diff(pans)) <= speed * np.diff(times) + 1e-6).all()
    steps = np.abs(np.diff(robot.cycles_deg))
    assert steps.max(initial=0) <= speed * robot.controllers["pan"].period_ns / 1e9 + slack_deg


NARROW_LIMITS = PAN | {"pan_limits_deg": (-30, 70), "speed_deg_s": 60}
TALKERS = st.none() | st.floats(-180, 180)
READINGS = st.floats(-7, 7) | st.floats()


@settings(max_examples=40)
@given(st.floats(-45, 85), st.lists(st.tuples(st.floats(0, 1), TALKERS, st.booleans()), min_size=1, max_size=6))
def test_limits_and_speed_hold_for_any_directions(start_deg, script):
    robot = Robot(**NARROW_LIMITS, latency=2).set_pan_position(start_deg)
    for seconds, azimuth_deg, is_reported in script:
        robot.run(seconds, azimuth_deg, **{} if is_reported else {"sensor": None})
    assert_safe(robot)


@settings(max_examples=60)
@given(st.floats(-30, 70), st.lists(st.tuples(st.floats(0.1, 0.8), TALKERS, READINGS), min_size=1, max_size=6))
def test_limits_and_speed_hold_with_outliers_in_the_joint_states(start_deg, script):
    robot = Robot(**NARROW_LIMITS, controller=("humble", 1 / STEP_S)).set_pan_position(start_deg)
    for seconds, azimuth_deg, outlier in script:
        robot.run(0, azimuth_deg, sensor=lambda _, outlier=outlier: outlier).run(seconds, azimuth_deg)
    assert_safe(robot)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.floats(0, 1.5), TALKERS, READINGS, st.integers(-1, 1)), min_size=1, max_size=5))
def test_no_goal_leaves_the_limits_or_the_speed_with_persistently_wrong_joint_states(script):
    robot = Robot(**NARROW_LIMITS, controller=("jazzy", 1 / STEP_S))
    for seconds, azimuth_deg, offset, gain in script:
        robot.run(seconds, azimuth_deg, sensor=lambda position, a=gain, b=offset: a * position + b)
    assert_safe(robot, slack_deg=math.inf)


@pytest.mark.parametrize(
    ("outlier", "expected_text"), [(3.0, "reads 171.9°, far outside"), (0.0, "jumped from 80° to 0°")]
)
def test_an_implausible_reading_causes_a_hold_until_the_readings_are_consistent(outlier, expected_text):
    robot = Robot(**PAN | {"pan_limits_deg": (-80, 80)}, controller=("humble", 1 / STEP_S)).run(2, 80)
    robot.commands.clear()
    robot.run(0, 80, sensor=lambda _: outlier).run(0.9, 20)
    assert [list(goal.points.values()) for goal in robot.goals] == [[(pytest.approx(math.radians(80)),)]]
    assert expected_text in robot.follower.joint_faults["pan"]
    assert robot.run(2, 20).pans_deg[-1] == pytest.approx(20) and not robot.follower.joint_faults


def test_a_hold_keeps_to_the_speed_limit_even_if_the_impossible_reading_was_true():
    robot = Robot(**PAN).run(2, 80).set_pan_position(-80)
    robot.cycles_deg.clear()
    assert robot.run(0.9, 80).follower.joint_faults
    assert_safe(robot)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(-600, 600), st.integers(-150, 150), st.floats(-0.3, 0.3)), max_size=30))
def test_no_goal_leaves_the_limits_under_clock_jumps_and_skew(script):
    robot = Robot(**NARROW_LIMITS | TILT).run(0.3, 60)
    for jump_ms, skew_ms, reading in script:
        robot.now_ns += jump_ms * 10**6
        robot.follower.add_joint_state(robot.now_ns + skew_ms * 10**6, {"pan": reading, "tilt": -reading})
        robot.apply_command(robot.follower.follow_direction(robot.now_ns, (0, 0.8, 0.6), robot.now_ns))
    assert_safe(robot)


def wrap_to_2_pi(position):
    return position % math.tau


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("limit", [80, 180])
def test_a_joint_that_reports_from_0_to_2_pi_moves_like_any_other(release, limit):
    signed, unsigned = (
        Robot(**PAN | {"pan_limits_deg": (-limit, limit)}, controller=(release, 125), encoder=encoder).set_pan_position(
            -20
        )
        for encoder in (float, wrap_to_2_pi)
    )
    for azimuth_deg in (-60, 40, -170):
        signed.run(3, azimuth_deg)
        unsigned.run(3, azimuth_deg)
    assert unsigned.pans_deg == pytest.approx(signed.pans_deg)
    assert signed.pans_deg[-1] == pytest.approx(-min(limit, 170))


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("interpolation", ["splines", "none"])
def test_a_hold_leaves_a_joint_that_reports_320_deg_at_minus_40_deg(release, interpolation):
    robot = Robot(**PAN, controller=(release, 100, interpolation), encoder=wrap_to_2_pi).run(2, -40)
    robot.cycles_deg.clear()
    robot.commands.clear()
    assert robot.run(2).cycles_deg == pytest.approx([-40] * len(robot.cycles_deg))
    assert len(robot.goals) == 1


@pytest.mark.parametrize("is_blocked", [False, True])
def test_a_hold_stops_a_wrapped_joint_early_and_releases_a_blocked_one(is_blocked):
    robot = Robot(**PAN, encoder=wrap_to_2_pi).set_pan_position(-10).run(0.1)
    controller = robot.controllers["pan"]
    controller.is_blocked = is_blocked
    stopped_deg = robot.run(0.3, -80).pans_deg[-1]
    robot.follower.enabled = False
    robot.apply_command(robot.follower.check_inputs(robot.now_ns))
    robot.run(1, -80)
    assert math.degrees(controller.command) == pytest.approx(stopped_deg, abs=0.001 if is_blocked else 4)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("encoder", [float, wrap_to_2_pi])
@settings(max_examples=15)
@given(
    st.sampled_from([10, 30, 100, 250]),
    st.floats(-30, 70),
    st.lists(st.tuples(st.floats(0.1, 0.8), TALKERS, st.booleans()), min_size=2, max_size=5),
)
def test_limits_and_speed_hold_on_every_controller_and_encoder(release, encoder, rate_hz, start_deg, script):
    robot = Robot(**NARROW_LIMITS, controller=(release, rate_hz), encoder=encoder).set_pan_position(start_deg).run(0.4)
    for seconds, azimuth_deg, is_reported in script:
        robot.run(seconds, azimuth_deg, **{} if is_reported else {"sensor": None})
    assert_safe(robot.run(0.8))


@pytest.mark.parametrize("release", RELEASES)
def test_a_wrapped_joint_keeps_its_speed_with_joint_states_slower_than_the_controller(release):
    robot = Robot(**PAN | {"array_on": "body"}, controller=(release, 500), encoder=wrap_to_2_pi).set_pan_position(20)
    observe = robot.follower.add_joint_state
    robot.follower.add_joint_state = lambda stamp_ns, readings: stamp_ns % 20_000_000 or observe(stamp_ns, readings)
    assert robot.run(1.5, -60).run(1).pans_deg[-1] == pytest.approx(-60)
    assert_safe(robot)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(("start_deg", "expected_deg"), [(-32, 20), (-40, -40)])
def test_a_wrapped_joint_returns_from_just_past_a_limit_and_otherwise_stays(release, start_deg, expected_deg):
    robot = (
        Robot(**NARROW_LIMITS, controller=(release, 100), encoder=wrap_to_2_pi).set_pan_position(start_deg).run(2, 20)
    )
    assert robot.pans_deg[-1] == pytest.approx(expected_deg)
    assert ("10° past a limit" in robot.follower.joint_faults.get("pan", "")) == (start_deg == -40)
    assert_safe(robot, slack_deg=2)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("interpolation", ["splines", "none"])
@pytest.mark.parametrize("rate_hz", [10, 20, 30, 50, 100, 500])
def test_it_turns_at_nearly_its_speed_limit_on_any_controller(release, interpolation, rate_hz):
    robot = Robot(**PAN | {"array_on": "body"}, controller=(release, rate_hz, interpolation)).run(0.5)
    assert robot.run(1.5 if rate_hz == 10 else 1.1, 80).pans_deg[-1] == pytest.approx(80)
    assert_safe(robot, slack_deg=90 * 0.02 if interpolation == "none" else 0.001)
    assert min(np.diff(robot.cycles_deg)) > -1e-9 and not robot.run(2, 80).follower.stuck_joints


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("rate_hz", [10, 20, 50])
@pytest.mark.parametrize("latency", [0, 2])
def test_slow_joint_states_cause_no_overshoot_with_the_array_on_the_head(release, rate_hz, latency):
    robot = Robot(**PAN, latency=latency, controller=(release, rate_hz)).run(0.5).run(3, 60)
    assert max(robot.pans_deg) < 60.1 and robot.pans_deg[-1] == pytest.approx(60)


def test_a_joint_that_does_not_move_is_reported_and_never_asked_to_jump():
    robot, noise = Robot(**PAN), np.random.default_rng(0)
    robot.controllers["pan"].is_blocked = True
    assert not robot.run(1, 60).follower.stuck_joints
    robot.run(2, 60, sensor=lambda position: position + noise.uniform(-0.002, 0.002))
    assert robot.follower.stuck_joints == ["pan"]
    assert len(robot.goals) > 3 and all(abs(goal.points[min(goal.points)][0]) <= 0.002 for goal in robot.goals)
    robot.controllers["pan"].is_blocked = False
    assert robot.run(1.5, 60).pans_deg[-1] == pytest.approx(60) and not robot.follower.stuck_joints


def test_a_head_that_another_node_has_moved_comes_back_at_the_speed_limit():
    robot = Robot(**PAN).run(3, 40)
    for pan_deg in (30, 20):
        robot.set_pan_position(pan_deg).run(0)
    robot.cycles_deg.clear()
    assert robot.run(1, 40).pans_deg[-1] == pytest.approx(40)
    assert_safe(robot)


def test_a_head_that_another_node_is_turning_is_taken_over_without_a_jerk_back():
    robot = Robot(**PAN | {"array_on": "body"}, controller=("humble", 20))
    robot.controllers["pan"].receive_goal(robot.now_ns, {0: 0.0, 10**9: math.radians(80)})
    robot.run(0.5).run(2, 85)
    assert min(np.diff(robot.cycles_deg)) > -1e-6 and robot.pans_deg[-1] == pytest.approx(85)


def test_jitter_within_the_dead_band_sends_nothing():
    robot = Robot(**PAN).run(2.5, 40)
    robot.commands.clear()
    for azimuth_deg in [41.5, 38.5] * 10:
        robot.run(0, azimuth_deg)
    assert not robot.commands
    assert robot.run(2, 44).pans_deg[-1] == pytest.approx(44)


@pytest.mark.parametrize("limit", [90, 180])
def test_a_talker_behind_gives_one_steady_turn(limit):
    robot = Robot(**PAN | {"pan_limits_deg": (-limit, limit)})
    for azimuth_deg in [-176, 174] * 20:
        robot.run(0.1, azimuth_deg)
    assert max(robot.pans_deg[70:]) < 0.1 - min(limit, 175)
    assert robot.run(6, 150).pans_deg[-1] == pytest.approx(min(limit, 150))


@pytest.mark.parametrize("fault", [{}, {"azimuth_deg": 80, "sensor": None}], ids=["directions", "joint states"])
def test_stale_input_stops_the_head_and_sends_one_hold(fault):
    robot = Robot(**PAN).run(0.3, 80)
    before = robot.pans_deg[-1]
    robot.run(0.45, **fault).commands.clear()
    robot.run(2, **fault)
    assert robot.pans_deg[-1] <= before + 90 * (GOAL_NS / 1e9 + 2 * STEP_S) and min(np.diff(robot.pans_deg)) > -1e-9
    assert robot.goals[-1].points == {GOAL_NS: (pytest.approx(robot.positions["pan"]),)} and len(robot.commands) <= 2
    assert robot.run(2, 80).pans_deg[-1] == pytest.approx(80)


def test_a_silent_talker_does_not_move_the_target():
    robot = Robot(**PAN).run(0.1, 30)
    for _ in range(60):
        robot.run(0).apply_command(
            robot.follower.follow_direction(
                robot.now_ns, compute_unit_vectors(math.radians(30)), robot.now_ns, is_new_measurement=False
            )
        )
    assert robot.pans_deg[-1] == pytest.approx(30)


def test_the_base_is_off_by_default():
    assert all(command.turn_rate is None for command in Robot(**PAN).run(2, 170).run(1).commands)


@pytest.mark.parametrize("head", [PAN, {"array_on": "body"}])
def test_the_base_turns_to_a_talker_behind_and_stops(head):
    robot = Robot(**head, base="twist", latency=8)
    for azimuth_deg in [178, -178] * 4:
        robot.run(0, azimuth_deg)
    robot.run(9, 178)
    assert 170 < robot.headings_deg[-1] <= 178 and robot.turn_rate == 0
    assert min(np.diff(robot.headings_deg)) >= 0 and max(np.diff(robot.headings_deg)) / STEP_S < 30.001


def test_the_base_stops_while_the_clock_is_stopped():
    robot = Robot(array_on="body", base="twist").run(0.5, 120)
    follower, now_ns, left = robot.follower, robot.now_ns, (0, 1, 0)
    commands = [follower.check_clock(now_ns, steady_s) for steady_s in (7.0, 7.4, 7.6, 7.7)]
    assert commands == [Command(), Command(), Command(None, 0.0), Command()]
    assert follower.follow_direction(now_ns, left, now_ns) == Command()
    assert follower.follow_direction(now_ns, left, now_ns + 1).turn_rate > 0


def test_the_base_stops_on_stale_input():
    robot = Robot(array_on="body", base="twist").run(0.5, 120)
    assert robot.turn_rate > 0
    assert robot.run(0.6).commands[-1] == Command(None, 0.0)
