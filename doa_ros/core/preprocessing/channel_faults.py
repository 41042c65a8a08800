"""Detect microphones that are dead or give only noise, and their recovery."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from doa_ros.core.array.geometry import compute_pair_distances, find_spanned_axes

DEAD, NOISY = "dead", "noisy"
MIN_POWER_RATIO = 1e-3  # of a typical channel's power; a head's shadow or a poor capsule costs far less than 30 dB
QUANTIZATION_STEP = 2.0**-15  # of 16-bit audio
DECISION_FRAMES = 4  # consecutive faulty frames before a microphone is excluded
CHECK_INTERVAL_FRAMES = 8  # between periodic coherence checks
MIN_RECOVERY_FRAMES, MAX_RECOVERY_FRAMES = 2, 64  # healthy frames to end an exclusion, with exponential backoff
BACKOFF_RESET_FRAMES = 250  # in use without a fault, after which the recovery time is the shortest again
COMPARED_BINS = slice(4, 64)  # 125 to 2000 Hz, where neighbouring microphones are coherent
MIN_SHARED_COHERENCE = 0.14  # above it, two microphones receive the same sound
MAX_NOISE_COHERENCE = 0.08  # noise seldom exceeds it; a microphone overloaded by a near talker has about twice this


def get_typical_power(power: np.ndarray) -> float:
    """The median of `power` (n_mics,), or its maximum if most microphones are silent."""
    return float(np.sort(power)[len(power) // 2] or power.max())


def find_working_mics(power: np.ndarray) -> list[int]:
    """Return the indices where `power` (n_mics,) is at least MIN_POWER_RATIO of the typical power; all in silence."""
    return np.flatnonzero(power >= MIN_POWER_RATIO * get_typical_power(power)).tolist()


def can_locate(positions: np.ndarray, mics: Sequence[int]) -> bool:
    """Return True if `mics` can distinguish all azimuths that the whole array, `positions` (n_mics, 3), can."""
    return len(mics) > 1 and len(find_spanned_axes(positions[list(mics), :2])) >= len(
        find_spanned_axes(positions[:, :2])
    )


def compute_max_coherence(spectra: np.ndarray) -> np.ndarray:
    """Return each microphone's maximum phase coherence with another, (n_mics,), from (n_frames, n_mics, 257) spectra.

    It is 1 for a single wave, about 0 for independent noise, and independent of gain.
    """
    compared, n_frames = spectra[..., COMPARED_BINS].transpose(2, 1, 0), len(spectra)
    phases = compared / (np.abs(compared) + np.float32(1e-15))
    sums = phases @ phases.conj().swapaxes(1, 2)
    coherence = ((sums.real**2 + sums.imag**2).mean(0) - n_frames) / (n_frames**2 - n_frames)  # chance gives n_frames
    np.fill_diagonal(coherence, 0)
    return coherence.max(1)


class ChannelFaultDetector:
    """Classifies each microphone as working, DEAD or NOISY from single STFT frames.

    While `has_pending_decision` is true, pass it a frame of every block.
    """

    def __init__(self, positions: np.ndarray):
        n_mics = len(positions)
        self.faults: dict[int, str] = {}  # DEAD or NOISY, by microphone
        self.has_pending_decision = False
        self._frames: deque[np.ndarray] = deque(maxlen=DECISION_FRAMES + 1)
        self._n_silent_frames, self._n_outlier_frames = [0] * n_mics, [0] * n_mics  # frames in a row
        self._n_healthy_frames, self._recovery_frames = [0.0] * n_mics, [MIN_RECOVERY_FRAMES] * n_mics
        self._n_frames = 0
        self._last_silent_frame, self._backoff_reset_frame = [0] * n_mics, [0] * n_mics  # in those frames
        nearest = np.sort(compute_pair_distances(positions), axis=1)[:, 1]
        self._is_remote = (nearest > 1.5 * np.median(nearest)).tolist()

    @property
    def suspects_silence(self) -> bool:
        """True if a microphone that is still in use was silent in the last frame."""
        return self.has_pending_decision and any(
            count and mic not in self.faults for mic, count in enumerate(self._n_silent_frames)
        )

    def process_frame(self, spectrum: np.ndarray, power: np.ndarray, is_outlier: Sequence[bool] | None) -> None:
        """Process one frame's `spectrum` (n_mics, 257) and `power` (n_mics,).

        `is_outlier` marks the microphones whose level is inconsistent with their gain. With None, none becomes NOISY.
        """
        self._frames.append(spectrum)
        self._n_frames += 1
        working_mics = find_working_mics(power)
        # Noise that was there from the start has been learned as a gain, so its level is no outlier.
        is_periodic_check = is_outlier is not None and self._n_frames % CHECK_INTERVAL_FRAMES == 0
        if len(working_mics) == len(power) and not (
            self.faults or self.has_pending_decision or is_periodic_check or any(is_outlier or ())
        ):
            return
        for mic in range(len(power)):
            self._n_silent_frames[mic] = 0 if mic in working_mics else self._n_silent_frames[mic] + 1
            self._n_outlier_frames[mic] = (
                self._n_outlier_frames[mic] + 1 if (is_outlier and is_outlier[mic]) or mic not in working_mics else 0
            )
            if mic not in working_mics:
                self._last_silent_frame[mic] = self._n_frames
        is_due = is_periodic_check or self.faults or max(self._n_outlier_frames) >= DECISION_FRAMES
        has_frames = len(self._frames) > DECISION_FRAMES
        coherences = (
            compute_max_coherence(np.array(self._frames)).tolist() if is_due and has_frames else [0.0] * len(power)
        )
        median_coherence = sorted(coherences)[len(coherences) // 2]
        for mic, coherence in enumerate(coherences):
            is_incoherent = median_coherence > MIN_SHARED_COHERENCE and coherence < min(
                MAX_NOISE_COHERENCE, median_coherence / 3
            )
            # A microphone far from the others has low coherence with them in diffuse noise either.
            is_conclusive = (
                is_periodic_check
                and median_coherence > 3 * MIN_SHARED_COHERENCE
                and not self._is_remote[mic]
                and self._is_audible(mic)
            )
            if mic in self.faults:
                self._update_recovery(mic, coherence, is_incoherent)
            elif self._n_silent_frames[mic] >= DECISION_FRAMES:
                self._exclude_mic(mic, DEAD)
            elif (
                is_incoherent
                and mic in working_mics
                and (is_conclusive or self._n_outlier_frames[mic] >= DECISION_FRAMES)
            ):
                self._exclude_mic(mic, NOISY)
        self.has_pending_decision = any(
            count and mic not in self.faults for mic, count in enumerate(self._n_outlier_frames)
        )

    def _is_audible(self, mic: int) -> bool:
        """Return True if `mic` was silent in none of the buffered frames."""
        return self._n_frames - self._last_silent_frame[mic] > DECISION_FRAMES

    def _update_recovery(self, mic: int, coherence: float, is_incoherent: bool) -> None:
        """Count the healthy frames of the excluded `mic`, and include it again when there are enough."""
        if self._n_silent_frames[mic] or is_incoherent:
            self._n_healthy_frames[mic] = 0
            if self._n_silent_frames[mic] > 2 * DECISION_FRAMES:
                self.faults[mic] = DEAD
            elif self._is_audible(mic):
                self.faults[mic] = NOISY
            return
        if coherence > MIN_SHARED_COHERENCE or (
            self.faults[mic] == DEAD and self._recovery_frames[mic] == MIN_RECOVERY_FRAMES
        ):
            self._n_healthy_frames[mic] += 1
        elif not self._n_outlier_frames[mic]:
            # On a wide array or in a quiet room, a normal level is the only evidence of recovery.
            self._n_healthy_frames[mic] += 0.25
        if self._n_healthy_frames[mic] >= self._recovery_frames[mic]:
            del self.faults[mic]
            self._n_outlier_frames[mic], self._backoff_reset_frame[mic] = 0, self._n_frames + BACKOFF_RESET_FRAMES

    def _exclude_mic(self, mic: int, fault: str) -> None:
        is_recurrence = self._n_frames < self._backoff_reset_frame[mic]
        self._recovery_frames[mic] = (
            min(2 * self._recovery_frames[mic], MAX_RECOVERY_FRAMES) if is_recurrence else MIN_RECOVERY_FRAMES
        )
        self.faults[mic], self._n_healthy_frames[mic] = fault, 0
