"""A queue of live audio for the pipeline, which drops (sheds) blocks that have waited too long."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from doa_ros.core.stream.block import UPDATE_S, AudioBlock

MAX_WAIT_S = 0.35  # with the transport and one slow step, results stay within half a second
WAIT_AFTER_SHEDDING_S = 0.1  # shedding well past the limit leaves long contiguous runs, not alternate blocks
MAX_QUEUED_VALUES = 2**24  # samples times channels: 64 MB
MAX_BATCH_S = 0.17  # the five updates of the longest period; a backlog's first results must not wait for its last
MAX_CONTIGUITY_ERROR_NS = 200_000  # blocks whose stamps agree this well with their lengths are merged


def split_into_updates(block: AudioBlock) -> Iterator[AudioBlock]:
    """Yield `block` as stamped blocks of at most 32 ms each."""
    size = math.ceil(UPDATE_S * block.sample_rate)
    if 0 < len(block.samples) <= size:
        yield block
        return
    for start in range(0, len(block.samples), size):
        stamp_ns = None if block.stamp_ns is None else block.stamp_ns + start * 1_000_000_000 // block.sample_rate
        yield AudioBlock(block.samples[start : start + size], block.sample_rate, stamp_ns)


class QueuedBlock(NamedTuple):
    block: AudioBlock
    is_playback: bool = False  # the loudspeaker's signal, not the microphones'


class AudioQueue:
    """A FIFO queue of microphone and playback blocks, which drops microphone audio that has waited too long.

    It limits waiting time rather than length, so that a bag may play as fast as the CPU allows. Playback is never
    dropped for being late. Times are in seconds on any monotonic clock.
    """

    def __init__(self, max_wait_s: float = MAX_WAIT_S):
        self._max_wait_s = max_wait_s
        self.shed_s = 0.0  # total duration of the dropped audio
        self._entries: deque[tuple[float, QueuedBlock]] = deque()  # each with the time from which it counts as waiting
        self._latest_due = -math.inf
        self._n_values = 0

    def __bool__(self) -> bool:
        return bool(self._entries)

    def enqueue_block(self, entry: QueuedBlock, arrival: float) -> None:
        """Append `entry`, received at the time `arrival`. Microphone audio is split into blocks of 32 ms.

        Each block is due 32 ms after the previous one of `entry`, and never before a block that was queued earlier.
        """
        self._n_values += entry.block.samples.size
        if entry.is_playback:
            self._entries.append((math.inf, entry))
            return
        for index, block in enumerate(split_into_updates(entry.block)):
            self._latest_due = max(self._latest_due, arrival + index * UPDATE_S)
            self._entries.append((self._latest_due, QueuedBlock(block)))

    def dequeue_block(self, now: float) -> QueuedBlock | None:
        """Drop expired audio, and return the oldest remaining block, merged with contiguous ones up to MAX_BATCH_S."""
        limit_s = self._max_wait_s
        while self._entries:
            is_overfull = self._n_values > MAX_QUEUED_VALUES
            due, entry = self._pop_block()
            if now - due <= limit_s and not is_overfull:
                return entry if entry.is_playback else QueuedBlock(self._merge_contiguous(entry.block))
            limit_s = min(limit_s, WAIT_AFTER_SHEDDING_S) if now - due > limit_s else limit_s
            self.shed_s += 0 if entry.is_playback else entry.block.duration_ns / 1e9
        return None

    def _pop_block(self) -> tuple[float, QueuedBlock]:
        due, entry = self._entries.popleft()
        self._n_values -= entry.block.samples.size
        return due, entry

    def _merge_contiguous(self, first: AudioBlock) -> AudioBlock:
        parts, length_ns = [first.samples], first.duration_ns
        while self._entries and first.stamp_ns is not None:
            block, is_playback = self._entries[0][1]
            has_same_format = (block.sample_rate, block.samples.shape[1]) == (first.sample_rate, first.samples.shape[1])
            is_contiguous = abs((block.stamp_ns or 0) - first.stamp_ns - length_ns) < MAX_CONTIGUITY_ERROR_NS
            length_ns += block.duration_ns
            if is_playback or not has_same_format or not is_contiguous or length_ns > MAX_BATCH_S * 1e9:
                break
            parts.append(self._pop_block()[1].block.samples)
        return AudioBlock(np.concatenate(parts), first.sample_rate, first.stamp_ns) if len(parts) > 1 else first
