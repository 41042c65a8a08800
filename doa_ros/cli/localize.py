"""`doa localize`: estimate the talkers' directions from a whole recording."""

import argparse
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from doa_ros.audio.inputs import drop_silence_fault
from doa_ros.cli import options
from doa_ros.cli.formatting import direction_to_json, format_cell
from doa_ros.cli.plot_option import add_plot_option, load_plots_module
from doa_ros.core.offline import Offline
from doa_ros.core.stream.block import AudioBlock
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_offline_arguments(parser)
    add_plot_option(parser)


def add_offline_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `localize` and `separate` share."""
    options.add_recording_options(parser)
    parser.add_argument("--sources", type=int, metavar="J", help="the number of talkers; counted if not given")


def run(args: argparse.Namespace) -> None:
    plots = load_plots_module(args)
    with open_offline(args) as offline:
        localization = offline.localize(args.sources) if plots else None
        directions = localization.directions if localization else offline.directions(args.sources)
    if plots and localization:
        plots.save_localization(args.plot, localization, args.input.name)
    print_sources([direction_to_json(direction) for direction in directions], args.json)


@contextmanager
def open_offline(args: argparse.Namespace) -> Iterator[Offline]:
    """Yield an `Offline` for the input. Prefix any InputError with the input's path, and print its faults on exit."""
    configuration = options.load_configuration_from_args(args)
    source, window = options.open_input_from_args(args, configuration), options.get_time_window(args)

    def read_blocks() -> Iterator[AudioBlock]:
        with show_progress(args.input.name, min(source.duration_s, window.end_s) - window.start_s) as advance:
            for block in window.crop_blocks(source.read_blocks()):
                yield block
                advance(block.duration_ns / 1e9)

    configuration.array.positions  # noqa: B018  # a missing geometry raises here, without the input's path as a prefix
    playback = source.read_playback_blocks if source.has_playback else None
    with options.prefix_errors(args.input, exempt_path=configuration.array.steering_file):
        offline = Offline(configuration.array, configuration.pipeline, read_blocks, playback)
        yield offline
    options.print_warnings(args, [*drop_silence_fault(offline.faults(), source.was_muted), *source.notes])


def print_sources(sources: Sequence[dict[str, Any]], as_json: bool) -> None:
    """Print `sources`, a dict of fields per talker, as JSON or as a table."""
    if as_json:
        print(json.dumps({"sources": sources}))
    elif not sources:
        print("no talker found")
    else:
        rows = [(number, *map(format_cell, source.values())) for number, source in enumerate(sources, 1)]
        print(format_table(("talker", *sources[0]), rows))
