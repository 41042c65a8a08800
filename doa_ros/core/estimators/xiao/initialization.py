"""The initial centres and the number of the eigenvector clusters, which Xiao et al. leave open.

Directions are selected greedily. Each maximises the increase of the sum, over the bins, of the best log-likelihood
ratio among the selected directions.
"""

import math

import numpy as np

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.array.grid import AzimuthGrid
from doa_ros.core.estimators.maps import TALKER_SPREAD_RAD

INITIAL_BETA = 10.0  # low, so that a loud talker's scattered bins are not counted as a second talker
NEW_TALKER_WEIGHT = 0.3  # the expected fraction of the bins that an additional talker dominates
MIN_RELATIVE_GAIN = 0.12  # over the typical gain of the talkers so far; a reflection gains less
MAX_CLUSTERS = 16  # including those in excluded sectors


def compute_log_likelihood_ratios(agreement: np.ndarray) -> np.ndarray:
    """Return the log-likelihood ratio of a talker at each azimuth against a uniform direction, in nats.

    The result and `agreement` have shape (n_bins, n_azimuths).
    """
    likelihood = np.exp(INITIAL_BETA * agreement)
    likelihood *= NEW_TALKER_WEIGHT / likelihood.mean(1, keepdims=True)
    likelihood += 1
    return np.log(likelihood, out=likelihood)


class ClusterInitializer:
    """Selects initial centres, as indices into the grid.

    `supports` are the log-likelihood ratios, shape (n_bins, n_azimuths), and `weights` have shape (n_bins,). A source
    in an excluded sector gets a cluster, so that its bins do not bias a talker's, but is not counted as a talker.
    """

    def __init__(self, grid: AzimuthGrid, prior: np.ndarray):
        """`prior` has a weight per azimuth of `grid`, which is 0 in excluded sectors."""
        self._prior, self._prior_boost = prior, np.maximum(prior, 1)
        self._is_distinct = np.abs(wrap_angle(grid.azimuths[:, None] - grid.azimuths)) > TALKER_SPREAD_RAD

    def select_fixed_count(self, supports: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
        """Return centres for `count` talkers, with no minimum separation."""
        centres: list[int] = []
        while np.count_nonzero(self._prior[centres]) < count and len(centres) < MAX_CLUSTERS:
            gain = _compute_gains(supports, weights, centres) * self._prior_boost
            gain[centres] = 0
            if gain.max() <= 0:
                break
            centres.append(int(gain.argmax()))
        # An early centre may lie between two talkers, so select each again, given the others.
        for index, centre in enumerate(centres):
            allowed = self._prior if self._prior[centre] else self._prior == 0
            centres[index] = int(
                (_compute_gains(supports, weights, centres[:index] + centres[index + 1 :]) * allowed).argmax()
            )
        return centres

    def select_by_gain(self, supports: np.ndarray, weights: np.ndarray, max_count: int, min_gain: float) -> list[int]:
        """Return centres for up to `max_count` talkers who each add at least `min_gain` nats."""
        centres: list[int] = []
        talker_gains: list[float] = []
        eligibility, typical_gain = self._prior_boost, 0.0
        while len(talker_gains) < max_count and len(centres) < MAX_CLUSTERS:
            gain = _compute_gains(supports, weights, centres)
            merit = gain * eligibility * (gain >= max(min_gain, MIN_RELATIVE_GAIN * typical_gain))
            best = int(merit.argmax())
            if not merit[best]:
                break
            centres.append(best)
            eligibility = eligibility * self._is_distinct[best]
            if self._prior[best]:
                talker_gains.append(gain.item(best))
                # A gain-weighted mean, so that one accepted reflection does not lower the threshold for the next.
                typical_gain = sum(value * value for value in talker_gains) / sum(talker_gains)
        return centres

    def merge_centres(self, centres: list[int], others: list[int]) -> list[int]:
        """Return `centres`, followed by those of `others` that are distinct from all of them."""
        return centres + [other for other in others if self._is_distinct[other, centres].all()]


def _compute_gains(supports: np.ndarray, weights: np.ndarray, centres: list[int]) -> np.ndarray:
    """Return the gain in nats of adding a cluster at each azimuth to `centres`, shape (n_azimuths,)."""
    covered = supports[:, centres].max(1, initial=math.log1p(NEW_TALKER_WEIGHT))
    return weights @ np.maximum(supports, covered[:, None]) - weights @ covered
