"""Turn a head, and optionally the base, towards the talker in focus.

`readings` validates and stores the joint states. `follower` transforms each direction into the body's frame with the
joint positions at its capture time, and controls the base. `joint` plans a speed-limited path per joint, and
`trajectory` samples the paths into a goal for a joint trajectory controller.

A tick is a time on the ROS clock in units of TICK_NS (20 ms). A hold is a command that stops the motion. Angles are in
radians. Nothing here imports ROS. The goals suit ros2_controllers' joint_trajectory_controller in Humble, Jazzy and
Lyrical.
"""
