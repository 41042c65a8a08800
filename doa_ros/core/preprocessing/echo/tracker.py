"""Keep an echo model aligned with one playback."""

import math
from collections.abc import Callable

import numpy as np

from doa_ros.core.preprocessing.echo.adaptive_filter import AdaptiveFilter
from doa_ros.core.preprocessing.echo.arrival_lag import ArrivalLagEstimator
from doa_ros.core.preprocessing.echo.buffer import SampleBuffer
from doa_ros.core.preprocessing.echo.delay import (
    MICROPHONE_SAMPLES,
    MIN_LAG,
    PEAK_HALF_WIDTH,
    DelayEstimate,
    estimate_delay,
    estimate_tone_delay,
)
from doa_ros.core.preprocessing.echo.levels import ActivityDetector, OnsetDetector, estimate_power_gain
from doa_ros.core.preprocessing.echo.loudspeaker import SINC_HALF_LENGTH, LoudspeakerModel
from doa_ros.core.preprocessing.echo.model import EchoModel, EchoPrediction
from doa_ros.core.preprocessing.echo.parameters import EchoParameters
from doa_ros.core.preprocessing.echo.playback import MAX_ARRIVAL_JITTER, PlaybackQueue
from doa_ros.core.preprocessing.echo.result import EchoBlock
from doa_ros.core.preprocessing.echo.spectra import BLOCK
from doa_ros.core.preprocessing.echo.state import DelayEvent, DelayState, DelayStateMachine
from doa_ros.core.preprocessing.echo.validation import ReferenceValidator
from doa_ros.core.stream.block import RATE

ARRAY_LAG = 32  # samples; a reference that leads by more is no microphone of the array
# The least delays of the further search windows, in units of `max_delay_s`. Negative for a playback that is late.
FAR_WINDOWS = (-0.5, 1, -1, 2, -2, 3)

INAUDIBLE = "the playback is not heard in the microphones: check that it is what the loudspeaker plays"
MICROPHONE = "the playback is a microphone's signal, so it is not cancelled: name what the loudspeaker plays"
NONCAUSAL = "the playback comes after its own echo, so it is not cancelled: name what the loudspeaker plays"
TOO_LATE = (
    "the playback arrives over {max_wait_s:g} s late, so it is not cancelled and talkers are ignored: "
    "publish it sooner, or in shorter messages"
)
LONG_DELAY = (
    "the echo comes {delay_s:.1f} s after the playback, so the robot's first words may be taken for a talker: "
    "publish the playback at most {max_delay_s:g} s before it sounds"
)

Search = Callable[[EchoPrediction | None, int, np.ndarray], EchoPrediction | None]


class DelayTracker:
    """Turns the delay estimates and the model's fit into the events of the state machine, and acts on its state.

    Without `has_own_clock`, the playback is a loopback channel of the microphones' stream.
    """

    def __init__(self, playback: PlaybackQueue, n_mics: int, has_own_clock: bool, parameters: EchoParameters):
        self.playback, self._has_own_clock = playback, has_own_clock
        self.model: EchoModel | None = None  # kept from the first match on
        self._parameters, self._options = parameters, parameters.delay
        self._max_delay = round(parameters.delay.max_delay_s * RATE)
        timeout_blocks = (self._max_delay + MICROPHONE_SAMPLES) // BLOCK
        self._machine = DelayStateMachine(timeout_blocks, parameters.delay.max_mismatch_blocks)
        self._microphones = SampleBuffer(n_mics)
        self._validator, self._rejection = ReferenceValidator(), ""
        # At the playback's cursor, and at the loudspeaker's position.
        self._queue_activity, self._echo_activity = ActivityDetector(), ActivityDetector()
        self._short_term_onsets, self._long_term_onsets = OnsetDetector(decay=0.5), OnsetDetector(decay=0.98)
        self._n_far_searches = 0
        self.arrival_lag = ArrivalLagEstimator(parameters.delay)
        self._searched_power = 0.0  # of the playback at the last PLAYBACK_LOUDER
        self._trained_power = 0.0  # of the loudest playback whose echo the model has predicted
        self._n_unexplained = 0  # blocks of loud playback since the last evidence of its echo

    @property
    def state(self) -> DelayState:
        return self._machine.state

    @property
    def delay(self) -> float | None:
        """Samples from the playback to its strongest arrival, while the state is locked."""
        if self.model is None or not self.state.is_locked:
            return None
        return self.playback.cursor - self.model.loudspeaker.position + self.model.lead

    def describe_problem(self) -> str:
        """Return one line for the user, or an empty string."""
        if self.state is DelayState.LATE:
            return TOO_LATE.format(max_wait_s=self._options.max_wait_s)
        if (delay := self.delay or 0) > self._max_delay + BLOCK:
            return LONG_DELAY.format(delay_s=delay / RATE, max_delay_s=self._options.max_delay_s)
        if self.state is DelayState.INAUDIBLE and self._n_unexplained > self._options.inaudible_warning_blocks:
            return INAUDIBLE
        return self._rejection if self.state is DelayState.REJECTED else ""

    def note_arrival(self, start: int, n_pending_blocks: int) -> None:
        """Account for a playback block that was queued at index `start`."""
        arrival_lag = self._get_read_position() - start
        if self.model and arrival_lag > 0:
            self.model.invalidate_history()
        self.arrival_lag.add_arrival(arrival_lag + n_pending_blocks * BLOCK)

    def should_wait(self, n_pending_blocks: int) -> bool:
        return self.arrival_lag.allows_wait(n_pending_blocks) and self._get_read_position() + BLOCK > self.playback.end

    def restart_stream(self) -> None:
        """Discard the audio and the delay, and keep the model."""
        self.playback.clear()
        self._microphones.discard_before(self._microphones.end)
        self._machine.handle_event(DelayEvent.RESTART)

    def skip_samples(self, n_samples: int) -> None:
        """Account for a gap in the microphones' stamps. A short one may be jitter, and is left to the search."""
        if self.model and n_samples > MAX_ARRIVAL_JITTER:
            self.model.loudspeaker.position += n_samples
            self.model.invalidate_history()
            self._microphones.discard_before(self._microphones.end)
            self._machine.handle_event(DelayEvent.PLAYBACK_ONSET)

    def process(self, samples: np.ndarray, mic_weights: np.ndarray) -> EchoBlock:
        """`samples` is (n_mics, 512). `mic_weights`, (n_mics,), sum to 1, and are 0 for faulty microphones."""
        self._microphones.append(samples)
        self._microphones.discard_before(self._microphones.end - 3 * self._max_delay)
        if self.arrival_lag.is_too_late:
            self._machine.handle_event(DelayEvent.PLAYBACK_LATE)
        elif self.state is DelayState.LATE:
            self._machine.handle_event(DelayEvent.PLAYBACK_ON_TIME)
        if self._detect_activity() or self.state is DelayState.LATE:
            result = self._cancel_block(samples, mic_weights)
            self._machine.count_block()
        else:
            result = EchoBlock(samples, state=self.state)
        if self.model:
            self.model.loudspeaker.advance_block()
        self.arrival_lag.count_block()
        return result

    def _get_read_position(self) -> int:
        """Return the playback index from which the next block is processed, with the interpolators' margin."""
        if self.model and (self.state.is_locked or self.state is DelayState.LATE):
            return math.ceil(self.model.loudspeaker.position) + 2 * SINC_HALF_LENGTH
        return self.playback.cursor

    def _detect_activity(self) -> bool:
        """Update the activity detectors, and return whether the microphones may contain echo."""
        activity, cursor = self._queue_activity, self.playback.cursor
        had_paused = activity.n_silent_blocks > self._parameters.filter.n_partitions
        activity.update(self.playback.read(cursor, cursor + BLOCK))
        if had_paused and not activity.n_silent_blocks and self._has_own_clock:
            self._machine.handle_event(DelayEvent.PLAYBACK_ONSET)
        if activity.peak_power > 4 * self._searched_power:
            self._searched_power = activity.peak_power
            self._machine.handle_event(DelayEvent.PLAYBACK_LOUDER)
        if self.model:
            self._echo_activity.update(self._read_aligned(self.model))
        n_silent_blocks = min(activity.n_silent_blocks, self._echo_activity.n_silent_blocks)
        return n_silent_blocks <= self._options.reference_timeout_blocks

    def _read_aligned(self, model: EchoModel) -> np.ndarray:
        start = round(model.loudspeaker.position)
        return self.playback.read(start, start + BLOCK)

    def _cancel_block(self, samples: np.ndarray, mic_weights: np.ndarray) -> EchoBlock:
        prediction = None
        if self.model and self.state.is_locked and self._echo_activity.n_silent_blocks <= len(self.model.filter.taps):
            prediction = self.model.predict(mic_weights)
            is_new = self.model.n_updates < self._options.search_interval_blocks  # the first word is still rising
            if is_new or prediction.error_energy < self._options.min_coherence * prediction.microphone_energy:
                self._trained_power = self._echo_activity.peak_power
            elif self._echo_activity.peak_power > self._options.max_level_rise * self._trained_power:
                prediction = self._create_model(round(self.delay or 0), mic_weights)
            self._check_prediction(prediction)
        self._n_unexplained += not self._queue_activity.n_quiet_blocks
        prediction = self._run_searches(prediction, mic_weights) or prediction
        state, model = self.state, self.model
        if state is DelayState.LATE:
            return EchoBlock(samples, None, np.zeros(BLOCK, np.float32), state)
        if model is None or not state.is_locked:
            cursor = self.playback.cursor
            reference = self.playback.read(cursor, cursor + BLOCK)[0] if state is DelayState.SEARCHING else None
            return EchoBlock(samples, None, reference, state)
        activity, hold_blocks = self._echo_activity, self._options.speaking_hold_blocks
        is_playing = activity.n_silent_blocks < hold_blocks
        is_speaking = is_playing and activity.n_quiet_blocks < self._options.max_pause_blocks
        reference = self._read_aligned(model)[0]
        if prediction is None:
            return EchoBlock(samples, None, reference, state, is_speaking)
        error, predicted_power = model.subtract_echo(prediction, mic_weights, adapt=state is DelayState.LOCKED)
        # A talker can cancel part of the echo by chance, so a confirmed estimate may add some power.
        max_ratio = 2 if state is DelayState.LOCKED else 1
        is_harmful = np.vdot(error, error) > max_ratio * np.vdot(samples, samples)
        output = samples if is_harmful else error
        misalignment_power = None if model.is_converged else predicted_power
        return EchoBlock(output, samples - error, reference, state, is_speaking, misalignment_power)

    def _check_prediction(self, prediction: EchoPrediction) -> None:
        """Raise MATCH or MISMATCH, unless the estimate is too weak against the microphones to tell."""
        threshold = self._options.min_coherence
        if prediction.coherence > threshold:
            self._confirm_delay()
        elif prediction.echo_energy > (1 - threshold) * prediction.microphone_energy:
            if prediction.cross_energy > threshold * prediction.echo_energy:
                self._confirm_delay()
            elif not self._echo_activity.n_quiet_blocks:
                self._machine.handle_event(DelayEvent.MISMATCH)

    def _confirm_delay(self) -> None:
        if self.state is DelayState.LATE:
            self.arrival_lag.reset()  # it was measured against another read position
        self._n_unexplained = 0
        self._machine.handle_event(DelayEvent.MATCH)

    def _run_searches(self, prediction: EchoPrediction | None, mic_weights: np.ndarray) -> EchoPrediction | None:
        """Run the searches that are due, until one changes the state. Return the prediction of a model that moved."""
        state, searches = self.state, self._schedule_searches(prediction)
        if state is DelayState.LOCKED and self._machine.n_blocks % 32 == 4 and abs(self.delay or 0) < ARRAY_LAG:
            self._reject_microphone(mic_weights)  # which the model would fit perfectly
        mic = self._select_microphone(mic_weights) if searches else 0
        for search in searches:
            if self.state is not state:
                break
            if moved := search(prediction, mic, mic_weights):
                return moved
        return None

    def _schedule_searches(self, prediction: EchoPrediction | None) -> list[Search]:
        state, interval = self.state, self._options.search_interval_blocks
        samples = self._microphones.read_latest(BLOCK)
        if not state.is_locked and self._n_unexplained > self._options.inaudible_warning_blocks:
            interval *= 4
        is_periodic = self._machine.n_blocks % interval == interval - 1
        if state is DelayState.LOCKED:
            # An echo that comes earlier than predicted is an unexplained onset, long before it is a mismatch.
            is_explained = prediction is not None and prediction.coherence > self._options.min_coherence
            is_onset = self._has_own_clock and self._short_term_onsets.detect_onset(samples)
            due = {
                self._search_with_model: is_onset and not is_explained,
                # A model at a wrong delay can also predict too little to mismatch.
                self._search_blindly: self._n_unexplained > interval and not self._machine.n_blocks % (4 * interval),
            }
        elif state is DelayState.REACQUIRING:
            due = {self._search_with_model: True, self._search_blindly: is_periodic, self._search_queue: is_periodic}
        elif state is DelayState.LATE:  # its stamps may be early, and its echo later still
            due = {self._search_blindly: is_periodic}
        else:
            is_onset = self._long_term_onsets.detect_onset(samples)
            is_due = is_onset or is_periodic or state is DelayState.SEARCHING
            due = {
                self._search_with_model: is_due,
                self._search_blindly: is_due,
                self._search_queue: is_due and (self.model is not None or state is DelayState.INAUDIBLE),
                self._search_far_window: is_periodic and self._has_own_clock and state is not DelayState.REJECTED,
            }
        return [search for search, is_due in due.items() if is_due]

    def _get_window(self) -> int:
        """Return the least delay to search: 0, unless the current delay lies outside that window."""
        delay = round(self.delay or 0)
        return 0 if MIN_LAG < delay < self._max_delay else delay - self._max_delay // 2

    def _search_queue(
        self, prediction: EchoPrediction | None, mic: int, mic_weights: np.ndarray
    ) -> EchoPrediction | None:
        """Search the playback that is not yet due, and move the cursor if the loudspeaker has skipped to it."""
        for lead in self.playback.get_candidate_leads():
            estimate = self._estimate_delay(mic, -lead)
            if estimate.score >= self._options.min_score and estimate.lag < MIN_LAG:
                self.playback.cursor += lead
                return self._lock_delay(estimate.lag + lead, prediction, mic, mic_weights)
        return None

    def _search_far_window(
        self, prediction: EchoPrediction | None, mic: int, mic_weights: np.ndarray
    ) -> EchoPrediction | None:
        window = FAR_WINDOWS[self._n_far_searches % len(FAR_WINDOWS)] * self._max_delay
        self._n_far_searches += 1
        return self._search_blindly(prediction, mic, mic_weights, round(window))

    def _select_microphone(self, mic_weights: np.ndarray) -> int:
        """Return the working microphone of median level, which is neither dead nor crackling."""
        working = np.flatnonzero(mic_weights)
        levels = np.abs(self._microphones.read_latest(BLOCK)[working]).sum(1)
        return int(working[np.argsort(levels)[len(working) // 2]])

    def _read_window(self, mic: int, window: int, n_samples: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the reference and the microphone, such that their lag 0 is a delay of `window` samples."""
        end = self.playback.cursor + BLOCK - window
        # Playback that has not arrived yet is compared later, with older microphone samples.
        offset = min(max(end - round(self.playback.end), 0), max(-window, 0))
        reference = self.playback.read(end - offset - self._max_delay - MICROPHONE_SAMPLES - BLOCK, end - offset)[0]
        return reference, self._microphones.read_latest(n_samples, offset)[mic]

    def _estimate_delay(
        self, mic: int, window: int, n_samples: int = MICROPHONE_SAMPLES, response: np.ndarray | None = None
    ) -> DelayEstimate:
        estimate = estimate_delay(*self._read_window(mic, window, n_samples), response)
        return estimate._replace(lag=estimate.lag + window)

    def _search_with_model(
        self, prediction: EchoPrediction | None, mic: int, mic_weights: np.ndarray
    ) -> EchoPrediction | None:
        """Find a delay step in the newest samples, and accept it if the known echo path cancels at the new delay."""
        if (model := self.model) is None:
            return None
        estimate = self._estimate_delay(mic, self._get_window(), 2 * BLOCK, model.filter.get_impulse_response(mic))
        position = self.playback.cursor - estimate.lag
        is_significant = estimate.score >= self._options.min_confirmation_score
        shifted = self._try_shift(model, prediction, position, mic_weights, 0.9 if is_significant else 0.5)
        if not shifted and is_significant and abs(position - model.loudspeaker.position) < PEAK_HALF_WIDTH:
            self._confirm_delay()  # it is the echo path that has changed
        return shifted

    def _try_shift(
        self,
        model: EchoModel,
        prediction: EchoPrediction | None,
        position: float,
        mic_weights: np.ndarray,
        max_error_ratio: float,
    ) -> EchoPrediction | None:
        """Move the model to `position` if that leaves under `max_error_ratio` of the error that it leaves now."""
        if not self._has_own_clock:
            position = min(round(position), self.playback.cursor)
        # The step came after the last block that matched.
        n_blocks = 2 if self.state is DelayState.LOCKED else self._machine.n_blocks + 2
        if not self.state.is_locked:
            n_blocks += len(model.filter.taps)
        candidate = model.evaluate_shift(position, n_blocks, mic_weights)
        error_energy = min(candidate.microphone_energy, prediction.error_energy if prediction else math.inf)
        if not candidate.error_energy < max_error_ratio * error_energy:
            return None
        model.apply_shift(position, n_blocks, timing_std=0.2)
        self._echo_activity.update(self._read_aligned(model))
        self._confirm_delay()
        return candidate

    def _search_blindly(
        self, prediction: EchoPrediction | None, mic: int, mic_weights: np.ndarray, window: int | None = None
    ) -> EchoPrediction | None:
        """Find the delay without a model of the echo path."""
        window = self._get_window() if window is None else window
        options, estimate = self._options, self._estimate_delay(mic, window)
        lag: float | None = estimate.lag
        if estimate.score >= options.min_confirmation_score:
            if abs(estimate.lag) < ARRAY_LAG and self._reject_microphone(mic_weights):
                return None
            if estimate.lag < -PEAK_HALF_WIDTH and not self._has_own_clock:
                self._reject_reference(NONCAUSAL)
                return None
        if estimate.score < options.min_score or estimate.peak_ratio < options.min_peak_ratio:
            signals = self._read_window(mic, window, MICROPHONE_SAMPLES)
            lag = estimate_tone_delay(*signals, options.max_tone_bandwidth_hz, options.min_coherence)
            lag = None if lag is None else lag + window
        return None if lag is None else self._lock_delay(lag, prediction, mic, mic_weights)

    def _lock_delay(
        self, lag: float, prediction: EchoPrediction | None, mic: int, mic_weights: np.ndarray
    ) -> EchoPrediction | None:
        """Align to an arrival at `lag`: with the present model if it fits, else with a new one."""
        cursor, model = self.playback.cursor, self.model
        if model:
            peak = int(np.abs(model.filter.get_impulse_response(mic)).argmax())
            if shifted := self._try_shift(model, prediction, cursor - lag + peak, mic_weights, 0.9):
                return shifted
            if -PEAK_HALF_WIDTH < model.loudspeaker.position - (cursor - lag) < BLOCK:  # within the first partition
                self._confirm_delay()
                return prediction or model.predict(mic_weights)
        self._confirm_delay()
        return self._create_model(round(lag), mic_weights)

    def _create_model(self, lag: int, mic_weights: np.ndarray) -> EchoPrediction:
        cursor = self.playback.cursor
        # A lead beyond the delay would make every block wait for playback, which a loopback channel cannot supply.
        margin = 2 * SINC_HALF_LENGTH * self._has_own_clock
        lead = min(max(lag - margin, margin), self._options.lead_samples)
        end = cursor - lag + BLOCK
        offset = min(max(end - round(self.playback.end), 0), max(-lag, 0))  # to playback that has arrived
        reference = self.playback.read(end - offset - 2 * BLOCK, end - offset)[0]
        power_gain = estimate_power_gain(reference, self._microphones.read_latest(2 * BLOCK, offset), mic_weights)
        position = cursor - lag + lead if self._has_own_clock else min(cursor - lag + lead, cursor)
        self.model = model = EchoModel(
            self.playback,
            self._microphones,
            LoudspeakerModel(self.playback, position, self._has_own_clock, self._parameters.loudspeaker),
            AdaptiveFilter(len(mic_weights), power_gain, self._parameters.filter),
            lead,
            self._parameters,
        )
        self._echo_activity.update(self._read_aligned(model))
        self._trained_power = self._echo_activity.peak_power
        return model.predict(mic_weights)

    def _reject_microphone(self, mic_weights: np.ndarray) -> bool:
        """Raise INVALID_REFERENCE, and return True, if the reference is one of the array's microphones."""
        n_samples = min(self._microphones.end - self._microphones.start, RATE // 2)
        end = self.playback.cursor + BLOCK
        microphones = self._microphones.read_latest(n_samples)[mic_weights > 0]
        is_microphone = self._validator.detect_microphone(self.playback.read(end - n_samples, end)[0], microphones)
        if is_microphone:
            self._reject_reference(MICROPHONE)
        return is_microphone

    def _reject_reference(self, problem: str) -> None:
        self.model, self._rejection, self._echo_activity = None, problem, ActivityDetector()
        self._machine.handle_event(DelayEvent.INVALID_REFERENCE)
