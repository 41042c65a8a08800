"""`doa benchmark papers`: reproduce both papers' experiments, and measure the online variants and approximations."""

import argparse
from collections.abc import Callable
from pathlib import Path

from doa_ros.benchmarks.papers import departures, laufer_gannot, xiao
from doa_ros.benchmarks.papers.scenes import Plan
from doa_ros.benchmarks.speech import find_speech_files
from doa_ros.core.errors import InputError

MIN_SPEAKERS = 8
PARTS: dict[str, Callable[[Plan], str]] = {
    "laufer": laufer_gannot.tabulate_results,
    "xiao": xiao.tabulate_results,
    "plots": xiao.save_plots,
    "live": departures.tabulate_live_errors,
    "shortcuts": departures.tabulate_approximations,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--speech", type=Path, required=True, metavar="DIR", help="WAV or FLAC files, each of another speaker"
    )
    parser.add_argument("--trials", type=int, default=55, help="scenes for each figure (default: the paper's 55)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run (default: all)")
    parser.add_argument(
        "--out", type=Path, default=Path("papers"), metavar="DIR", help="for the plots (default: papers)"
    )
    parser.add_argument("--seed", type=int, default=0, help="draws other speakers, angles and noise")


def run(args: argparse.Namespace) -> None:
    if args.trials < 1 or args.seed < 0:
        raise InputError("--trials must be at least 1, and --seed at least 0")
    plan = Plan(find_speech_files(args.speech, MIN_SPEAKERS), args.trials, args.seed, args.out)
    if "plots" in args.only:
        xiao.prepare_plots(plan)
    for part in args.only:
        print(PARTS[part](plan), end="\n\n", flush=True)
