import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from listening import get_angular_error_deg, make_talker, simulate_scene
from open_air import RING
from scipy.spatial.transform import Rotation

from doa_ros import AudioBlock, Orientation, Pipeline
from doa_ros.core.results import Direction
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.voices.motion_history import MotionHistory


@given(st.integers(0, 999), st.integers(0, 7), st.integers(0, 7))
def test_a_direction_that_is_fixed_in_the_room_is_recovered_in_any_frame(seed, source_index, target_index):
    orientations, history = Rotation.from_rotvec(np.random.default_rng(seed).normal(0, 1, (8, 3))), MotionHistory(7)
    for index in range(1, 8):
        history.add_motion(
            100 + index, RigidTransform((1, 2, 3), (*(orientations[index].inv() * orientations[index - 1]).as_quat(),))
        )
    directions = [
        Direction(math.atan2(y, x), math.asin(z)) for x, y, z in orientations.inv().apply([0.6, 0.0, 0.8]).tolist()
    ]
    actual = history.transform_direction(directions[source_index], 100 + source_index, 100 + target_index)
    assert actual == pytest.approx(directions[target_index], abs=1e-6)


def test_an_utterance_s_azimuth_is_in_the_frame_of_its_stamp():
    """The array turns by 45 degrees between the stamp, which includes the lead-in, and the first sound."""
    before = simulate_scene([make_talker(60, end_s=1.5)], seconds=3).mixture
    after = simulate_scene([make_talker(15, start_s=0, end_s=1.5)], seconds=2.5).mixture
    pipeline = Pipeline(RING, wants_utterances=True)
    times_s, yaws_deg = [0, 2.85, 3.0, 6], [0, 0, 45, 45]
    for time_s, yaw_deg in zip(times_s, yaws_deg, strict=True):
        pipeline.orient(Orientation.from_yaw(round(time_s * 1e9), math.radians(yaw_deg)))
    updates = pipeline.push(AudioBlock(np.concatenate([before, after]), 16000, 0))
    utterances = [utterance for update in updates for utterance in update.utterances]
    expected_deg = 60 - np.interp([utterance.stamp_ns / 1e9 for utterance in utterances], times_s, yaws_deg)
    assert len(utterances) == 2 and expected_deg[1] > 30
    assert get_angular_error_deg(np.degrees([utterance.azimuth for utterance in utterances]), expected_deg).max() < 5
