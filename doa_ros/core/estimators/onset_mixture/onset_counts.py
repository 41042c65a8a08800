"""What the onsets themselves say about a peak: its coarse elevation, and whether this block can refine it."""

import math
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.onset_mixture.layout import CELL_COUNT, CELL_RAD, TEMPLATE_COUNT, get_template_angles_deg
from doa_ros.core.estimators.onset_mixture.scorer import CellScores

COUNT_DECAY = 0.9  # per block
SHARPNESS = 8  # the exponent of the soft argmax over the templates
# Per squared radian, in the logarithm of a template's weight. It decides between the mirror images of a tilted array.
LEVEL_PREFERENCE = 2.0
# Of a peak's count in one block to its recent mean. Blocks below it hold a few percent of the azimuth's information.
MIN_COUNT_RATIO = 0.8


class PeakEvidence(NamedTuple):
    elevations: np.ndarray  # (n_peaks,) radians
    is_informative: np.ndarray  # (n_peaks,) the block has enough onsets from there to be worth a refinement


class OnsetCounter:
    """Shares each onset's weight among the templates by their likelihood, and keeps the decaying counts."""

    def __init__(self, model: ArrayModel):
        self._elevations = np.radians(get_template_angles_deg(model.is_level))[:, 1]
        self._prior = np.exp(-LEVEL_PREFERENCE * self._elevations**2)
        self._prior[:2] /= 2  # these two share one elevation
        self._totals = np.zeros(TEMPLATE_COUNT * CELL_COUNT, np.float32)

    def process(self, scores: CellScores, rows: np.ndarray, azimuths: np.ndarray) -> PeakEvidence:
        """Add all blocks of `scores`. The peaks are at the (n_peaks,) `azimuths` in the blocks `rows`."""
        counts = ((scores.onset_weights / scores.spatial.mean_ratios)[:, None] @ scores.spatial.ratios)[:, 0]
        totals = counts.copy()
        for row in totals:
            row += COUNT_DECAY * self._totals
            self._totals = row
        cells = ((azimuths + math.pi) / CELL_RAD + (CELL_COUNT + 0.5)).astype(int) % CELL_COUNT
        counts, totals = (values.reshape(-1, TEMPLATE_COUNT, CELL_COUNT)[rows, :, cells] for values in (counts, totals))
        weights = (totals.astype(float) ** SHARPNESS + 1e-200) * self._prior
        is_informative = counts.max(1) > MIN_COUNT_RATIO * (1 - COUNT_DECAY) * totals.max(1)
        return PeakEvidence(weights @ self._elevations / weights.sum(1), is_informative)
