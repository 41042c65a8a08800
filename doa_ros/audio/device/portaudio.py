"""The client of the PortAudio worker process (`worker.py`)."""

import contextlib
import multiprocessing
import subprocess
import sys
from typing import Any, NamedTuple

from doa_ros.audio.device import worker
from doa_ros.core.errors import InputError
from doa_ros.optional import get_install_command

STALL_TIMEOUT_S = 1.0  # the maximum time without audio from an open device
RESPONSE_TIMEOUT_S = 15.0  # starting Python and probing every card is slow on a loaded embedded computer


class Device(NamedTuple):
    number: int  # PortAudio's device index
    name: str
    channels: int  # the maximum input channel count; a sound server reports an arbitrary one
    default_rate: int  # Hz

    @property
    def is_hardware(self) -> bool:
        return "(hw:" in self.name


class Chunk(NamedTuple):
    arrival_ns: int  # time.monotonic_ns(), which all processes share
    overflowed: bool  # samples were dropped before this chunk
    data: bytes  # interleaved float32


class DeviceLost(InputError):
    """The worker has exited or timed out. Close this `PortAudio` and create a new one."""


class PortAudio:
    """Runs PortAudio in a child process, which can be killed if a device hangs."""

    def __init__(self) -> None:
        self._connection, child_connection = multiprocessing.Pipe()
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, worker.__file__, str(child_connection.fileno())],
                pass_fds=[child_connection.fileno()],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # ALSA prints warnings about every card that it probes
                start_new_session=True,  # so that Ctrl-C reaches only the parent
            )

    def list_devices(self) -> list[Device]:
        """Scan for input devices, and return them."""
        response = self._send_request(())
        if response == worker.MISSING_SOUNDDEVICE:
            raise InputError(f"{response}: {get_install_command('sounddevice')}")
        if isinstance(response, str):
            raise InputError(response)
        return [Device(*fields) for fields in response]

    def open_stream(self, device: Device, n_channels: int, rates: list[int]) -> int:
        """Start capturing at the first of `rates` (Hz) that the device supports, and return that rate."""
        response = self._send_request((device.number, n_channels, rates))
        if isinstance(response, str):
            raise InputError(
                f"cannot open '{device.name}' with {n_channels} channels at {rates[0]} Hz ({response}): "
                "close other programs that use it, and check input.sample_rate and array.stream_channels"
            )
        return response

    def read(self) -> Chunk:
        """Wait for the next chunk of audio. Raise DeviceLost after `STALL_TIMEOUT_S`."""
        return Chunk(*self._receive_response(STALL_TIMEOUT_S, f"has stalled: no audio for {STALL_TIMEOUT_S:g} s"))

    def kill_worker(self) -> None:
        """Kill the worker, so that a call that is blocked in another thread raises DeviceLost."""
        self._process.kill()

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # a faulty driver can block even a killed process
            self._process.wait(STALL_TIMEOUT_S)
        self._connection.close()

    def _send_request(self, request: tuple[Any, ...]) -> Any:
        with contextlib.suppress(OSError):  # _receive_response reports a closed connection
            self._connection.send(request)
        return self._receive_response(RESPONSE_TIMEOUT_S, "does not answer: check the sound server and the cable")

    def _receive_response(self, timeout_s: float, timeout_message: str) -> Any:
        try:
            if self._connection.poll(timeout_s):
                return self._connection.recv()
        except (EOFError, OSError):
            raise DeviceLost("the capture device has gone: check its cable") from None
        raise DeviceLost(f"the capture device {timeout_message}")


def list_devices() -> list[Device]:
    with contextlib.closing(PortAudio()) as portaudio:
        return portaudio.list_devices()
