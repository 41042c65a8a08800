"""From the network's outputs for each cell to detections: non-maximum suppression, then refinement."""

import math
from dataclasses import dataclass

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.geometry import find_spanned_axes, wrap_angle
from doa_ros.core.array.grid import fold_to_front
from doa_ros.core.detection import Detection
from doa_ros.core.estimators.onset_mixture.layout import CELL_RAD, Output
from doa_ros.core.estimators.onset_mixture.onset_counts import OnsetCounter
from doa_ros.core.estimators.onset_mixture.refinement import Refiner
from doa_ros.core.estimators.onset_mixture.scorer import CellScores
from doa_ros.core.estimators.onset_mixture.spatial_features import BandLikelihood


@dataclass(frozen=True)
class PeakParameters:
    min_logit: float = -0.5  # of any source against nothing
    min_separation_rad: float = math.radians(11)
    min_separation_sigmas: float = 3.0  # of the weaker peak's azimuth


class PeakPicker:
    """Every cell near a source reports it. The surest report stands for them all."""

    def __init__(self, model: ArrayModel, likelihood: BandLikelihood, parameters: PeakParameters | None = None):
        self._parameters = parameters or PeakParameters()
        self._model, self._refiner = model, Refiner(model, likelihood)
        self._has_elevation = len(find_spanned_axes(model.positions)) > 1
        self._onset_counter = OnsetCounter(model)
        self._min_elevation = 0.0 if model.is_level else -math.pi / 2

    def process(self, scores: CellScores, block_count: int) -> list[list[Detection]]:
        """Return the detections of each of the `block_count` blocks that were given to the scorer."""
        detections: list[list[Detection]] = [[] for _ in range(block_count)]
        peaks = self._suppress_non_maxima(scores.outputs)
        rows, cells, azimuths = np.array(peaks).reshape(-1, 3).T
        rows, cells = rows.astype(int), cells.astype(int)
        elevations, is_informative = self._onset_counter.process(scores, rows, azimuths)
        if not peaks:
            return detections
        outputs = scores.outputs[:, rows, cells].astype(float)
        directions, prior_fractions = np.array([azimuths, elevations * self._has_elevation]).T, np.ones(len(peaks))
        if len(refined := is_informative.nonzero()[0]):
            steps, prior_fractions[refined] = self._refiner.compute_steps(
                directions[refined], rows[refined], scores.onset_bins, scores.spatial, scores.onset_weights
            )
            directions[refined] += steps
        residual, refinement, biases = np.exp(np.minimum(outputs[Output.RESIDUAL_SCALE :], 2)) * CELL_RAD
        variances = residual**2 + refinement**2 * prior_fractions
        columns = np.array([*directions.T, variances, outputs[Output.TALKER], outputs[Output.SOUND], biases])
        information = (1 / prior_fractions - 1).tolist()
        for row, (azimuth, elevation, *rest), amount in zip(
            rows.tolist(), columns.T.tolist(), information, strict=True
        ):
            elevation = min(max(elevation, self._min_elevation), math.pi / 2) if self._has_elevation else math.nan
            azimuth = fold_to_front(azimuth, self._model.ambiguous_facing)
            detection = Detection(azimuth, elevation, *rest, self._model.get_mirror_azimuth(azimuth), amount)  # type: ignore[call-arg]
            detections[scores.block_indices[row]].append(detection)
        return detections

    def _suppress_non_maxima(self, outputs: np.ndarray) -> list[tuple[int, int, float]]:
        """Return each peak's row in `outputs`, its cell and its azimuth."""
        parameters, facing = self._parameters, self._model.ambiguous_facing
        # The larger logit is within ln 2 of the logit of their sum, and far cheaper for all cells.
        rows, cells = (np.maximum(outputs[Output.TALKER], outputs[Output.SOUND]) > parameters.min_logit - 0.7).nonzero()
        talker, sound, offsets, scales = outputs[: Output.RESIDUAL_SCALE, rows, cells]
        logits, azimuths = np.logaddexp(talker, sound), (cells + offsets) * CELL_RAD - math.pi
        separations = np.maximum(
            parameters.min_separation_sigmas * CELL_RAD * np.exp(scales), parameters.min_separation_rad
        )
        ranks = 2 * scales - np.minimum(logits, 2)
        peaks: list[tuple[int, int, float]] = []
        accepted: dict[int, list[float]] = {}
        columns = (values.tolist() for values in (rows, ranks, cells, logits, azimuths, separations))
        for row, _, cell, logit, azimuth, separation in sorted(zip(*columns, strict=True)):
            folded, others = fold_to_front(azimuth, facing), accepted.setdefault(row, [])
            if logit > parameters.min_logit and all([abs(wrap_angle(folded - other)) > separation for other in others]):
                others.append(folded)
                peaks.append((row, cell, azimuth))
        return peaks
