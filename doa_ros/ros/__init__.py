"""The ROS 2 nodes, and the logic of their launch files."""

import importlib.util

from doa_ros.core.errors import InputError
from doa_ros.threads import use_one_blas_thread

EXIT_MISCONFIGURED = 2  # the exit status for a configuration error, which a restart cannot fix; a crash gives another

use_one_blas_thread()


def require_rclpy() -> None:
    """Raise InputError if rclpy is not installed."""
    if not importlib.util.find_spec("rclpy"):
        raise InputError("it needs ROS 2: source your installation's setup.bash, or run `make demo` in the checkout")
