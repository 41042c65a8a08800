"""Load presets, parameter files and overrides into a validated `Configuration`.

`schema` defines every setting. `loader` merges the defaults, an array file (from `presets`, or an `odas`
configuration), each `parameter_file` and individual overrides. `reference` generates docs/parameters.md.

Files follow ROS 2's YAML parameter format (design.ros2.org/articles/ros_command_line_arguments.html).
"""
