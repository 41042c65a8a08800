"""The PortAudio worker: a child process that serves requests on the socket whose descriptor is its argument.

PortAudio scans for devices only at initialisation, and can hang indefinitely on a stalled device. Unlike a thread, a
process can be killed.
"""

import contextlib
import os
import queue
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

BLOCK_S = 0.016
BUFFER_S = 0.064  # absorbs scheduling delays; a sound server adds up to half of it as latency
MAX_QUEUED_BLOCKS = 256
IDLE_TIMEOUT_S = 5.0
MISSING_SOUNDDEVICE = "capture needs the package sounddevice"


def list_devices() -> list[tuple[int, str, int, int]] | str:
    """Return (index, name, channel count, default rate) for each input, or an error message if a library is missing."""
    is_running = "sounddevice" in sys.modules
    try:
        import sounddevice
    except ImportError:
        return MISSING_SOUNDDEVICE
    except OSError:
        return "capture needs PortAudio: sudo apt install libportaudio2"
    if is_running:
        sounddevice._terminate()
        sounddevice._initialize()
    return [
        (device_index, device["name"], device["max_input_channels"], round(device["default_samplerate"]))
        for device_index, device in enumerate(sounddevice.query_devices())
        if device["max_input_channels"]
    ]


def stream_audio(parent: Connection, device_index: int, n_channels: int, rates: list[int]) -> None:
    """Open the device and send the rate in use, or an error message. Then send (monotonic ns, overflowed, float32
    bytes) for each block.
    """
    import sounddevice

    blocks: queue.Queue[tuple[int, bool, bytes] | None] = queue.Queue(MAX_QUEUED_BLOCKS)
    has_dropped = False

    def enqueue_block(data: Any, n_samples: int, times: Any, status: Any) -> None:
        nonlocal has_dropped
        try:
            blocks.put_nowait((time.monotonic_ns(), has_dropped or status.input_overflow, bytes(data)))
            has_dropped = False
        except queue.Full:
            has_dropped = True

    for rate in rates:
        try:
            input_stream = sounddevice.RawInputStream(
                rate,
                round(rate * BLOCK_S),
                device_index,
                n_channels,
                "float32",
                BUFFER_S,
                callback=enqueue_block,
                finished_callback=lambda: blocks.put(None),
            )
            input_stream.start()
            break
        except sounddevice.PortAudioError as error:
            cause = str(error.args[0]).rpartition(": ")[2]
    else:
        parent.send(cause)
        return
    parent.send(rate)
    while block := blocks.get(timeout=IDLE_TIMEOUT_S):
        parent.send(block)
    os._exit(0)  # closing the stream of a disconnected device can hang


def main() -> None:
    parent = Connection(int(sys.argv[1]))
    with contextlib.suppress(EOFError, OSError, queue.Empty):
        while True:
            if request := parent.recv():
                stream_audio(parent, *request)
            else:
                parent.send(list_devices())
    os._exit(0)


if __name__ == "__main__":
    main()
