"""Run the pipeline a second time, with separation, for the excerpt's audio and the utterances' speaker ids."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from doa_ros.audio.inputs import AudioInput, process_events
from doa_ros.audio.window import TimeWindow
from doa_ros.configuration.schema import Configuration
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.results import Utterance, Voice
from doa_ros.core.stream.block import RATE, UPDATE_S, UPDATE_SAMPLES
from doa_ros.evaluation.scoring.speaker_metrics import SpeakerSegment

WARM_UP_FRAMES = 320  # of separation before the first frame, for its statistics to converge


@dataclass(frozen=True)
class FrameRange:
    """Consecutive frames of a run. It relates their times, which include gaps in the audio, to sample indices."""

    first_index: int
    times: np.ndarray  # (n_frames,) the end of each frame in seconds

    @property
    def start_sample(self) -> int:
        return self.first_index * UPDATE_SAMPLES

    @property
    def end_sample(self) -> int:
        return (self.first_index + len(self.times)) * UPDATE_SAMPLES

    def get_time(self, sample: int) -> float:
        """Return the time in seconds of the 16 kHz index `sample`, counted from the start of the input."""
        index = min(max(sample // UPDATE_SAMPLES - self.first_index, 0), len(self.times) - 1)
        return float(self.times[index]) + sample / RATE - (self.first_index + index + 1) * UPDATE_S


@dataclass
class VoicePass:
    voices: list[Voice] = field(default_factory=list)  # those that overlap the excerpt
    utterances: list[tuple[Utterance, int]] = field(default_factory=list)  # likewise, with their speaker ids
    speaker_segments: list[SpeakerSegment] = field(default_factory=list)  # of all frames; empty without an identifier


def run_voice_pass(
    source: AudioInput,
    configuration: Configuration,
    frames: FrameRange,
    excerpt_samples: int,
    wants_utterances: bool,
    identify_speaker: Callable[[Utterance], int] | None = None,
) -> VoicePass:
    """Separate the first `excerpt_samples` of `frames`, or all of them if there is `identify_speaker`.

    Tracking starts at the input's first sample, so that the track ids equal those of the first pass.
    """
    start, excerpt_end = frames.start_sample, min(frames.start_sample + excerpt_samples, frames.end_sample)
    pipeline, result = Pipeline(configuration.array, configuration.pipeline, wants_psi=False), VoicePass()
    window = TimeWindow(0, (frames.end_sample if identify_speaker else excerpt_end) / RATE)
    updates = process_events(pipeline, window.truncate_events(source.read_events()))
    for _ in islice(updates, max(frames.first_index - WARM_UP_FRAMES, 0)):
        pass
    pipeline.wants_voices, pipeline.wants_utterances = True, wants_utterances or bool(identify_speaker)
    for update in updates:
        result.voices += (voice for voice in update.voices if _overlaps(voice, start, excerpt_end))
        for utterance in update.utterances:
            speaker = identify_speaker(utterance) if identify_speaker else 0
            if identify_speaker:
                limits = (utterance.start_sample, utterance.start_sample + len(utterance.samples))
                start_s, end_s = map(frames.get_time, limits)
                result.speaker_segments.append(SpeakerSegment(start_s, end_s, utterance.track_id, speaker))
            if _overlaps(utterance, start, excerpt_end):
                result.utterances.append((utterance, speaker))
    result.utterances.sort(key=lambda entry: entry[0].start_sample)
    return result


def _overlaps(audio: Voice | Utterance, start_sample: int, end_sample: int) -> bool:
    return max(audio.start_sample, start_sample) < min(audio.start_sample + len(audio.samples), end_sample)
