"""`doa track`: run the node's pipeline on a file or a bag."""

import argparse
import math
import sys
from contextlib import nullcontext
from dataclasses import dataclass

from doa_ros.cli import options
from doa_ros.cli.formatting import format_cell
from doa_ros.cli.plot_option import add_plot_option, load_plots_module
from doa_ros.cli.streaming import FilePipelineRunner
from doa_ros.cli.voice_files import TrackFiles, add_output_option, stage_output_directory
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.results import Track, Update
from doa_ros.evaluation.frame import Frame
from doa_ros.evaluation.report.trace import Trace
from doa_ros.terminal.table import format_table


@dataclass
class TrackSegment:
    """An uninterrupted interval in which a track is reported, with its first and last state."""

    first: Track
    last: Track
    end_s: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_recording_options(parser)
    add_output_option(parser, required=False)
    add_plot_option(parser)


def run(args: argparse.Namespace) -> int:
    configuration = options.load_configuration_from_args(args)
    pipeline = Pipeline(
        configuration.array, configuration.pipeline, wants_psi=bool(args.plot), wants_voices=bool(args.out)
    )
    trace, source = Trace(pipeline.azimuths), options.open_input_from_args(args, configuration)
    runner = FilePipelineRunner(args, source, pipeline, trace.path if args.plot else None)
    plots = load_plots_module(args)
    segments: dict[tuple[int, float], TrackSegment] = {}
    with stage_output_directory(args, TrackFiles.FILE_NAME_PATTERN) if args.out else nullcontext() as staging_directory:
        files = TrackFiles(staging_directory) if staging_directory else None
        for update in runner:
            if files:
                files.add_voices(update.voices)
            if plots:
                trace.add_frame(Frame.from_update(update, runner.clock.advance_time(update.stamp_ns)))
            if args.json:
                sys.stdout.write(format_json_line(update))
            else:
                _update_segments(segments, update)
        if files:
            files.finalize_files()
        if plots:
            plots.save_trace(args.plot, trace, args.input.name)
    if not args.json:
        print(_format_segments(segments) if segments else "no talker found")
    return runner.exit_status


def format_json_line(update: Update) -> str:
    """Format `update` as a line of JSON. `json.dumps` and `round` would add 10% to the CPU time of tracking."""
    return (
        f'{{"time": {update.time:.3f}, "tracks": [{", ".join(map(_format_json_track, update.tracks))}], '
        f'"sounds": [{", ".join(map(_format_json_track, update.sounds))}], '
        f'"focus": {update.focus.id if update.focus else 0}, "barge_in": {update.barge_in}, '
        f'"focus_reason": "{update.focus_reason.value}", "muted": {"true" if update.is_muted else "false"}}}\n'
    )


def _format_json_track(track: Track) -> str:
    elevation = "null" if math.isnan(track.elevation) else f"{math.degrees(track.elevation):.1f}"
    level = "null" if math.isnan(track.level_db) else f"{track.level_db:.1f}"
    snr = "null" if math.isnan(track.snr_db) else f"{track.snr_db:.1f}"
    position_json, sigma_json = "null", "null"
    if position := track.position:
        position_json, sigma_json = f"[{position.x:.3f}, {position.y:.3f}]", f"{position.sigma:.3f}"
    return (
        f'{{"id": {track.id}, "azimuth_deg": {math.degrees(track.azimuth):.2f}, "elevation_deg": {elevation}, '
        f'"sigma_deg": {math.degrees(track.sigma):.2f}, "activity": {track.activity:.2f}, '
        f'"position_m": {position_json}, "position_sigma_m": {sigma_json}, '
        f'"level_db": {level}, "snr_db": {snr}, "person": {track.person}, "listen_index": {track.listen_index}}}'
    )


def _update_segments(segments: dict[tuple[int, float], TrackSegment], update: Update) -> None:
    for track in update.tracks:
        segment = segments.setdefault((track.id, track.onset_time), TrackSegment(track, track, update.time))
        segment.last, segment.end_s = track, update.time - track.silent_s


def _format_segments(segments: dict[tuple[int, float], TrackSegment]) -> str:
    rows = [
        (
            segment.first.id,
            segment.first.onset_time,
            segment.end_s,
            math.degrees(segment.first.azimuth),
            math.degrees(segment.last.azimuth),
        )
        for segment in segments.values()
    ]
    header = ("id", "from_s", "to_s", "first azimuth_deg", "last azimuth_deg")
    return format_table(header, [[format_cell(cell) for cell in row] for row in rows])
