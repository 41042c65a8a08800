"""Fixtures and settings for every test."""

import signal

import pytest
from hypothesis import settings
from needs import require_dependency, require_module

from doa_ros.threads import use_one_blas_thread

use_one_blas_thread()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with SIGINT ignored
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture
def ros(monkeypatch):
    """A RosTestSession. The test fails if one of its processes prints a traceback."""
    require_module("rclpy")
    monkeypatch.setenv("ROS_PYTHON_CHECK_FIELDS", "1")  # as on Humble, where a field of the wrong type always raises
    from ros_session import RosTestSession

    with RosTestSession() as session:
        yield session
        session.stop_and_check_processes()


@pytest.fixture(scope="session")
def speaker_model_directory(request):
    """The directory of the real speaker model, which the documented command downloads once into pytest's cache."""
    from doa_ros.cli.main import main
    from doa_ros.speakers.model import is_model_installed

    directory = request.config.cache.mkdir("data") / "doa_ros"
    if not is_model_installed(directory):
        require_dependency(main(["speakers", "install", "--directory", str(directory)]) == 0, "the speaker model")
    return directory


@pytest.fixture
def speaker_model(speaker_model_directory, monkeypatch):
    """Make the real speaker model the installed one, for this process and its children."""
    monkeypatch.setenv("XDG_DATA_HOME", str(speaker_model_directory.parent))
