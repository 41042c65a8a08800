"""The intervals that explain a run: the focus, the commands, the robot's speech, mute and faults."""

import math
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from enum import Enum

from doa_ros.core.preprocessing.faults import Fault
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.commands import Command, Configure, Listen, Pin, Reset
from doa_ros.evaluation.frame import Frame


class ActivityKind(Enum):
    FOCUS = "focus"
    COMMAND = "command"
    ROBOT_SPEECH = "robot speaks"
    MUTE = "muted"
    FAULT = "fault"


# Intervals with the same key are merged across a gap of up to this many seconds.
MAX_GAP_S = dict.fromkeys(ActivityKind, UPDATE_S / 2) | {ActivityKind.ROBOT_SPEECH: 0.5, ActivityKind.FAULT: 1.5}


@dataclass
class Activity:
    kind: ActivityKind
    start_s: float
    end_s: float  # equal to `start_s` for an instant, such as a command
    text: str = ""
    track_id: int = 0  # of the focus; 0 at the instant of its release
    azimuth: float = math.nan  # of the focus at `start_s`, in radians in the array's frame


class ActivityLog:
    """Collects activities. Memory grows with the number of changes, not with time."""

    def __init__(self) -> None:
        self._activities: dict[tuple[ActivityKind, Hashable], list[Activity]] = {}
        self._focus_reason: str | None = None  # of the previous frame
        self._fault_counts: dict[str, int] = {}
        self._command_texts: dict[type, str] = {}

    def add_frame(self, frame: Frame) -> None:
        start_s = frame.time - UPDATE_S
        if track_id := frame.focus_id:
            azimuth = frame.tracks.get(track_id, frame.sounds.get(track_id, math.nan))
            focus = Activity(ActivityKind.FOCUS, start_s, frame.time, frame.focus_reason, track_id, azimuth)
            self._add_activity(focus, (track_id, frame.focus_reason))
        elif self._focus_reason not in (None, frame.focus_reason):
            self._add_activity(Activity(ActivityKind.FOCUS, start_s, start_s, frame.focus_reason))
        self._focus_reason = frame.focus_reason
        if frame.is_muted:
            self._add_activity(Activity(ActivityKind.MUTE, start_s, frame.time))
        if frame.is_robot_speaking:
            self.add_robot_speech(start_s, frame.time)

    def add_robot_speech(self, start_s: float, end_s: float) -> None:
        self._add_activity(Activity(ActivityKind.ROBOT_SPEECH, start_s, end_s))

    def add_command(self, command: Command, time: float) -> None:
        """Add `command`, unless it repeats the last one of its type. One before time zero gives the initial state."""
        if time < 0 and isinstance(command, Reset):
            return
        time = max(time, 0)
        text = _describe_command(command)
        if text != self._command_texts.get(type(command), "") or isinstance(command, Reset):
            previous_text, self._command_texts[type(command)] = self._command_texts.get(type(command)), text
            self._add_activity(Activity(ActivityKind.COMMAND, time, time, text or f"end of: {previous_text}"), text)

    def add_faults(self, faults: Iterable[Fault], start_s: float, end_s: float) -> None:
        """Add those of a Pipeline's `faults` that are active, or that have recurred since the last call."""
        for fault in faults:
            if fault.is_standing or fault.n_events > self._fault_counts.get(fault.kind, 0):
                self._fault_counts[fault.kind] = fault.n_events
                self.add_problem(fault.text, start_s, end_s)

    def add_problem(self, text: str, start_s: float, end_s: float) -> None:
        """Add a fault's message. Messages that differ only in their numbers describe the same fault."""
        self._add_activity(Activity(ActivityKind.FAULT, start_s, end_s, text), re.sub(r"[\d.]+", "", text))

    def get_activities(self, start_s: float, end_s: float) -> list[Activity]:
        """Return the activities from `start_s` to `end_s`, clipped to that range and sorted by start time."""
        clipped = []
        for activities in self._activities.values():
            merged: list[Activity] = []
            for activity in sorted(activities, key=lambda activity: activity.start_s):
                _append_or_merge(merged, replace(activity))
            clipped += [
                replace(activity, start_s=max(activity.start_s, start_s), end_s=min(activity.end_s, end_s))
                for activity in merged
                if activity.end_s >= start_s and activity.start_s <= end_s
            ]
        return sorted(clipped, key=lambda activity: activity.start_s)

    def _add_activity(self, activity: Activity, key: Hashable = None) -> None:
        _append_or_merge(self._activities.setdefault((activity.kind, key), []), activity)


def _append_or_merge(activities: list[Activity], activity: Activity) -> None:
    if activities and activities[-1].start_s <= activity.start_s <= activities[-1].end_s + MAX_GAP_S[activity.kind]:
        activities[-1].end_s, activities[-1].text = max(activities[-1].end_s, activity.end_s), activity.text
    else:
        activities.append(activity)


def _describe_command(command: Command) -> str:
    """Return a description, or '' for a command that restores the default or is not listed."""
    match command:
        case Pin(track_id) if track_id:
            return f"pin the focus on the node's track {track_id}"
        case Listen(directions) if directions:
            return f"listen in {len(directions)} direction(s)"
        case Configure(values):
            return "set " + ", ".join(f"{name}={value}" for name, value in values)
        case Reset():
            return "reset: all tracks are deleted"
    return ""
