"""Random tensors, and the sizes that all scenes share."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES

BLOCK_COUNT = 384  # 12.3 s
SAMPLE_COUNT = BLOCK_COUNT * UPDATE_SAMPLES


def draw_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def draw_log_uniform(low: float, high: float, *shape: int) -> Tensor:
    return draw_uniform(math.log(low), math.log(high), *shape).exp()


def draw_bernoulli(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape) < probability


def draw_gain(low_db: float, high_db: float, *shape: int) -> Tensor:
    """Return amplitude gains that are uniform in decibels."""
    return 10 ** (draw_uniform(low_db, high_db, *shape) / 20)


def get_frequencies() -> Tensor:
    """Return the (n_bins,) frequencies in Hz of a whole scene's FFT."""
    return torch.fft.rfftfreq(SAMPLE_COUNT, 1 / RATE)


def get_sample_times() -> Tensor:
    """Return (SAMPLE_COUNT,) seconds."""
    return torch.arange(SAMPLE_COUNT) / RATE


def draw_frequency_curves(*shape: int, knot_count: int = 10) -> Tensor:
    """Return (*shape, n_bins) piecewise linear curves of about unit variance, with denser knots at low frequencies."""
    position = (get_frequencies() / (RATE / 2)).sqrt() * (knot_count - 1)
    return torch.randn(*shape, knot_count) @ (1 - (position - torch.arange(knot_count)[:, None]).abs()).clamp(min=0)


def get_block_power(samples: Tensor) -> Tensor:
    """(..., SAMPLE_COUNT) -> (..., BLOCK_COUNT) mean squares."""
    return samples.square().unflatten(-1, (-1, UPDATE_SAMPLES)).mean(-1)


def interpolate_to_samples(values: Tensor) -> Tensor:
    """(..., n_knots) -> (..., SAMPLE_COUNT), linearly."""
    rows = values.reshape(1, -1, values.shape[-1])
    return functional.interpolate(rows, SAMPLE_COUNT, mode="linear", align_corners=True).view(*values.shape[:-1], -1)


def hold_flags(flags: Tensor, block_count: int) -> Tensor:
    """Return whether any of the latest `block_count` flags along the last axis is set."""
    counts = flags.cumsum(-1)
    return counts > functional.pad(counts, (block_count, 0))[..., :-block_count]


def follow_peak(values: Tensor, decay: float | Tensor, axis: int = -1) -> Tensor:
    """Return the running maximum of `values` along `axis`, less `decay` for each step since that maximum."""
    values = values.movedim(axis, -1)
    ramp = torch.arange(values.shape[-1]) * decay
    return ((values + ramp).cummax(-1).values - ramp).movedim(-1, axis)
