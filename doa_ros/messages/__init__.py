"""Codecs for all message types. They import no ROS, and accept messages from both rclpy and `rosbags`."""
