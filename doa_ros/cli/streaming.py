"""Run a recording through the streaming pipeline, for `doa track` and `doa utterances`."""

import argparse
from collections.abc import Iterator
from dataclasses import replace

from doa_ros.audio.inputs import AudioInput, get_input_faults, process_events
from doa_ros.cli import options
from doa_ros.core.errors import InputError
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.results import Update
from doa_ros.core.stream.block import RATE, UPDATE_S
from doa_ros.evaluation.frame import FrameClock
from doa_ros.evaluation.scoring.array_path import ArrayPath
from doa_ros.terminal.progress import show_progress


class FilePipelineRunner:
    """A single-use iterable of the pipeline's updates. It shows progress, and prints the input's faults at the end.

    A fault that prevents localisation raises InputError if no talker was tracked in the whole run. Otherwise the
    partial results are kept, and `exit_status` becomes 1.

    The audio before --start is processed too, so that the updates in the window equal those of a whole run.
    `path` receives the array's poses, timed by `clock`.
    """

    def __init__(self, args: argparse.Namespace, source: AudioInput, pipeline: Pipeline, path: ArrayPath | None = None):
        self._args, self._source, self._pipeline = args, source, pipeline
        self.exit_status, self.clock, self._array_path = 0, FrameClock(source.start_ns), path

    def __iter__(self) -> Iterator[Update]:
        path, has_tracks, window = self._args.input, False, options.get_time_window(self._args)
        with options.prefix_errors(path):
            events = window.truncate_events(self._source.read_events())
            if self._array_path is not None:
                events = self._array_path.record_poses(events, self.clock.get_time)
            with show_progress(path.name, min(self._source.duration_s, window.end_s)) as advance:
                for update in process_events(self._pipeline, events):
                    advance(UPDATE_S)
                    has_tracks = has_tracks or bool(update.tracks)
                    if update.time > window.start_s:
                        yield _drop_earlier_clips(update, window.start_s) if window.start_s else update
            window.check_duration(update.time)
            faults = get_input_faults(self._source, self._pipeline)
            errors = [fault for fault in faults if fault.is_error]
            if errors and not has_tracks:
                raise InputError(errors[0].text)
        options.print_warnings(self._args, faults)
        self.exit_status = int(bool(errors))


def _drop_earlier_clips(update: Update, start_s: float) -> Update:
    """Return `update` without the utterances and sound events that end before `start_s`."""
    utterances, sound_events = (
        tuple(clip for clip in clips if clip.start_sample + len(clip.samples) > start_s * RATE)
        for clips in (update.utterances, update.sound_events)
    )
    return replace(update, utterances=utterances, sound_events=sound_events)
