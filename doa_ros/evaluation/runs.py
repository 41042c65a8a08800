"""The two sources of frames to score: the pipeline run on a recording, and the tracks recorded in a bag.

Call `iterate_frames(window)` once. Afterwards, `notes` lists the input's faults, `path` holds the array's trajectory,
and `activity` holds the commands and the faults over time.
"""

import math
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from doa_ros.audio.bag import find_input_topics
from doa_ros.audio.bag_reader import BagReader, is_bag
from doa_ros.audio.commands.localizer_topics import LocalizerTopics
from doa_ros.audio.events import Event, StampedCommand
from doa_ros.audio.inputs import (
    NO_COMMANDS,
    NO_PLAYBACK,
    AudioInput,
    get_input_faults,
    get_pipeline_faults,
    open_input,
    process_events,
)
from doa_ros.audio.window import TimeWindow
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.stream.block import UPDATE_S, AudioBlock
from doa_ros.core.stream.commands import Mute
from doa_ros.evaluation.activity import ActivityLog
from doa_ros.evaluation.frame import Frame, FrameClock
from doa_ros.evaluation.scoring.array_path import ArrayPath
from doa_ros.evaluation.scoring.bag_tracks import RecordedTracks

T = TypeVar("T")

FAULT_INTERVAL_FRAMES = 8
DIAGNOSTICS_PERIOD_S = 1.0
MAX_CLOCK_OFFSET_S = 5.0  # a first stamp further than this from the bag's time range is on another clock


class _Run:
    def __init__(self, origin_ns: int, localizer: LocalizerTopics | None):
        self.clock, self.localizer = FrameClock(origin_ns), localizer
        self.path, self.activity, self.notes = ArrayPath(), ActivityLog(), list[str]()

    def read_diagnostics(self) -> None:
        """Add the node's own warnings to `activity`. They include what no rerun reproduces, such as an overload."""
        for time_s, problems, _ in self._iterate_statuses():
            for text in filter(None, problems.split("; ")):
                self.activity.add_problem(text, time_s - DIAGNOSTICS_PERIOD_S / 2, time_s)

    def _iterate_statuses(self) -> Iterator[tuple[float, str, dict[str, str]]]:
        """Yield each NodeStatus of the bag, with its time in seconds on the frames' clock."""
        if self.localizer:
            bag = self.localizer.bag
            start_s = self.clock.get_time(bag.start_time_ns)
            start_s *= -bag.duration_s - MAX_CLOCK_OFFSET_S < start_s < MAX_CLOCK_OFFSET_S
            for time_ns, problems, values in self.localizer.read_statuses():
                yield start_s + (time_ns - bag.start_time_ns) / 1e9, problems, values

    def _read_events(self, source: AudioInput) -> Iterator[Event]:
        """Yield the events of `source`, and record its poses and commands."""
        for event in self.path.record_poses(source.read_events(), self.clock.get_time):
            if isinstance(event, StampedCommand):
                self.activity.add_command(event.command, self.clock.get_time(event.stamp_ns))
            yield event


class ReplayedRun(_Run):
    """Runs the pipeline on a recording. Frame times come from the stamps, so dropped audio causes no offset.

    If the stamps jump back, frame times continue when `may_restart` is true. Otherwise InputError is raised.
    """

    def __init__(self, source: AudioInput, configuration: Configuration, may_restart: bool):
        super().__init__(source.start_ns, source.localizer)
        self._pipeline, self._may_restart = Pipeline(configuration.array, configuration.pipeline), may_restart
        self.source, self.bag = source, source.bag
        self.azimuths, self.duration_s = self._pipeline.azimuths, source.duration_s
        self.cpu_per_s = math.nan

    def iterate_frames(self, window: TimeWindow) -> Iterator[Frame]:
        """Yield the frames from the first sample to the end of `window`."""
        pipeline, total_timer, input_timer = self._pipeline, _CpuTimer(), _CpuTimer()
        updates = process_events(pipeline, input_timer.time_iteration(self._read_events(self.source)))
        for index, update in enumerate(total_timer.time_iteration(updates)):
            time_s = self.clock.advance_time(update.stamp_ns)
            if self.clock.has_restarted and not self._may_restart:
                raise InputError(f"its stamps jump back after {update.time:.1f} s: give the truth as a table")
            if time_s - UPDATE_S / 2 > window.end_s:
                break
            frame = Frame.from_update(update, time_s)
            if index % FAULT_INTERVAL_FRAMES == 0:
                self._record_faults(frame)
            yield frame
        self.cpu_per_s = (total_timer.cpu_s - input_timer.cpu_s) / update.time
        for fault in get_input_faults(self.source, pipeline):
            if fault.is_error:
                raise InputError(fault.text)
            self.notes.append(fault.text)

    def _record_faults(self, frame: Frame) -> None:
        end_s = frame.time + FAULT_INTERVAL_FRAMES * UPDATE_S
        self.activity.add_faults(get_pipeline_faults(self._pipeline), frame.time, end_s)


class RecordedRun(_Run):
    """Reads the tracks recorded in a bag. Time zero is the first audio sample or, without audio, the first frame."""

    def __init__(self, path: Path, configuration: Configuration, topic: str, tracks_topic: str, commands: str = ""):
        if path.is_file() and not is_bag(path):
            raise InputError(f"{path}: only a bag holds tracks: omit --recorded")
        self.bag = BagReader(path)
        self.tracks = RecordedTracks(self.bag, tracks_topic)
        self.azimuths, self.duration_s = self.tracks.azimuths, self.bag.duration_s
        commands = commands or (self.tracks.node_name if self.tracks.has_default_name else "")
        source = None
        if topic or find_input_topics(self.bag):
            # A joint that the bag lacks is no error here, since no tracking depends on it.
            joints = {"pan_joint": "", "head.pan_joint": ""}
            source = open_input(path, configuration, topic, NO_PLAYBACK, commands)
            if not source.has_joint(configuration.get_pan_joint()):
                source = open_input(path, configuration.with_values(joints), topic, NO_PLAYBACK, commands)
        localizer = None if commands == NO_COMMANDS else LocalizerTopics(self.bag, topic, commands)
        super().__init__(source.start_ns if source else self.tracks.start_ns, localizer)
        self._end_s = UPDATE_S
        self._mutes: list[tuple[float, bool]] = []  # (time in seconds, is_muted), in order of time
        if source:
            self._scan_input(source)
        for time_s, _, values in self._iterate_statuses():
            if values.get("robot_speaking") == "True":
                self.activity.add_robot_speech(time_s - DIAGNOSTICS_PERIOD_S / 2, time_s + DIAGNOSTICS_PERIOD_S / 2)
            if not source:
                self._mutes.append((time_s, values.get("muted") == "True"))

    def iterate_frames(self, window: TimeWindow) -> Iterator[Frame]:
        """Yield the frames from time zero to the end of `window`."""
        for frame in self.tracks.iterate_frames(self.clock.origin_ns, self._end_s):
            if frame.time - UPDATE_S / 2 > window.end_s:
                return
            n_earlier = bisect_left(self._mutes, (frame.time,))
            yield frame._replace(is_muted=self._mutes[n_earlier - 1][1]) if n_earlier else frame

    def _scan_input(self, source: AudioInput) -> None:
        """Read the audio's end time, the array's trajectory and the commands."""
        for event in self._read_events(source):
            if isinstance(event, AudioBlock):
                self._end_s = max(self._end_s, self.clock.get_time((event.stamp_ns or 0) + event.duration_ns))
            elif isinstance(event, StampedCommand) and isinstance(event.command, Mute):
                self._mutes.append((self.clock.get_time(event.stamp_ns), event.command.is_muted))


@dataclass
class _CpuTimer:
    cpu_s: float = 0.0

    def time_iteration(self, items: Iterable[T]) -> Iterator[T]:
        """Yield `items`, and add the CPU time spent producing them to `cpu_s`."""
        start = time.process_time()
        for item in items:
            self.cpu_s += time.process_time() - start
            yield item
            start = time.process_time()
        self.cpu_s += time.process_time() - start
