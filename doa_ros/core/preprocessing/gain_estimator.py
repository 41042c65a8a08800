"""Estimate each microphone's frequency-dependent gain from the ambient sound.

A diffuse field has equal power at all microphones, so their mean log spectra differ by their gains. A near-field source
violates that assumption, so the stationary background and the reverberant tails are averaged separately: a fan beside
the array biases only the first, and a loudspeaker or a near talker only the second.

Levels are measured in cells (bands of 125 Hz), and gains are estimated at knots (the frequencies KNOTS_HZ).
"""

import numpy as np

from doa_ros.core.array.geometry import find_spanned_axes
from doa_ros.core.stream.equalizer_response import KNOTS_HZ, get_interpolation_weights
from doa_ros.core.stream.stft import FRAME_SIZE, get_bin_frequencies

CELL_BINS, CELL_SPAN = 4, slice(2, 226)  # levels are measured in cells of 125 Hz, from 60 Hz to 7 kHz
CELL_VARIANCE = 6.0  # dB², of one cell's level between microphones in diffuse sound
BACKGROUND_BIAS_DB, TAIL_BIAS_DB = 0.1, 0.3  # the bias from room reflections, which averaging does not remove
MEMORY_CELLS = 600.0  # per knot: about twenty seconds of sound
OUTLIER_DB = 6.0  # larger residuals are clipped, so that a knock on one microphone has little effect
MIN_OUTLIER_FRAMES = 4  # after which a microphone's gain is known well enough to tell an outlier
FLOOR_RISE_DB, FLOOR_FALL_DB, PEAK_FALL_DB = 0.3, 2.0, 3.0  # per analysed frame
SLOPE_VARIANCE_RATIO = 30.0  # the ratio of variances at which half of a slope is attributed to a near source
MIN_SLOPE_FRACTION = 0.75  # of the level variance that a gradient must explain to be attributed to a near source


_CELL_OF_BIN = np.zeros((FRAME_SIZE // 2 + 1, (CELL_SPAN.stop - CELL_SPAN.start) // CELL_BINS), np.float32)
_CELL_OF_BIN[CELL_SPAN] = np.eye(_CELL_OF_BIN.shape[1]).repeat(CELL_BINS, 0)
_TO_CELLS = get_interpolation_weights(get_bin_frequencies(FRAME_SIZE) @ _CELL_OF_BIN / CELL_BINS)


def compute_cell_levels(power: np.ndarray) -> np.ndarray:
    """Convert (..., 257) STFT bin powers to (..., n_cells) levels in dB, one per band of 125 Hz."""
    return 10 * np.log10(power @ _CELL_OF_BIN + np.float32(1e-20))


def compute_knot_means(levels: np.ndarray) -> np.ndarray:
    """Average (..., n_cells) levels around each of KNOTS_HZ, giving (..., n_knots)."""
    return levels @ _TO_CELLS.T / _TO_CELLS.sum(1)


def compute_median(values: np.ndarray) -> np.ndarray:
    """The median over the first axis, at a fifth of the cost of np.median."""
    ranked = np.sort(values, axis=0)
    return (ranked[(len(values) - 1) // 2] + ranked[len(values) // 2]) / 2


class GainEstimator:
    """Running means of each microphone's level relative to the others. A common gain is unobservable."""

    def __init__(self, positions: np.ndarray, memory_cells: float = MEMORY_CELLS):
        self._positions, self._memory_cells = positions, memory_cells
        self._slopes: dict[tuple[int, ...], np.ndarray] = {}
        shape = 2, len(positions), len(KNOTS_HZ)  # of the background, and of the tails
        self._sums, self._weights = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        self._expected = np.zeros((len(positions), _TO_CELLS.shape[1]), np.float32)
        self._limit_db = np.full((len(positions), 1), np.inf, np.float32)
        self._n_frames = np.zeros(len(positions), int)
        self._floor: np.ndarray | None = None
        self._peak = np.full(_TO_CELLS.shape[1], -np.inf, np.float32)

    def compute_level_residuals(self, levels: np.ndarray, mics: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the median (n_cells,) of one frame's `levels` over `mics`, and the residuals (n_mics, n_cells).

        Both are in dB, after subtracting the current gain estimates.
        """
        equalized_db = levels - self._expected
        median_db = compute_median(equalized_db if len(mics) == len(levels) else equalized_db[mics])
        return median_db, equalized_db - median_db

    def update(self, median_db: np.ndarray, residual_db: np.ndarray) -> None:
        """Add one frame's `median_db` and `residual_db`, from `compute_level_residuals`, to the running means."""
        floor = median_db if self._floor is None else self._floor
        self._floor = np.minimum(floor + FLOOR_RISE_DB, np.maximum(median_db, floor - FLOOR_FALL_DB))
        self._peak = np.maximum(self._peak - PEAK_FALL_DB, median_db)
        above_floor = median_db - self._floor
        # A cell is background up to 9 dB over the floor. Above that it counts more as it falls from its peak.
        is_tail = (above_floor > 9) * np.minimum(0.1 + (self._peak - median_db) / 6, 1)
        to_knots = np.array([above_floor <= 9, is_tail], np.float32)[:, :, None] * _TO_CELLS.T
        self._sums += (self._expected + np.maximum(np.minimum(residual_db, self._limit_db), -self._limit_db)) @ to_knots
        self._weights += to_knots.sum(1, keepdims=True)
        self._n_frames += 1

    def reset_mic(self, mic: int) -> None:
        self._sums[:, mic] = self._weights[:, mic] = self._n_frames[mic] = 0
        self._limit_db[mic] = np.inf

    def fit(self, mics: list[int]) -> np.ndarray:
        """Return the (len(mics), n_knots) gain errors in dB, shrunk towards 0 by their estimation variance."""
        decay = np.minimum(self._memory_cells / (self._weights + 1e-6), 1)
        self._sums *= decay
        self._weights *= decay
        self._limit_db[self._n_frames >= MIN_OUTLIER_FRAMES] = OUTLIER_DB
        sums, weights = self._sums[:, mics], self._weights[:, mics]
        # A microphone with only background or only tail observations uses their mean for both.
        pooled = sums.sum(0) / (weights.sum(0) + 1e-6)
        means = (sums + 0.01 * pooled) / (weights + 0.01)
        means -= means.mean(1, keepdims=True)
        n_cells = weights.mean(1) + 1e-6
        if tuple(mics) not in self._slopes:
            self._slopes = {tuple(mics): _compute_slope_basis(self._positions[mics])}
        slopes = self._slopes[tuple(mics)]
        gains = _combine_estimates(means, n_cells, slopes)
        self._expected[mics] = gains @ _TO_CELLS
        gains = _remove_near_source_slope(gains, slopes)

        overall = gains.mean(1, keepdims=True)
        mean_variance = float((CELL_VARIANCE / n_cells.sum(0)).mean())
        overall_variance = mean_variance / len(KNOTS_HZ) + BACKGROUND_BIAS_DB**2
        return _shrink_estimates(overall, overall_variance) + _shrink_estimates(
            gains - overall, mean_variance + BACKGROUND_BIAS_DB**2
        )


def _compute_slope_basis(positions: np.ndarray) -> np.ndarray:
    """Return (n_mics, n_axes) orthonormal linear level gradients across the array, as a near source causes."""
    projections = (positions - positions.mean(0)) @ find_spanned_axes(positions).T
    return projections / np.linalg.norm(projections, axis=0)


def _combine_estimates(means: np.ndarray, n_cells: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Combine the background and tail `means` (2, n_mics, n_knots), of `n_cells` (2, n_knots) observations."""
    background, tails = means
    variances = CELL_VARIANCE / n_cells + np.array([[BACKGROUND_BIAS_DB], [TAIL_BIAS_DB]]) ** 2
    pooled_weight = variances[0] / variances.sum(0)
    difference = tails - background
    conflict = (difference**2).sum(0)
    agreement = 1 / (1 + (conflict / (3 * len(slopes) * variances.sum(0))) ** 2)
    # If the two differ by a slope, a near source is the cause, and the flatter estimate is the true one. Any other
    # conflict comes from the microphones' self-noise, which is in the background and independent of their gains.
    is_slope = ((slopes.T @ difference) ** 2).sum(0) > MIN_SLOPE_FRACTION * conflict
    background_spread, tail_spread = (means**2).sum(1)
    uses_tails = ~is_slope | (tail_spread < background_spread)
    return background + (agreement * pooled_weight + (1 - agreement) * uses_tails) * difference


def _remove_near_source_slope(gains: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Remove a level gradient that is significant in an F-test, since true gains are independent of position."""
    n_mics, n_axes = slopes.shape
    n_residual_dof = n_mics - 1 - n_axes
    if n_residual_dof < 3:
        return gains  # with so few microphones, random gains also form slopes
    overall = gains.mean(1)
    slope_energy = float(((slopes.T @ overall) ** 2).sum())
    ratio = (slope_energy / n_axes) / ((float(overall @ overall) - slope_energy) / n_residual_dof + 1e-6)
    slope_odds = (ratio / SLOPE_VARIANCE_RATIO) ** 2
    return gains - slope_odds / (1 + slope_odds) * (slopes @ (slopes.T @ gains))


def _shrink_estimates(estimates: np.ndarray, variance: float) -> np.ndarray:
    """Apply James-Stein shrinkage to (n_mics, n) `estimates` with the error `variance`.

    An outlier among well-matched microphones is shrunk according to its own magnitude.
    """
    mean_square = (estimates**2).mean(1, keepdims=True)
    return estimates * np.maximum(1 - 2 * variance / (np.maximum(mean_square.mean(), mean_square / 2) + 1e-12), 0)
