"""Run one method on one recording, score it, and render its plots and audio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from doa_ros.audio.inputs import AudioInput, open_input
from doa_ros.audio.window import WHOLE_INPUT, TimeWindow
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import RATE, UPDATE_S
from doa_ros.evaluation.report.media import Media, make_media
from doa_ros.evaluation.report.trace import Trace
from doa_ros.evaluation.runs import RecordedRun, ReplayedRun
from doa_ros.evaluation.scoring.bag_tracks import read_truth_topic
from doa_ros.evaluation.scoring.excerpt import Excerpt, make_excerpt, read_channel, score_excerpt
from doa_ros.evaluation.scoring.metrics import HIT_DEG, Score, TrackLog, compute_tracking_metrics, score_tracks
from doa_ros.evaluation.scoring.speaker_metrics import (
    SpeakerScore,
    SpeakerSegment,
    compute_speaker_metrics,
    score_speakers,
)
from doa_ros.evaluation.scoring.truth import Truth
from doa_ros.evaluation.scoring.truth_csv import read_truth
from doa_ros.evaluation.sidecar_files import resolve_playback
from doa_ros.evaluation.voice_pass import FrameRange, run_voice_pass
from doa_ros.speakers.identifier import SpeakerIdentifier
from doa_ros.speakers.model import is_model_installed
from doa_ros.terminal.progress import show_progress

EXCERPT_S = 30.0


@dataclass(frozen=True)
class Trial:
    """The inputs and options of one evaluation run."""

    input: Path
    configuration: Configuration
    method: str = ""  # the label in tables
    truth: Path | str | None = None  # a CSV file, or a PoseArray topic of the bag
    references: Path | None = None
    recorded: bool = False  # score the tracks recorded in the bag instead of running the pipeline
    topic: str = ""
    playback: str = ""  # a file or a topic, as for open_input
    tracks_topic: str = ""
    hit_deg: float = HIT_DEG
    excerpt_s: float = EXCERPT_S
    wants_media: bool = False
    commands: str = ""  # as for open_input
    window: TimeWindow = WHOLE_INPUT
    wants_speakers: bool = True  # score speaker identity, if the model is installed and the truth is a table


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    metrics: dict[str, float]  # by name; NaN for one without data
    score: Score | None  # None without ground truth
    media: Media | None
    notes: list[str]  # non-fatal faults of the input
    speaker_score: SpeakerScore | None = None


def run_trial(trial: Trial, with_progress: bool = False) -> TrialResult:
    """Run and score `trial`. Raise InputError if its input or ground truth is unusable."""
    truth = read_truth(trial.truth) if isinstance(trial.truth, Path) else None
    run = _create_run(trial)
    if isinstance(trial.truth, str) and run.bag is None:
        raise InputError(f"{trial.input}: the truth {trial.truth} is no file, and only a bag has topics")
    log, trace, frames = _collect_frames(trial, run, with_progress)
    if isinstance(trial.truth, str) and run.bag is not None:
        frame_id = trial.configuration.array.frame_id
        truth = read_truth_topic(run.bag, trial.truth, frame_id, run.clock.origin_ns, frames.times[-1] + UPDATE_S)
    ids = log.to_arrays()[1]
    sound_ids = np.setdiff1d(log.sounds.to_arrays()[0], np.append(ids, 0))
    metrics = {"audio_s": len(ids) * UPDATE_S, "tracks": len(np.unique(ids[ids > 0])), "sounds": len(sound_ids)}
    score = None
    if truth is not None:
        truth = truth.with_array_path(run.path)
        score = score_tracks(log, truth, trial.hit_deg)
        run.notes += _check_time_alignment(trial, truth, frames.times)
        metrics |= compute_tracking_metrics([score])
    excerpt, talkers = None, truth.talkers if truth else []
    if isinstance(run, ReplayedRun):
        metrics["cpu_per_s"] = run.cpu_per_s
        excerpt, speaker_segments = _separate_voices(trial, run.source, frames, score, talkers)
        if excerpt and trial.references:
            metrics |= score_excerpt(excerpt, talkers, trial.references, log.muted)
    else:
        speaker_segments = run.tracks.read_speaker_segments(run.clock.origin_ns)
    speaker_score = None
    # The talkers of a truth topic are directions, not people.
    if score and speaker_segments is not None and isinstance(trial.truth, Path):
        speaker_score = score_speakers(speaker_segments, score)
        metrics |= compute_speaker_metrics([speaker_score])
    media = None
    if trial.wants_media:
        run.read_diagnostics()
        media = make_media(trace, run.activity, truth, score, excerpt)
    return TrialResult(trial, metrics, score, media, run.notes, speaker_score)


def _collect_frames(
    trial: Trial, run: RecordedRun | ReplayedRun, with_progress: bool
) -> tuple[TrackLog, Trace, FrameRange]:
    """Consume `run`, and return the frames in `trial.window`. The trace is empty unless `trial.wants_media`."""
    log, trace, window, n_skipped, time_s = TrackLog(), Trace(run.azimuths, run.path), trial.window, 0, 0.0
    with show_progress(f"{trial.input.name} {trial.method}", min(run.duration_s, window.end_s)) as advance:
        for frame in run.iterate_frames(window):
            if with_progress:
                advance(UPDATE_S)
            if window.start_s and (time_s := frame.time - UPDATE_S / 2) < window.start_s:
                n_skipped += 1
                continue
            log.add_frame(frame)
            if trial.wants_media:
                trace.add_frame(frame)
                run.activity.add_frame(frame)
    window.check_duration(time_s)
    if not len(times := log.to_arrays()[0]):
        raise InputError(f"there is no audio from --start {window.start_s:g} to --end {window.end_s:g}")
    return log, trace, FrameRange(n_skipped, times)


def _separate_voices(
    trial: Trial, source: AudioInput, frames: FrameRange, score: Score | None, talkers: list[str]
) -> tuple[Excerpt | None, list[SpeakerSegment] | None]:
    """Return the excerpt and the utterances' speakers. Each is None if `trial` has no use for it."""
    n_samples = round(trial.excerpt_s * RATE) if trial.wants_media or trial.references else 0
    n_samples = min(n_samples, frames.end_sample - frames.start_sample)
    identify_speaker, settings = None, trial.configuration.speakers
    if trial.wants_speakers and isinstance(trial.truth, Path) and is_model_installed(settings.model_directory):
        identify_speaker = SpeakerIdentifier(settings=settings).identify
    if not (n_samples or identify_speaker):
        return None, None
    voice_pass = run_voice_pass(source, trial.configuration, frames, n_samples, trial.wants_media, identify_speaker)
    excerpt = None
    if n_samples:
        mixture = read_channel(source, trial.configuration.array.mic_channels[0], frames.start_sample, n_samples)
        excerpt = make_excerpt(voice_pass, mixture, frames, score, talkers)
    return excerpt, voice_pass.speaker_segments if identify_speaker else None


def pool_metrics(results: Sequence[TrialResult]) -> dict[str, float]:
    """Pool one method's metrics over recordings, as if concatenated. Separation metrics are means over recordings."""

    def get_values(name: str) -> list[float]:
        return [value for result in results if not math.isnan(value := result.metrics.get(name, math.nan))]

    metrics = {name: sum(get_values(name)) for name in ("audio_s", "tracks", "sounds")}
    if scores := [result.score for result in results if result.score]:
        metrics |= compute_tracking_metrics(scores)
    metrics |= compute_speaker_metrics([result.speaker_score for result in results if result.speaker_score])
    if get_values("cpu_per_s"):
        metrics["cpu_per_s"] = float(np.average(get_values("cpu_per_s"), weights=get_values("audio_s")))
    return metrics | {
        name: float(np.mean(get_values(name))) for name in ("sdr_db", "sir_db", "stoi") if get_values(name)
    }


def _create_run(trial: Trial) -> RecordedRun | ReplayedRun:
    if trial.recorded:
        return RecordedRun(trial.input, trial.configuration, trial.topic, trial.tracks_topic, trial.commands)
    playback = resolve_playback(trial.input, trial.playback)
    source = open_input(trial.input, trial.configuration, trial.topic, playback, trial.commands)
    return ReplayedRun(source, trial.configuration, may_restart=not isinstance(trial.truth, str))


def _check_time_alignment(trial: Trial, truth: Truth, times: np.ndarray) -> list[str]:
    """Raise InputError if the ground truth and the frames' `times` use different time bases.

    Otherwise return a list of warnings: one if the ground truth ends over 2 s after the audio.
    """
    audio_s, stamped_s = len(times) * UPDATE_S, times[-1]
    if stamped_s < audio_s / 2:
        raise InputError(
            f"{trial.input}: the stamps of its {audio_s:.1f} s of audio advance by only {stamped_s:.1f} s: "
            "stamp each message with the time of its first sample, or not at all"
        )
    if trial.window != WHOLE_INPUT:
        return []
    if any(segment.speaking for segment in truth.segments) and not truth.interpolate_at(times)[1].any():
        raise InputError(
            f"{trial.input}: nobody in {trial.truth} speaks during its {stamped_s:.1f} s: "
            "a table's times are seconds from the first sample, and a topic's stamps are on the audio's clock"
        )
    if (end_s := max((segment.end_s for segment in truth.segments), default=0)) > stamped_s + 2:
        return [f"the truth runs until {end_s:.1f} s, but the audio ends at {stamped_s:.1f} s"]
    return []
