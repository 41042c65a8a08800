"""The options that several commands share."""

import argparse
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from doa_ros.audio.inputs import NO_COMMANDS, NO_PLAYBACK, AudioInput, open_input
from doa_ros.audio.window import TimeWindow
from doa_ros.configuration.loader import load_configuration
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.estimators import ESTIMATORS
from doa_ros.core.separation import SEPARATORS
from doa_ros.evaluation.sidecar_files import add_saved_parameters, resolve_playback

PLAYBACK_HELP = (
    "what the robot's loudspeaker played, whose echo is cancelled; "
    f"by default INPUT.playback.flac or the bag's topic playback; or {NO_PLAYBACK}"
)


def add_recording_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of every command that processes one recording."""
    add_input_options(parser)
    add_configuration_options(parser)
    add_method_options(parser)
    add_force_option(parser)


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help="an audio file or a bag")
    parser.add_argument("--topic", default="", help="the bag's audio topic, if it has several")
    parser.add_argument("--playback", default="", metavar="FILE|TOPIC", help=PLAYBACK_HELP)
    add_selection_options(parser)


def add_selection_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that select a recording's commands and a time window."""
    parser.add_argument(
        "--commands",
        default="",
        metavar="NODE",
        help=f"the localizer whose recorded mute, pin and other commands apply, if a bag has several; or {NO_COMMANDS}",
    )
    parser.add_argument("--start", type=float, default=0.0, metavar="SECONDS", help="give results only from this time")
    parser.add_argument("--end", type=float, default=math.inf, metavar="SECONDS", help="stop at this time")


def get_time_window(args: argparse.Namespace) -> TimeWindow:
    return TimeWindow(args.start, args.end)


def open_input_from_args(args: argparse.Namespace, configuration: Configuration) -> AudioInput:
    """Open the recording and its playback reference, as given by INPUT, --topic, --playback and --commands."""
    playback = resolve_playback(args.input, args.playback)
    return open_input(args.input, configuration, args.topic, playback, args.commands)


def add_configuration_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--array", default="", metavar="PRESET|FILE", help="the microphones' geometry")
    parser.add_argument("--params", action="append", default=[], metavar="FILE", help="a parameter file; later wins")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="one parameter")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def add_method_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--estimator", choices=ESTIMATORS)
    parser.add_argument("--separator", choices=SEPARATORS)


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the results of an earlier run")


def check_output(path: Path, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Raise InputError if `path` is one of `inputs`, or if it exists and `force` is false."""
    if any(path.resolve() == input_path.resolve() for input_path in inputs):
        raise InputError(f"{path}: a result would replace this input: choose another output path")
    if path.exists() and not force:
        raise InputError(f"{path} exists: choose another path, or add --force to replace it")


def load_configuration_from_args(args: argparse.Namespace) -> Configuration:
    """Load the configuration given by --array, --params, --set, --estimator and --separator.

    If these give no geometry, they apply on top of the parameters that were saved with `args.input`.
    """
    values: dict[str, Any] = {}
    for assignment in args.set:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as NAME=VALUE")
        values[name.strip().removesuffix(":")] = text
    values |= {name: getattr(args, name) for name in ("estimator", "separator") if getattr(args, name, None)}
    params = args.params
    if not args.array and getattr(args, "input", None):
        params = add_saved_parameters(args.input, params)
    configuration = load_configuration(args.array, params, values)
    if not params:
        return configuration
    # As in the launch file, the head follower's section tells which joint turns the array.
    return replace(configuration, head=load_configuration(args.array, params, values, "head_follower").head)


@contextmanager
def prefix_errors(path: Path, exempt_path: str = "") -> Iterator[None]:
    """Prefix `path` to the message of any InputError that lacks it, unless the message starts with `exempt_path`."""
    try:
        yield
    except InputError as error:
        has_path = str(path) in str(error) or (exempt_path and str(error).startswith(str(Path(exempt_path))))
        raise error if has_path else InputError(f"{path}: {error}") from None


def print_warnings(args: argparse.Namespace, lines: Iterable[object]) -> None:
    """Print each of `lines` to stderr, prefixed with the command and the input's path."""
    for line in lines:
        print(f"doa {args.command}: {args.input}: {line}", file=sys.stderr)
