"""Compare onsets with a grid of all directions."""

import numpy as np

from doa_ros.core.estimators.onset_mixture.batch.likelihood import OnsetLikelihood
from doa_ros.core.estimators.onsets import Onsets

PLANE_WAVE_FRACTION = 0.25  # of the onsets of no talker: reflections, from anywhere
COMMON_MODE_WEIGHT = 0.2  # of interference that is the same in every channel


class GridSearch:
    def __init__(self, likelihood: OnsetLikelihood, level_step: float | None = None):
        """`level_step` is as in DirectionSpace.make_grid."""
        self._likelihood, space, model = likelihood, likelihood.space, likelihood.space.model
        self.azimuths, self.heights = space.make_grid(level_step)
        elevations = np.array(list(map(space.get_elevation, self.heights.tolist())))
        # (n_directions,) relative; people are seldom far above or below a robot.
        self.prior: np.ndarray = model.prior.get_prior_weights(self.azimuths) * np.cos(np.nan_to_num(elevations)) ** 2
        is_line = model.ambiguous_facing is not None
        if is_line:  # of two mirror images, the one in front
            self.prior *= 1 + 0.01 * np.cos(self.azimuths - np.radians(model.array.reported_side_deg))
        templates = likelihood.compute_templates(self.azimuths, self.heights)
        self._templates = np.concatenate([templates, likelihood.compute_common_mode_template()], axis=1)
        common_mode = 0 if is_line else COMMON_MODE_WEIGHT  # to a line, that is a talker straight ahead
        plane_waves = np.full(len(elevations), PLANE_WAVE_FRACTION / len(elevations))
        self._background_weights = np.append(plane_waves, common_mode).astype(np.float32)

    def compute_ratios(self, onsets: Onsets) -> tuple[np.ndarray, np.ndarray]:
        """Return the ratios for a talker in each direction (n_onsets, n_directions), and for none (n_onsets,)."""
        ratios = self._likelihood.compute_ratios(onsets, self._templates)
        return ratios[:, :-1], 1 - PLANE_WAVE_FRACTION + ratios @ self._background_weights
