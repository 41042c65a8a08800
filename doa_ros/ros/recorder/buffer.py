"""The last seconds of the localizer's inputs and results, in the order of their processing. It imports no ROS."""

import heapq
import itertools
import math
from bisect import insort
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

from doa_ros.audio.events import PlaybackBlock
from doa_ros.configuration.schema import Configuration
from doa_ros.core.results import Update
from doa_ros.core.stream.block import UPDATE_S, AudioBlock
from doa_ros.core.stream.commands import Command, Listen, Mute, People, Pin, Reset
from doa_ros.core.stream.timeline import JITTER_NS, RESTART_NS
from doa_ros.core.stream.transforms import MAX_FRAME_COUNT, STALE_NS, UPDATE_NS

MAX_BYTES = 500_000_000  # beyond this, the oldest entries are dropped and the window is shorter
ENTRY_OVERHEAD_BYTES = 500


class CommandRecord(NamedTuple):
    command: Command
    stamp_ns: int
    previous_values: dict[str, Any] | None = None  # of the parameters that a Configure command changed


class SerializedMessage(NamedTuple):
    topic: str
    type_name: str
    data: bytes  # CDR
    state_key: Hashable = None  # set if it stays in force until a message with the same key replaces it


class Result(NamedTuple):
    update: Update  # without audio
    array_xy: tuple[float, ...] | None  # in the fixed frame, m


Record = AudioBlock | PlaybackBlock | CommandRecord | SerializedMessage | Result


class Recording(NamedTuple):
    node_name: str  # fully qualified
    configuration: Configuration  # at the end
    records: list[Record]


@dataclass(slots=True)
class _Entry:
    record: Record
    start_ns: int  # on the buffer's clock; a playback block starts after those that were queued before it
    position_ns: int  # the buffer's clock when it was added
    n_bytes: int


class RecordingBuffer:
    """A ring buffer of `duration_s`, with the state that was in force at its start. Muted audio is stored as zeros.

    Its clock counts the audio, and real time while no audio arrives. With a `duration_s` of 0 it stores only that
    state, so that recording can start at any time; commands and microphone blocks must be added then too.
    """

    def __init__(self, duration_s: float, max_bytes: int = MAX_BYTES):
        self.duration_s, self._max_bytes = duration_s, max_bytes
        self._entries: deque[_Entry] = deque()
        self._state: dict[Hashable, Record] = {}  # from before the window, oldest first
        # Entries from before the window that still affect it, as a heap of (expiry position, sequence number, entry).
        self._preroll: list[tuple[int, int, _Entry]] = []
        self._sequence_numbers = itertools.count()
        self._n_bytes = self._position_ns = self._playback_end_ns = 0
        self._last_tick = -1, 0.0  # the position and the real time at the last `advance_idle_time`
        self._is_truncated = False  # the stream began before the window
        self._is_muted = False  # at `_audio_end_ns`
        self._pending_mutes: list[tuple[int, bool]] = []  # (stamp, is_muted), sorted
        self._audio_end_ns: float = -math.inf  # the stamp of the last block's end

    def set_duration(self, duration_s: float) -> None:
        self.duration_s = duration_s
        self._evict_entries()

    def add_audio(self, block: AudioBlock) -> None:
        """Add a stamped microphone block, after the commands that apply to it."""
        if self._pending_mutes or self._is_muted:
            block = self._apply_mutes(block)
        self._audio_end_ns = (block.stamp_ns or 0) + block.duration_ns
        if self.duration_s:
            self._append_entry(block, block.samples.nbytes)
            self._position_ns += block.duration_ns
            self._evict_entries()
        else:
            self._is_truncated = True

    def add_playback(self, block: AudioBlock) -> None:
        start_ns = max(self._position_ns, self._playback_end_ns)
        self._playback_end_ns = start_ns + block.duration_ns
        self._append_entry(PlaybackBlock(block), block.samples.nbytes, start_ns)
        self._evict_entries()

    def add_command(self, record: CommandRecord) -> None:
        if isinstance(record.command, Mute):
            insort(self._pending_mutes, (record.stamp_ns, record.command.is_muted), key=itemgetter(0))
            if record.command.is_muted:
                self._zero_stored_audio(record.stamp_ns)
        self._append_entry(record, 0)
        self._evict_entries()

    def add_message(self, message: SerializedMessage) -> None:
        self._append_entry(message, len(message.data))
        self._evict_entries()

    def add_result(self, result: Result) -> None:
        self._append_entry(result, 0)

    def advance_idle_time(self, now_s: float) -> None:
        """Age the entries if no audio was added since the last call. Call it regularly, with a monotonic `now_s`."""
        position_ns, last_s = self._last_tick
        if position_ns == self._position_ns:
            self._position_ns += round((now_s - last_s) * 1e9)
            self._evict_entries()
        self._last_tick = self._position_ns, now_s

    def get_records(self) -> list[Record]:
        """Return the state in force and then the window, whose audio starts on an update boundary; [] without audio."""
        first = next((entry for entry in self._entries if isinstance(entry.record, AudioBlock)), None)
        if first is None:
            return []
        records, skipped_ns = [entry.record for entry in self._entries], 0
        if self._is_truncated:
            records, skipped_ns = _align_to_update(records)
        preroll = [entry for _, _, entry in sorted(self._preroll, key=itemgetter(1))]
        return [*self._state.values(), *_trim_playback(preroll, first.position_ns + skipped_ns), *records]

    def _append_entry(self, record: Record, n_bytes: int, start_ns: int = 0) -> None:
        self._entries.append(_Entry(record, start_ns, self._position_ns, n_bytes + ENTRY_OVERHEAD_BYTES))
        self._n_bytes += n_bytes + ENTRY_OVERHEAD_BYTES

    def _evict_entries(self) -> None:
        start_ns = self._position_ns - self.duration_s * 1e9 if self.duration_s else math.inf
        while self._entries or self._preroll:
            is_overfull = self._n_bytes > self._max_bytes
            if self._preroll and (is_overfull or self._preroll[0][0] <= start_ns):
                self._n_bytes -= heapq.heappop(self._preroll)[2].n_bytes
            elif self._entries and (is_overfull or self._entries[0].position_ns < start_ns):
                self._retire_entry(self._entries.popleft())
            else:
                return

    def _retire_entry(self, entry: _Entry) -> None:
        """Move an entry that has left the window to the preroll or the state, or drop it."""
        match record := entry.record:
            case PlaybackBlock(block):  # it may still be playing
                heapq.heappush(self._preroll, (entry.start_ns + block.duration_ns, next(self._sequence_numbers), entry))
                return
            case SerializedMessage(state_key=None):  # a slow transform is valid for this long
                heapq.heappush(self._preroll, (entry.position_ns + STALE_NS, next(self._sequence_numbers), entry))
                return
            case SerializedMessage(state_key=key):
                self._set_state(key, record)
            case CommandRecord(command=Reset()):
                for command_class in (Pin, Listen, People):
                    self._state.pop(command_class.__name__, None)
            case CommandRecord(command=command, previous_values=None):
                self._set_state(type(command).__name__, record)
            case AudioBlock():
                self._is_truncated = True
        self._n_bytes -= entry.n_bytes

    def _set_state(self, key: Hashable, record: Record) -> None:
        self._state.pop(key, None)
        self._state[key] = record
        if len(self._state) > MAX_FRAME_COUNT:
            del self._state[next(key for key, old in self._state.items() if isinstance(old, SerializedMessage))]

    def _apply_mutes(self, block: AudioBlock) -> AudioBlock:
        """Consume the mute commands up to the end of `block`, and return it with zeros where it is muted."""
        start_ns, mutes = block.stamp_ns or 0, self._pending_mutes
        if start_ns < self._audio_end_ns - RESTART_NS:  # as in Pipeline.push: the audio would not reach these commands
            mutes[:] = sorted(
                ((-1 if stamp_ns >= self._audio_end_ns else stamp_ns, is_muted) for stamp_ns, is_muted in mutes),
                key=itemgetter(0),
            )
        from_ns = start_ns
        while mutes and mutes[0][0] < start_ns + block.duration_ns:
            stamp_ns, is_muted = mutes.pop(0)
            if self._is_muted:
                block = self._zero_interval(block, from_ns, stamp_ns)
            from_ns, self._is_muted = stamp_ns, is_muted
        return self._zero_interval(block, from_ns, start_ns + block.duration_ns) if self._is_muted else block

    def _zero_stored_audio(self, from_ns: int) -> None:
        """Zero the latest stream from the capture time `from_ns`, for a mute that arrives after its audio."""
        next_start_ns = math.inf
        for entry in reversed(self._entries):
            if isinstance(block := entry.record, AudioBlock):
                end_ns = (block.stamp_ns or 0) + block.duration_ns
                if not from_ns < end_ns < next_start_ns + RESTART_NS:
                    return
                entry.record, next_start_ns = self._zero_interval(block, from_ns, end_ns), block.stamp_ns or 0

    def _zero_interval(self, block: AudioBlock, from_ns: int, to_ns: int) -> AudioBlock:
        """Return a copy of `block` with zeros between two capture times. The pipeline shares the original."""
        start, end = (
            rounding(max(stamp_ns - (block.stamp_ns or 0), 0) * block.sample_rate / 1e9)
            for rounding, stamp_ns in ((math.floor, from_ns), (math.ceil, to_ns))
        )
        if not self.duration_s or start >= end:
            return block
        samples = block.samples.copy()
        samples[start:end] = 0
        return replace(block, samples=samples)


def _align_to_update(records: list[Record]) -> tuple[list[Record], int]:
    """Drop the audio before the first update boundary, and the results up to it. Also return that duration in ns."""
    first = next(record for record in records if isinstance(record, AudioBlock))
    start_ns, rate = first.stamp_ns or 0, first.sample_rate
    stamps_ns = (record.update.stamp_ns for record in records if isinstance(record, Result))
    boundary_ns = next((stamp_ns for stamp_ns in stamps_ns if stamp_ns > start_ns), start_ns)
    n_skipped = n_remaining = round((boundary_ns - start_ns) % UPDATE_NS * rate / 1e9) % round(UPDATE_S * rate)
    skipped_ns = n_skipped * 1_000_000_000 // rate
    aligned: list[Record] = []
    has_result = False
    for record in records:
        if isinstance(record, AudioBlock) and n_remaining:
            record, n_remaining = _drop_samples(record, n_remaining), max(n_remaining - len(record.samples), 0)
            if not len(record.samples):
                continue
        elif isinstance(record, Result) and not has_result:
            has_result = record.update.stamp_ns > start_ns + skipped_ns + JITTER_NS
            if not has_result:
                continue
        aligned.append(record)
    return aligned, skipped_ns


def _trim_playback(entries: list[_Entry], start_ns: int) -> Iterator[Record]:
    """Yield the records of `entries`, without the playback that sounded before the buffer position `start_ns`."""
    for entry in entries:
        if not isinstance(entry.record, PlaybackBlock):
            yield entry.record
            continue
        block = entry.record.block
        n_played = max(start_ns - entry.start_ns, 0) * block.sample_rate // 1_000_000_000
        if block.stamp_ns is not None:  # its stamp aligns it
            yield entry.record
        elif n_played < len(block.samples):
            yield PlaybackBlock(_drop_samples(block, n_played))


def _drop_samples(block: AudioBlock, count: int) -> AudioBlock:
    """Return `block` without its first `count` samples."""
    offset_ns = count * 1_000_000_000 // block.sample_rate
    stamp_ns = None if block.stamp_ns is None else block.stamp_ns + offset_ns
    return AudioBlock(block.samples[count:], block.sample_rate, stamp_ns)
