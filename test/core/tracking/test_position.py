import cmath
import functools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listening import SPEECH, get_trajectories, make_talker, run_pipeline, simulate_scene
from open_air import RING

from doa_ros import AudioBlock, InputError, Pipeline, Settings
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.tracking.position import Bearing, PositionParameters, Triangulator
from doa_ros.evaluation.simulation import Noise, Talker

ERROR = math.radians(2)
TALKER_POINT = cmath.rect(2.0, math.radians(65))


def estimate_positions(origins, points, seed=0, is_detected=True):
    """Return the position after each block, for a talker at `points` and an array at `origins`."""
    triangulator, rng, positions = Triangulator(PositionParameters()), np.random.default_rng(seed), []
    for origin, point, has_detection in np.broadcast(origins, points, is_detected):
        triangulator.advance_time(0.032, has_detection)
        if has_detection:
            triangulator.add_bearing(
                Bearing(origin, cmath.phase(point - origin) + rng.normal(0, ERROR), ERROR**2), 0.01
            )
        positions.append(triangulator.get_position(RigidTransform()))
    return positions


def compute_error_sigmas(position, point):
    return abs(complex(position.x, position.y) - point) / position.sigma


@settings(max_examples=25)
@given(st.floats(1, 4), st.floats(50, 130), st.floats(-180, 180), st.integers(0, 99))
def test_a_drive_past_a_talker_gives_their_position_within_its_sigma(distance, across_deg, heading_deg, seed):
    heading = cmath.rect(1, math.radians(heading_deg))
    point = 7 + heading * cmath.rect(distance, math.radians(across_deg))
    positions = estimate_positions(7 + heading * np.linspace(-1.5, 1.5, 300), point, seed)
    assert positions[-1].sigma < 0.12 * distance + 0.35 * max(distance - 1.9, 0)
    assert all(compute_error_sigmas(position, point) < 3 for position in positions if position)


@pytest.mark.parametrize(
    "origins", [np.zeros(300, complex), np.linspace(0, 0.7, 300) * TALKER_POINT], ids=["still", "straight"]
)
def test_no_position_is_given_where_no_range_is_known(origins):
    assert not any(estimate_positions(origins, TALKER_POINT))


def test_a_talker_who_walks_off_loses_their_position():
    origins = np.minimum(np.arange(300) * 0.01, 1.5) + 0j
    positions = estimate_positions(origins, TALKER_POINT - np.maximum(np.arange(300) - 200, 0) * 0.02)
    assert positions[199] and not any(positions[240:])


def test_a_talker_who_comes_nearer_during_a_pause_does_not_keep_the_old_position():
    origins, index = np.minimum(np.arange(400) * 0.01, 1.8) + 0j, np.arange(400)
    nearer = origins[-1] + 0.4 * (TALKER_POINT - origins[-1])
    positions = estimate_positions(
        origins, np.where(index < 210, TALKER_POINT, nearer), is_detected=(index < 180) | (index > 240)
    )
    assert positions[179].sigma < positions[200].sigma
    assert not any(positions[240:])


def test_a_position_returns_after_a_pause_once_further_travel_confirms_it():
    index = np.arange(400)
    positions = estimate_positions(index * 0.01 - 1, TALKER_POINT, is_detected=(index < 180) | (index > 300))
    assert positions[179] and not positions[300] and compute_error_sigmas(positions[-1], TALKER_POINT) < 3


def test_a_stray_detection_during_a_pause_does_not_discard_the_bearings():
    index = np.arange(260)
    points, is_detected = (
        np.where(index == 130, TALKER_POINT + 0.9, TALKER_POINT),
        (index < 70) | (index == 130) | (index > 200),
    )
    position = estimate_positions(index * 0.01 - 1, points, is_detected=is_detected)[-1]
    assert position.sigma < 0.2 and compute_error_sigmas(position, TALKER_POINT) < 3


@pytest.mark.parametrize("speed_ratio", [0.2, 0.4, 0.6, 0.8, 1.0])
def test_sigma_covers_someone_who_walks_beside_the_array(speed_ratio):
    origins = np.linspace(-1.5, 1.5, 300) + 0j
    points = speed_ratio * origins + 2j
    error_sigmas = [
        compute_error_sigmas(position, point)
        for seed in range(10)
        for position, point in zip(estimate_positions(origins, points, seed), points, strict=True)
        if position
    ]
    assert np.mean([error > 3 for error in error_sigmas] or [0]) < 0.05


@functools.cache
def simulate_drive():
    """The robot drives 2.4 m and turns, past a talker who pauses for 1.2 m of it, and a fan. Its wheels hum."""
    caller = Talker(speech={0.3: SPEECH[0][:40000], 5.8: SPEECH[0][40000:]}, azimuth_deg=65, distance_m=2.0)
    noises = [
        Noise(azimuth_deg=-50, level_db=-12),
        Noise(sound="motor", azimuth_deg=180, distance_m=0.4, level_db=-12, on_robot=True),
    ]
    return simulate_scene([caller], noises, seconds=8, rt60_s=0.3, x_m={0: 0, 7: 2.4}, yaw_deg={2: 0, 5: 60})


def test_a_caller_keeps_their_id_and_gets_a_position_and_the_machines_make_no_talker():
    updates = run_pipeline(simulate_drive())
    assert len(get_trajectories(updates)) == 1
    position = updates[-1].tracks[0].position
    assert abs(complex(position.x, position.y) - TALKER_POINT) < min(0.25, 3 * position.sigma)


def test_a_jump_of_the_fixed_frame_moves_the_position_with_it():
    pipeline, orientations = Pipeline(RING), list(simulate_drive().orientations)
    jump_index = len(orientations) * 7 // 8
    pipeline_poses = [
        *orientations[:jump_index],
        orientations[jump_index]._replace(stamp_ns=orientations[jump_index].stamp_ns - 1),
    ]
    pipeline_poses += [
        orientation._replace(position=np.add(orientation.position, (10, -3, 0)))
        for orientation in orientations[jump_index:]
    ]
    for orientation in pipeline_poses:
        pipeline.orient(orientation)
    updates = pipeline.push(AudioBlock(simulate_drive().mixture, 16000, 0))
    position = updates[-1].tracks[0].position
    assert len(get_trajectories(updates)) == 1
    assert abs(complex(position.x - 10, position.y + 3) - TALKER_POINT) < 0.25


@pytest.mark.parametrize(
    ("circle", "n_talkers"), [([TALKER_POINT.real, TALKER_POINT.imag, 0.4], 0), ([0.0, -2.0, 0.4], 1)]
)
def test_an_excluded_circle_stays_in_the_room(circle, n_talkers):
    assert len(get_trajectories(run_pipeline(simulate_drive(), {"prior.exclude_places_m": circle}))) == n_talkers


def test_a_fixed_sector_does_not_turn_with_the_array():
    turning = simulate_scene([make_talker(90), make_talker(-30, 1, start_s=1)], yaw_deg={1: 0, 3: 120})
    updates = run_pipeline(turning, {"prior.exclude_fixed_deg": [70, 110]})
    ((_, azimuths),) = get_trajectories(updates).values()
    assert azimuths[-1] == pytest.approx(-150, abs=3)
    assert not any(update.sounds for update in updates if update.time < 1 or update.time > 2)
    assert updates[-1].psi[np.abs(np.degrees(Pipeline(RING).azimuths) + 30) < 15].sum() == 0


@pytest.mark.parametrize(
    "values", [{"exclude_places_m": [1, 2]}, {"exclude_places_m": [1, 2, 0]}, {"exclude_fixed_deg": [0, 360]}]
)
def test_exclusions_that_make_no_sense_are_refused(values):
    ((name, value),) = values.items()
    with pytest.raises(InputError, match=name):
        Settings().with_values({f"prior.{name}": value})
