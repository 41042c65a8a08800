"""The `capture` node: publishes all channels of a device on `audio`, for recording bags or off-board processing."""

import sys

from doa_ros.audio.device.capture import DeviceCapture
from doa_ros.ros.managed_node import ManagedNode
from doa_ros.ros.node import run_node
from doa_ros.ros.outputs.audio_publisher import AudioPublisher
from doa_ros.ros.outputs.diagnostics import EVENT_S, Diagnostics


class Capture(ManagedNode):
    def __init__(self) -> None:
        super().__init__("capture", uses=("device", "array.", "input.sample_rate", "output.audio_type"))
        self._audio = AudioPublisher(self, "audio", self.configuration.output.audio_type)
        self._diagnostics = Diagnostics(self, self._get_diagnostics)
        self._reported_overflows, self._is_format_logged = 0, False
        self._block_guard = self.create_guard_condition(self._publish_blocks)
        self._device: DeviceCapture | None = None  # while active

    def start_processing(self) -> None:
        self._reported_overflows, self._is_format_logged = 0, False
        self._device = DeviceCapture(self.configuration, self.now_ns, self._block_guard.trigger)

    def stop_processing(self) -> None:
        self.close()
        self._diagnostics.clear_problems()

    def close(self) -> None:
        if self._device:
            self._device.close()
            self._device = None

    def _publish_blocks(self) -> None:
        if self._device is None:
            return
        for block in self._device.read():
            if not self._is_format_logged:
                self._is_format_logged = True
                stream = f"{block.samples.shape[1]} channels at {block.sample_rate} Hz"
                self.get_logger().info(f"capturing {stream} from '{self._device.device_name}'")
            if self._audio.has_subscribers:
                self._audio.publish(block, self.configuration.array.frame_id)

    def _get_diagnostics(self) -> dict[str, object]:
        if (device := self._device) is None:
            return {}
        self._is_format_logged &= not device.problem
        self._diagnostics.set_error("device", device.problem)
        if device.overflows > self._reported_overflows:
            self._reported_overflows = device.overflows
            self._diagnostics.report_warning("overflow", "audio was lost in an overflow: reduce the CPU load", EVENT_S)
        return {"device": device.device_name, "overflows": device.overflows, "interruptions": device.interruptions}


def main() -> int:
    return run_node(Capture)


if __name__ == "__main__":
    sys.exit(main())
