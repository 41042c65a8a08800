"""Localise, track and separate talkers. `ros2 launch doa_ros localize.launch.py --show-args` lists the arguments."""

from doa_ros.ros.launch.description import create_launch_description
from doa_ros.ros.launch.localize import LOCALIZE_ARGUMENTS, plan_localize


def generate_launch_description():
    return create_launch_description(LOCALIZE_ARGUMENTS, plan_localize)
