"""A real PortAudio input with no hardware: the monitor of a PulseAudio null sink, on a private server."""

import shutil
import signal
import subprocess
import time

import numpy as np
from needs import require_dependency

CHANNEL_POSITIONS = [
    "front-left",
    "front-right",
    "rear-left",
    "rear-right",
    "front-center",
    "lfe",
    "side-left",
    "side-right",
]


class VirtualMicrophone:
    """A context manager. Processes that the test starts see the device `name` between `plug_in` and `unplug`."""

    def __init__(self, directory, monkeypatch, name="virtual array", n_channels=6, rate=16000):
        require_dependency(shutil.which("pulseaudio"), "pulseaudio, pulseaudio-utils and libasound2-plugins")
        self._socket = directory / "socket"
        self._format = ["format=s16le", f"rate={rate}", f"channels={n_channels}"]
        self._positions = ",".join(CHANNEL_POSITIONS[:n_channels])
        self._server, self._players = None, []
        alsa = directory / "alsa.conf"
        alsa.write_text(f'pcm."{name}" {{ type pulse server "unix:{self._socket}" device "mic.monitor" }}\n')
        environment = {
            "HOME": str(directory),
            "XDG_RUNTIME_DIR": str(directory),
            "PULSE_SERVER": f"unix:{self._socket}",
            "ALSA_CONFIG_PATH": f"/usr/share/alsa/alsa.conf:{alsa}",
        }
        for variable, value in environment.items():
            monkeypatch.setenv(variable, value)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug_device()

    def plug_in(self):
        sink = f"module-null-sink sink_name=mic {' '.join(self._format)} channel_map={self._positions} norewinds=1"
        self._server = self._start_process(
            ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes"],
            ["-L", sink, "-L", f"module-native-protocol-unix socket={self._socket}"],
        )
        wait_until(lambda: self._start_process(["pactl", "info"]).wait() == 0)

    def add_default_sink(self, name):
        """Add a second sink of the same format."""
        options = [f"sink_name={name}", *self._format, f"channel_map={self._positions}", "norewinds=1"]
        subprocess.run(["pactl", "load-module", "module-null-sink", *options], check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["pactl", "set-default-sink", name], check=True)

    def play_audio(self, samples, sink="mic"):
        """Start to play (n_samples, n_channels) floats, and return the process that does."""
        path = self._socket.with_name(f"clip{len(self._players)}.raw")
        path.write_bytes(np.round(samples * 32768).clip(-32768, 32767).astype("<i2").tobytes())
        options = [f"--{option}" for option in self._format] + [f"--channel-map={self._positions}"]
        self._players.append(self._start_process(["pacat", "--raw", "-d", sink, str(path)], options))
        return self._players[-1]

    def count_capture_streams(self):
        """Return how many clients are recording from the server."""
        return len(subprocess.check_output(["pactl", "list", "short", "source-outputs"]).splitlines())

    def stall_server(self):
        self._server.send_signal(signal.SIGSTOP)

    def resume_server(self):
        self._server.send_signal(signal.SIGCONT)

    def unplug_device(self):
        for process in filter(None, [self._server, *self._players]):
            process.kill()
            process.wait()

    def _start_process(self, command, options=()):
        return subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command, *options],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def wait_until(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result
