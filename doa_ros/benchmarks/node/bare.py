"""The baseline: an rclpy node that publishes a fixed PoseArray per audio message, and computes nothing.

By default it uses a subscription callback. With `polled`, it takes the messages in a timer, as the localizer does.
"""

import contextlib

import rclpy
from geometry_msgs.msg import Pose, PoseArray
from rclpy.executors import ExternalShutdownException
from std_msgs.msg import Int16MultiArray

from doa_ros.configuration.schema import Configuration
from doa_ros.ros.inputs.polling import PolledCallbackGroup, take_queued_messages

N_TALKERS = 2


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("doa")
    directions = node.create_publisher(PoseArray, "~/directions", 10)
    message = PoseArray(poses=[Pose() for _ in range(N_TALKERS)])

    def publish_directions(audio: Int16MultiArray) -> None:
        directions.publish(message)

    def poll_subscription() -> None:
        for audio in take_queued_messages(subscription):
            publish_directions(audio)

    is_polled = bool(node.declare_parameter("polled", False).value)
    group = PolledCallbackGroup() if is_polled else None
    subscription = node.create_subscription(Int16MultiArray, "audio", publish_directions, 100, callback_group=group)
    if is_polled:
        node.create_timer(Configuration().period_s, poll_subscription)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
