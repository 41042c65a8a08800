"""The capture time of every sample of a stream."""

from collections import deque

from doa_ros.core.stream.block import RATE, AudioBlock

JITTER_NS = 10_000_000  # stamps that disagree with the sample count by less are neither gap nor overlap
RESTART_NS = 500_000_000  # a longer step back is a new stream, such as a looping bag
HISTORY_S = 10  # of past stamps, to stamp voices that are published with a delay


class Timeline:
    """Maps sample indices to capture times, each from its own block's stamp, so that gaps cause no offset."""

    def __init__(self) -> None:
        self._end_ns = 0.0  # of the audio received, on a scale without gaps
        self._anchors: deque[tuple[int, int]] = deque()  # (time on that scale, offset to capture time)

    def jump_ns(self, block: AudioBlock) -> int:
        """Return the block's stamp minus the time that the sample count predicts; 0 if within JITTER_NS."""
        if block.stamp_ns is None or not self._anchors:
            return 0
        jump = block.stamp_ns - round(self._end_ns) - self._anchors[-1][1]
        return jump if abs(jump) > JITTER_NS else 0

    def add_block(self, block: AudioBlock) -> None:
        start = round(self._end_ns)
        if block.stamp_ns is not None:
            self._anchors.append((start, block.stamp_ns - start))
            while len(self._anchors) > 1 and self._anchors[1][0] < start - HISTORY_S * 1e9:
                self._anchors.popleft()
        self._end_ns += len(block.samples) * 1e9 / block.sample_rate

    def restart_at(self, sample: int) -> None:
        """Discard all stamps, and start the next block at the 16 kHz index `sample`."""
        self._end_ns = sample * 1e9 / RATE
        self._anchors.clear()

    def stamp_ns(self, sample: int) -> int:
        """Return the capture time of the 16 kHz index `sample`, counted from the start of the input."""
        time = sample * (1_000_000_000 // RATE)
        offset = 0
        for start, offset in reversed(self._anchors):  # noqa: B007
            if start <= time:
                break
        return time + offset
