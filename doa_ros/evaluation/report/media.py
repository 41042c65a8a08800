"""Encode one run's plots and audio clips for the report."""

import io
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import soundfile

from doa_ros.core.stream.block import RATE, UPDATE_S
from doa_ros.evaluation.activity import Activity, ActivityLog
from doa_ros.evaluation.report.plots import plot_activities, plot_errors, plot_floor_plan, plot_trace, render_svg
from doa_ros.evaluation.report.trace import Trace
from doa_ros.evaluation.scoring.excerpt import Excerpt
from doa_ros.evaluation.scoring.metrics import HIT_DEG, Score
from doa_ros.evaluation.scoring.truth import Truth

MAX_VOICES = 8
MIN_TRAVEL_M = 0.1


class AudioClip(NamedTuple):
    """The audio and caption data of one player on the page."""

    track_id: int  # 0 for the microphone
    talker: str  # empty if not known
    speaker: int  # 0 if not known
    start_s: float
    duration_s: float
    azimuth: float  # radians in the frame of the plots; NaN for a track's whole stream
    ogg: bytes


@dataclass(frozen=True)
class Media:
    plots: dict[str, bytes]  # SVG by caption, on a shared time axis
    time_range_s: tuple[float, float]  # the limits of the time axis
    activities: list[Activity]  # with azimuths in the frame of the plots
    floor_plan: bytes | None  # SVG; None if the array did not move
    voices: list[AudioClip]  # the first microphone, then the longest voices
    utterances: list[AudioClip]


def make_media(
    trace: Trace, activity_log: ActivityLog, truth: Truth | None, score: Score | None, excerpt: Excerpt | None
) -> Media:
    """Render the plots of `trace`, `activity_log` and `score`, and encode the audio of `excerpt`."""
    start_s, end_s = trace.get_edges_s()[[0, -1]]
    activities = activity_log.get_activities(start_s, end_s)
    times, azimuths = np.reshape([(item.start_s + UPDATE_S, item.azimuth) for item in activities], (-1, 2)).T
    for activity, azimuth in zip(activities, trace.to_plot_frame(azimuths, times) if activities else (), strict=True):
        activity.azimuth = azimuth
    figures = {
        "ψ and the tracks over time": plot_trace(trace, truth, score.hit_deg if score else HIT_DEG, activities),
        "The focus, commands, the robot's speech, mute and faults over time": plot_activities(trace, activities),
    }
    if score:
        figures["Errors over time"] = plot_errors(trace, score)
    path, floor_plan = trace.path, None
    if path.has_positions and np.abs(path.positions - path.positions[0]).max() >= MIN_TRAVEL_M:
        floor_plan = render_svg(plot_floor_plan(path.positions, trace.positions, truth))
    voices, utterances = _make_clips(excerpt, trace) if excerpt else ([], [])
    plots = {caption: render_svg(figure) for caption, figure in figures.items()}
    return Media(plots, (start_s, end_s), activities, floor_plan, voices, utterances)


def _make_clips(excerpt: Excerpt, trace: Trace) -> tuple[list[AudioClip], list[AudioClip]]:
    """Return the clips of the microphone and the longest voices, and the clips of the utterances."""
    frames = excerpt.frames

    def make_clip(
        track_id: int, samples: np.ndarray, start_sample: int, azimuth: float = math.nan, speaker: int = 0
    ) -> AudioClip:
        """Crop `samples` to the excerpt. `azimuth` is in the array's frame at `start_sample`."""
        azimuth = trace.to_plot_frame(np.array([azimuth]), np.array([frames.get_time(start_sample)]))[0]
        offset = max(frames.start_sample - start_sample, 0)
        samples = samples[offset : frames.start_sample + len(excerpt.mixture) - start_sample]
        talker, start_s = excerpt.talkers.get(track_id, ""), frames.get_time(start_sample + offset)
        return AudioClip(track_id, talker, speaker, start_s, len(samples) / RATE, azimuth, _encode_ogg(samples))

    ids_by_duration = sorted(excerpt.voices, key=lambda track_id: -np.count_nonzero(excerpt.voices[track_id]))
    voices = []
    for track_id in (0, *sorted(ids_by_duration[:MAX_VOICES])):
        samples = excerpt.voices[track_id] if track_id else excerpt.mixture
        offset = int(np.argmax(samples != 0))
        voices.append(make_clip(track_id, samples[offset:], frames.start_sample + offset))
    return voices, [
        make_clip(utterance.track_id, utterance.samples, utterance.start_sample, utterance.azimuth, speaker)
        for utterance, speaker in excerpt.utterances
    ]


def _encode_ogg(samples: np.ndarray) -> bytes:
    """Encode `samples`, shape (n_samples,) at 16 kHz, as Ogg Vorbis with the peak normalised to 0.8."""
    scaled = 0.8 * samples / (np.abs(samples).max(initial=0) or 1)
    encoded = io.BytesIO()
    with soundfile.SoundFile(encoded, "w", RATE, 1, format="OGG") as file:
        for offset in range(0, len(scaled), RATE):  # libsndfile's Vorbis encoder overflows its stack on long writes
            file.write(scaled[offset : offset + RATE])
    return encoded.getvalue()
