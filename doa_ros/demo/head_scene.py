"""The head demo's scene, with two alternating talkers and a fan, and a model of a position-controlled joint."""

import math
from typing import NamedTuple

import numpy as np

from doa_ros.configuration.loader import load_configuration
from doa_ros.core.head.trajectory import clip_value
from doa_ros.evaluation.simulation import Noise, Room, Scene, Talker
from doa_ros.resources import get_share_directory

JOINT = "head_pan"
LIMIT_DEG = 110.0
SPEED_DEG_S = 150.0
FAN_DEG = 95.0
TURN_S = 3.0


class Turn(NamedTuple):
    """One speaking turn, which lasts `TURN_S`."""

    voice: str
    azimuth_deg: float  # in the body's frame
    start_s: float


TURNS = (Turn("john", 50, 2.0), Turn("ljspeech", -40, 5.3), Turn("john", 50, 8.6), Turn("ljspeech", -40, 11.9))


def make_conversation_scene() -> Scene:
    demo = get_share_directory() / "demo"
    talkers = [
        Talker(speech=demo / "voices" / f"{voice}.flac", azimuth_deg=azimuth, start_s=start, end_s=start + TURN_S)
        for voice, azimuth, start in TURNS
    ]
    fan = Noise(sound="fan", azimuth_deg=FAN_DEG, distance_m=1.0, level_db=-10)
    return Scene(load_configuration(demo / "array.yaml").array, talkers, [fan], Room(rt60_s=0.35), diffuse_snr_db=25)


class SimulatedJoint:
    """Follows its latest trajectory within its speed and position limits. Units are radians and seconds."""

    def __init__(self) -> None:
        self.position = 0.0
        self._trajectory = [(0.0, 0.0)]

    def set_trajectory(self, now: float, points: list[tuple[float, float]]) -> None:
        """Set the (time, position) `points`. If the first is in the future, interpolate to it from the current
        position.
        """
        self._trajectory = [(now, self.position), *points] if points[0][0] > now else points

    def advance_time(self, now: float, duration_s: float) -> None:
        limit, max_step = math.radians(LIMIT_DEG), math.radians(SPEED_DEG_S) * duration_s
        times, positions = zip(*self._trajectory, strict=True)
        setpoint = clip_value(float(np.interp(now + duration_s, times, positions)), -limit, limit)
        self.position = clip_value(setpoint, self.position - max_step, self.position + max_step)
