"""Play a bag into the live node, on simulated time: `ros2 launch doa_ros replay.launch.py bag:=PATH array:=PRESET`."""

from doa_ros.ros.launch.description import create_launch_description
from doa_ros.ros.launch.replay import REPLAY_ARGUMENTS, plan_replay


def generate_launch_description():
    return create_launch_description(REPLAY_ARGUMENTS, plan_replay, may_end_parent=True)
