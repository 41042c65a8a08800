"""The commands of a replayed recording, which arrive on `~/replay/commands` with their capture times."""

from std_msgs.msg import String

from doa_ros.core.errors import InputError
from doa_ros.core.stream.commands import Command
from doa_ros.messages.commands import REPLAY_COMMANDS_TOPIC, decode_command
from doa_ros.ros.inputs.polling import take_queued_messages
from doa_ros.ros.node import ConfiguredNode
from doa_ros.ros.outputs.diagnostics import EVENT_S, Diagnostics

TOPIC = f"~/{REPLAY_COMMANDS_TOPIC}"
QUEUE_DEPTH = 10_000  # a fast replay sends several commands per audio block


def is_replay(node: ConfiguredNode) -> bool:
    """Return whether `node` has the parameters that replay.launch.py gives the localizer."""
    return node.configuration.input.reliable and bool(node.get_parameter("use_sim_time").value)


class ReplayCommands:
    """Subscribes only in a replay, so that a player cannot unmute a live robot."""

    def __init__(self, node: ConfiguredNode, diagnostics: Diagnostics):
        self._diagnostics = diagnostics
        self._subscription = node.add_subscription(String, TOPIC, None, QUEUE_DEPTH) if is_replay(node) else None

    def collect_commands(self) -> list[tuple[Command, int]]:
        """Return the commands received since the last call, each with its capture time in ns."""
        commands = []
        for message in take_queued_messages(self._subscription) if self._subscription else ():
            try:
                commands.append(decode_command(message.data))
            except InputError as error:
                self._diagnostics.report_warning("replay", f"{TOPIC}: {error}", EVENT_S)
        return commands
