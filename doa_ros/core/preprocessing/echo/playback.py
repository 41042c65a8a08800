"""The playback as one 16 kHz signal with its own sample indices."""

import copy

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.echo.buffer import SampleBuffer
from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES, AudioBlock, zero_nonfinite_samples
from doa_ros.core.stream.resample import Resampler
from doa_ros.core.stream.timeline import JITTER_NS, RESTART_NS

SAMPLE_NS = 1_000_000_000 // RATE
MAX_BLOCK_S = 120
# In samples:
HISTORY_SAMPLES = 5 * RATE  # kept before `cursor`
MAX_ARRIVAL_JITTER = RATE // 10  # an unstamped block that is later than this begins a new burst
MAX_CLOCK_OFFSET = 2 * RATE  # a stamp this far from both the microphones and the queue is on another clock
MIN_ARRIVAL_GAP = RATE // 4  # between two sentences


def compute_mid_side(channels: np.ndarray) -> np.ndarray:
    """(n_channels, n_samples) -> (2, n_samples). The side is zero for mono, and for stereo with equal channels."""
    mid_side = np.zeros((2, channels.shape[1]), np.float32)
    if len(channels) == 1:
        mid_side[0] = channels[0]
    else:
        mid_side[0] = channels.mean(0)
        mid_side[1] = channels[0] - mid_side[0]
    return mid_side


class PlaybackQueue:
    """Schedules blocks as a sound card does: one after the other, with silence after an underrun.

    Attributes:
        cursor: the index that would sound at the start of the next microphone block, if there were no delay.
        end: the index after the last queued sample, including those that the resampler still holds.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.cursor = 0
        self.end = 0.0
        self.is_stereo = False  # some block has had two channels
        self._buffer = SampleBuffer(2)
        self._resampler: Resampler | None = None
        self._cursor_ns: int | None = None  # by the microphones' stamps, or else by the first stamped block
        self._is_synchronized, self._is_empty = False, True
        self._expected_ns: int | None = None  # the stamp that would continue the last block
        self._last_start = self._last_arrival = 0  # the last block's first index, and `cursor` when it arrived
        self._sentence_lead = 0  # samples queued before the last block that followed a gap in the arrivals

    def add_block(self, block: AudioBlock) -> int | None:
        """Queue a block, and return the index of its first sample, or None if it is empty.

        Raises InputError, and changes nothing, if its channel count, rate or length is unsupported.
        """
        samples = block.samples[:, None] if block.samples.ndim == 1 else block.samples
        if samples.shape[1] not in (1, 2):
            raise InputError(f"the playback has {samples.shape[1]} channels: it must be mono or stereo")
        resampler = self._get_resampler(block.sample_rate)
        if len(samples) > MAX_BLOCK_S * block.sample_rate:
            raise InputError(f"a block of the playback is longer than {MAX_BLOCK_S} s: send it in pieces")
        if not len(samples):
            return None
        burst_start = self._find_burst_start(block)
        if burst_start is not None or resampler is not self._resampler:
            self._end_burst(burst_start)
            self._resampler = self._get_resampler(block.sample_rate)
        if self.cursor - self._last_arrival > MIN_ARRIVAL_GAP:
            self._sentence_lead = round(self.end) - self.cursor
        self._last_start, self._last_arrival = round(self.end), self.cursor
        self.is_stereo |= samples.shape[1] > 1
        self.end += len(samples) * RATE / block.sample_rate
        mid_side = compute_mid_side(zero_nonfinite_samples(samples).T)
        for piece in self._resampler.push_samples(mid_side.T) if self._resampler else [mid_side]:
            self._buffer.append(piece)
        self.cursor = max(self.cursor, self._buffer.end - 2 * MAX_BLOCK_S * RATE)  # the microphones have stopped
        self._buffer.discard_before(self.cursor - HISTORY_SAMPLES)
        return self._last_start

    def add_loopback(self, channels: np.ndarray) -> None:
        """Queue the finite (n_channels, 512) samples that were captured with the next microphone block."""
        self.cursor = self._buffer.end
        self.is_stereo |= len(channels) > 1
        self._buffer.append(compute_mid_side(channels))
        self.end = self._buffer.end
        self._buffer.discard_before(self.cursor - HISTORY_SAMPLES)

    def synchronize_clock(self, stamp_ns: int) -> int:
        """Set the capture time of the next microphone block. Return the length of the gap before it, in samples."""
        jump_ns = 0 if self._cursor_ns is None else stamp_ns - self._cursor_ns
        cursor = self.cursor + jump_ns // SAMPLE_NS
        if not self._is_synchronized:
            self.cursor = cursor if -MAX_CLOCK_OFFSET < cursor < self.end + MAX_CLOCK_OFFSET else self.cursor
        elif jump_ns > JITTER_NS:  # a block that arrived during the gap cannot have sounded before it arrived
            has_arrived_in_gap = self._last_start >= self._last_arrival == self.cursor
            self.cursor = min(cursor, self._last_start) if has_arrived_in_gap else cursor
        elif -RESTART_NS <= jump_ns < -JITTER_NS:  # a longer step back is a restart of the clock
            self.cursor = cursor
        gap = jump_ns // SAMPLE_NS if self._is_synchronized and jump_ns > JITTER_NS else 0
        self._cursor_ns, self._is_synchronized = stamp_ns, True
        return gap

    def advance_block(self) -> None:
        """Move on by one microphone block."""
        self.cursor += UPDATE_SAMPLES
        if self._cursor_ns is not None:
            self._cursor_ns += UPDATE_SAMPLES * SAMPLE_NS

    def get_candidate_leads(self) -> list[int]:
        """Return how far ahead of `cursor` the loudspeaker is if it has dropped queued audio, in samples."""
        newest = self._buffer.end - self.cursor - UPDATE_SAMPLES
        return [lead for lead in (newest, self._sentence_lead) if 0 < lead <= newest]

    def read(self, start: int, end: int) -> np.ndarray:
        """Return (2, end - start) mid and side, which must not be written to."""
        if end <= self._buffer.end or start >= self.end or self._resampler is None:
            return self._buffer.read(start, end)
        pending = SampleBuffer(2, self._buffer.end)
        pending.append(copy.copy(self._resampler).flush_samples())
        return self._buffer.read(start, end) + pending.read(start, end)

    def _get_resampler(self, sample_rate: int) -> Resampler | None:
        if self._resampler and self._resampler.sample_rate == sample_rate:
            return self._resampler
        try:
            return None if sample_rate == RATE else Resampler(sample_rate, 2)
        except InputError as error:
            raise InputError(f"in the playback, {error}") from None

    def _find_burst_start(self, block: AudioBlock) -> int | None:
        """Return the block's first index, or None if it continues the queue."""
        stamp_ns, expected_ns = block.stamp_ns, self._expected_ns
        self._expected_ns = None if stamp_ns is None else stamp_ns + block.duration_ns
        if stamp_ns is not None:
            self._cursor_ns = stamp_ns if self._cursor_ns is None else self._cursor_ns
            start = self.cursor + round((stamp_ns - self._cursor_ns) / SAMPLE_NS)
            if min(abs(start - self.cursor), abs(start - self.end)) < MAX_CLOCK_OFFSET:
                # Contiguous blocks may drift far from the microphones' stamps before that means a gap.
                is_contiguous = expected_ns is not None and stamp_ns - expected_ns <= JITTER_NS
                is_gap = (start - self.end) * SAMPLE_NS > (RESTART_NS if is_contiguous else JITTER_NS)
                return start if is_gap or self._is_empty else None
        return self.cursor if self._is_empty or self.cursor - self.end > MAX_ARRIVAL_JITTER else None

    def _end_burst(self, next_start: int | None) -> None:
        """Drain the resampler, and pad with zeros up to `next_start`."""
        if self._resampler:
            self._buffer.append(self._resampler.flush_samples())
            self._resampler = None
        if next_start is not None:
            if self._is_empty or next_start - self._buffer.end > HISTORY_SAMPLES:
                self._buffer = SampleBuffer(2, next_start)
            else:
                self._buffer.append(np.zeros((2, max(next_start - self._buffer.end, 0)), np.float32))
        self.end, self._is_empty = self._buffer.end, False
