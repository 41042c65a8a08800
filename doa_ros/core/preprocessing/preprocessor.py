"""Validation, resampling, stamping, echo cancellation and gain equalisation, in this order."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.echo.canceller import EchoCanceller
from doa_ros.core.preprocessing.echo.ducking import Ducker
from doa_ros.core.preprocessing.echo.result import EchoBlock, EchoStatus
from doa_ros.core.preprocessing.echo.state import DelayState
from doa_ros.core.preprocessing.equalizer import Equalizer
from doa_ros.core.preprocessing.faults import InputMonitor
from doa_ros.core.preprocessing.mute import MuteGate
from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES, AudioBlock, zero_nonfinite_samples
from doa_ros.core.stream.equalizer_response import EqualizerResponse
from doa_ros.core.stream.hop import EchoObservation
from doa_ros.core.stream.resample import Resampler
from doa_ros.core.stream.timeline import RESTART_NS, Timeline

SAMPLE_NS = 1_000_000_000 // RATE


class ChannelState(NamedTuple):
    """The microphones in use, their equalisation and the mute state, which many consecutive blocks share."""

    mics: list[int]  # the rows of the samples, as GainEqualizer.mics
    response: EqualizerResponse
    can_locate: bool  # False with too few microphones, and while a playback is too late to be cancelled
    is_muted: bool  # on request, or until the reverberation after a mute has decayed


class PreprocessedBlock(NamedTuple):
    start_sample: int  # counted at 16 kHz from the start of the input
    end_ns: int  # capture time of its end
    samples: np.ndarray  # (len(channels.mics), 512) float32, with equal gains and without the robot's own voice
    echo: EchoObservation | None  # with the same rows and gains; None if no echo can be present
    ducked_samples: np.ndarray  # `samples` for publishing: attenuated while the echo cannot be cancelled yet
    is_robot_speaking: bool
    channels: ChannelState
    n_valid_samples: int | None  # None, except in the last blocks of a stream, which are padded with zeros


class _PendingBlock(NamedTuple):
    samples: np.ndarray  # (n_mics + n_playback_channels, 512)
    start_ns: int
    end_ns: int
    n_valid_samples: int | None


class Preprocessor:
    """`add_input` queues audio, and `process` returns its blocks, which may first wait for a late playback.

    The sizes of the input blocks do not change the result.

    Attributes:
        n_samples: of the blocks that `process` has returned.
        sample_rate: of the input; 0 before there is any.
    """

    def __init__(self, array: MicArray, equalizer: Equalizer, canceller: EchoCanceller | None = None):
        self._array, self._n_mics = array, len(array.mic_channels)
        self.canceller = canceller or EchoCanceller(self._n_mics)
        self.timeline, self.monitor, self.mute_gate = Timeline(), InputMonitor(array), MuteGate()
        self.n_samples = self.sample_rate = 0
        self._resampler: Resampler | None = None
        self._pending: deque[_PendingBlock] = deque()
        self._ducker, self._loopback_problem = Ducker(), ""
        self.set_equalizer(equalizer)

    @property
    def n_pending_blocks(self) -> int:
        return len(self._pending)

    @property
    def n_queued_samples(self) -> int:
        """The total length of all blocks so far, returned or pending, in samples at 16 kHz."""
        return self.n_samples + len(self._pending) * UPDATE_SAMPLES

    def get_end_ns(self, index: int) -> int:
        """Return the capture time of the end of pending block `index`."""
        return self._pending[index].end_ns

    def get_echo_status(self) -> EchoStatus:
        status, problem = self.canceller.get_status(), self._loopback_problem
        return replace(status, problems=(problem, *status.problems)) if problem else status

    def set_equalizer(self, equalizer: Equalizer) -> None:
        self._equalizer = equalizer
        self.canceller.select_microphones(equalizer.mics)

    def is_new_stream(self, block: AudioBlock) -> bool:
        """Return whether the block has another rate than the last one, or a stamp that has jumped back."""
        has_changed = block.sample_rate != self.sample_rate or self.timeline.jump_ns(block) < -RESTART_NS
        return has_changed and self.sample_rate > 0

    def add_playback(self, block: AudioBlock) -> None:
        """Queue what software sends to the loudspeaker. Raises InputError, and changes nothing, if it is invalid."""
        self.canceller.add_playback(block, len(self._pending))

    def add_input(self, block: AudioBlock) -> None:
        """Queue a block. A new stream discards the incomplete block of the last, unless `end_stream` came first.

        Raises InputError, and changes nothing, if the block's channels or rate do not fit.
        """
        samples = self._array.select_mic_channels(block.samples)
        if self._resampler is None or self.is_new_stream(block):
            self._resampler = Resampler(block.sample_rate, self._n_mics + len(self._array.playback_channels))
            self.sample_rate = block.sample_rate
            self.timeline.restart_at(self.n_queued_samples)
        self.timeline.add_block(block)
        samples = self.monitor.validate_block(block, samples)
        if self._array.playback_channels:
            samples = np.concatenate([samples, self._pick_loopback(block.samples)], axis=1)
        self._enqueue_blocks(self._resampler.push_samples(samples))

    def end_stream(self) -> int:
        """Queue the samples that the resampler still holds, padded with zeros. Return the index after the last one."""
        end = self.n_queued_samples
        if self._resampler is None:
            return end
        rest, self._resampler = self._resampler.flush_samples(), None
        for start in range(0, rest.shape[1], UPDATE_SAMPLES):
            samples = rest[:, start : start + UPDATE_SAMPLES]
            self._enqueue_blocks([np.pad(samples, ((0, 0), (0, UPDATE_SAMPLES - samples.shape[1])))], samples.shape[1])
        return end + rest.shape[1]

    def should_wait(self) -> bool:
        """Return whether the next pending block lacks playback that is about to arrive."""
        return self.canceller.should_wait(len(self._pending))

    def process(self, max_count: int, may_wait: bool = True) -> list[PreprocessedBlock]:
        """Return up to `max_count` pending blocks. With `may_wait`, stop before one whose playback is still due."""
        blocks: list[PreprocessedBlock] = []
        while self._pending and len(blocks) < max_count and not (may_wait and self.should_wait()):
            blocks.append(self._process_block(self._pending.popleft()))
        return blocks

    def _enqueue_blocks(self, blocks: Iterable[np.ndarray], n_valid_samples: int | None = None) -> None:
        for samples in blocks:
            start = self.n_queued_samples
            end_ns = self.timeline.stamp_ns(start + UPDATE_SAMPLES - 1) + SAMPLE_NS
            self._pending.append(_PendingBlock(samples, self.timeline.stamp_ns(start), end_ns, n_valid_samples))

    def _process_block(self, block: _PendingBlock) -> PreprocessedBlock:
        microphones, loopback = block.samples[: self._n_mics], block.samples[self._n_mics :]
        start, self.n_samples = self.n_samples, self.n_samples + UPDATE_SAMPLES
        is_muted = self.mute_gate.update_gate(microphones)
        cancelled = self.canceller.process(microphones, loopback, block.start_ns)
        if block.n_valid_samples and cancelled.echo_estimate is not None:  # the padding makes the estimate wrong
            cancelled = cancelled._replace(samples=np.zeros_like(microphones))
        equalizer, previous_mics = self._equalizer, self._equalizer.mics
        # The loudspeaker is so near that its echo, found or not, would be taken for unequal gains.
        has_echo = cancelled.is_robot_speaking or (cancelled.reference is not None and not cancelled.state.is_locked)
        equalizer.update(cancelled.samples, adapt=not (is_muted or has_echo or block.n_valid_samples))
        if equalizer.mics is not previous_mics:
            self.canceller.select_microphones(equalizer.mics)
        samples = equalizer.apply_gains(cancelled.samples)
        can_locate = equalizer.can_locate and cancelled.state is not DelayState.LATE
        return PreprocessedBlock(
            start,
            block.end_ns,
            samples,
            self._make_observation(cancelled),
            self._ducker.process(cancelled, samples),
            cancelled.is_robot_speaking,
            ChannelState(equalizer.mics, equalizer.response, can_locate, is_muted),
            block.n_valid_samples,
        )

    def _make_observation(self, block: EchoBlock) -> EchoObservation | None:
        if block.reference is None:
            return None
        estimate = None if block.echo_estimate is None else self._equalizer.apply_gains(block.echo_estimate)
        return EchoObservation(estimate, block.reference, block.state.is_locked)

    def _pick_loopback(self, samples: np.ndarray) -> np.ndarray:
        """Return the playback channels of `samples`, or zeros if it lacks them, so that processing continues."""
        try:
            loopback, self._loopback_problem = zero_nonfinite_samples(self._array.select_playback_channels(samples)), ""
        except InputError as error:
            loopback = np.zeros((len(samples), len(self._array.playback_channels)), np.float32)
            self._loopback_problem = str(error)
        return loopback
