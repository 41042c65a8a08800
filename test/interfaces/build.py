"""Compile other projects' message packages from their .msg files, for the ROS installation in use."""

import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from importlib.util import find_spec
from pathlib import Path

from needs import require_dependency

INTERFACES_DIRECTORY = Path(__file__).parent
PACKAGES = {  # package name by the directory of its .msg files
    "ros_drivers": "audio_common_msgs",
    "mgonzs13": "audio_common_msgs",
    "introlab": "audio_utils_msgs",
    "naoqi": "naoqi_bridge_msgs",
    "hri": "hri_msgs",
    "tf2": "tf2_msgs",
    "bond": "bond",
}
MANIFEST = """<package format="3">
  <name>{}</name><version>0.0.0</version><description>For tests</description><license>Apache-2.0</license>
  <maintainer email="tests@example.invalid">tests</maintainer>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>"""


def get_interface_environment(variant, cache):
    """Return the environment variables with which a process finds the package `variant`, compiled once into `cache`."""
    definitions = b"".join(path.read_bytes() for path in sorted((INTERFACES_DIRECTORY / variant).rglob("*.msg")))
    prefix = cache / f"{variant}-{zlib.crc32(find_spec('rclpy').origin.encode() + definitions)}"
    if not (prefix / "complete").exists():
        require_dependency(
            shutil.which("cmake") and shutil.which("c++") and find_spec("ament_package"), "cmake, g++ and ament"
        )
        _compile_package(variant, prefix)
    return _prepend_paths(PYTHONPATH=prefix / "python", LD_LIBRARY_PATH=prefix / "lib", AMENT_PREFIX_PATH=prefix)


def _prepend_paths(**directories):
    return {
        name: os.pathsep.join(filter(None, [str(directory), os.environ.get(name)]))
        for name, directory in directories.items()
    }


def _compile_package(variant, prefix):
    environment = os.environ | _prepend_paths(AMENT_PREFIX_PATH=sys.prefix, CMAKE_PREFIX_PATH=sys.prefix)
    with tempfile.TemporaryDirectory() as temporary_directory:
        source, build = Path(temporary_directory, "source"), Path(temporary_directory, "build")
        shutil.copytree(INTERFACES_DIRECTORY / variant, source)
        shutil.copy(INTERFACES_DIRECTORY / "CMakeLists.txt", source)
        (source / "package.xml").write_text(MANIFEST.format(PACKAGES[variant]))
        options = {
            "PACKAGE": PACKAGES[variant],
            "DEPENDENCY": "geometry_msgs" if variant == "tf2" else "std_msgs",
            "CMAKE_INSTALL_PREFIX": prefix,
            "PYTHON_INSTALL_DIR": "python",
            "Python3_EXECUTABLE": sys.executable,
            "BUILD_TESTING": "OFF",
        }
        for command in (
            ["cmake", "-S", source, "-B", build, *(f"-D{name}={value}" for name, value in options.items())],
            ["cmake", "--build", build, "--parallel", "2", "--target", "install"],
        ):
            result = subprocess.run(
                command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            assert result.returncode == 0, result.stdout
    (prefix / "complete").touch()


def get_session_with_interfaces(request, monkeypatch, *variants):
    """Return the `ros` fixture, with the message packages `variants` available to its processes."""
    for variant in variants:
        for name, value in get_interface_environment(variant, request.config.cache.mkdir("interfaces")).items():
            monkeypatch.setenv(name, value)
    return request.getfixturevalue("ros")
