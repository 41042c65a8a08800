"""The localizer's commands: `~/mute`, `~/focus/pin`, `~/listen`, `~/people` and `~/reset`."""

import time
from heapq import merge
from operator import itemgetter

from std_msgs.msg import UInt32
from std_srvs.srv import Trigger

from doa_ros.audio.command_scheduler import CommandScheduler
from doa_ros.core.stream.commands import Command, Mute, Pin, Reset
from doa_ros.ros.inputs.live_audio import Arrivals
from doa_ros.ros.inputs.mute_input import MuteInput
from doa_ros.ros.inputs.polling import PolledSubscription
from doa_ros.ros.inputs.replay_commands import ReplayCommands
from doa_ros.ros.inputs.steering import SteeringInput
from doa_ros.ros.node import ConfiguredNode
from doa_ros.ros.outputs.diagnostics import Diagnostics


class Controls:
    """Turns messages and service calls into commands for `Pipeline.submit`."""

    def __init__(self, node: ConfiguredNode, diagnostics: Diagnostics):
        self._node, self._scheduler = node, CommandScheduler()
        self.mute = MuteInput(node, diagnostics)
        self._pin = PolledSubscription(node.add_subscription(UInt32, "~/focus/pin", None))
        self._steering = SteeringInput(node, diagnostics)
        self._resets: list[tuple[Command, float]] = []  # each with its time on time.monotonic()
        self._replay = ReplayCommands(node, diagnostics)
        node.create_service(Trigger, "~/reset", self._handle_reset)

    def collect_commands(self, arrivals: Arrivals) -> list[tuple[Command, int]]:
        """Return the commands to submit, with their stamps. Call it after collecting `arrivals`, the new audio."""
        mutes = [(Mute(is_muted), changed_at) for is_muted, changed_at in self.mute.pop_changes()]
        pins = [(Pin(message.data), arrival) for message, arrival in self._pin.take_messages()]
        resets, self._resets = self._resets, []
        steering = self._steering.collect_commands(arrivals[-1][0].stamp_ns or 0) if arrivals else []
        offset_ns = self._node.now_ns() - time.monotonic_ns()
        for command, received_at in merge(resets, pins, mutes, steering, key=itemgetter(1)):
            self._scheduler.add_command(command, offset_ns + round(received_at * 1e9))
        return self._replay.collect_commands() + [
            entry
            for block, arrival in arrivals
            for entry in self._scheduler.pop_commands(block, offset_ns + round(arrival * 1e9))
        ]

    def _handle_reset(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._resets.append((Reset(), time.monotonic()))
        response.success, response.message = True, "all tracks are forgotten"
        return response
