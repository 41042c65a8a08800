"""The closed loop of three nodes. It runs in lockstep on simulated time, so the metrics do not depend on load."""

import numpy as np
import pytest
from rclpy.duration import Duration
from trajectory_msgs.msg import JointTrajectory

from doa_ros.demo.head import HeadLoop
from doa_ros.demo.head_scene import FAN_DEG, TURNS


def test_the_head_follows_the_conversation_and_stops_when_the_localizer_dies(ros):
    goals = ros.collect_messages(JointTrajectory, "head_controller/joint_trajectory")
    loop = HeadLoop(ros, rate=10)
    record, last = loop.record, TURNS[-1]
    ros.spin_until(lambda: record.times)
    ros.spin_until(lambda: record.times[-1] > last.start_s and record.pans_deg[-1] < 40, 180)
    loop.localizer.kill()
    ros.spin_until(lambda: record.times[-1] > record.tracks[-1][0] + 1.5, 60)

    responses = [record.get_step_response(turn) for turn in TURNS[:-1]]
    assert responses[0].reaction_s <= 0.45
    assert all(response.reaction_s <= 1 for response in responses), responses
    assert all(response.settled_s < 2.5 and response.overshoot_deg < 3 for response in responses), responses

    times, pans = np.array(record.times), np.array(record.pans_deg)
    assert not pans[times < TURNS[0].start_s].any() and pans.max() < FAN_DEG - 30
    tracks = record.get_body_frame_tracks()
    assert len(tracks) == 2  # the fan may take an id as a sound while it is not yet known to be steady
    for turn, (_, azimuths) in zip(TURNS, tracks.values(), strict=False):
        assert np.abs(azimuths - turn.azimuth_deg).max() < 10

    assert np.ptp(pans[times > record.tracks[-1][0] + 0.3]) < 1e-6
    assert pans[-1] > last.azimuth_deg + 10, "the head had already arrived when the localizer was killed"
    hold = goals[-1].points[0]
    assert np.degrees(hold.positions[0]) == pytest.approx(pans[-1])
    assert all(Duration.from_msg(goal.points[-1].time_from_start).nanoseconds <= 2e8 for goal in goals)
