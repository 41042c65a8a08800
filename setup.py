"""Package metadata for pip and colcon. The version, description, license and maintainer come from package.xml."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "doa_ros"
MANIFEST = ElementTree.parse(Path(__file__).with_name("package.xml"))
EXTRAS = {
    "bags": ["rosbags>=0.11"],
    "plot": ["matplotlib"],
    "simulate": ["pyroomacoustics"],
    "metrics": ["pystoi"],
}


def list_files(directory, pattern="*"):
    return sorted(str(path) for path in Path(directory).glob(pattern) if path.is_file())


setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    maintainer=MANIFEST.findtext("maintainer"),
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["*.css", "*.html", "*.js", "*.npz", "*.svg", "*.txt", "*.yaml"]},
    python_requires=">=3.10",
    # rclpy is left out on purpose: it comes with the robot's ROS.
    install_requires=[
        "numpy>=1.21",
        "scipy>=1.8",
        "PyYAML",
        "sounddevice",
        "soundfile",
        "soundfile<0.14; python_version < '3.11'",  # later ones do not import with Ubuntu 22.04's numpy
        "tabulate",
        "tornado>=6.1",
        "tqdm",
    ],
    extras_require={
        **EXTRAS,
        "all": [package for packages in EXTRAS.values() for package in packages],
        "recognition": ["torch", "transformers", "piper-tts", "huggingface_hub", "pyroomacoustics", "pystoi"],
        "test": ["pytest", "hypothesis", "playwright"],
    },
    entry_points={"console_scripts": ["doa = doa_ros.cli.main:main"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", list_files("launch", "*.launch.py")),
        *(
            (f"share/{NAME}/{directory}", list_files(directory))
            for directory in ("config", "config/arrays", "demo", "demo/voices")
        ),
        # As data, because pip would put console scripts only in bin/, where ROS does not look.
        (f"lib/{NAME}", list_files("scripts")),
    ],
)
