"""`doa demo`: run the nodes on recorded or simulated audio, with no hardware."""

import argparse
from pathlib import Path

from doa_ros.core.errors import InputError
from doa_ros.ros import require_rclpy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--head", action="store_true", help="turn a simulated head to the talkers")
    modes.add_argument("--barge-in", action="store_true", help="hear a visitor who interrupts the robot's own voice")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="with --head, save a picture of the run")


def run(args: argparse.Namespace) -> None:
    require_rclpy()
    if args.head:
        from doa_ros.demo import head

        head.run_demo(args.plot)
    elif args.plot:
        raise InputError("--plot draws the head's motion: add --head")
    elif args.barge_in:
        from doa_ros.demo import barge_in

        barge_in.run_demo()
    else:
        from doa_ros.demo import clip

        clip.run_demo()
