"""`doa utterances`: write each utterance to a file, as the nodes publish it, and optionally each other sound."""

import argparse
import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from doa_ros.cli import options
from doa_ros.cli.formatting import direction_to_json, format_cell
from doa_ros.cli.streaming import FilePipelineRunner
from doa_ros.cli.voice_files import add_output_option, open_voice, stage_output_directory
from doa_ros.configuration.schema import SpeakerSettings
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.results import Direction, Utterance
from doa_ros.core.stream.block import RATE
from doa_ros.speakers.identifier import Identity, SpeakerIdentifier
from doa_ros.speakers.model import is_model_installed
from doa_ros.terminal.table import format_table

FILE_NAME_PATTERN = r"(utterance|sound)_\d+_track_\d+\.wav"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording_options(parser)
    add_output_option(parser, required=True)
    parser.add_argument("--sounds", action="store_true", help="also write the sounds that are not speech")


def run(args: argparse.Namespace) -> int:
    configuration = options.load_configuration_from_args(args)
    identifier = _create_identifier(configuration.speakers)
    pipeline = Pipeline(
        configuration.array,
        configuration.pipeline,
        wants_psi=False,
        wants_utterances=True,
        wants_sound_events=args.sounds,
    )
    runner = FilePipelineRunner(args, options.open_input_from_args(args, configuration), pipeline)
    rows: list[dict[str, Any]] = []
    with stage_output_directory(args, FILE_NAME_PATTERN) as staging_directory:
        for update in runner:
            for kind, clips in (("utterance", update.utterances), ("sound", update.sound_events)):
                for clip in clips:
                    path = staging_directory / f"{len(rows)}.wav"
                    with open_voice(path) as file:
                        file.write(clip.samples)
                    speaker_fields = _get_speaker_fields(identifier, kind, clip) if identifier else {}
                    rows.append({"kind": kind, **_get_clip_fields(clip), **speaker_fields, "file": path})
        _number_files(rows, args.out)
    if args.json:
        print("".join(json.dumps(row) + "\n" for row in rows), end="")
    elif rows:
        print(format_table(list(rows[0]), (list(map(format_cell, row.values())) for row in rows)))
    else:
        print("no utterance found")
    return runner.exit_status


def _create_identifier(settings: SpeakerSettings) -> SpeakerIdentifier | None:
    """Return None if the model is not installed, unless a setting asks for it: then raise InputError."""
    is_requested = settings.model_directory or settings.voices_file
    return SpeakerIdentifier(settings=settings) if is_requested or is_model_installed() else None


def _get_clip_fields(clip: Utterance) -> dict[str, Any]:
    start, end = clip.start_sample, clip.start_sample + len(clip.samples)
    direction = direction_to_json(Direction(clip.azimuth, clip.elevation))
    levels = {"level_db": clip.level_db, "snr_db": clip.snr_db}
    fields = {"track": clip.track_id, "start_s": start / RATE, "end_s": end / RATE, **direction}
    return fields | {name: round(level, 1) if math.isfinite(level) else None for name, level in levels.items()}


def _get_speaker_fields(identifier: SpeakerIdentifier, kind: str, clip: Utterance) -> dict[str, Any]:
    is_speech = kind == "utterance"
    identity = identifier.identify_samples(clip.samples, clip.track_id, clip.stamp_ns) if is_speech else Identity()
    return {"speaker": identity.speaker, "speaker_name": identity.name or None}


def _number_files(rows: list[dict[str, Any]], output_directory: Path) -> None:
    """Sort `rows`, which are in order of end time, by start time, and rename their staged files to match."""
    rows.sort(key=lambda row: row["start_s"])
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row["kind"]] += 1
        name = f"{row['kind']}_{counts[row['kind']]:04d}_track_{row['track']}.wav"
        row["file"].rename(row["file"].with_name(name))
        row["file"] = str(output_directory / name)
