"""Each source's level: the power at the microphones above the background, divided among the active sources."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.attention.background import MIN_POWER, BackgroundEstimator, to_decibels
from doa_ros.core.results import Track
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.stft import FRAME_SIZE, get_bin_frequencies, make_hann_window

MIN_BIN = 3  # 94 Hz; lower bins hold DC offsets and mains hum
SPATIAL_BINS = slice(4, 160, 2)  # 125 Hz to 5 kHz
DIAGONAL_LOADING = 0.05
STEERING_STEP_RAD = math.radians(4)  # of azimuth; elevation has four times this step
MAX_CACHED_DIRECTIONS = 256
# From the summed squares of a frame's one-sided spectrum to the signal's mean square, by Parseval's theorem.
_POWER_SCALE = 2 / FRAME_SIZE / float(np.square(make_hann_window(FRAME_SIZE)).sum())


@dataclass(frozen=True)
class LevelParameters:
    time_constant_s: float = 0.5
    lookback_blocks: int = 6  # before a source's first detection, which comes after its onset
    max_gap_s: float = 0.25  # after a longer silence, the average restarts
    min_excess_fraction: float = 0.05  # of the total power, which is the least that the active sources are given
    spatial_interval_blocks: int = 6  # between two measurements of the dominance
    dominance_decay: float = 0.5  # per measurement
    # In babble, the power above the background is one caller's, though its reverberation reaches every beam.
    call_power_ratio: float = 1.5  # to the background, from which the dominance is measured in every block
    babble_exponent: float = 8.0  # of the dominance, so that the strongest takes nearly all


class DominanceMeter:
    """Measures how much of a block's power comes from each of several directions rather than from the others."""

    def __init__(self, model: ArrayModel):
        self._model, self._freqs = model, get_bin_frequencies(FRAME_SIZE)[SPATIAL_BINS]
        values, vectors = np.linalg.eigh(model.coherence(self._freqs))
        whitening = vectors.transpose(0, 2, 1) / np.sqrt(values + DIAGONAL_LOADING)[:, :, None]
        self._whitening = whitening.astype(np.complex64)  # (n_bins, n_mics, n_mics), against a diffuse field
        self._beams: dict[tuple[int, int], np.ndarray] = {}  # by quantised direction, each (n_bins, 1, n_mics)

    def compute_dominance(self, spectra: np.ndarray, tracks: Sequence[Track]) -> list[float]:
        """Return a power for each of two or more `tracks`, on a common scale. `spectra` is as in AnalysisBlock.

        Each bin counts for the track with the strongest superdirective beam, weighted by the square of its lead over
        the second. Reverberant bins have no clear lead, so they count little.
        """
        bins = np.ascontiguousarray(spectra[:, :, SPATIAL_BINS].T)  # (n_bins, n_mics, n_frames)
        whitened = self._whitening @ bins
        beam_powers = np.abs(np.concatenate([self._get_beam(track) for track in tracks], 1) @ whitened) ** 2
        leads = np.maximum(beam_powers - np.sort(beam_powers, 1)[:, -2:-1], 0)
        leads /= (np.abs(whitened) ** 2).sum(1, keepdims=True) + MIN_POWER
        return np.einsum("fkt,fkt,ft->k", leads, leads, np.abs(bins[:, 0]) ** 2).tolist()

    def _get_beam(self, track: Track) -> np.ndarray:
        elevation = 0.0 if math.isnan(track.elevation) else track.elevation
        key = round(track.azimuth / STEERING_STEP_RAD), 4 * round(elevation / (4 * STEERING_STEP_RAD))
        if (beam := self._beams.get(key)) is None:
            if len(self._beams) >= MAX_CACHED_DIRECTIONS:
                self._beams.clear()
            steering = self._model.steering(self._freqs, *np.array(key)[:, None] * STEERING_STEP_RAD)
            beam = steering.conj() @ self._whitening.transpose(0, 2, 1)
            beam = self._beams[key] = beam / (np.linalg.norm(beam, axis=2, keepdims=True) + MIN_POWER)
        return beam


class _SourceLevel:
    """Exponentially weighted sums over the blocks in which one source was active."""

    __slots__ = ("active_time", "dominance", "level_db", "power_sum", "share_sum", "weight_sum")

    def __init__(self) -> None:
        self.active_time = -math.inf
        self.dominance = self.power_sum = self.share_sum = self.weight_sum = 0.0
        self.level_db = math.nan


class LevelMeter:
    """A source's level is held while it is silent. With one active source, a block costs one dot product."""

    def __init__(self, model: ArrayModel, parameters: LevelParameters | None = None):
        self._parameters = parameters or LevelParameters()
        self.background = BackgroundEstimator()
        self._decay = math.exp(-UPDATE_S / self._parameters.time_constant_s)
        self._recent_powers: deque[float] = deque(maxlen=self._parameters.lookback_blocks + 1)
        self._levels: dict[int, _SourceLevel] = {}  # by track id
        self._blocks_since_dominance = 0
        self.set_model(model)

    def set_model(self, model: ArrayModel) -> None:
        """Continue with the microphones of `model`."""
        self._model = model
        self._dominance_meter: DominanceMeter | None = None

    def add_block(
        self, spectra: np.ndarray, talkers: Sequence[Track], sounds: Sequence[Track], time: float, has_echo: bool
    ) -> None:
        """Measure the block that ends at `time` seconds. With `has_echo`, it does not count as background."""
        band = spectra[:, :, MIN_BIN:].ravel().view(np.float32)
        power = float(band.dot(band)) * _POWER_SCALE / (spectra.shape[0] * spectra.shape[1])
        if not MIN_POWER < power < math.inf:
            return
        self._recent_powers.append(power)
        active_talkers = [track for track in talkers if not track.silent_s]
        active_sounds = [track for track in sounds if not track.silent_s]
        if not has_echo:
            self.background.add_block(power, active_talkers, active_sounds, time)
        if len(self._levels) > len(talkers) + len(sounds):
            ids = {track.id for track in (*talkers, *sounds)}
            self._levels = {track_id: level for track_id, level in self._levels.items() if track_id in ids}
        if active_talkers or active_sounds:
            self._update_levels(spectra, active_talkers + active_sounds, power, time)
            for track in active_talkers:
                self.background.add_talker_level(track.id, self._levels[track.id].level_db, time)

    def add_levels(self, tracks: Sequence[Track]) -> list[Track]:
        """Return `tracks` with `level_db` and `snr_db` set."""
        background = self.background
        return [
            track._replace(
                level_db=level.level_db, snr_db=level.level_db - background.level_db if background.power else math.nan
            )
            if (level := self._levels.get(track.id))
            else track
            for track in tracks
        ]

    def _update_levels(self, spectra: np.ndarray, tracks: Sequence[Track], power: float, time: float) -> None:
        parameters, levels, has_onset = self._parameters, [], False
        for track in tracks:
            level = self._levels.get(track.id)
            if level is None or time - level.active_time > parameters.max_gap_s:
                level = self._levels[track.id] = _SourceLevel()
                has_onset = True
            level.active_time = time
            levels.append(level)
        self._blocks_since_dominance += 1
        is_babble = self.background.min_snr_db > -math.inf
        is_call = is_babble and power > parameters.call_power_ratio * self.background.power
        if len(tracks) == 1:
            levels[0].dominance = 0.0
        elif has_onset or is_call or self._blocks_since_dominance >= parameters.spatial_interval_blocks:
            self._blocks_since_dominance = 0
            self._dominance_meter = self._dominance_meter or DominanceMeter(self._model)
            for level, dominance in zip(levels, self._dominance_meter.compute_dominance(spectra, tracks), strict=True):
                level.dominance = parameters.dominance_decay * level.dominance + dominance
        weights = [level.dominance ** (parameters.babble_exponent if is_babble else 1) for level in levels]
        total_weight = sum(weights)
        for level, weight in zip(levels, weights, strict=True):
            share = weight / total_weight if total_weight else 1 / len(levels)
            share = max(share, parameters.min_excess_fraction)
            power_sum, count = (power, 1) if level.weight_sum else (sum(self._recent_powers), len(self._recent_powers))
            level.power_sum = self._decay * level.power_sum + share * power_sum
            level.share_sum = self._decay * level.share_sum + share * count
            level.weight_sum = self._decay * level.weight_sum + count
            excess = level.power_sum - level.share_sum * self.background.power
            level.level_db = to_decibels(
                max(excess, parameters.min_excess_fraction * level.power_sum) / level.weight_sum
            )
