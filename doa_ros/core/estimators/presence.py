"""Turn the directions that a published method proposes into detections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.array.grid import AzimuthGrid
from doa_ros.core.detection import Detection
from doa_ros.core.estimators.onset_mixture.layout import CELL_COUNT, CELL_RAD, Output
from doa_ros.core.estimators.onset_mixture.scorer import CellScorer
from doa_ros.core.stream.hop import AnalysisBlock


@dataclass(frozen=True)
class PresenceParameters:
    azimuth_sigma: float = math.radians(2.0)  # of a proposal
    min_separation_rad: float = math.radians(14)
    chance_ratio: float = 2.0  # times the map's mean, which noise gives to some direction in most blocks
    min_evidence: float = 5.0  # nats, of recent evidence
    max_evidence: float = 20.0  # so that detections end within 0.1 s of a loud sound too
    evidence_decay: float = 0.7  # per block
    min_logit: float = -0.5  # of any source against nothing


class Proposals(NamedTuple):
    """What a method has found in one block."""

    azimuths: np.ndarray  # (n_proposals,) the strongest first
    evidence: np.ndarray | None  # (n_azimuths,) what the block adds to its map, in about nats; None if that must wait


class PresenceTest:
    """A map has peaks whatever the sound. One is a detection while the method's own evidence keeps coming there.

    The default estimator's network then says whether it is a talker, another sound, or nothing, such as a reflection.
    """

    def __init__(self, model: ArrayModel, grid: AzimuthGrid, parameters: PresenceParameters | None = None):
        self._model, self._grid, self._parameters = model, grid, parameters or PresenceParameters()
        self._scorer = CellScorer(model)
        self._recent = np.zeros(len(grid))

    def process(self, blocks: Sequence[AnalysisBlock], proposals: Sequence[Proposals]) -> list[list[Detection]]:
        """Return the detections of each block."""
        scores, parameters = self._scorer.process(blocks), self._parameters
        outputs = dict(zip(scores.block_indices, scores.outputs.swapaxes(0, 1), strict=True)) if scores else {}
        detections = []
        for index, (azimuths, evidence) in enumerate(proposals):
            if evidence is not None:
                self._recent = parameters.evidence_decay * np.minimum(self._recent, parameters.max_evidence)
                self._recent += np.maximum(evidence - parameters.chance_ratio * evidence.mean(), 1e-9)
            detections.append(self._classify_proposals(azimuths, outputs[index]) if index in outputs else [])
        return detections

    def _classify_proposals(self, azimuths: np.ndarray, outputs: np.ndarray) -> list[Detection]:
        """`outputs` is the network's (len(Output), n_cells) for the block."""
        parameters = self._parameters
        detections: list[Detection] = []
        for azimuth in azimuths.tolist():
            cell = outputs[:, round((azimuth + math.pi) / CELL_RAD) % CELL_COUNT].tolist()
            logits = cell[Output.TALKER], cell[Output.SOUND]
            if (
                max(logits) > parameters.min_logit
                and self._recent[self._grid.find_nearest_index(azimuth)] >= parameters.min_evidence
                and all(
                    abs(wrap_angle(azimuth - other.azimuth)) > parameters.min_separation_rad for other in detections
                )
            ):
                bias, mirror = (
                    math.exp(min(cell[Output.BIAS_SCALE], 2)) * CELL_RAD,
                    self._model.get_mirror_azimuth(azimuth),
                )
                detections.append(Detection(azimuth, math.nan, parameters.azimuth_sigma**2, *logits, bias, mirror))
        return detections
