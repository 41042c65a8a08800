"""Simulate the papers' experiments, and run a method on them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from doa_ros.configuration.loader import load_configuration
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.offline import Offline
from doa_ros.core.results import Direction
from doa_ros.core.settings import Settings
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.evaluation.simulation import Room, Scene, Simulation, Talker, simulate

MISS_PENALTY_DEG = 90.0  # the error for a talker who has no estimate
LINE_ROOM = Room((6.0, 6.0, 2.4), 0.16)
LINE_PAIRS_DEG = list(itertools.combinations(range(-75, 76, 15), 2))
RING_ROOMS = {
    "small": Room((5.0, 4.6, 2.8), 0.3),
    "medium": Room((8.0, 6.0, 3.0), 0.6),
    "large": Room((12.0, 9.0, 3.5), 0.9),
}
MIN_RING_SEPARATION_DEG = 20


@dataclass(frozen=True)
class Plan:
    """The options of one benchmark run."""

    speakers: list[Path]
    trials: int
    seed: int
    out: Path


@dataclass(frozen=True)
class Experiment:
    """A simulated trial and its true azimuths."""

    simulation: Simulation
    azimuths: np.ndarray  # (n_talkers,) radians

    def create_offline(self, values: Mapping[str, Any]) -> Offline:
        """Return an `Offline` for the trial's mixture, with the parameter overrides `values`."""
        block = AudioBlock(self.simulation.mixture, RATE)
        return Offline(self.simulation.scene.array, Settings().with_values(values), lambda: [block])

    def localize_talkers(self, estimator: str) -> list[Direction]:
        """Return the direction that `estimator` finds for each talker."""
        return self.match_directions(self.create_offline({"estimator": estimator}).directions(len(self.azimuths)))

    def match_directions(self, estimates: Sequence[Direction]) -> list[Direction]:
        """Assign `estimates` to the talkers for the minimum total error.

        An unmatched talker is off by MISS_PENALTY_DEG.
        """
        result = [Direction(azimuth + np.radians(MISS_PENALTY_DEG)) for azimuth in self.azimuths]
        errors = np.abs(wrap_angle(self.azimuths[:, None] - np.array([direction.azimuth for direction in estimates])))
        for talker, index in zip(*linear_sum_assignment(errors), strict=True):
            result[talker] = estimates[index]
        return result

    def compute_errors_deg(self, matched: Sequence[Direction]) -> np.ndarray:
        return get_angular_distance_deg(self.azimuths, np.array([direction.azimuth for direction in matched]))


def get_angular_distance_deg(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the absolute wrapped difference in degrees between angles in radians."""
    return np.degrees(np.abs(wrap_angle(first - second)))


def generate_line_trials(plan: Plan, snr_db: int, count: int) -> Iterator[Experiment]:
    """Yield Laufer and Gannot's trials: two talkers 1 m from a linear array. 55 trials cover all angle pairs."""
    rng = np.random.default_rng([plan.seed, snr_db])
    for pair in itertools.islice(itertools.cycle(rng.permutation(LINE_PAIRS_DEG)), count):
        yield _simulate_trial(plan, rng, "line8_8cm", LINE_ROOM, pair, distance_m=1.0, snr_db=snr_db, duration_s=4.0)


def generate_ring_trials(plan: Plan, room: Room, snr_db: int) -> Iterator[Experiment]:
    """Yield the trials of Xiao et al.: two talkers at random azimuths around a circular array of eight microphones."""
    rng = np.random.default_rng([plan.seed, snr_db, round(1000 * room.rt60_s)])
    for _ in range(plan.trials):
        pair = rng.uniform(0, 360) + np.array([0, rng.uniform(MIN_RING_SEPARATION_DEG, 360 - MIN_RING_SEPARATION_DEG)])
        yield simulate_ring_trial(plan, rng, room, pair, snr_db)


def simulate_ring_trial(plan: Plan, rng: np.random.Generator, room: Room, azimuths_deg: Any, snr_db: int) -> Experiment:
    return _simulate_trial(plan, rng, "ring8_20cm", room, azimuths_deg, distance_m=2.0, snr_db=snr_db, duration_s=6.0)


def _simulate_trial(
    plan: Plan,
    rng: np.random.Generator,
    preset: str,
    room: Room,
    azimuths_deg: Sequence[float],
    *,
    distance_m: float,
    snr_db: int,
    duration_s: float,
) -> Experiment:
    speakers = rng.choice(len(plan.speakers), len(azimuths_deg), replace=False)
    talkers = [
        Talker(speech=plan.speakers[speaker], azimuth_deg=float(azimuth), distance_m=distance_m, end_s=duration_s)
        for speaker, azimuth in zip(speakers, azimuths_deg, strict=True)
    ]
    array, seed = load_configuration(preset).array, int(rng.integers(2**31))
    scene = Scene(array, talkers, room=room, diffuse_snr_db=snr_db, duration_s=duration_s, seed=seed)
    return Experiment(simulate(scene), np.radians(azimuths_deg))
