"""Capture a device's audio as stamped blocks, and reopen the device after any failure."""

import threading
import time
from collections import deque
from collections.abc import Callable

import numpy as np

from doa_ros.audio.device.choice import DeviceSelection, get_stable_name, select_device
from doa_ros.audio.device.clock import DeviceClock
from doa_ros.audio.device.portaudio import DeviceLost, PortAudio
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock

RETRY_INTERVAL_S = 0.5
MAX_QUEUED_BLOCKS = 256  # about 4 s


class DeviceCapture:
    """Captures in a background thread from construction until `close`. Errors are reported in `problem`, not raised.

    `clock` returns the current time in ns on the clock of the stamps. `on_block` is called from the capture thread
    after each new block. With more than `max_queued_blocks` unread blocks, the oldest is dropped.
    """

    def __init__(
        self,
        configuration: Configuration,
        clock: Callable[[], int] = time.time_ns,
        on_block: Callable[[], object] = lambda: None,
        max_queued_blocks: int = MAX_QUEUED_BLOCKS,
    ):
        self.problem = ""  # the current error message; empty while audio arrives, and until the first attempt ends
        self.device_name = ""
        self.preset = ""  # the detected array's preset if `configuration` has no geometry; set before the first block
        self.overflows = 0  # the number of buffer overflows, each of which lost audio
        self.interruptions = 0  # the number of disconnections and stalls
        self._configuration, self._clock, self._on_block = configuration, clock, on_block
        self._blocks: deque[tuple[AudioBlock, float]] = deque(maxlen=max_queued_blocks)
        self._closed = threading.Event()
        self._portaudio = PortAudio()
        self._restart_lock = threading.Lock()
        self._thread = threading.Thread(target=self._run_capture_loop, name="capture", daemon=True)
        self._thread.start()

    @property
    def stable_name(self) -> str:
        """A value for the `device` parameter that still selects this device after it is reconnected."""
        return self._configuration.device

    def read(self) -> list[AudioBlock]:
        """Return the blocks captured since the last call, with all channels of the stream. Does not block."""
        return [block for block, _ in self.read_timed()]

    def read_timed(self) -> list[tuple[AudioBlock, float]]:
        """Like `read`, but return (block, time.monotonic() at which it was queued)."""
        return [self._blocks.popleft() for _ in range(len(self._blocks))]

    def close(self) -> None:
        with self._restart_lock:
            self._closed.set()
            self._portaudio.kill_worker()
        self._thread.join()
        self._portaudio.close()

    def _run_capture_loop(self) -> None:
        while not self._closed.is_set():
            try:
                selection = self._select_device()
                self._read_stream(
                    selection.n_channels,
                    self._portaudio.open_stream(selection.device, selection.n_channels, selection.rates),
                )
            except DeviceLost as error:
                self._restart_portaudio(str(error))
            except InputError as error:
                self.problem = str(error)
            self._closed.wait(RETRY_INTERVAL_S)

    def _select_device(self) -> DeviceSelection:
        devices = self._portaudio.list_devices()
        selection = select_device(devices, self._configuration)
        self.device_name, self.preset = selection.device.name, selection.preset
        # Pin the selection to this device, even if another is connected or takes its index.
        self._configuration = self._configuration.with_values({"device": get_stable_name(selection.device, devices)})
        return selection

    def _read_stream(self, n_channels: int, sample_rate: int) -> None:
        device_clock = DeviceClock(sample_rate)
        while True:
            chunk = self._portaudio.read()
            age_ns = time.monotonic_ns() - chunk.arrival_ns
            samples = np.frombuffer(chunk.data, np.float32).reshape(-1, n_channels)
            stamp_ns = device_clock.get_stamp_ns(len(samples), self._clock() - age_ns, chunk.overflowed)
            if stamp_ns is not None:
                self.problem = ""
                self.overflows += chunk.overflowed or len(self._blocks) == self._blocks.maxlen
                self._blocks.append((AudioBlock(samples, sample_rate, stamp_ns), time.monotonic()))
                self._on_block()

    def _restart_portaudio(self, problem: str) -> None:
        with self._restart_lock:
            if not self._closed.is_set():
                self.interruptions += not self.problem
                self.problem = problem
                self._portaudio.close()
                self._portaudio = PortAudio()
