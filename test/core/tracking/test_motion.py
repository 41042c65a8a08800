import math

import numpy as np
import pytest

from doa_ros.core.tracking.motion import ImmFilter, MotionParameters

NOISE = math.radians(1.5)


@pytest.mark.parametrize("speed_deg", [0, 5, -30])
def test_the_speed_is_recovered_and_the_variance_covers_the_error(speed_deg):
    random, within, speeds = np.random.default_rng(0), [], []
    for _ in range(20):
        motion = ImmFilter(random.normal(0, NOISE), NOISE**2, MotionParameters())
        for step in range(1, 150):
            truth = math.radians(speed_deg) * 0.032 * step
            motion.predict()
            motion.correct(random.normal(truth, NOISE), NOISE**2)
            within.append(abs(motion.azimuth - truth) < 2 * math.sqrt(motion.variance))
        speeds.append(math.degrees(motion.velocity))
    assert np.mean(speeds) == pytest.approx(speed_deg, abs=1.5)
    assert np.mean(within) > 0.9


def test_one_outlier_does_not_set_a_standing_talker_walking():
    motion = ImmFilter(0.0, NOISE**2, MotionParameters())
    for azimuth in [0.0] * 100 + [math.radians(8)]:
        motion.predict()
        motion.correct(azimuth, NOISE**2)
    for _ in range(60):
        motion.predict()
    assert abs(math.degrees(motion.azimuth)) < 2
