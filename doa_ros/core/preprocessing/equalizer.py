"""Equalise the microphones' gains, and exclude the faulty ones."""

import numpy as np
from scipy import fft

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.array.steering_table import SteeringTable
from doa_ros.core.preprocessing.channel_faults import (
    DEAD,
    NOISY,
    QUANTIZATION_STEP,
    ChannelFaultDetector,
    can_locate,
    get_typical_power,
)
from doa_ros.core.preprocessing.clock_drift import ClockDriftDetector
from doa_ros.core.preprocessing.duplicates import DUPLICATE, DuplicateDetector
from doa_ros.core.preprocessing.gain_estimator import (
    MEMORY_CELLS,
    GainEstimator,
    compute_cell_levels,
    compute_knot_means,
    compute_median,
)
from doa_ros.core.stream.block import UPDATE_S, UPDATE_SAMPLES
from doa_ros.core.stream.equalizer_response import KNOTS_HZ, EqualizerResponse
from doa_ros.core.stream.stft import make_hann_window

INITIAL_FRAMES = 32  # a new microphone is measured at every update for a second
UPDATES_PER_FRAME, FRAMES_PER_FIT = 8, 8  # afterwards
MAX_LEVEL_RESIDUAL_DB = 4.5  # mean absolute difference from the median spectrum, above which a frame is an outlier
STEP_DB, STEP_FRAMES = 8.0, 24  # minimum size, at all frequencies, and duration of a gain step
MAX_FAULTY_FRACTION = 0.2  # of a recording; a microphone that was faulty for longer is excluded from all of it
MAX_SILENCE_POWER = 1e-18
DRIFT_PERIOD_UPDATES = 16  # between two frames of the clock drift detector
_WINDOW = make_hann_window(UPDATE_SAMPLES)
# The summed power spectrum of a frame with an RMS of two quantisation steps. In a quieter frame, rounding decides the
# channels' levels, and a healthy microphone can give only zeros.
MIN_FRAME_POWER = (2 * QUANTIZATION_STEP) ** 2 * float(_WINDOW @ _WINDOW) * UPDATE_SAMPLES / 2


class Equalizer:
    """Selects the microphones `mics`, and leaves their gains as they are."""

    def __init__(self, mics: list[int]):
        self.mics = mics  # the rows of `apply_gains`' result
        self.can_locate = True  # False while the working microphones have a mirror ambiguity, or share no clock
        self.response = EqualizerResponse(np.zeros((len(mics), len(KNOTS_HZ))))  # for the rows of `mics`
        self._factors: np.ndarray | None = None

    def update(self, samples: np.ndarray, adapt: bool = True) -> None:
        """Analyse one block, (n_mics, 512)."""

    def apply_gains(self, samples: np.ndarray) -> np.ndarray:
        """Return the rows `mics` of `samples` (n_mics, n_samples) float32, with their broadband gains corrected."""
        if len(self.mics) < len(samples):
            samples = samples[self.mics]
        return samples if self._factors is None else samples * self._factors


class GainEqualizer(Equalizer):
    """Gain calibration between echo cancellation and the STFT. It adds no delay, and keeps the median level.

    `mics` are the working microphones, or all while not `can_locate`. `apply_gains` corrects the broadband gains. The
    frequency-dependent remainder is in `response`, for the stages that compute spectra.
    """

    def __init__(self, array: MicArray, table: SteeringTable | None = None, memory_cells: float = MEMORY_CELLS):
        """With a steering `table`, level differences within its measured range are not corrected as gain errors."""
        self._positions, self._n_mics = array.positions, array.n_mics
        self._estimator = GainEstimator(self._positions, memory_cells)
        self._fault_detector = ChannelFaultDetector(self._positions)
        self._measured_db = _compute_level_range(table) if table else None
        self._working = list(range(array.n_mics))
        self._duplicates, self._is_too_quiet = DuplicateDetector(), False
        self.clock_drift = ClockDriftDetector(self._positions, self._working, DRIFT_PERIOD_UPDATES)
        self.drift_s = 0.0  # total, while `clock_drift.is_faulty`
        self._n_updates = self._n_frames = self._n_step_frames = 0
        self._n_initial_frames_left = INITIAL_FRAMES

        super().__init__(self._working)
        self.gains_db = np.zeros(array.n_mics)  # each microphone's gain error; 0 if it is excluded
        self.silent_s = 0.0  # of digital silence on all microphones, until now
        self.signal_s = 0.0  # total, without digital silence
        self.lost_s = 0.0  # total, while too few microphones worked
        self.left_out_s: dict[tuple[int, str], float] = {}  # total, by microphone and fault

    @property
    def faults(self) -> dict[int, str]:
        """DEAD, NOISY or DUPLICATE, for each microphone that is excluded now."""
        return dict.fromkeys(self._duplicates.mics, DUPLICATE) | self._fault_detector.faults

    def update(self, samples: np.ndarray, adapt: bool = True) -> None:
        """Update the gain estimates and the microphone faults from one block, shape (n_mics, 512).

        If `adapt` is false, as while the robot speaks, only silence counts as a fault.
        """
        self._n_updates += 1
        is_due = (adapt and self._n_initial_frames_left > 0) or self._n_updates % UPDATES_PER_FRAME == 0
        if is_due or (
            not self._is_too_quiet
            and (self._fault_detector.has_pending_decision or self._duplicates.pending_frame_count)
        ):
            self._analyze_frame(samples, is_due, adapt)
        was_faulty = self.clock_drift.is_faulty
        self.clock_drift.process_update(samples, adapt and not (self._is_too_quiet or self.silent_s))
        if self.clock_drift.is_faulty != was_faulty:
            self._exclude_faulty_mics()
        self._update_durations()

    def finalize_gains(self) -> None:
        """Set the gains for a whole recording, excluding microphones faulty for over MAX_FAULTY_FRACTION of it."""
        self._fault_detector.faults.clear()
        self._duplicates.mics.clear()
        self.clock_drift.is_faulty |= self.drift_s > MAX_FAULTY_FRACTION * self.signal_s
        for (mic, fault), _ in sorted(self.left_out_s.items(), key=lambda item: item[1]):
            faulty_s = sum(self.left_out_s.get((mic, kind), 0) for kind in (DEAD, NOISY, DUPLICATE))
            if faulty_s > MAX_FAULTY_FRACTION * self.signal_s:
                self._fault_detector.faults[mic] = fault
        self._exclude_faulty_mics()

    def _exclude_faulty_mics(self) -> None:
        previous, self._working = self._working, [mic for mic in range(self._n_mics) if mic not in self.faults]
        if self._working != previous and not self.clock_drift.is_faulty:
            self.clock_drift = ClockDriftDetector(self._positions, self._working, DRIFT_PERIOD_UPDATES)
        self.can_locate = can_locate(self._positions, self._working) and not self.clock_drift.is_faulty
        self.mics = self._working if self.can_locate else list(range(self._n_mics))
        self._fit_gains()

    def _update_durations(self) -> None:
        if self.silent_s:
            self.silent_s += UPDATE_S
            return
        self.drift_s += UPDATE_S * self.clock_drift.is_faulty
        if self._is_too_quiet:
            return
        self.signal_s += UPDATE_S
        self.lost_s += UPDATE_S * (not self.can_locate and not self.clock_drift.is_faulty)
        for fault in self.faults.items():
            self.left_out_s[fault] = self.left_out_s.get(fault, 0.0) + UPDATE_S

    def _analyze_frame(self, samples: np.ndarray, is_due: bool, adapt: bool) -> None:
        spectrum = fft.rfft((samples - samples[:, :1]) * _WINDOW)  # a dead channel may hold a constant
        power = spectrum.real**2 + spectrum.imag**2
        if power.max() < MAX_SILENCE_POWER:
            self.silent_s = self.silent_s or UPDATE_S
            return
        self.silent_s, total_power = 0.0, power.sum(1)
        self._is_too_quiet = get_typical_power(total_power) < MIN_FRAME_POWER
        if self._is_too_quiet:
            return
        median_db, residual_db = self._estimator.compute_level_residuals(
            compute_cell_levels(power), self._working or self.mics
        )
        is_outlier = (
            (np.abs(residual_db).sum(1) > MAX_LEVEL_RESIDUAL_DB * residual_db.shape[1]).tolist() if adapt else None
        )
        faults = set(self.faults)
        self._fault_detector.process_frame(spectrum, total_power, is_outlier)
        self._duplicates.process_frame(samples)
        if faults != set(self.faults):
            self._reset_gains(sorted(faults - set(self.faults)))
            self._exclude_faulty_mics()
        elif self._fault_detector.has_pending_decision and adapt and (stepped := self._find_gain_steps(residual_db)):
            self._reset_gains(stepped)
        elif is_due and adapt and not self._fault_detector.suspects_silence:
            self._estimator.update(median_db, residual_db)
            self._n_frames += 1
            self._n_initial_frames_left -= self._n_initial_frames_left > 0
            if self._n_frames % FRAMES_PER_FIT == 0 or INITIAL_FRAMES - self._n_initial_frames_left in (1, 2, 4):
                self._fit_gains()
        if not self._fault_detector.has_pending_decision:
            self._n_step_frames = 0

    def _find_gain_steps(self, residual_db: np.ndarray) -> list[int]:
        """Return the microphones whose gain has stepped, as at a mixer, which invalidates their estimates."""
        bands = compute_knot_means(residual_db)
        stepped = [mic for mic in self._working if bands[mic].min() > STEP_DB or bands[mic].max() < -STEP_DB]
        self._n_step_frames = self._n_step_frames + 1 if stepped else 0
        return stepped if self._n_step_frames >= STEP_FRAMES else []

    def _reset_gains(self, mics: list[int]) -> None:
        for mic in mics:
            self._estimator.reset_mic(mic)
            self._n_initial_frames_left, self._n_step_frames = INITIAL_FRAMES, 0

    def _fit_gains(self) -> None:
        knots_db = np.zeros((self._n_mics, len(KNOTS_HZ)))
        if self.can_locate:
            gains = self._estimator.fit(self.mics)
            gains -= compute_median(gains)
            if self._measured_db is not None:
                gains -= np.clip(gains, *self._measured_db[:, self.mics])
            knots_db[self.mics] = gains
        self.gains_db = knots_db.mean(1)
        self.response = EqualizerResponse((self.gains_db[:, None] - knots_db)[self.mics])
        factors = 10 ** (-self.gains_db[self.mics, None] / 20)
        self._factors = factors.astype(np.float32) if self.gains_db.any() else None


def _compute_level_range(table: SteeringTable) -> np.ndarray:
    """Return each microphone's minimum and maximum level over direction: (2, n_mics, n_knots) dB from the median."""
    levels = compute_knot_means(compute_cell_levels(np.abs(table.colour.transpose(2, 1, 0)) ** 2))
    levels -= compute_median(levels)
    return np.array([levels.min(1), levels.max(1)])
