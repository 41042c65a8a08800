"""`doa check-array`: detect wiring and geometry faults, and write a corrected array file."""

import argparse
import contextlib
import itertools
import json
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from doa_ros.audio.device.capture import DeviceCapture
from doa_ros.audio.inputs import open_input
from doa_ros.cli.options import (
    add_configuration_options,
    check_output,
    load_configuration_from_args,
    prefix_errors,
    print_warnings,
)
from doa_ros.configuration.schema import Configuration
from doa_ros.core.array.geometry import MicArray
from doa_ros.core.array_check.check import ArrayCheck
from doa_ros.core.array_check.clip import MAX_CLIP_S, MIN_CLIP_S, Clip
from doa_ros.core.array_check.mounting import validate_stated_azimuths
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.outputs import stage_file
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", type=Path, metavar="INPUT", help="audio files or bags of speech; none records a device"
    )
    parser.add_argument("--topic", default="", help="the bag's audio topic, if it has several")
    parser.add_argument("--device", default="", help="part of its name, or its number; default: a recognised array")
    parser.add_argument("--seconds", type=float, default=6.0, help="to record from each direction (default 6)")
    parser.add_argument(
        "--directions",
        nargs="+",
        type=float,
        default=[],
        metavar="DEG",
        help="the talker's azimuth in each INPUT, or in each segment of one: 0 is ahead, 90 is left",
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="the corrected file (default corrected_array.yaml)")
    parser.add_argument("--force", action="store_true", help="overwrite --out")
    add_configuration_options(parser)


def run(args: argparse.Namespace) -> int:
    """Return the exit status: 0 if there is no fault, or if the corrected file repairs every fault."""
    azimuths = _parse_directions(args)
    if args.out:
        check_output(args.out, args.force)
    if args.out and not args.out.parent.is_dir():
        raise InputError(f"{args.out}: the directory does not exist: create it, or change --out")
    configuration = load_configuration_from_args(args)
    if args.inputs:
        clips = [_read_clip(path, configuration, args) for path in args.inputs]
    else:
        configuration, clips = _record_clips(args, configuration)
    with prefix_errors(args.inputs[0]) if args.inputs else contextlib.nullcontext():
        check = ArrayCheck(configuration.array, clips, azimuths)
    written_path = _write_array_file(check.corrected, configuration, args) if check.corrected else None
    if args.json:
        findings = [finding._asdict() for finding in check.findings]
        print(json.dumps({"findings": findings, "file": written_path, "gains_db": check.gains_db}, default=str))
    else:
        _print_report(check, bool(azimuths), written_path)
    return int(not all(finding.repaired for finding in check.findings))


def _parse_directions(args: argparse.Namespace) -> list[float]:
    """Validate --directions and return the azimuths in radians."""
    if not all(map(math.isfinite, args.directions)):
        raise InputError("--directions needs azimuths in degrees, such as 0 90")
    azimuths = [math.radians(azimuth) for azimuth in args.directions]
    if azimuths:
        validate_stated_azimuths(azimuths)
    if azimuths and len(args.inputs) not in (0, 1, len(azimuths)):
        raise InputError(f"{len(args.inputs)} recordings but {len(azimuths)} directions: state one for each")
    return azimuths


def _read_clip(path: Path, configuration: Configuration, args: argparse.Namespace) -> Clip:
    with prefix_errors(path):
        source = open_input(path, configuration, args.topic)
        clip = Clip.from_blocks(source.read_blocks())
    print_warnings(argparse.Namespace(command=args.command, input=path), [*source.notes, *clip.faults])
    return clip


def _record_clips(args: argparse.Namespace, configuration: Configuration) -> tuple[Configuration, list[Clip]]:
    """Record a clip per direction. Also return `configuration`, updated with the device and its recognised preset."""
    if not MIN_CLIP_S <= args.seconds <= MAX_CLIP_S:
        raise InputError(f"--seconds is {args.seconds:g}: it must be from {MIN_CLIP_S:g} to {MAX_CLIP_S:g}")
    configuration = configuration.with_values({"device": args.device or configuration.device})
    with contextlib.closing(DeviceCapture(configuration)) as capture:
        sample_rate = next(_capture_blocks(capture, args.seconds)).sample_rate
        if capture.preset:
            configuration = load_configuration_from_args(argparse.Namespace(**vars(args) | {"array": capture.preset}))
        configuration.array.positions  # noqa: B018 - raises InputError for a missing geometry before recording starts
        clips = []
        for position in [f"at {azimuth:g}° (0 is ahead, 90 is left)" for azimuth in args.directions] or ["anywhere"]:
            print(f"Stand {position}, about 1 m from the array, and talk for {args.seconds:g} s.", file=sys.stderr)
            if args.directions:
                print("Press Enter to begin.", file=sys.stderr)
                sys.stdin.readline()
            capture.read()
            clips.append(Clip.from_blocks(_capture_blocks(capture, args.seconds)))
        return configuration.with_values({"device": capture.stable_name, "input.sample_rate": sample_rate}), clips


def _capture_blocks(capture: DeviceCapture, duration_s: float) -> Iterator[AudioBlock]:
    captured_s = 0.0
    with show_progress("Listening", duration_s) as advance:
        while captured_s < duration_s:
            time.sleep(0.05)
            if capture.problem:
                raise InputError(capture.problem)
            for block in capture.read():
                captured_s += block.duration_ns / 1e9
                advance(block.duration_ns / 1e9)
                yield block


def _write_array_file(array: MicArray, configuration: Configuration, args: argparse.Namespace) -> Path:
    """Write `array` as a parameter file, and return its path. It includes the device and sample rate, as presets do."""
    stream_parameters = [
        parameter
        for parameter in configuration.iterate_parameters()
        if parameter.name in ("device", "input.sample_rate")
    ]
    values = {
        parameter.name: list(parameter.value) if parameter.is_list else parameter.value
        for parameter in (*array.iterate_parameters(), *stream_parameters)
        if parameter not in Configuration().iterate_parameters()
    }
    if array.steering_file:
        values["array.steering_file"] = str(Path(array.steering_file).absolute())
    names = (Path(f"corrected_array{f'_{n}' if n > 1 else ''}.yaml") for n in itertools.count(1))
    path = args.out or next(name for name in names if args.force or not name.exists())
    with stage_file(path) as staged_path, staged_path.open("w", encoding="utf-8") as file:
        file.write("# Written by doa check-array.\n")
        yaml.safe_dump({"/**": {"ros__parameters": values}}, file, default_flow_style=None, sort_keys=False, width=120)
    return path


def _print_report(check: ArrayCheck, has_directions: bool, written_path: Path | None) -> None:
    if findings := check.findings:
        rows = [(finding.kind, "yes" if finding.repaired else "no", finding.text) for finding in findings]
        print(format_table(("fault", "repaired", "details"), rows))
    else:
        print("No fault was found.")
    if check.gains_db:
        gains = ", ".join(f"{channel}: {db:+.1f}" for channel, db in check.gains_db.items())
        print(f"Gains by channel, in dB, which are equalised at run time: {gains}")
    if not has_directions and (written_path or not findings):
        print("Yaw and mirroring were not checked: they need speech from two stated directions (--directions 0 90).")
    if written_path:
        print(f"Wrote {written_path}: use it as --array {written_path} or array:={written_path}.")
