"""The level of the room's background, and whether it is babble."""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from doa_ros.core.results import Track

MIN_POWER = 1e-14


def to_decibels(power: float) -> float:
    return 10 * math.log10(max(power, MIN_POWER))


@dataclass(frozen=True)
class BackgroundParameters:
    segment_blocks: int = 8  # averaged into one measurement
    background_segments: int = 40  # whose median is the background
    floor_segments: int = 80  # whose second lowest is the floor
    max_above_floor_db: float = 10.0  # babble has no deeper lulls, so a louder segment is not background
    steady_sound_s: float = 10.0  # a sound that has lasted this long is background
    crowd_count: int = 3  # while so many talkers have spoken within `overlap_s`, their speech is background too
    overlap_s: float = 1.0
    # Babble is a fluctuating background in which `crowd_count` talkers were faint within `crowd_memory_s`.
    max_faint_snr_db: float = 0.0
    crowd_memory_s: float = 15.0
    babble_spread_db: float = 0.7  # from the 16th percentile to the median; half of it sustains babble
    min_segments: int = 4  # before babble can be recognised
    min_call_snr_db: float = 0.5


class BackgroundEstimator:
    """Estimates the background as the median power of the blocks in which no single source dominates."""

    def __init__(self, parameters: BackgroundParameters | None = None):
        self._parameters = parameters = parameters or BackgroundParameters()
        self.power = 0.0  # mean square per microphone; 0 until it is measured
        self.level_db = math.nan  # the same in dBFS
        self.min_snr_db = -math.inf  # that a talker needs to stand out; -inf unless the background is babble
        self._segment_powers: list[float] = []  # of all blocks
        self._background_powers: list[float] = []  # of background blocks
        self._recent_segments: deque[float] = deque(maxlen=parameters.floor_segments)
        self._background_segments: deque[float] = deque(maxlen=parameters.background_segments)
        self._faint_times: dict[int, float] = {}  # by track id, of the latest faint speech
        self._speech_times: dict[int, float] = {}  # likewise, of any speech

    def add_block(self, power: float, talkers: Sequence[Track], sounds: Sequence[Track], time: float) -> None:
        """Add the block that ends at `time` seconds, with its mean square `power` and its active sources."""
        parameters = self._parameters
        self._segment_powers.append(power)
        for talker in talkers:
            self._speech_times[talker.id] = time
        if len(self._speech_times) >= parameters.crowd_count or not (
            talkers or (sounds and any(time - sound.onset_time < parameters.steady_sound_s for sound in sounds))
        ):
            self._background_powers.append(power)
            if len(self._background_powers) == parameters.segment_blocks:
                self._background_segments.append(sum(self._background_powers) / parameters.segment_blocks)
                self._background_powers.clear()
        if len(self._segment_powers) == parameters.segment_blocks:
            self._recent_segments.append(sum(self._segment_powers) / parameters.segment_blocks)
            self._update_estimate(time)
            self._segment_powers.clear()

    def add_talker_level(self, track_id: int, level_db: float, time: float) -> None:
        """Add the level of a talker who speaks in the block that ends at `time` seconds."""
        if level_db < self.level_db + self._parameters.max_faint_snr_db:
            self._faint_times[track_id] = time

    def _update_estimate(self, time: float) -> None:
        parameters, was_babble = self._parameters, self.min_snr_db > -math.inf
        self._speech_times = _select_after(self._speech_times, time - parameters.overlap_s)
        self._faint_times = _select_after(self._faint_times, time - parameters.crowd_memory_s)
        floor, segments = sorted(self._recent_segments)[:2][-1], sorted(self._background_segments)
        count = bisect_right(segments, floor * 10 ** (parameters.max_above_floor_db / 10))
        if not segments:  # a source has been active from the start
            self.power = min(self.power or math.inf, *self._segment_powers)
        else:
            self.power = segments[(count - 1) // 2] if count else floor
        self.level_db = to_decibels(self.power)
        is_babble = (
            count >= max(parameters.min_segments, len(segments) / 2)
            and len(self._faint_times) >= parameters.crowd_count - was_babble
            and self.level_db - to_decibels(segments[count // 6]) > parameters.babble_spread_db / (1 + was_babble)
        )
        self.min_snr_db = parameters.min_call_snr_db if is_babble else -math.inf


def _select_after(times: dict[int, float], min_time: float) -> dict[int, float]:
    return {track_id: time for track_id, time in times.items() if time > min_time}
