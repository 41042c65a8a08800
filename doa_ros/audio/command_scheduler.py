"""Convert the times at which a node received commands to capture times of its audio stream."""

from collections import deque

from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.commands import Command, Mute

# The range of (arrival time - capture time) in which the audio's stamps are taken to be on the node's clock.
MIN_LATENCY_NS, MAX_LATENCY_NS = -100_000_000, 5_000_000_000


class CommandScheduler:
    """Assigns a capture time to each command, when the next audio block arrives.

    The block's latency shows whether it is stamped on the node's clock. If it is, the command keeps its time. If not,
    as for a bag that is played without simulated time, the command gets the corresponding time within that block. The
    order of the commands never changes.
    """

    def __init__(self) -> None:
        self._pending: deque[tuple[Command, int]] = deque()
        self._is_synchronized = False
        self._block_start_ns = 0
        self._last_stamp_ns = 0

    def add_command(self, command: Command, time_ns: int) -> None:
        """Queue `command`, received at `time_ns` on the node's clock. A repeat of the last queued one is dropped."""
        if not self._pending or self._pending[-1][0] != command:
            self._pending.append((command, time_ns))

    def pop_commands(self, block: AudioBlock, arrival_ns: int) -> list[tuple[Command, int]]:
        """Return the commands received before the stamped `block` arrived, each with its capture time in ns."""
        start_ns = block.stamp_ns or 0
        if start_ns < self._block_start_ns:
            self._is_synchronized, self._last_stamp_ns = False, 0
        self._block_start_ns = start_ns
        latency_ns = arrival_ns - start_ns - block.duration_ns
        is_latency_plausible = MIN_LATENCY_NS <= latency_ns <= MAX_LATENCY_NS
        # A long latency after a normal one is a stalled transport, not another clock.
        self._is_synchronized = is_latency_plausible or (self._is_synchronized and latency_ns > 0)
        commands = []
        # A time far ahead of the arrival means that the node's clock has jumped back since the command.
        while self._pending and not arrival_ns < self._pending[0][1] <= arrival_ns + MAX_LATENCY_NS:
            command, time_ns = self._pending.popleft()
            if time_ns > arrival_ns or (command == Mute(True) and not is_latency_plausible):
                stamp_ns = start_ns
            else:
                stamp_ns = time_ns if self._is_synchronized else max(time_ns - latency_ns, start_ns)
            self._last_stamp_ns = max(self._last_stamp_ns, stamp_ns)
            commands.append((command, self._last_stamp_ns))
        return commands
