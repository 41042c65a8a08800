"""The heartbeat that Nav2's lifecycle manager expects from each node that it activates."""

import uuid
from contextlib import suppress

from doa_ros.core.errors import InputError
from doa_ros.ros.message_types import get_message_class
from doa_ros.ros.node import ConfiguredNode

HEARTBEAT_PERIOD_S = 0.25  # the manager waits half of its bond_timeout for the first one
HEARTBEAT_TIMEOUT_S = 4.0  # the manager's default bond_timeout; informative only


class BondHeartbeat:
    """The sending half of a bond on the topic `bond`, whose id is the node's name.

    Like Nav2's own servers, the node never acts on a broken bond. So it does not subscribe to that topic, on which the
    manager and every server publish at 10 Hz.
    """

    def __init__(self, node: ConfiguredNode):
        status_class = get_message_class("bond/msg/Status")
        self._publisher = node.add_publisher(status_class, "bond", 5)
        self._status = status_class(
            id=node.get_name(),
            instance_id=str(uuid.uuid4()),
            heartbeat_timeout=HEARTBEAT_TIMEOUT_S,
            heartbeat_period=HEARTBEAT_PERIOD_S,
        )
        self._node = node
        self._timer = node.create_steady_timer(HEARTBEAT_PERIOD_S, self._publish_status)
        self._timer.cancel()

    def set_active(self, is_active: bool) -> None:
        """Start the heartbeat, or stop it and break the bond."""
        if is_active != self._status.active:
            self._status.active = is_active
            self._publish_status()
            (self._timer.reset if is_active else self._timer.cancel)()

    def _publish_status(self) -> None:
        self._status.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(self._status)


def create_bond_heartbeat(node: ConfiguredNode) -> BondHeartbeat | None:
    """Return a stopped heartbeat, or None without the package `bond`, on which Nav2 depends."""
    with suppress(InputError):
        return BondHeartbeat(node)
    return None
