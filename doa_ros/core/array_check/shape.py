"""Tests for a wrong channel order and a wrong array scale."""

from typing import NamedTuple

import numpy as np

from doa_ros.core.array_check.finding import InconclusiveCheck
from doa_ros.core.array_check.layout import Layout, find_best_scale
from doa_ros.core.array_check.mounting import get_line_azimuth

MIN_EXPLAINED_FRACTION = 0.15
MIN_FIT_RATIO = 1.03  # of the explained fractions, for one order to count as better than another
MIN_FIT_RATIO_LINEAR = 1.06  # on a line, a wrong order can fit nearly as well with a wrong direction
ACCEPTED_SCALE_RANGE = (0.88, 1.12)
REFLECTION_BIAS = 1.15  # early reflections inflate the scale that the diffuse model estimates


class Order(NamedTuple):
    order: np.ndarray  # as in Layout
    is_certain: bool  # False if a rotated or mirrored order is equally plausible


def find_order(segments: np.ndarray, positions: np.ndarray, is_usable: np.ndarray) -> Order:
    """Return the order of the channels at `positions`: the configured one, unless another fits clearly better.

    Among the rotations and mirror images of a better order, the one that changes the fewest channels is chosen.
    """
    stated = np.arange(len(positions))
    # The size may be wrong too, and each of the two faults misleads the search for the other.
    layouts = [Layout(positions), Layout(find_best_scale(segments, positions, stated) * positions)]
    orders = [stated, *(layout.find_best_order(segments) for layout in layouts)]
    explained = [
        Layout(find_best_scale(segments, positions, order) * positions).fit(segments, order).explained
        for order in orders
    ]
    if max(explained) < MIN_EXPLAINED_FRACTION:
        raise InconclusiveCheck("mismatch", "no order or size of this array fits the sound: check the array file")
    if max(explained) < explained[0] * (MIN_FIT_RATIO if get_line_azimuth(positions) is None else MIN_FIT_RATIO_LINEAR):
        return Order(stated, True)
    symmetric_orders = [orders[np.argmax(explained)][symmetry] for symmetry in layouts[0].find_symmetries()]
    n_unchanged = np.array([np.sum((order == stated) & is_usable) for order in symmetric_orders])
    return Order(
        symmetric_orders[n_unchanged.argmax()],
        2 * n_unchanged.max() > is_usable.sum() and np.sum(n_unchanged == n_unchanged.max()) == 1,
    )


def find_scale(segments: np.ndarray, positions: np.ndarray, order: np.ndarray, is_line: bool) -> float:
    """Return the factor that corrects `positions`, or 1 if the recording shows no clear error."""
    # `level_scale` assumes zero elevation, so it is too small for a raised talker. `free_scale` fits the elevation.
    level_scale, free_scale = (find_best_scale(segments, positions, order, is_level) for is_level in (True, False))
    before, after = (Layout(scale * positions).fit(segments, order).explained for scale in (1, free_scale))
    if is_line:
        if after > 1.1 * before:
            size = "larger" if free_scale > 1 else "smaller"
            raise InconclusiveCheck("scale", f"the line sounds much {size} than stated: measure it, in metres")
        return 1.0
    is_too_small = level_scale > ACCEPTED_SCALE_RANGE[1] or (
        free_scale > REFLECTION_BIAS * ACCEPTED_SCALE_RANGE[1] and after > 1.05 * before
    )
    if not is_too_small and free_scale > ACCEPTED_SCALE_RANGE[0]:
        return 1.0
    return (
        level_scale
        if 1 / REFLECTION_BIAS < free_scale / level_scale < REFLECTION_BIAS**2
        else free_scale / REFLECTION_BIAS
    )
