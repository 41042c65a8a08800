"""The model from the playback to its echo at a known delay, and its adaptation."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from doa_ros.core.preprocessing.echo.adaptive_filter import AdaptiveFilter, ReferenceSpectra
from doa_ros.core.preprocessing.echo.buffer import SampleBuffer
from doa_ros.core.preprocessing.echo.gain import GainTracker
from doa_ros.core.preprocessing.echo.loudspeaker import LoudspeakerModel
from doa_ros.core.preprocessing.echo.parameters import EchoParameters
from doa_ros.core.preprocessing.echo.path_change import EchoPathChangeDetector
from doa_ros.core.preprocessing.echo.playback import PlaybackQueue
from doa_ros.core.preprocessing.echo.spectra import (
    BLOCK,
    EPSILON,
    N_BINS,
    apply_pre_emphasis,
    compute_error_spectra,
    compute_frames,
    compute_power,
)

DATA_REUSE_BLOCKS = 46
PROCESS_NOISE_INTERVAL = 8  # updates
CLIPPING_RANGE = (0.98, 1.2)  # resampling overshoots full scale; far higher peaks are unclipped floats
VOLUME_RANGE = (0.25, 4.0)  # outside it, the volume is moved into the taps


class EchoPrediction(NamedTuple):
    """One block's predicted echo, with the energies from which its prediction error follows.

    The energies are sums over the pre-emphasised signals of the working microphones.
    """

    echo: np.ndarray  # (n_mics, BLOCK + 1), with the sample before the block
    microphone_energy: float
    echo_energy: float
    cross_energy: float

    @property
    def error_energy(self) -> float:
        return self.microphone_energy + self.echo_energy - 2 * self.cross_energy

    @property
    def coherence(self) -> float:
        """The fraction of the microphones' energy that the estimate explains, at the best positive gain."""
        return max(self.cross_energy, 0) ** 2 / (self.microphone_energy * self.echo_energy + EPSILON**2)


class EchoModel:
    """For each block, call `predict`, optionally `evaluate_shift` and `shift`, then `subtract_echo`.

    `microphones` ends with the current block. `lead` is the tap of the strongest arrival.
    Call `loudspeaker.advance` after every block, including those that are skipped.
    """

    def __init__(
        self,
        playback: PlaybackQueue,
        microphones: SampleBuffer,
        loudspeaker: LoudspeakerModel,
        adaptive_filter: AdaptiveFilter,
        lead: int,
        parameters: EchoParameters,
    ):
        self.loudspeaker, self.filter, self.lead = loudspeaker, adaptive_filter, lead
        self._playback, self._microphones, self._parameters = playback, microphones, parameters
        self._n_history_blocks = parameters.filter.n_partitions + 1
        self._direct_gain, self._tail_gain = GainTracker(parameters.gain), GainTracker(parameters.gain)
        self._change_detector = EchoPathChangeDetector(adaptive_filter.taps.shape[2], parameters.path_change)
        self._output = SampleBuffer(1)  # of the loudspeaker, indexed like `microphones`
        self._frames = np.zeros((0, 1, N_BINS), np.complex64)
        self._input_frame = np.zeros(2 * BLOCK, np.float32)  # the mid before the non-linearity
        self._reuse_start = 0  # the index since which the echo path has been the same
        self._misalignment = 1.0
        # On tones, gain and timing are indistinguishable from the taps, so they are fitted on broadband playback only.
        self._mean_reference_power, self._is_broadband = np.zeros(N_BINS), False
        self.n_updates = self._n_skipped = 0
        self._random = np.random.default_rng(0)

    @property
    def is_converged(self) -> bool:
        return self._misalignment < self._parameters.filter.unconverged_misalignment

    def invalidate_history(self) -> None:
        """Make `predict` read the past playback again."""
        self._output = SampleBuffer(1)

    def predict(self, mic_weights: np.ndarray) -> EchoPrediction:
        """Predict the current block's echo. `mic_weights`, (n_mics,), sum to 1, and are 0 for faulty microphones."""
        if self._has_new_side_input():
            self.filter.add_side_input()
            self.invalidate_history()
        if self._output.start == self._output.end or self._output.end != self._microphones.end - BLOCK:
            self._render_history(self.loudspeaker.position, self._n_history_blocks)
        else:
            block = self.loudspeaker.read_block(self.filter.n_inputs, self.loudspeaker.position)
            self._input_frame = np.concatenate([self._input_frame[BLOCK:], block[0]])
            self._output.append(self.loudspeaker.render_output(block))
            self._output.discard_before(self._output.end - (DATA_REUSE_BLOCKS + self._n_history_blocks) * BLOCK)
            self._frames[1:] = self._frames[:-1]
            self._frames[0] = fft.rfft(self._output.read_latest(2 * BLOCK))
        return self._compare_with_microphones(self.filter.predict_echo(self._frames), mic_weights)

    def evaluate_shift(self, position: float, n_blocks: int, mic_weights: np.ndarray) -> EchoPrediction:
        """Return the prediction if the loudspeaker had stepped `n_blocks` ago so as to be at `position` now."""
        output = self._compute_history(position, n_blocks)[1]
        return self._compare_with_microphones(self.filter.predict_echo(compute_frames(output)), mic_weights)

    def apply_shift(self, position: float, n_blocks: int, timing_std: float) -> None:
        """Accept the step that `evaluate_shift` has evaluated."""
        self.loudspeaker.set_position(position, timing_std)
        self._render_history(position, n_blocks)
        self._change_detector.reset()

    def subtract_echo(
        self, prediction: EchoPrediction, mic_weights: np.ndarray, adapt: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the error, (n_mics, BLOCK), and its predicted power, (N_BINS,). With `adapt`, update the model."""
        microphones = self._microphones.read_latest(BLOCK + 1)
        error = _compute_error(microphones, prediction.echo)
        adapt = adapt and not self._should_skip_adaptation(prediction)
        is_coherent = prediction.coherence > self._parameters.gain.min_coherence
        # A gain that varies keeps the filter from converging, so a converged one needs the test only at intervals.
        is_test_due = adapt and not (self.is_converged and self.n_updates % PROCESS_NOISE_INTERVAL)
        if is_coherent and (is_test_due or self._direct_gain.is_varying):
            mask = (mic_weights > 0)[:, None]
            echo = self._correct_gains(prediction.echo, apply_pre_emphasis(error) * mask, mask)
            error = error if echo is None else _compute_error(microphones, echo)
        reference = ReferenceSpectra.from_frames(self._frames)
        predicted_power = self.filter.predict_error_power(reference)
        # The reverberation beyond the last partition is a fraction of that partition's.
        unmodelled_power = self.filter.predict_echo_power(reference, -1) / 3
        if self._is_broadband:
            distortion_power = self.loudspeaker.predict_distortion_power(self._input_frame[::4])
            unmodelled_power += self.filter.predict_noise_power(distortion_power)
        if adapt:
            self._adapt_filter(reference, predicted_power, apply_pre_emphasis(error), mic_weights, is_coherent)
        return error[:, 1:], predicted_power + unmodelled_power

    def _compare_with_microphones(self, echo: np.ndarray, mic_weights: np.ndarray) -> EchoPrediction:
        microphones, estimate = apply_pre_emphasis(self._microphones.read_latest(BLOCK + 1)), apply_pre_emphasis(echo)
        if np.count_nonzero(mic_weights) < len(echo):
            microphones, estimate = microphones[mic_weights > 0], estimate[mic_weights > 0]
        products = (microphones, microphones), (estimate, estimate), (microphones, estimate)
        return EchoPrediction(echo, *[float(np.vdot(*pair)) for pair in products])

    def _has_new_side_input(self) -> bool:
        if self.filter.n_inputs > 1 or not self._playback.is_stereo:
            return False
        start = round(self.loudspeaker.position)
        mid, side = self._playback.read(start, start + BLOCK)
        return bool(side @ side > 1e-4 * (mid @ mid) + 1e-7 * BLOCK)  # above the rounding noise of equal channels

    def _compute_history(self, position: float, n_blocks: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the loudspeaker's last `n_blocks` of input, and its output for all partitions."""
        if self._output.start == self._output.end or self._output.end != self._microphones.end:
            n_blocks = self._n_history_blocks
        n_blocks, stride = min(n_blocks, self._n_history_blocks), BLOCK + self.loudspeaker.drift
        positions = [position - age * stride for age in reversed(range(n_blocks))]
        samples = np.concatenate(
            [self.loudspeaker.read_block(self.filter.n_inputs, index) for index in positions], axis=1
        )
        output = self.loudspeaker.render_output(samples)
        if retained_count := self._n_history_blocks - n_blocks:
            output = np.concatenate(
                [self._output.read_latest(retained_count * BLOCK, n_blocks * BLOCK), output], axis=1
            )
        return samples, output

    def _render_history(self, position: float, n_blocks: int) -> None:
        samples, output = self._compute_history(position, n_blocks)
        self._input_frame, self._frames = samples[0, -2 * BLOCK :], compute_frames(output)
        self._output = SampleBuffer(len(output), self._microphones.end - output.shape[1])
        self._output.append(output)
        self._reuse_start, self._n_skipped = self._microphones.end - BLOCK, DATA_REUSE_BLOCKS

    def _should_skip_adaptation(self, prediction: EchoPrediction) -> bool:
        parameters = self._parameters.filter
        self._n_skipped += 1
        if (
            self._n_skipped < parameters.converged_interval_blocks
            and self._misalignment < parameters.converged_misalignment
            and not (self._direct_gain.is_varying or self._change_detector.is_change_suspected)
            and abs(prediction.cross_energy / (prediction.echo_energy + EPSILON) - 1) < parameters.max_gain_error
        ):
            return True
        self._n_skipped = 0
        return False

    def _correct_gains(self, echo: np.ndarray, error: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
        """Return `echo` with time-varying gains, or None while they are constant. `error` is pre-emphasised.

        The first partition's gain is attributed to the loudspeaker, so the later partitions receive it in their turn.
        Gain control in the microphones also scales the reverberation, which the second gain accounts for.
        """
        if not self._is_broadband:
            return None
        direct = self.filter.predict_echo(self._frames[:1])
        gain = self._direct_gain.estimate_gain(apply_pre_emphasis(direct) * mask, error)
        if gain is None:
            return None
        output = self._output.read_latest(BLOCK + self.lead)
        output[:, :BLOCK] *= gain
        output[:, BLOCK:] *= gain[-1]
        self.loudspeaker.volume *= float(gain[-1])
        self._frames[:2] = compute_frames(self._output.read_latest(3 * BLOCK))
        tail, correction = echo - direct, self.filter.predict_echo(self._frames[:1]) - direct
        error = error - apply_pre_emphasis(correction) * mask
        if (gain := self._tail_gain.estimate_gain(apply_pre_emphasis(tail) * mask, error)) is not None:
            correction += tail * (np.r_[gain[0], gain] - 1)
        return echo + correction

    def _adapt_filter(
        self,
        reference: ReferenceSpectra,
        predicted_power: np.ndarray,
        error: np.ndarray,
        mic_weights: np.ndarray,
        is_coherent: bool,
    ) -> None:
        """Update the loudspeaker and the filter on the pre-emphasised `error`, (n_mics, BLOCK)."""
        parameters, end = self._parameters.filter, self._microphones.end
        errors = compute_error_spectra(error)
        errors[mic_weights == 0] = 0
        error_power = mic_weights @ compute_power(errors)
        precision = self.filter.compute_precision(predicted_power, error_power)
        echo_fraction = self.filter.predict_echo_power(reference) * precision
        echo_fraction /= 1 + echo_fraction

        direct_path = self.filter.taps[0, 0]
        may_step = is_coherent and self.n_updates > DATA_REUSE_BLOCKS // 2  # an unconverged filter's error is no step
        has_stepped = self._is_broadband and self.loudspeaker.update(
            self._input_frame,
            self._output.read_latest(2 * BLOCK)[0],
            (mic_weights @ (direct_path.conj() * errors)) * precision,
            (mic_weights @ compute_power(direct_path)) * precision,
            float((echo_fraction * precision) @ error_power) if may_step else math.inf,
        )
        if has_stepped:  # the loudspeaker's model has absorbed this error
            self._change_detector.reset()
            self._reuse_start = end
        else:
            if growth := self._change_detector.detect_change(reference.frames, errors, echo_fraction):
                self.filter.inflate_covariance(reference, error_power, growth)
                predicted_power = self.filter.predict_error_power(reference)
                precision = self.filter.compute_precision(predicted_power, error_power)
                self._reuse_start = max(self._reuse_start, end - 3 * BLOCK)  # the detector's latency
            self.filter.update(reference, errors, precision, is_reused=False)
            misalignment = float(predicted_power @ precision) / N_BINS
            self._misalignment = max(parameters.misalignment_decay * self._misalignment, misalignment)
            for threshold in parameters.data_reuse_thresholds:
                if self._misalignment > threshold:
                    self._adapt_on_past_block(mic_weights)
        self.n_updates += 1
        if self.n_updates % PROCESS_NOISE_INTERVAL == 0 or not self._is_broadband:
            self._mean_reference_power = power = 0.9 * self._mean_reference_power + reference.power[:, 0].sum(0)
            self._is_broadband = bool(power.sum() ** 2 > parameters.min_broadband_bins * (power @ power))
        if self.n_updates % PROCESS_NOISE_INTERVAL == 0:
            growth_by_bin = self._change_detector.compute_band_growth()
            self.filter.add_process_noise(PROCESS_NOISE_INTERVAL, growth_by_bin, mic_weights)
        if not VOLUME_RANGE[0] < self.loudspeaker.volume < VOLUME_RANGE[1]:
            self._normalize_volume()

    def _adapt_on_past_block(self, mic_weights: np.ndarray) -> None:
        """Update once more on a random recent block, since a diagonal Kalman step uses only part of its information."""
        span = min(self._microphones.end - BLOCK - self._reuse_start, DATA_REUSE_BLOCKS * BLOCK)
        if span <= 0:
            return
        offset = int(self._random.integers(span))
        frames = compute_frames(self._output.read_latest(self._n_history_blocks * BLOCK, offset))
        microphones = self._microphones.read_latest(BLOCK + 1, offset)
        error = _compute_error(microphones, self.filter.predict_echo(frames))
        errors = compute_error_spectra(apply_pre_emphasis(error) * (mic_weights > 0)[:, None])
        reference, error_power = ReferenceSpectra.from_frames(frames), mic_weights @ compute_power(errors)
        precision = self.filter.compute_precision(self.filter.predict_error_power(reference), error_power)
        self.filter.update(reference, errors, precision, is_reused=True)

    def _normalize_volume(self) -> None:
        """Move the volume into the taps. Only their product is observable, so they could drift apart without bound."""
        volume, self.loudspeaker.volume = self.loudspeaker.volume, 1.0
        self.filter.scale_taps(volume)
        self._frames /= volume
        self._output.read(self._output.start, self._output.end)[:] /= volume


def _compute_error(microphones: np.ndarray, echo: np.ndarray) -> np.ndarray:
    """Return the difference. It is zero at a clipped sample whose estimate lies beyond the clipping level too."""
    error = microphones - echo
    if CLIPPING_RANGE[0] < float(np.abs(microphones).max()) < CLIPPING_RANGE[1]:
        error[(np.abs(microphones) > CLIPPING_RANGE[0]) & (error * microphones < 0)] = 0
    return error
