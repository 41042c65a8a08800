"""`doa benchmark speed`: the CPU time of every method through every interface, and of pyroomacoustics. Linux only."""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from doa_ros.audio.backlog import split_into_updates
from doa_ros.benchmarks.rings import simulate_ring
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.estimators import ESTIMATORS
from doa_ros.core.offline import Offline
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.separation import SEPARATORS
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.stft import Stft
from doa_ros.optional import import_optional
from doa_ros.ros import require_rclpy
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table

PYROOMACOUSTICS_METHODS = ("SRP", "NormMUSIC")
N_TALKERS = 3
STARTUP_AUDIO_S = 0.1  # of audio; a run on this much measures the command's start-up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    methods = [*ESTIMATORS, *SEPARATORS, *PYROOMACOUSTICS_METHODS]
    parser.add_argument("--mics", type=int, nargs="+", default=[2, 4, 8, 16], help="on a ring 10 cm across")
    parser.add_argument("--rate", type=int, nargs="+", default=[16000, 48000], metavar="HZ")
    parser.add_argument("--method", nargs="+", choices=methods, default=methods, help="a separator includes tracking")
    parser.add_argument("--seconds", type=float, default=12, help="of audio for each measurement (%(default)g)")
    parser.add_argument("--no-node", action="store_true", help="leave out the node, which needs ROS and real time")


def run(args: argparse.Namespace) -> None:
    if not 2 <= args.seconds <= 600:
        raise InputError(f"--seconds is {args.seconds:g}: it must be from 2 to 600")
    if not args.no_node:
        require_rclpy()
    rows = []
    with show_progress("speed", len(args.mics) * len(args.rate) * len(args.method)) as advance:
        for n_mics, rate in itertools.product(args.mics, args.rate):
            ring, audio = simulate_ring(n_mics, rate, args.seconds)
            for method in args.method:
                costs = _measure_method(method, ring, audio, with_node=not args.no_node)
                rows.append((n_mics, rate, method, *("-" if cost is None else f"{100 * cost:.2f}" for cost in costs)))
                advance(1)
    print("CPU time, in % of the audio's duration")
    print(format_table(("mics", "Hz", "method", "API", "doa track", "node", "whole recording"), rows))


def _measure_method(method: str, ring: dict[str, Any], audio: AudioBlock, with_node: bool) -> list[float | None]:
    """Return CPU seconds per second of audio for the API, `doa track`, the node and offline mode.

    None if not measured.
    """
    seconds = audio.duration_ns / 1e9
    if method in PYROOMACOUSTICS_METHODS:
        return [None, None, None, _measure_cpu_s(partial(_run_pyroomacoustics, method, ring, audio)) / seconds]
    values = ring | {"separator" if method in SEPARATORS else "estimator": method}
    configuration, with_voices = Configuration().with_values(values), method in SEPARATORS
    pipeline = Pipeline(configuration.array, configuration.pipeline, wants_psi=False, wants_voices=with_voices)
    blocks = list(split_into_updates(audio))
    api_s = _measure_cpu_s(lambda: [len(pipeline.push(block)) for block in blocks])
    short_audio = AudioBlock(audio.samples[: round(STARTUP_AUDIO_S * audio.sample_rate)], audio.sample_rate)
    command_s = min(_measure_track_command(values, audio) for _ in range(2)) - min(
        _measure_track_command(values, short_audio) for _ in range(2)
    )
    node = None
    if with_node:
        from doa_ros.benchmarks.node.cost import measure_node

        node = measure_node("localizer", values | {"source": "topic"}, audio)["cpu"]
    offline_s = _measure_cpu_s(partial(_run_offline, configuration, audio, with_voices))
    return [api_s / seconds, command_s / (seconds - STARTUP_AUDIO_S), node, offline_s / seconds]


def _measure_cpu_s(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _measure_track_command(values: dict[str, Any], audio: AudioBlock) -> float:
    """Return the CPU seconds of one `doa track` process on `audio`."""
    with tempfile.TemporaryDirectory() as directory:
        soundfile.write(Path(directory) / "in.wav", audio.samples, audio.sample_rate)
        command = [sys.executable, "-m", "doa_ros", "track", f"{directory}/in.wav", "--json"]
        command += [f"--set={name}={value}" for name, value in values.items()]
        command += ["--out", directory] if "separator" in values else []
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _run_offline(configuration: Configuration, audio: AudioBlock, with_voices: bool) -> None:
    offline = Offline(configuration.array, configuration.pipeline, lambda: [audio])
    directions = offline.directions(N_TALKERS)
    for _ in offline.separate(directions) if with_voices else ():
        pass


def _run_pyroomacoustics(method: str, ring: dict[str, Any], audio: AudioBlock) -> None:
    """Run a pyroomacoustics estimator with the default estimator's band and frame size, on a 1° azimuth grid."""
    algorithms = import_optional("pyroomacoustics", "this benchmark").doa.algorithms
    positions, size = np.array([ring["array.x"], ring["array.y"]]), 2 * round(0.016 * audio.sample_rate)
    n_sources = min(N_TALKERS, positions.shape[1] - 1)
    localizer = algorithms[method](positions, audio.sample_rate, size, num_src=n_sources, n_grid=360)
    spectra = Stft(positions.shape[1], size, size // 2).push(audio.samples.T)
    localizer.locate_sources(spectra.transpose(1, 2, 0), freq_range=[300, 7000])
