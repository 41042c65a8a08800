"""Random microphone arrays, as they are stated and as they are built."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from doa_ros.core.array.acoustics import SOUND_SPEED
from training.simulation.draws import draw_bernoulli, draw_log_uniform, draw_uniform


class Arrays(NamedTuple):
    """One array per scene. Positions are metres from the array's centre."""

    stated_positions: Tensor  # (n_scenes, n_mics, 3), which the detector is told
    true_positions: Tensor  # (n_scenes, n_mics, 3)
    radius: Tensor  # (n_scenes,)
    shadowing: Tensor  # (n_scenes,) 0 in the open, to 0.45 on a head
    is_level: Tensor  # (n_scenes,) all microphones are at one height
    line_azimuth: Tensor  # (n_scenes,) radians, of the line that they form from above; NaN if they form none


def get_unit_vectors(azimuth: Tensor, elevation: Tensor) -> Tensor:
    """Return (..., 3) for angles in radians that broadcast together."""
    azimuth, elevation = torch.broadcast_tensors(azimuth, elevation)
    return torch.stack([azimuth.cos() * elevation.cos(), azimuth.sin() * elevation.cos(), elevation.sin()], -1)


def rotate_about_z(points: Tensor, angle: Tensor) -> Tensor:
    """Rotate (..., 3) `points` counter-clockwise by (...) radians."""
    x, y, z = points.unbind(-1)
    return torch.stack([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos(), z], -1)


def get_diffuse_coherence(positions: Tensor, frequencies: Tensor) -> Tensor:
    """Return (n_scenes, n_frequencies, n_mics, n_mics) for a spherically isotropic field."""
    distances = (positions[:, :, None] - positions[:, None]).norm(dim=-1)
    return torch.sinc(2 / SOUND_SPEED * frequencies[:, None, None] * distances[:, None])


def draw_arrays(scene_count: int, mic_count: int) -> Arrays:
    """Draw rings, irregular, tilted, upright and solid arrays, and lines, from 3 cm to 1.2 m across."""
    shape = scene_count, mic_count
    is_wide = draw_bernoulli(0.24, scene_count)
    radius = torch.where(is_wide, draw_log_uniform(0.13, 0.6, scene_count), draw_log_uniform(0.024, 0.13, scene_count))

    has_centre_mic = draw_bernoulli(0.3 * (mic_count > 4), scene_count, 1)
    index = torch.arange(mic_count)
    points = get_unit_vectors(math.tau * index / (mic_count - has_centre_mic.float()), torch.zeros(1))
    points = points * ~(has_centre_mic & (index == mic_count - 1))[..., None]
    irregular = points * draw_uniform(0.4, 1.2, *shape, 3) + 0.2 * torch.randn(*shape, 3)
    points = torch.where(draw_bernoulli(0.25, scene_count, 1, 1), irregular, points)
    x, y, _ = rotate_about_z(points, draw_uniform(0, math.tau, scene_count, 1)).unbind(-1)

    kind = torch.rand(scene_count, 1)
    is_upright, is_tilted = kind < 0.025, (kind >= 0.025) & (kind < 0.16)
    is_solid = (kind >= 0.16) & (kind < 0.32) & (mic_count > 3)
    tilt = is_upright * math.pi / 2 + is_tilted * draw_uniform(0.1, 0.9, scene_count, 1)
    z = y * tilt.sin() + is_solid * draw_uniform(-1, 1, *shape).sign() * draw_uniform(0.2, 0.9, *shape)
    points = torch.stack([x, y * tilt.cos(), z], -1)

    is_line = draw_bernoulli({2: 1.0, 4: 0.3}.get(mic_count, 0.12), scene_count)
    jitter = draw_uniform(-0.95, 0.95, *shape) / (mic_count - 1) * draw_bernoulli(0.35, scene_count, 1)
    line = (torch.linspace(-1, 1, mic_count) + jitter * (mic_count > 2))[..., None] * torch.eye(3)[0]
    yaw = draw_uniform(0, math.tau, scene_count)
    stated = rotate_about_z(torch.where(is_line[:, None, None], line, points), yaw[:, None]) * radius[:, None, None]
    stated = stated - stated.mean(1, keepdim=True)

    # A wide array is measured with a tape, and a shell lengthens the paths between microphones.
    error_m = torch.where(
        is_wide, radius * draw_log_uniform(0.003, 0.12, scene_count), draw_log_uniform(0.0003, 0.003, scene_count)
    )
    has_shell = draw_bernoulli(0.22, scene_count)
    scale = 1 + 0.02 * torch.randn(scene_count) + has_shell * draw_uniform(-0.1, 0.25, scene_count)
    return Arrays(
        stated,
        stated * scale[:, None, None] + error_m[:, None, None] * torch.randn(*shape, 3),
        radius,
        has_shell * draw_uniform(0, 0.45, scene_count),
        is_line | ~(is_upright | is_tilted | is_solid)[:, 0],
        torch.where(is_line | is_upright[:, 0], yaw, math.nan),
    )
