"""The recipe in docs/echo.md that gives a sink's monitor a device name."""

import contextlib
import re
import subprocess

import numpy as np
from needs import CHECKOUT
from virtual_microphone import VirtualMicrophone, wait_until

from doa_ros.audio.device.capture import DeviceCapture
from doa_ros.configuration.loader import load_configuration


def test_recipe_creates_a_device_that_captures_the_sink_monitor(tmp_path, monkeypatch):
    (recipe,) = re.findall(r"```bash\n(sink=.*?)```", (CHECKOUT / "docs" / "echo.md").read_text(), re.DOTALL)
    with VirtualMicrophone(tmp_path, monkeypatch, n_channels=2) as server:  # sets HOME to tmp_path
        server.plug_in()
        subprocess.run(["bash", "-ec", recipe], check=True)
        assert '"mic.monitor"' in (tmp_path / ".asoundrc").read_text()
        configuration = load_configuration(values={"device": "robot_voice", "array.stream_channels": 1})
        with contextlib.closing(DeviceCapture(configuration)) as capture:
            wait_until(capture.read)
            server.play_audio(np.full((16000, 2), 0.25))
            wait_until(lambda: any(np.allclose(block.samples, 0.25, atol=0.01) for block in capture.read()))
