"""Replace the muted parts of a recording's audio with zeros."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from doa_ros.audio.events import RecordedEvent, StampedCommand
from doa_ros.core.preprocessing.mute import MuteGate
from doa_ros.core.stream.block import UPDATE_S, AudioBlock, zero_nonfinite_samples
from doa_ros.core.stream.commands import CommandQueue, Mute
from doa_ros.core.stream.timeline import RESTART_NS


def silence_muted_audio(events: Iterable[RecordedEvent], includes_release: bool) -> Iterator[RecordedEvent]:
    """Yield `events`, with zeros for the microphone samples that their Mute commands cover.

    With `includes_release`, the zeros continue while the reverberation decays, as a Pipeline's mute does.
    """
    silencer = _Silencer(includes_release)
    for event in events:
        if isinstance(event, StampedCommand) and isinstance(event.command, Mute):
            silencer.mutes.add_command(event.command, event.stamp_ns)
        yield silencer.process(event) if isinstance(event, AudioBlock) else event


class _Silencer:
    def __init__(self, includes_release: bool):
        self.mutes, self._includes_release = CommandQueue(), includes_release
        self._gate, self._is_closed = MuteGate(), False
        self._release_samples: list[np.ndarray] = []  # since the gate's last update
        self._end_ns = 0

    def process(self, block: AudioBlock) -> AudioBlock:
        start_ns, n_samples = block.stamp_ns or 0, len(block.samples)
        if start_ns < self._end_ns - RESTART_NS:  # the audio would not reach these commands
            self._apply_mutes(self.mutes.pop_from(self._end_ns))
        self._end_ns = start_ns + block.duration_ns
        if not self._is_closed and self.mutes.next_stamp_ns >= self._end_ns:
            return block
        samples, offset = block.samples.copy(), 0
        while offset < n_samples:
            self._apply_mutes(self.mutes.pop_before(start_ns + (offset + 1) * 10**9 // block.sample_rate))
            next_ns = int(min(self.mutes.next_stamp_ns, self._end_ns + 10**9))
            end = min(max((next_ns - start_ns) * block.sample_rate // 10**9, offset + 1), n_samples)
            if self._is_closed and not self._gate.is_muted:
                n_missing = round(UPDATE_S * block.sample_rate) - sum(map(len, self._release_samples))
                end = min(end, offset + max(n_missing, 1))
                samples[offset:end] = 0
                self._advance_release(block.samples[offset:end], is_complete=end - offset >= n_missing)
            elif self._is_closed:
                samples[offset:end] = 0
            offset = end
        return replace(block, samples=samples)

    def _apply_mutes(self, mutes: Iterable[object]) -> None:
        for mute in mutes:
            self._gate.set_muted(mute == Mute(True))
            self._is_closed = self._gate.is_muted or (self._is_closed and self._includes_release)

    def _advance_release(self, samples: np.ndarray, is_complete: bool) -> None:
        """Collect `samples` (n_samples, n_channels), and update the gate if they complete a 32 ms block."""
        self._release_samples.append(np.linalg.norm(zero_nonfinite_samples(samples), axis=1))
        if is_complete:
            self._is_closed = self._gate.update_gate(np.concatenate(self._release_samples))
            self._release_samples.clear()
