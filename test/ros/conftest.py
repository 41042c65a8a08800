"""The tests in this directory import rclpy."""

import importlib.util
import os

import pytest

if not importlib.util.find_spec("rclpy") and not os.environ.get("CI"):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def localizer(ros):
    """A factory that starts a localizer on the demo's array: `localizer({parameter: value})` returns its driver."""
    from driver import LocalizerDriver

    return lambda *arguments, **options: LocalizerDriver(ros, *arguments, **options)
