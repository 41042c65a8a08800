"""Take messages without waking the executor, which is costly in rclpy.

`_take_with_info` goes outside rclpy's documented API, which has no counterpart of rclcpp's take().
"""

import time
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.subscription import Subscription


class PolledCallbackGroup(CallbackGroup):
    """Its subscriptions never wake the executor. Read them with `take_queued_messages` or a PolledSubscription."""

    def can_execute(self, entity: Any) -> bool:
        return False

    def beginning_execution(self, entity: Any) -> bool:
        return False

    def ending_execution(self, entity: Any) -> None:
        pass


def take_queued_messages(subscription: Subscription) -> list[Any]:
    """Return the messages queued in the middleware, oldest first."""
    return [message for message, _ in _take_with_info(subscription)]


class PolledSubscription:
    """A subscription that a timer polls, in place of a callback. It returns each message with its arrival time."""

    def __init__(self, subscription: Subscription):
        self.subscription = subscription
        self._taken_at = time.monotonic()

    def take_messages(self) -> list[tuple[Any, float]]:
        """Return each queued message with its arrival time on time.monotonic()."""
        return [(message, arrival) for message, arrival, _ in self.take_with_source_time()]

    def take_with_source_time(self) -> list[tuple[Any, float, int]]:
        """As `take_messages`, with the time of publication in ns on the publisher's system clock."""
        now, wall_ns = time.monotonic(), time.time_ns()
        earliest, self._taken_at = self._taken_at, now
        timed_messages = []
        for message, info in _take_with_info(self.subscription):
            # Cyclone DDS gives zero or the time of taking. Use the source timestamp then, if it is plausible.
            is_known = 0 < info["received_timestamp"] < wall_ns
            arrival = now - (wall_ns - info["received_timestamp" if is_known else "source_timestamp"]) / 1e9
            timed_messages.append((message, arrival if earliest <= arrival <= now else now, info["source_timestamp"]))
        return timed_messages


def _take_with_info(subscription: Subscription) -> list[tuple[Any, Any]]:
    messages: list[tuple[Any, Any]] = []
    max_count = subscription.qos_profile.depth  # or a flood of messages would keep this from returning
    handle = subscription.handle
    with handle:
        while len(messages) < max_count and (taken := handle.take_message(subscription.msg_type, subscription.raw)):
            messages.append(taken)
    return messages
