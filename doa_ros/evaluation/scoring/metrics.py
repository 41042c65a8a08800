"""Tracking metrics: match tracks to the ground truth frame by frame. docs/evaluation.md defines each metric."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.optimize import linear_sum_assignment

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.results import Update
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.evaluation.frame import Frame
from doa_ros.evaluation.scoring.truth import Truth

HIT_DEG = 15.0
OSPA_CUTOFF_DEG = 30.0
MAX_HANGOVER_S = 3.0  # a track may outlast its talker's speech by this much
MAX_LEAD_S = 0.25  # and precede it by this much, since labels miss soft onsets
MATCH_HYSTERESIS_DEG = 5.0  # a talker stays matched to a track unless another is this much closer
BATCH_FRAMES = 4096


class _RaggedTable:
    """A variable number of (id, value) pairs per frame, stored in flat arrays."""

    def __init__(self) -> None:
        self._counts, self._ids, self._values = array("i"), array("q"), array("f")

    def add_row(self, values: Mapping[int, float]) -> None:
        self._counts.append(len(values))
        self._ids.extend(values)
        self._values.extend(values.values())

    def to_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids and the values, both (n_frames, max_row_length), padded with 0 and NaN."""
        counts = np.array(self._counts, int)
        used = np.arange(counts.max(initial=1)) < counts[:, None]
        ids, values = np.zeros(used.shape, int), np.full(used.shape, np.nan, np.float32)
        ids[used], values[used] = self._ids, self._values
        return ids, values


class TrackLog:
    """A compact log of a run's talkers, sounds and positions, with a frame per 32 ms. Muted frames have no tracks."""

    def __init__(self, updates: Iterable[Update] = ()):
        self._times, self._muted = array("d"), array("b")
        self._tracks, self.sounds, self._x, self._y = (_RaggedTable() for _ in range(4))
        for update in updates:
            self.add_frame(Frame.from_update(update, update.time))

    def add_frame(self, frame: Frame) -> None:
        self._times.append(frame.time)
        self._muted.append(frame.is_muted)
        self._tracks.add_row({} if frame.is_muted else frame.tracks)
        self.sounds.add_row({} if frame.is_muted else frame.sounds)
        self._x.add_row({track_id: position.x for track_id, position in frame.positions.items()})
        self._y.add_row({track_id: position.y for track_id, position in frame.positions.items()})

    @property
    def muted(self) -> np.ndarray:
        """Whether each frame is muted, shape (n_frames,)."""
        return np.array(self._muted, bool)

    def to_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the times (n_frames,), and the talkers' ids and azimuths (n_frames, max_tracks), padded with 0 and
        NaN.
        """
        return np.array(self._times), *self._tracks.to_arrays()

    def get_positions(self, ids: np.ndarray) -> np.ndarray:
        """Return the positions of the tracks `ids`, (n, n_frames), as x + iy in m.

        NaN where a track has no position.
        """
        (position_ids, x), (_, y) = self._x.to_arrays(), self._y.to_arrays()
        positions = np.full(ids.shape, np.nan, complex)
        for column, position in zip(position_ids.T, (x + 1j * y).T, strict=True):
            positions = np.where(ids == column, position, positions)
        return positions


class SoundScore(NamedTuple):
    """Frame counts, summed over the ground truth's non-speech sources."""

    n_active: int = 0  # frames in which the source is active
    n_detected: int = 0  # of those, frames with a sound track or a ghost track within the gate
    n_misclassified: int = 0  # of those, frames with a ghost track within the gate


@dataclass(frozen=True)
class Score:
    """A run's tracks paired with the truth, frame by frame."""

    hit_deg: float
    times: np.ndarray  # (n_frames,) seconds
    speaking: np.ndarray  # (n_talkers, n_frames) bool; false while muted
    matched_ids: np.ndarray  # (n_talkers, n_frames) the matched track's id, also in pauses; 0 for none
    errors_deg: np.ndarray  # (n_talkers, n_frames); NaN unless the talker speaks and is matched
    ghosts: np.ndarray  # (n_frames,) the number of false tracks: those matched to no talker
    ospa_deg: np.ndarray  # (n_frames,); NaN with neither speech nor ghosts
    sounds: SoundScore
    # (n,) per frame of a matched, speaking talker with a true position; NaN where the track has no position
    position_errors_m: np.ndarray

    @property
    def misses(self) -> np.ndarray:
        """The number of speaking talkers without a track, shape (n_frames,)."""
        return (self.speaking & (self.matched_ids == 0)).sum(0)

    def count_matched_frames(self, track_id: int, frames: slice = slice(None)) -> np.ndarray:
        """Return in how many of `frames` each talker speaks and is matched to `track_id`, shape (n_talkers,)."""
        return (self.speaking[:, frames] & (self.matched_ids[:, frames] == track_id)).sum(1)

    def find_talker(self, track_id: int, frames: slice = slice(None)) -> int | None:
        """Return the index of the talker matched longest to `track_id` in `frames`, or None for a ghost."""
        counts = self.count_matched_frames(track_id, frames)
        return int(counts.argmax()) if counts.any() else None

    def count_misattributed_frames(self) -> int:
        """Count the frames of speech, summed over talkers, whose track was matched longer to another talker."""
        talkers, frames = np.nonzero(self.speaking & (self.matched_ids > 0))
        track_ids, track_indices = np.unique(self.matched_ids[talkers, frames], return_inverse=True)
        counts = np.zeros((len(self.speaking), len(track_ids)), int)
        np.add.at(counts, (talkers, track_indices), 1)
        return int(counts.sum() - counts.max(0, initial=0).sum())

    def count_id_changes(self) -> int:
        """Count the changes of matched track id during each talker's speech, summed over talkers."""
        ids_during_speech = (
            track_ids[speaking & (track_ids > 0)]
            for track_ids, speaking in zip(self.matched_ids, self.speaking, strict=True)
        )
        return sum(int(np.count_nonzero(np.diff(ids))) for ids in ids_during_speech)

    def get_onset_delays_s(self) -> list[float]:
        """Return the delay from the start of each turn to its first match, or the turn's duration if there is none.

        A turn is speech that follows more than MAX_HANGOVER_S of that talker's silence.
        """
        delays = []
        for track_ids, speaking in zip(self.matched_ids, self.speaking, strict=True):
            times, is_matched = self.times[speaking], track_ids[speaking] > 0
            starts = np.flatnonzero(np.diff(times, prepend=-np.inf) > MAX_HANGOVER_S)
            for first, stop in pairwise([*starts, len(times)]):
                hits = np.flatnonzero(is_matched[first:stop])
                delays.append(float(times[first + hits[0] if len(hits) else stop - 1] - times[first]))
        return delays


@np.errstate(invalid="ignore")  # numpy 1.21 warns of the remainder of NaN
def score_tracks(log: TrackLog, truth: Truth, hit_deg: float = HIT_DEG) -> Score:
    """Match the tracks in `log` to the talkers in `truth`, by optimal assignment within a gate of `hit_deg`."""
    times, ids, azimuths = log.to_arrays()
    true_azimuths, speaking = truth.interpolate_at(times)
    lead_frames, hangover_frames = round(MAX_LEAD_S / UPDATE_S), round(MAX_HANGOVER_S / UPDATE_S)
    size = lead_frames + 1 + hangover_frames
    present = maximum_filter1d(speaking, size, axis=1, mode="constant", origin=hangover_frames - size // 2)
    speaking &= ~log.muted
    matched_ids, errors = np.zeros(speaking.shape, int), np.full(speaking.shape, np.nan, np.float32)
    ospa = np.full(len(times), np.nan)
    last_ids = np.full((len(speaking), 1), -1)
    for batch_start in range(0, len(times), BATCH_FRAMES):
        batch = slice(batch_start, batch_start + BATCH_FRAMES)
        distances_deg = np.degrees(np.abs(wrap_angle(true_azimuths.T[batch, :, None] - azimuths[batch, None])))
        in_gate = (distances_deg <= hit_deg) & present.T[batch, :, None]
        # The large bonuses make the assignment pair as many as it can, speaking talkers first; distance breaks ties.
        costs = np.where(in_gate, distances_deg - 1e3 - 1e4 * speaking.T[batch, :, None], 0.0)
        counts_in_ospa = ids[batch] > 0
        for index in np.flatnonzero(in_gate.any((1, 2))):
            frame = batch_start + index
            pairs = linear_sum_assignment(
                costs[index] - MATCH_HYSTERESIS_DEG * (in_gate[index] & (last_ids == ids[frame]))
            )
            for talker, track in zip(*pairs, strict=True):
                if in_gate[index, talker, track]:
                    matched_ids[talker, frame] = last_ids[talker] = ids[frame, track]
                    counts_in_ospa[index, track] = speaking[talker, frame]
                    errors[talker, frame] = distances_deg[index, talker, track] if speaking[talker, frame] else np.nan
        ospa[batch] = _compute_ospa(distances_deg, speaking.T[batch], counts_in_ospa)
    ghosts = (ids > 0).sum(1) - (matched_ids > 0).sum(0)
    sounds = _score_sounds(log, truth.select_sounds(), matched_ids, hit_deg)
    return Score(
        hit_deg,
        times,
        speaking,
        matched_ids,
        errors,
        ghosts,
        ospa,
        sounds,
        _compute_position_errors(log, truth, matched_ids * speaking),
    )


def _score_sounds(log: TrackLog, sounds: Truth, matched_ids: np.ndarray, hit_deg: float) -> SoundScore:
    """Score the detection of the non-speech sources in `sounds`. `matched_ids` is `Score.matched_ids`."""
    if not sounds.talkers:
        return SoundScore()
    times, ids, ghosts = log.to_arrays()
    for talker_track_ids in matched_ids:
        ghosts[ids == talker_track_ids[:, None]] = np.nan
    azimuths, is_active = sounds.interpolate_at(times)
    is_active &= ~log.muted

    def is_detected(track_azimuths: np.ndarray) -> np.ndarray:
        in_gate = [
            (np.degrees(np.abs(wrap_angle(track_azimuths - azimuth[:, None]))) <= hit_deg).any(1)
            for azimuth in azimuths
        ]
        return is_active & in_gate

    is_misclassified = is_detected(ghosts)
    return SoundScore(
        *(
            int(mask.sum())
            for mask in (is_active, is_misclassified | is_detected(log.sounds.to_arrays()[1]), is_misclassified)
        )
    )


def _compute_position_errors(log: TrackLog, truth: Truth, matched_ids: np.ndarray) -> np.ndarray:
    """Return `Score.position_errors_m`. `matched_ids`, (n_talkers, n_frames), is 0 where a talker is silent."""
    if not truth.has_positions:
        return np.zeros(0)
    true_positions = truth.get_positions(log.to_arrays()[0])
    return np.abs(log.get_positions(matched_ids) - true_positions)[(matched_ids > 0) & ~np.isnan(true_positions)]


def _compute_ospa(distances_deg: np.ndarray, talker_mask: np.ndarray, track_mask: np.ndarray) -> np.ndarray:
    """Return the order-1 OSPA distance (Schuhmacher, Vo and Vo, 2008) in degrees, shape (n_frames,).

    `distances_deg` is (n_frames, n_talkers, n_tracks). `talker_mask`, (n_frames, n_talkers), and `track_mask`,
    (n_frames, n_tracks), select the two sets in each frame.
    """
    savings = np.where(
        talker_mask[:, :, None] & track_mask[:, None], np.maximum(OSPA_CUTOFF_DEG - distances_deg, 0), 0.0
    )
    saved = np.array([saving[linear_sum_assignment(saving, maximize=True)].sum() for saving in savings])
    cardinality = np.maximum(talker_mask.sum(1), track_mask.sum(1))
    return OSPA_CUTOFF_DEG - saved / np.where(cardinality, cardinality, np.nan)


def compute_tracking_metrics(scores: Sequence[Score]) -> dict[str, float]:
    """Return the tracking metrics by name, pooled over `scores`. A metric without data is NaN."""
    n_speech_frames = sum(int(score.speaking.sum()) for score in scores)
    misses, ghosts = (np.concatenate([getattr(score, name) for score in scores]) for name in ("misses", "ghosts"))
    delays = [delay for score in scores for delay in score.get_onset_delays_s()]
    # With no speech at all, ghosts are counted per frame instead.
    miss_rate, ghost_rate = (
        float(misses.sum() / max(n_speech_frames, 1)),
        float(ghosts.sum() / max(n_speech_frames or len(ghosts), 1)),
    )
    metrics = {
        "error_deg": _compute_nanmean(np.concatenate([score.errors_deg.ravel() for score in scores])),
        "missed": miss_rate,
        "ghosts": ghost_rate,
        "track_error": miss_rate + ghost_rate,
        "id_changes": sum(score.count_id_changes() for score in scores),
        "misattributed": sum(score.count_misattributed_frames() for score in scores) / max(n_speech_frames, 1),
        "onset_s": float(np.median(delays)) if delays else math.nan,
        "count_error": _compute_nanmean(misses != ghosts),
        "ospa_deg": _compute_nanmean(np.concatenate([score.ospa_deg for score in scores])),
    }
    n_active, n_detected, n_misclassified = (
        sum(counts) for counts in zip(*(score.sounds for score in scores), strict=True)
    )
    if n_active:
        metrics |= {"sounds_found": n_detected / n_active, "fooled": n_misclassified / n_active}
    if len(errors_m := np.concatenate([score.position_errors_m for score in scores])):
        metrics |= {"placed": _compute_nanmean(~np.isnan(errors_m)), "position_error_m": _compute_nanmean(errors_m)}
    return metrics


def _compute_nanmean(values: np.ndarray) -> float:
    valid = values[~np.isnan(values)]
    return float(valid.mean(dtype=float)) if len(valid) else math.nan
