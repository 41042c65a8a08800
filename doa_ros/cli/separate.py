"""`doa separate`: write one audio file per talker of a whole recording."""

import argparse
from contextlib import ExitStack

from doa_ros.cli.formatting import direction_to_json
from doa_ros.cli.localize import add_offline_arguments, open_offline, print_sources
from doa_ros.cli.voice_files import add_output_option, open_voice, stage_output_directory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_offline_arguments(parser)
    add_output_option(parser, required=True)


def run(args: argparse.Namespace) -> None:
    with (
        stage_output_directory(args, r"talker_\d+\.wav") as staging_directory,
        open_offline(args) as offline,
        ExitStack() as stack,
    ):
        directions = offline.directions(args.sources)
        names = [f"talker_{number}.wav" for number in range(1, len(directions) + 1)]
        files = [stack.enter_context(open_voice(staging_directory / name)) for name in names]
        for chunk in offline.separate(directions) if directions else ():
            for file, samples in zip(files, chunk, strict=True):
                file.write(samples)
    sources = [
        direction_to_json(direction) | {"file": str(args.out / name)}
        for direction, name in zip(directions, names, strict=True)
    ]
    print_sources(sources, args.json)
