"""Ground truth: who speaks when, and from which direction."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.errors import InputError
from doa_ros.evaluation.scoring.array_path import ArrayPath

MAX_TALKERS = 100


class GroundTruthSegment(NamedTuple):
    """An interval in which a source has a constant angular velocity. Azimuths are radians in the array's frame."""

    start_s: float
    end_s: float
    talker: str
    azimuth: float
    end_azimuth: float  # interpolated along the shorter arc
    speaking: bool = True  # False gives the direction of a silent talker
    position: tuple[float, float] | None = None  # (x, y) in m in the fixed frame; if set, azimuths may be NaN
    is_speech: bool = True  # False for a non-speech source


class Truth:
    """Labelled segments, timed from the first audio sample. Between segments, a talker is silent and stationary.

    `path`, the array's trajectory, gives the azimuths of segments that have only a position.
    """

    def __init__(self, segments: Iterable[GroundTruthSegment], path: ArrayPath | None = None):
        self.all_segments, self._path = sorted(segments, key=lambda segment: segment.start_s), path
        self.segments = [segment for segment in self.all_segments if segment.is_speech]
        if len({segment.talker for segment in self.all_segments}) > MAX_TALKERS:
            raise InputError(f"the truth has more than {MAX_TALKERS} talkers: give each person one name throughout")
        by_talker: dict[str, list[tuple[float, ...]]] = {}
        for start_s, end_s, talker, azimuth, end_azimuth, speaking, position, _ in self.segments:
            row = (start_s, end_s, azimuth, end_azimuth, speaking, *(position or (np.nan, np.nan)))
            by_talker.setdefault(talker, []).append(row)
        self.talkers = list(by_talker)  # in order of appearance
        self._columns = [np.array(rows).T for rows in by_talker.values()]

    @property
    def has_positions(self) -> bool:
        return any(segment.position for segment in self.segments)

    def select_sounds(self) -> "Truth":
        """Return the non-speech sources, as a Truth whose `talkers` are those sources."""
        return Truth(
            [segment._replace(is_speech=True) for segment in self.all_segments if not segment.is_speech], self._path
        )

    def with_array_path(self, path: ArrayPath) -> "Truth":
        """Return a copy that derives missing azimuths from the positions and the array's `path`."""
        if not path.has_positions and any(math.isnan(segment.azimuth) for segment in self.all_segments):
            raise InputError(
                "the truth has positions with no azimuth_deg, which need a bag with TF, and fixed_frame set"
            )
        return Truth(self.all_segments, path)

    def interpolate_at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each talker's azimuth (rad) and speech activity at `times` (s), both (n_talkers, n_times)."""
        azimuths = np.empty((len(self.talkers), len(times)))
        speaking = np.empty(azimuths.shape, bool)
        for talker, (start, end, first, last, speaks, _, _) in enumerate(self._columns):
            index = _find_segment_indices(start, times)
            fraction = np.clip((times - start[index]) / (end - start)[index], 0, 1)
            azimuths[talker] = wrap_angle(first[index] + fraction * wrap_angle(last - first)[index])
            speaks_until = np.maximum.accumulate(np.where(speaks, end, -np.inf))  # segments may overlap
            speaking[talker] = (times >= start[0]) & (times < speaks_until[index])
        if self._path and self._path.has_positions and np.isnan(azimuths).any():
            azimuths = np.where(
                np.isnan(azimuths), self._path.compute_azimuths(self.get_positions(times), times), azimuths
            )
        return azimuths, speaking

    def get_positions(self, times: np.ndarray) -> np.ndarray:
        """Return the talkers' positions at `times` as x + iy in m, (n_talkers, n_times). NaN where not labelled."""
        positions = [(x + 1j * y)[_find_segment_indices(start, times)] for start, *_, x, y in self._columns]
        return np.array(positions, complex).reshape(len(self.talkers), len(times))


def _find_segment_indices(starts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the index of the last segment that starts at or before each of `times`, or 0 before the first."""
    return np.maximum(np.searchsorted(starts, times, "right") - 1, 0)
