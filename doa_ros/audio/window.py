"""The interval of a recording that `--start` and `--end` select."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock

T = TypeVar("T")


@dataclass(frozen=True)
class TimeWindow:
    """An interval in seconds from the first sample."""

    start_s: float = 0.0
    end_s: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < self.end_s:
            raise InputError(
                f"--start is {self.start_s:g} and --end is {self.end_s:g}: they must satisfy 0 <= start < end"
            )

    def check_duration(self, duration_s: float) -> None:
        """Raise InputError if a recording of `duration_s` ends before the window starts."""
        if self.start_s and duration_s <= self.start_s:
            raise InputError(f"--start is {self.start_s:g}, but the audio ends at {duration_s:.1f} s")

    def truncate_events(self, events: Iterable[T]) -> Iterator[T | AudioBlock]:
        """Yield `events` until their AudioBlocks have a total duration of `end_s`."""
        elapsed_s = 0.0
        for event in events:
            if isinstance(event, AudioBlock):
                if (n_remaining := (self.end_s - elapsed_s) * event.sample_rate) <= len(event.samples):
                    yield replace(event, samples=event.samples[: round(n_remaining)])
                    return
                elapsed_s += len(event.samples) / event.sample_rate
            yield event

    def crop_blocks(self, blocks: Iterable[AudioBlock]) -> Iterator[AudioBlock]:
        """Yield the samples of `blocks` inside the window. An unstamped input is taken to start at the stamp 0."""
        remaining_blocks, elapsed_s = self.truncate_events(blocks), 0.0
        for block in remaining_blocks if self.start_s else ():
            if (offset := round((self.start_s - elapsed_s) * block.sample_rate)) < len(block.samples):
                stamp_ns = round(elapsed_s * 1e9) if block.stamp_ns is None else block.stamp_ns
                yield AudioBlock(
                    block.samples[offset:], block.sample_rate, stamp_ns + offset * 10**9 // block.sample_rate
                )
                break
            elapsed_s += len(block.samples) / block.sample_rate
        else:
            self.check_duration(min(elapsed_s, self.start_s))
        yield from remaining_blocks


WHOLE_INPUT = TimeWindow()
