"""`doa benchmark`: dispatch to one of the benchmarks."""

import argparse
import importlib

# Each module has add_arguments(parser) and run(args). Imported on demand, because some need optional packages.
BENCHMARKS = {
    "speed": ("doa_ros.benchmarks.speed", "the CPU time of every method, through the API, the command and the node"),
    "node": ("doa_ros.benchmarks.node", "the node's CPU, latency, memory and endurance"),
    "tracking": ("doa_ros.benchmarks.tracking", "the tracker on hard scenes"),
    "odas": ("doa_ros.benchmarks.odas", "tracks, voices and CPU against the odaslive on your PATH"),
    "endurance": ("doa_ros.benchmarks.endurance", "the pipeline over hours of audio with injected faults"),
    "separation": ("doa_ros.benchmarks.separation", "SDR, SIR and STOI on static, mismatched and rotating arrays"),
    "recognition": ("doa_ros.benchmarks.recognition", "word errors on separated voices"),
    "echo": ("doa_ros.benchmarks.echo", "the echo canceller against SpeexDSP and AEC3"),
    "papers": ("doa_ros.benchmarks.papers", "the tables and plots of the two publications"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    summaries = "; ".join(f"{name}: {summary}" for name, (_, summary) in BENCHMARKS.items())
    parser.add_argument("name", choices=BENCHMARKS, help=summaries)
    parser.add_argument(
        "options", nargs=argparse.REMAINDER, help="the benchmark's options; see doa benchmark NAME --help"
    )


def run(args: argparse.Namespace) -> int | None:
    path, summary = BENCHMARKS[args.name]
    module = importlib.import_module(path)
    parser = argparse.ArgumentParser(prog=f"doa benchmark {args.name}", description=f"Measure {summary}.")
    module.add_arguments(parser)
    return module.run(parser.parse_args(args.options))
