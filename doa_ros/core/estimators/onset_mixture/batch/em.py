"""Refine the directions of several talkers together by EM, off the grid."""

from collections.abc import Sequence

import numpy as np

from doa_ros.core.estimators.onset_mixture.batch.direction_space import Point
from doa_ros.core.estimators.onset_mixture.batch.likelihood import OnsetLikelihood
from doa_ros.core.estimators.onsets import Onsets, compute_matches

STENCIL_STEP = 0.5  # beam widths
MAX_STEPS = 3.0  # of the stencil, by which one iteration moves a talker
TALKER_WEIGHT = 0.5  # in the mixture, against 1 for the diffuse field
# An exponent on the ratios where talkers compete for an onset. The likelihood is broad, so as to tolerate
# reverberation, and under it a talker's onsets would pull a weaker neighbour onto them. Among more than
# MAX_SHARPENED_COUNT talkers it is 1, since it then keeps duplicates of strong ones apart at a weak one's expense.
SHARPNESS, MAX_SHARPENED_COUNT = 2, 3
STATIONARY_WEIGHT = 0.05  # of an onset that is not novel, since it holds more reverberation and noise


def refine_points(likelihood: OnsetLikelihood, points: Sequence[Point], onsets: Onsets, iterations: int) -> list[Point]:
    """Return the talkers' points after EM on whitened `onsets`. Each M-step fits a parabola along each axis."""
    space, refined = likelihood.space, list(points)
    step = STENCIL_STEP * space.beam_width
    sharpness = SHARPNESS if len(points) <= MAX_SHARPENED_COUNT else 1
    for _ in range(iterations):
        azimuths, heights = np.array(refined).T[:, :, None]
        centres = np.array([[space.get_stencil_height(height, step)] for _, height in refined])
        offsets = np.array([0, -step, step])
        stencil_azimuths = np.hstack([azimuths + offsets, azimuths + 0 * offsets])
        stencil_heights = np.hstack([heights + 0 * offsets, centres + offsets])
        templates = likelihood.compute_templates(stencil_azimuths.ravel(), stencil_heights.ravel())
        matches = compute_matches(onsets, templates).reshape(len(onsets.bins), len(refined), 6)
        centre_matches = matches[:, :, 0].copy()
        ratios = likelihood.convert_matches(onsets, centre_matches)
        total, memberships = sum(ratios.T), (ratios / np.maximum.reduce(list(ratios.T))[:, None]) ** sharpness
        weights = (onsets.novelty + STATIONARY_WEIGHT) * total / (total + 1 / TALKER_WEIGHT)
        posteriors = memberships * (weights / sum(memberships.T))[:, None]
        # Each frequency gets one vote, since a still talker's reflections bias every onset of a frequency alike.
        for posterior in posteriors.T:
            posterior /= 1 + np.bincount(onsets.bins, posterior)[onsets.bins]
        scores = np.einsum(
            "nt,ntp->tp", posteriors * likelihood.compute_slopes(onsets, centre_matches), matches
        ).tolist()
        refined = [
            space.constrain_point(azimuth + step * _find_vertex(*score[:3]), centre + step * _find_vertex(*score[3:]))
            for (azimuth, _), (centre,), score in zip(refined, centres.tolist(), scores, strict=True)
        ]
    return refined


def _find_vertex(centre: float, before: float, after: float) -> float:
    """Return the offset in steps of the peak of the parabola through three values; 0 if it has none."""
    curvature = 2 * centre - before - after
    if curvature <= 1e-5 * centre:  # float32 rounding, or no peak nearby
        return 0.0
    return min(max(0.5 * (after - before) / curvature, -MAX_STEPS), MAX_STEPS)
