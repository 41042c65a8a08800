"""`doa calibrate`: build a steering table from recordings at known directions."""

import argparse
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from doa_ros.audio.inputs import AudioInput, open_input
from doa_ros.cli import options
from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.calibration import (
    Measurement,
    build_table,
    estimate_response_covariances,
    estimate_speech_covariances,
)
from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.channel_faults import DEAD, NOISY
from doa_ros.core.preprocessing.faults import Fault, InputMonitor
from doa_ros.core.preprocessing.recording import Recording, inspect_recording
from doa_ros.outputs import stage_file
from doa_ros.terminal.progress import show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT=AZIMUTH", help="one talker at a known azimuth in degrees, as left.wav=90"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the table to write, such as head.npz")
    parser.add_argument("--impulse-responses", action="store_true", help="the inputs are impulse responses, not speech")
    parser.add_argument("--elevation-deg", type=float, default=0.0, metavar="DEG", help="of the talker; 0 if not given")
    options.add_force_option(parser)
    options.add_configuration_options(parser)


def run(args: argparse.Namespace) -> None:
    configuration = options.load_configuration_from_args(args)
    array = replace(configuration.array, steering_file="")  # steering_file may name the table that this run creates
    model, inputs = ArrayModel(array), [_parse_input_argument(text) for text in args.inputs]
    if not abs(args.elevation_deg) <= 60:
        raise InputError(f"--elevation-deg is {args.elevation_deg:g}: it must be from -60 to 60")
    options.check_output(args.out, args.force, [path for path, _ in inputs])
    measurements = []
    with show_progress("measuring", len(inputs)) as advance:
        for path, azimuth in inputs:
            with options.prefix_errors(path):
                source = open_input(path, configuration)
                covariances, faults = _measure_covariances(model, source, args.impulse_responses)
            options.print_warnings(argparse.Namespace(command=args.command, input=path), [*source.notes, *faults])
            measurements.append(Measurement(azimuth, math.radians(args.elevation_deg), covariances))
            advance(1)
    with stage_file(args.out) as staged_path:
        build_table(array, measurements).save(staged_path)
    if args.json:
        print(json.dumps({"file": str(args.out), "directions": len(inputs)}))
    else:
        print(f"wrote {args.out} from {len(inputs)} directions: set array.steering_file to it")


def _measure_covariances(
    model: ArrayModel, source: AudioInput, is_impulse_response: bool
) -> tuple[np.ndarray, list[Fault]]:
    """Return `Measurement.covariances` and the input's faults.

    Gains are not equalised, because the table must include each microphone's actual gain.
    """
    recording = Recording(source.read_blocks, model.array, model.mics)
    if is_impulse_response:
        monitor = InputMonitor(model.array)
        for block in source.read_blocks():
            monitor.validate_block(block, model.array.select_mic_channels(block.samples))
        return estimate_response_covariances(recording), monitor.get_event_faults()
    faults = inspect_recording(model.array, source.read_blocks).faults
    if channel_faults := [fault for fault in faults if fault.kind in (DEAD, NOISY)]:
        raise InputError(f"a table needs every microphone, and {channel_faults[0]}")
    return estimate_speech_covariances(model, recording), [fault for fault in faults if fault.n_events]


def _parse_input_argument(text: str) -> tuple[Path, float]:
    """Parse `FILE=DEGREES` into the path and the azimuth in radians."""
    name, _, degrees = text.rpartition("=")
    try:
        if name and abs(float(degrees)) <= 360:
            return Path(name), math.radians(float(degrees))
    except ValueError:
        pass
    raise InputError(f"{text}: write the file, then = and its azimuth in degrees, as left.wav=90")
