"""The logic of the launch files.

`localize` and `replay` convert launch arguments to a `plan`: the nodes, their parameters, and the action on each one's
exit. They import no ROS, so they are tested without `launch`. Only `description` imports it.
"""
