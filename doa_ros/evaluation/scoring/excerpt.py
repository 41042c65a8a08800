"""The separated voices of part of a recording, for the report's players and for scoring against references."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from doa_ros.audio.file import AudioFile
from doa_ros.audio.inputs import AudioInput
from doa_ros.audio.window import TimeWindow
from doa_ros.core.errors import InputError
from doa_ros.core.results import Utterance, Voice
from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES
from doa_ros.core.stream.resample import Resampler
from doa_ros.evaluation.scoring.metrics import Score
from doa_ros.evaluation.scoring.separation_metrics import compute_separation_metrics
from doa_ros.evaluation.voice_pass import FrameRange, VoicePass

MAX_REFERENCES = 8  # BSS Eval's memory grows with the square of their number


@dataclass(frozen=True)
class Excerpt:
    """Separated audio. `mixture` and each voice have shape (n_samples,) at 16 kHz, from the start of `frames`."""

    frames: FrameRange
    mixture: np.ndarray  # the first microphone; zeros while muted
    voices: dict[int, np.ndarray]  # by track id
    talkers: dict[int, str]  # the talker matched longest to each track id; ghost tracks are omitted
    utterances: list[tuple[Utterance, int]]  # those that overlap it, by start time, with speaker ids or 0


def make_excerpt(
    voice_pass: VoicePass, mixture: np.ndarray, frames: FrameRange, score: Score | None, talkers: list[str]
) -> Excerpt:
    """Assemble the voices that coincide with `mixture`. `score` gives each track a name from `talkers`."""
    voices = concatenate_voices(voice_pass.voices, len(mixture), frames.start_sample)
    excerpt_frames, talker_by_track = slice(math.ceil(len(mixture) / UPDATE_SAMPLES)), {}
    for track_id in {*voices, *(utterance.track_id for utterance, _ in voice_pass.utterances)}:
        if score and (talker := score.find_talker(track_id, excerpt_frames)) is not None:
            talker_by_track[track_id] = talkers[talker]
    return Excerpt(frames, mixture, voices, talker_by_track, voice_pass.utterances)


def concatenate_voices(chunks: Iterable[Voice], n_samples: int, start_sample: int = 0) -> dict[int, np.ndarray]:
    """Assemble each track's `chunks` into a zero-filled (n_samples,) array that begins at `start_sample`, by id."""
    voices: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(n_samples, np.float32))
    for chunk in chunks:
        offset = chunk.start_sample - start_sample
        samples = chunk.samples[max(-offset, 0) :]
        destination = voices[chunk.track_id][max(offset, 0) :][: len(samples)]
        destination[:] = samples[: len(destination)]
    return dict(voices)


def score_excerpt(excerpt: Excerpt, talkers: list[str], directory: Path, muted: np.ndarray) -> dict[str, float]:
    """Return the separation metrics against `directory/<talker>.wav` or `.flac`.

    A talker without a track is scored on the unprocessed mixture. `muted`, shape (n_frames,), marks the frames in
    which the references are silenced too.
    """
    files = {
        path.stem.casefold(): path for path in sorted(directory.iterdir()) if path.suffix.lower() in (".wav", ".flac")
    }
    references, estimates = [], []
    for talker in talkers:
        if talker.casefold() not in files:
            raise InputError(f"{directory}: no reference for the talker '{talker}': add {talker}.wav or {talker}.flac")
        file, start, length = AudioFile(files[talker.casefold()]), excerpt.frames.start_sample, len(excerpt.mixture)
        reference = read_channel(file, 0, start, length) if file.duration_s * RATE > start + 1 else np.zeros(0)
        reference = reference * ~muted[np.arange(len(reference)) // UPDATE_SAMPLES]
        if reference.any():
            talker_voices = [
                voice for track_id, voice in excerpt.voices.items() if excerpt.talkers.get(track_id) == talker
            ]
            references.append(np.pad(reference, (0, length - len(reference))))
            estimates.append(np.sum(talker_voices, axis=0) if talker_voices else excerpt.mixture)
    if len(references) > MAX_REFERENCES:
        raise InputError(f"{directory}: more than {MAX_REFERENCES} talkers speak in the excerpt: shorten --excerpt")
    return compute_separation_metrics(np.array(references), np.array(estimates)) if references else {}


def read_channel(source: AudioInput | AudioFile, channel: int, start_sample: int, n_samples: int) -> np.ndarray:
    """Return up to `n_samples` of `channel` from `start_sample`, both counted at 16 kHz: shape (n_samples,)."""
    chunks = [np.zeros((1, 0), np.float32)]
    blocks = TimeWindow(start_sample / RATE, (start_sample + n_samples) / RATE).crop_blocks(source.read_blocks())
    for rate, same_rate_blocks in itertools.groupby(blocks, lambda block: block.sample_rate):
        resampler = Resampler(rate, 1)
        chunks += [chunk for block in same_rate_blocks for chunk in resampler.push_samples(block.samples[:, [channel]])]
        chunks.append(resampler.flush_samples())
    return np.nan_to_num(np.concatenate(chunks, axis=1)[0, :n_samples], posinf=0.0, neginf=0.0)
