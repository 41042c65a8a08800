"""The settings that the published estimators share: search grid, frequency band and time constant."""

import math
from dataclasses import dataclass
from typing import Any

from doa_ros.core.errors import InputError
from doa_ros.core.fields import Group, setting
from doa_ros.core.stream.block import RATE, UPDATE_S


def make_high_hz_field(default_hz: float) -> Any:
    """Return the dataclass field `high_hz` with a method's own default."""
    return setting(default_hz, "The highest frequency used to find directions", "Hz", 50, RATE / 2)


@dataclass(frozen=True)
class EstimatorSettings(Group):
    step_deg: float = setting(1.0, "Spacing of the candidate directions", "deg", 0.5, 30)
    low_hz: float = setting(300.0, "The lowest frequency used to find directions", "Hz", 50, RATE / 2)
    high_hz: float = make_high_hz_field(7000.0)
    memory_s: float = setting(0.25, "Time constant with which a stream's past is forgotten", "s", 0.05, 60)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low_hz >= self.high_hz:
            raise InputError(f"{self.PREFIX}low_hz is {self.low_hz:g}: it must be below {self.PREFIX}high_hz")

    @property
    def retention(self) -> float:
        """The forgetting factor per block."""
        return math.exp(-UPDATE_S / self.memory_s)
