"""Speaker identity metrics: compare the utterances' speaker ids with the talkers of the ground truth."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from doa_ros.evaluation.scoring.metrics import Score


class SpeakerSegment(NamedTuple):
    """The interval of one utterance, on the clock of `Score.times`."""

    start_s: float
    end_s: float
    track_id: int
    speaker: int  # 0 for unknown


class SpeakerScore(NamedTuple):
    """Frames of speech, summed over talkers."""

    n_speaking: int
    n_identified: int
    n_misidentified: int


def score_speakers(segments: Iterable[SpeakerSegment], score: Score) -> SpeakerScore:
    """Score `segments` under the one-to-one pairing of talkers and speaker ids that identifies the most speech."""
    counts_by_speaker = {0: np.zeros(len(score.speaking), int)}
    for start_s, end_s, track_id, speaker in segments:
        counts = score.count_matched_frames(track_id, slice(*np.searchsorted(score.times, (start_s, end_s))))
        counts_by_speaker[speaker] = counts_by_speaker.get(speaker, 0) + counts
    counts = np.array(list(counts_by_speaker.values()))[1:]
    n_identified = int(counts[linear_sum_assignment(counts, maximize=True)].sum())
    return SpeakerScore(int(score.speaking.sum()), n_identified, int(counts.sum()) - n_identified)


def compute_speaker_metrics(scores: Sequence[SpeakerScore]) -> dict[str, float]:
    """Return the metrics by name, pooled over `scores`. Without speech there are none."""
    n_speaking, n_identified, n_misidentified = map(sum, zip((0, 0, 0), *scores, strict=True))
    return (
        {"identified": n_identified / n_speaking, "misidentified": n_misidentified / n_speaking} if n_speaking else {}
    )
