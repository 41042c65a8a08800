"""Input faults, as the node and every command report them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.preprocessing.channel_faults import DEAD, NOISY
from doa_ros.core.preprocessing.clock_drift import CLOCKS
from doa_ros.core.preprocessing.duplicates import DUPLICATE
from doa_ros.core.preprocessing.equalizer import GainEqualizer
from doa_ros.core.preprocessing.wraparound import WraparoundRepairer
from doa_ros.core.stream.block import AudioBlock, zero_nonfinite_samples
from doa_ros.core.stream.timeline import RESTART_NS, Timeline

FULL_SCALE = 0.999
MAX_CLIPPED_FRACTION = 0.001  # of one channel's samples in a block
INITIAL_SILENCE_TIMEOUT_S, SILENCE_TIMEOUT_S = 1.0, 10.0  # of digital silence, before and after the first signal
GAIN_FAULT_DB = 6.0  # real capsules differ by up to 3 dB

# Message templates of the faults that are counted as events, by kind.
EVENTS = {
    "gaps": "the audio has gaps ({count}): unless it was shed, check its source and the network, or send it reliably",
    "overlaps": "the audio's stamps overlap ({count}): check that only one node publishes it",
    "restarts": "the audio's stamps jumped back {count} time(s), which makes a tracker start afresh",
    "rate_changes": "the sample rate changed {count} time(s), to {rate} Hz, which makes a tracker start afresh",
    "dropped_blocks": "{damaged_s:.2f} s of audio with NaN or infinity were replaced by silence: check its source",
    "clipped": "channel(s) {clipped} clipped at full scale: lower the capture gain",
    "wrapped": "samples of channel(s) {wrapped} overflow and wrap round, and are unwrapped: lower the capture gain",
}


class Fault(NamedTuple):
    """One input fault. Commands report all at exit; the node while `is_standing`, or briefly when `n_events` rises."""

    kind: str  # one word, for programs; each is in a list at most once
    text: str  # one line that names the cause and the fix
    n_events: int = 0  # how often it has happened; 0 for a state
    is_standing: bool = False  # the fault is currently active
    is_error: bool = False  # no direction can be given
    channels: tuple[int, ...] = ()  # of the stream

    def __str__(self) -> str:
        return self.text


class InputMonitor:
    """Validates and repairs every block of one input, and counts its faults."""

    def __init__(self, array: MicArray):
        self._channels = array.mic_channels
        self._timeline, self._rate = Timeline(), 0
        self.counts = dict.fromkeys(EVENTS, 0)
        self.lowest_rate = 0  # Hz; 0 until there is audio
        self._damaged_s = 0.0
        self._clipped: set[int] = set()
        self.wrapped_channels: set[int] = set()
        self._repairer = WraparoundRepairer()

    def validate_block(self, block: AudioBlock, samples: np.ndarray) -> np.ndarray:
        """Record the faults of `block`, and return its microphones' `samples` (n_samples, n_mics) repaired."""
        if not len(samples):
            return samples
        self._check_time(block)
        if (peak := float(np.abs(samples).max())) < FULL_SCALE:
            return self._unwrap_samples(samples, block.sample_rate, peak)
        finite_samples = zero_nonfinite_samples(samples)
        if finite_samples is not samples:
            self.counts["dropped_blocks"] += 1
            self._damaged_s += np.count_nonzero((finite_samples != samples).any(1)) / block.sample_rate
        # Floating-point audio may exceed full scale without clipping, so only repeated values count.
        is_flat = (np.abs(finite_samples[1:]) >= FULL_SCALE) & (finite_samples[1:] == finite_samples[:-1])
        fractions = is_flat.sum(0) / len(finite_samples)
        is_clipped = (fractions > MAX_CLIPPED_FRACTION) & (fractions < 0.9)  # a constant channel is dead instead
        if clipped := np.flatnonzero(is_clipped).tolist():
            self.counts["clipped"] += 1
            self._clipped.update(self._channels[mic] for mic in clipped)
        return self._unwrap_samples(finite_samples, block.sample_rate)

    def _unwrap_samples(self, samples: np.ndarray, sample_rate: int, peak: float | None = None) -> np.ndarray:
        repaired = self._repairer.repair_block(samples, sample_rate, peak)
        if repaired is not samples:
            self.counts["wrapped"] += 1
            self.wrapped_channels.update(self._channels[mic] for mic in self._repairer.repaired_columns)
        return repaired

    def get_faults(self, equalizer: GainEqualizer) -> list[Fault]:
        """Return all faults so far, errors first."""
        return [
            *self._get_localization_faults(equalizer),
            *self._get_channel_faults(equalizer),
            *self._get_level_faults(equalizer),
            *self.get_event_faults(),
        ]

    def get_event_faults(self) -> list[Fault]:
        """Return the faults of the kinds in EVENTS, which exclude the microphones' state."""
        format_values = {
            "rate": self._rate,
            "damaged_s": self._damaged_s,
            "clipped": format_list(sorted(self._clipped)),
        }
        format_values["wrapped"] = format_list(sorted(self.wrapped_channels))
        return [Fault(kind, EVENTS[kind].format(count=n, **format_values), n) for kind, n in self.counts.items() if n]

    def _check_time(self, block: AudioBlock) -> None:
        jump_ns = self._timeline.jump_ns(block)
        self._timeline.add_block(block)
        if block.sample_rate != self._rate:
            self.counts["rate_changes"] += self._rate > 0
            self._rate = block.sample_rate
            self.lowest_rate = min(self.lowest_rate or self._rate, self._rate)
        elif jump_ns:
            self.counts["gaps" if jump_ns > 0 else "overlaps" if jump_ns >= -RESTART_NS else "restarts"] += 1

    def _get_localization_faults(self, equalizer: GainEqualizer) -> Iterator[Fault]:
        if equalizer.drift_s:
            is_faulty = equalizer.clock_drift.is_faulty
            text = f"for {equalizer.drift_s:.1f} s the microphones' sample clocks differed, so no direction was given"
            yield Fault(CLOCKS, equalizer.clock_drift.describe_fault() if is_faulty else text, 0, is_faulty, is_faulty)
            if is_faulty:
                return
        if not equalizer.can_locate:
            excluded = tuple(self._channels[mic] for mic in sorted(equalizer.faults))
            text = (
                f"without the faulty channel(s) {format_list(excluded)}, the microphones that are left cannot tell "
                "two sides apart, so no direction is given: repair them, or describe the rest as an array of their own"
            )
            if copies := [self._channels[mic] for mic, kind in sorted(equalizer.faults.items()) if kind == DUPLICATE]:
                text = (
                    f"channels {format_list(copies)} are copies of one another, so no direction is given: capture "
                    "the raw microphones, not a processed or upmixed channel, and run doa check-array"
                )
            yield Fault("ambiguous", text, is_standing=True, is_error=True, channels=excluded)
        elif equalizer.lost_s:
            yield Fault("ambiguous", f"for {equalizer.lost_s:.1f} s too few microphones worked to give a direction")

    def _get_channel_faults(self, equalizer: GainEqualizer) -> Iterator[Fault]:
        for kind in (DEAD, NOISY, DUPLICATE):
            current_channels = tuple(
                self._channels[mic] for mic, fault in sorted(equalizer.faults.items()) if fault == kind
            )
            earlier = {
                self._channels[mic]: seconds
                for (mic, fault), seconds in sorted(equalizer.left_out_s.items())
                if fault == kind and mic not in equalizer.faults
            }
            parts = [f"{kind} channel(s) {format_list(current_channels)} are left out"] if current_channels else []
            parts += [f"channel {channel} was {kind} for {seconds:.1f} s" for channel, seconds in earlier.items()]
            if parts:
                text = f"{', and '.join(parts)}: check the microphones"
                yield Fault(kind, text, is_standing=bool(current_channels), channels=(*current_channels, *earlier))

    def _get_level_faults(self, equalizer: GainEqualizer) -> Iterator[Fault]:
        if equalizer.silent_s >= (SILENCE_TIMEOUT_S if equalizer.signal_s else INITIAL_SILENCE_TIMEOUT_S):
            yield Fault(
                "silent", "every microphone gives digital silence: check the mixer and its mute", is_standing=True
            )
        unequal = {c: db for c, db in zip(self._channels, equalizer.gains_db, strict=True) if abs(db) > GAIN_FAULT_DB}
        if unequal:
            amounts = format_list(f"channel {channel} by {db:+.0f} dB" for channel, db in unequal.items())
            text = f"unequal gains are being corrected ({amounts}): check the mixer and the microphones' ports"
            yield Fault("gain", text, is_standing=True, channels=tuple(unequal))


def format_list(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
