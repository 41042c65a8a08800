"""The level of a whole utterance or sound event."""

import math

from doa_ros.core.results import Track


class LevelAverage:
    """Averages a track's level as a power, and the background's level in decibels."""

    def __init__(self) -> None:
        self._count = 0
        self._power_sum = self._background_sum_db = 0.0

    def add_track(self, track: Track) -> None:
        if not math.isnan(track.snr_db):
            self._count += 1
            self._power_sum += 10 ** (track.level_db / 10)
            self._background_sum_db += track.level_db - track.snr_db

    def get_levels(self) -> tuple[float, float]:
        """Return `level_db` and `snr_db`; NaN if no track had them."""
        if not self._count:
            return math.nan, math.nan
        level_db = 10 * math.log10(self._power_sum / self._count)
        return level_db, level_db - self._background_sum_db / self._count
