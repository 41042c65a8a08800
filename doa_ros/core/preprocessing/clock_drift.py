"""Detect microphones that do not share a sample clock, from the delays between neighbours over time."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy import fft

from doa_ros.core.array.acoustics import SOUND_SPEED
from doa_ros.core.array.geometry import compute_pair_distances
from doa_ros.core.preprocessing.gain_estimator import compute_median
from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES
from doa_ros.core.stream.stft import make_hann_window

CLOCKS = "clocks"
FRAME_UPDATE_COUNT = 4
FRAME_SIZE = FRAME_UPDATE_COUNT * UPDATE_SAMPLES  # delays of up to about a third of this are found
BAND = slice(16, 512)  # bins: 125 to 4000 Hz
MIN_PEAK = 0.22  # of the normalised GCC-PHAT; unrelated signals reach about 0.17
MAX_RIVAL_RATIO = 0.7  # of the best value at an acoustic delay to a peak far outside: periodic sound has many peaks
MIN_FRAME_COUNT, MAX_FRAME_COUNT = 8, 14  # in the fit
MIN_DRIFT, MAX_FIT_ERROR = 2.0, 0.5  # samples: the change of delay over the fit, and an inlier's error
MIN_INLIER_FRACTION = 0.75
CONFIRMATION_COUNT = 3  # consecutive fits
HEALTHY_PERIOD_FACTOR = 4  # a longer span shows a slow drift no worse, and a fast one shows in the first frames
MIN_SLOPE = 10e-6  # samples per sample; a smaller drift is indistinguishable from zero
# The longest acoustic delay is a multiple of distance / c, plus a margin in samples. Paths round a head are longer.
DELAY_FACTOR, DELAY_MARGIN = 1.5, 1.0
OFFSET_FACTOR = 2.0  # a delay of this multiple of the longest acoustic one is a fault even if it does not drift
_WINDOW = make_hann_window(FRAME_SIZE)
_LAGS = fft.fftfreq(FRAME_SIZE, 1 / FRAME_SIZE)


class ClockDriftDetector:
    """Fits a line to the GCC-PHAT delay of each pair in a spanning tree of the microphones `mics`.

    A walking talker also changes the delays steadily. So a drift is a fault only if it has led to a delay that sound
    cannot have, or if its slopes fit no plane wave; or in any case if the source `is_stationary`.
    """

    def __init__(self, positions: np.ndarray, mics: Sequence[int], period_updates: int, is_stationary: bool = False):
        """One frame is analysed per `period_updates` blocks of 32 ms, and fewer while the clocks look healthy."""
        self.is_faulty = False
        self.drift_ppm = 0.0  # the largest between two neighbours, when the fault was last confirmed
        self._mics, self._period_updates, self._is_stationary = list(mics), period_updates, is_stationary
        positions = positions[self._mics]
        distances = compute_pair_distances(positions)
        self._partners = [int(distances[index, :index].argmin()) for index in range(1, len(mics))]
        self._baselines = positions[1:] - positions[self._partners]
        self._max_delays = DELAY_FACTOR * np.linalg.norm(self._baselines, axis=1) * RATE / SOUND_SPEED + DELAY_MARGIN
        self._frame = np.zeros((len(positions), FRAME_SIZE), np.float32)
        self._history: deque[tuple[int, np.ndarray]] = deque(maxlen=MAX_FRAME_COUNT)  # (sample index, delays)
        self._update_count = self._valid_count = self._confirmation_count = 0
        self._phase = -1  # blocks since the latest frame began

    def process_update(self, samples: np.ndarray, is_valid: bool = True) -> None:
        """Process the next block, shape (n_mics, 512). An analysis frame that includes an invalid block is skipped."""
        self._update_count += 1
        phase = self._phase = self._phase + 1 if self._phase + 1 < self._get_period_updates() else 0
        if phase >= FRAME_UPDATE_COUNT or not self._partners:
            return
        self._valid_count = (self._valid_count if phase else 0) + is_valid
        self._frame[:, phase * UPDATE_SAMPLES : (phase + 1) * UPDATE_SAMPLES] = samples[self._mics]
        if self._valid_count == FRAME_UPDATE_COUNT and (delays := self._estimate_delays()) is not None:
            self._history.append((self._update_count * UPDATE_SAMPLES, delays))
            if len(self._history) >= MIN_FRAME_COUNT:
                self._update_verdict()

    def _get_period_updates(self) -> int:
        is_healthy = len(self._history) >= MIN_FRAME_COUNT and not (self.is_faulty or self._confirmation_count)
        return self._period_updates * (HEALTHY_PERIOD_FACTOR if is_healthy and not self._is_stationary else 1)

    def _estimate_delays(self) -> np.ndarray | None:
        """Return each pair's delay in samples, shape (n_pairs,), or None if any has no significant GCC-PHAT peak."""
        spectra = fft.rfft(self._frame * _WINDOW)[:, : BAND.stop]
        phases = spectra / (np.abs(spectra) + np.float32(1e-12))
        phases[:, : BAND.start] = 0
        correlations = fft.irfft(phases[1:] * phases[self._partners].conj(), FRAME_SIZE)
        indices = correlations.argmax(1)
        before, peak, after = correlations[np.arange(len(indices)), (indices + np.c_[-1:2]) % FRAME_SIZE]
        if peak.min() < MIN_PEAK * 2 * (BAND.stop - BAND.start) / FRAME_SIZE:
            return None
        for pair in np.flatnonzero(np.abs(_LAGS[indices]) > self._max_delays + 2):  # beyond the main lobe
            if correlations[pair, np.abs(_LAGS) <= self._max_delays[pair]].max() > MAX_RIVAL_RATIO * peak[pair]:
                return None
        return _LAGS[indices] + (after - before) / (2 * (2 * peak - before - after))

    def _update_verdict(self) -> None:
        times, delays = (np.array(column) for column in zip(*self._history, strict=True))
        is_excessive = np.abs(delays) > self._max_delays
        if not (self.is_faulty or is_excessive.any() or np.ptp(delays, axis=0).max() > MIN_DRIFT):
            self._confirmation_count = 0
            return
        # Theil-Sen regression, on the pairs of frames that are half of the history apart.
        times, half = (times - times[0])[:, None], len(times) // 2
        slopes = compute_median((delays[half:] - delays[:-half]) / (times[half:] - times[:-half]))
        residuals = delays - slopes * times
        errors = np.abs(residuals - compute_median(residuals))
        is_linear = (errors < MAX_FIT_ERROR).mean(0) >= MIN_INLIER_FRACTION
        is_drifting = is_linear & (np.abs(slopes) > max(MIN_SLOPE, MIN_DRIFT / times[-1, 0]))
        is_offset = (np.abs(delays) > OFFSET_FACTOR * self._max_delays) & (errors < self._max_delays)
        has_offset = is_offset.mean(0) >= MIN_INLIER_FRACTION
        is_unexplained = is_drifting.any() and (
            self._is_stationary
            or (is_drifting & is_excessive[-2:].all(0)).any()
            or (is_linear.all() and not self._fits_plane_wave(slopes))
        )
        self._confirmation_count = self._confirmation_count + 1 if is_unexplained or has_offset.any() else 0
        if self._confirmation_count >= CONFIRMATION_COUNT:
            self.is_faulty, self.drift_ppm = True, 1e6 * float(np.abs(slopes * is_drifting).max())
        elif not is_excessive[-MIN_FRAME_COUNT:].any() and np.abs(slopes).max() < MIN_SLOPE:
            self.is_faulty = False

    def _fits_plane_wave(self, slopes: np.ndarray) -> bool:
        residual = slopes - self._baselines @ np.linalg.lstsq(self._baselines, slopes, rcond=1e-3)[0]
        return bool(np.linalg.norm(residual) < max(MIN_SLOPE, 0.5 * np.linalg.norm(slopes)))

    def describe_fault(self) -> str:
        symptom = f"drifts by {self.drift_ppm:.0f} ppm" if self.drift_ppm else "is far longer than sound takes"
        return (
            f"the delay between microphones {symptom}, as it does on separate sample clocks, so no direction is "
            "given: capture all microphones with one device, or give the devices a common word clock"
        )
