"""Record the head's motion during the demo, measure its step response to each talker, and plot it."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from doa_ros.demo.head_scene import FAN_DEG, TURN_S, TURNS, Turn
from doa_ros.evaluation.report.plots import get_track_color, save_figure
from doa_ros.optional import import_optional

MOTION_THRESHOLD_DEG = 1.0
SETTLING_BAND_DEG = 3.0


class StepResponse(NamedTuple):
    """A step response. Times are from the start of the speaking turn, and infinite if the event never occurs."""

    reaction_s: float  # until the head has moved MOTION_THRESHOLD_DEG towards the talker
    settled_s: float  # until the error stays within SETTLING_BAND_DEG
    overshoot_deg: float
    error_deg: float  # at the end of the turn


@dataclass
class HeadRecord:
    times: list[float] = field(default_factory=list)  # seconds from the start of the scene
    pans_deg: list[float] = field(default_factory=list)
    # (time in s, track id, azimuth in degrees in the head's frame).
    tracks: list[tuple[float, int, float]] = field(default_factory=list)

    def get_step_response(self, turn: Turn) -> StepResponse:
        """Measure the head's step response during the speaking turn `turn`."""
        elapsed_s = np.array(self.times) - turn.start_s
        is_in_turn = (elapsed_s >= 0) & (elapsed_s <= TURN_S)
        elapsed_s, errors = elapsed_s[is_in_turn], np.array(self.pans_deg)[is_in_turn] - turn.azimuth_deg
        overshoots = errors * -np.sign(errors[0])
        moved_times = elapsed_s[overshoots - overshoots[0] >= MOTION_THRESHOLD_DEG]
        settled_times = elapsed_s[np.maximum.accumulate(np.abs(errors[::-1]))[::-1] <= SETTLING_BAND_DEG]
        reaction_s, settled_s = min(moved_times, default=math.inf), min(settled_times, default=math.inf)
        return StepResponse(reaction_s, settled_s, max(overshoots.max(), 0), abs(errors[-1]))

    def get_body_frame_tracks(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Return (times in s, azimuths in degrees in the body's frame), each of shape (n_updates,), by track id."""
        times, ids, azimuths = np.reshape(self.tracks, (-1, 3)).T
        azimuths = (azimuths + np.interp(times, self.times, self.pans_deg) + 180) % 360 - 180
        return {int(track_id): (times[ids == track_id], azimuths[ids == track_id]) for track_id in np.unique(ids)}

    def save_plot(self, path: Path) -> None:
        figure = import_optional("matplotlib.figure", "a plot").Figure((8, 3.4), constrained_layout=True)
        axes = figure.subplots()
        azimuths, starts = np.array([(turn.azimuth_deg, turn.start_s) for turn in TURNS]).T
        axes.hlines(azimuths, starts, starts + TURN_S, "0.85", linewidth=12, label="talker speaks")
        axes.axhline(FAN_DEG, color="0.5", linestyle=":", label="fan")
        for track_id, track in self.get_body_frame_tracks().items():
            axes.plot(*track, ".", markersize=3, color=get_track_color(track_id), label=f"track {track_id}")
        axes.plot(self.times, self.pans_deg, color="black", linewidth=1.2, label="head")
        axes.set(xlabel="time (s)", ylabel="azimuth from the body (°)", xlim=(0, self.times[-1]))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        save_figure(figure, path)
