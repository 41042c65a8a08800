"""The input of the speed benchmarks: the demo's three talkers, on a ring of any number of microphones."""

from dataclasses import replace

import numpy as np

from doa_ros.configuration.schema import Configuration
from doa_ros.core.stream.block import AudioBlock
from doa_ros.evaluation.simulation.render import simulate
from doa_ros.evaluation.simulation.scene_file import read_scene
from doa_ros.resources import get_share_directory

RADIUS_M = 0.05


def simulate_ring(n_mics: int, rate: int, duration_s: float) -> tuple[dict[str, list[float]], AudioBlock]:
    """Return the circular array's parameters by name, and its audio at `rate` Hz, looped to `duration_s`."""
    positions = RADIUS_M * np.exp(2j * np.pi * np.arange(n_mics) / n_mics + 0.5j * np.pi)
    ring = {"array.x": positions.real.round(5).tolist(), "array.y": positions.imag.round(5).tolist()}
    array = Configuration().with_values(ring).array
    mixture = simulate(
        replace(read_scene(get_share_directory() / "demo" / "scene.yaml"), array=array, sample_rate=rate)
    ).mixture
    return ring, AudioBlock(mixture[np.arange(round(duration_s * rate)) % len(mixture)], rate)
