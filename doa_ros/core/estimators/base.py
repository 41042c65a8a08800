"""What the pipeline asks of an estimator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.grid import AzimuthGrid
from doa_ros.core.detection import Detection
from doa_ros.core.fields import Group
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.results import Direction, Localization
from doa_ros.core.stream.hop import AnalysisBlock


class Estimate(NamedTuple):
    """An estimator's result for one block."""

    detections: list[Detection]  # with those in excluded sectors, which the tracker follows without reporting them
    psi: np.ndarray | None  # (n_azimuths,) on Estimator.grid, summing to 1; None unless it was requested


class Estimator(ABC):
    """Finds directions, live and offline. Whose track a detection belongs to is decided after it."""

    Options: ClassVar[type[Group]]  # its group of settings; an instance is passed to the constructor
    grid: AzimuthGrid  # of ψ

    @abstractmethod
    def __init__(self, model: ArrayModel, options: Any): ...

    @abstractmethod
    def process(self, blocks: Sequence[AnalysisBlock], wants_psi: bool) -> list[Estimate]:
        """Return an estimate for each of up to MAX_BATCH_BLOCKS consecutive blocks, however they are grouped."""

    @abstractmethod
    def localize(self, recording: Recording, n_sources: int | None) -> Localization:
        """Return the talkers of a whole recording, counted if `n_sources` is None."""

    def find_directions(self, recording: Recording, n_sources: int | None) -> tuple[Direction, ...]:
        """Return those of `localize`, for a caller who needs no ψ."""
        return self.localize(recording, n_sources).directions
