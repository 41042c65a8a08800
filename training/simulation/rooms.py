"""Random shoebox rooms and their impulse responses: image sources, furniture, and a diffuse tail."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.fft import irfft, rfft, rfftfreq
from torch.nn import functional

from doa_ros.core.array.acoustics import SOUND_SPEED
from doa_ros.core.stream.block import RATE
from training.simulation.arrays import Arrays, get_diffuse_coherence, get_unit_vectors, rotate_about_z
from training.simulation.draws import draw_bernoulli, draw_log_uniform, draw_uniform

RESPONSE_TAPS, EARLY_TAPS = 16384, 1024
DIRECT_TAP = 48  # where the direct sound reaches the array's centre
MAX_IMAGE_ORDER, SCATTERER_COUNT = 5, 5
CROSSOVER_HZ = 1200  # above it, mouths are directional, walls absorb more and shells cast a shadow


class Rooms(NamedTuple):
    size: Tensor  # (n_scenes, 3) metres
    array_centre: Tensor  # (n_scenes, 3) metres from a corner
    yaw: Tensor  # (n_scenes, 1) radians from the array's axes to the room's
    t60: Tensor  # (n_scenes,) seconds
    is_at_wall: Tensor  # (n_scenes,)


class Placements(NamedTuple):
    """Where sources are, in the array's frame. Each field is (n_scenes, n_sources)."""

    azimuth: Tensor
    elevation: Tensor
    distance: Tensor  # metres


def draw_rooms(arrays: Arrays) -> Rooms:
    """Draw rooms from a booth to a hall. In a third of them the array is beside a wall or in a corner."""
    count = len(arrays.radius)
    size = torch.cat([draw_log_uniform(3.2, 14, count, 2), draw_uniform(2.4, 4, count, 1)], 1)
    is_at_wall = draw_bernoulli(0.3, count)
    is_close = is_at_wall[:, None] & ((torch.arange(2) == 0) | draw_bernoulli(0.45, count, 1))
    close = arrays.radius[:, None] + draw_log_uniform(0.025, 0.3, count, 2)
    horizontal = torch.where(is_close, close, 0.6 + torch.rand(count, 2) * (size[:, :2] - 1.2))
    t60 = torch.where(draw_bernoulli(0.13, count), draw_uniform(0.02, 0.3, count), draw_log_uniform(0.25, 1.1, count))
    t60 = torch.where(draw_bernoulli(0.07, count), 0.005, t60)  # the open air
    centre = torch.cat([horizontal, draw_uniform(0.35, 1.6, count, 1)], 1)
    return Rooms(size, centre, draw_uniform(0, math.tau, count, 1), t60, is_at_wall)


def draw_placements(arrays: Arrays, rooms: Rooms, source_count: int) -> Placements:
    """Place sources inside the room, from 2 cm to 6 m from the array and up to 65 degrees above it."""
    shape = len(rooms.t60), source_count
    candidates = draw_uniform(-math.pi, math.pi, *shape, 12)
    # People are mostly in front of a line, not along it.
    in_front = arrays.line_azimuth[:, None, None] + candidates.sign() * draw_uniform(0.4, math.pi - 0.4, *shape, 12)
    candidates = torch.where(in_front.isnan() | draw_bernoulli(0.3, *shape, 1), candidates, in_front)
    # In some scenes the first two sources are neighbours, whom a uniform draw would seldom give.
    gap = draw_uniform(0.2, 0.6, shape[0], 1) * torch.randn(shape[0], 1).sign()
    candidates[:, 1] = torch.where(draw_bernoulli(0.25, shape[0], 1), candidates[:, 0] + gap, candidates[:, 1])
    heading = get_unit_vectors(candidates + rooms.yaw[..., None], torch.zeros(1))[..., :2]
    walls = (heading > 0) * rooms.size[:, None, None, :2] - rooms.array_centre[:, None, None, :2]
    clearance = (walls / heading).abs().amin(-1)
    choice = (clearance.clamp(max=0.9) - 1e-4 * torch.arange(12)).argmax(-1, keepdim=True)
    azimuth, clearance = candidates.gather(2, choice)[..., 0], clearance.gather(2, choice)[..., 0]

    radius = arrays.radius[:, None]
    is_near = draw_bernoulli(0.07, shape[0], 1) | draw_bernoulli(0.02, *shape)
    reach = torch.where(is_near, radius + draw_uniform(0.02, 0.3, *shape), radius + draw_log_uniform(0.55, 5.5, *shape))
    reach = reach.minimum(clearance - 0.2).maximum(radius + 0.02)
    height = (draw_uniform(0.9, 1.8, *shape) - rooms.array_centre[:, 2:]) * ~draw_bernoulli(0.15, shape[0], 1)
    height = height.clamp(-0.6 * reach, reach * torch.where(draw_bernoulli(0.3, *shape), 2.1, 0.55))
    is_steep = torch.rand(shape) < torch.where(arrays.is_level, 0.05, 0.25)[:, None]
    height = torch.where(is_steep, reach * draw_uniform(0.4, 1.8, *shape), height)
    ceiling = rooms.size[:, 2:] - rooms.array_centre[:, 2:] - 0.2
    reach = reach * (ceiling / height.clamp(min=1e-3)).clamp(max=1)
    height = height.minimum(ceiling)
    return Placements(azimuth, torch.atan2(height, reach), torch.hypot(height, reach))


def make_diffuse(spectra: Tensor, arrays: Arrays) -> Tensor:
    """Give independent (n_scenes, n_signals, n_mics, 256 k + 1) spectra the coherence of a diffuse field."""
    coherence = get_diffuse_coherence(arrays.true_positions, (torch.arange(256) + 0.5) * (RATE / 512))
    mixing = torch.linalg.cholesky_ex(coherence + 0.002 * torch.eye(spectra.shape[2])).L
    parts = torch.view_as_real(spectra[..., :-1]).unflatten(3, (256, -1))
    mixed = torch.einsum("bkmn,bsnkjp->bsmkjp", mixing, parts).flatten(3, 4).contiguous()
    return functional.pad(torch.view_as_complex(mixed), (0, 1))


def compute_responses(arrays: Arrays, rooms: Rooms, placements: Placements, has_direct_path: Tensor) -> Tensor:
    """Return (n_scenes, n_sources, n_mics, RESPONSE_TAPS), in which a direct path has the gain 1 / distance."""
    scene_count, source_count = placements.azimuth.shape
    mic_count = arrays.true_positions.shape[1]
    directivity = draw_uniform(0.15, 0.45, scene_count, source_count) * draw_bernoulli(0.75, scene_count, source_count)
    points, low_gain, high_gain = _draw_image_sources(rooms, placements, directivity)

    path_m = (points[:, :, None] - arrays.true_positions[:, None, :, None]).norm(dim=-1).clamp(min=0.02)
    delay = (path_m - placements.distance[..., None, None]) * (RATE / SOUND_SPEED) + DIRECT_TAP
    amplitude = ((EARLY_TAPS - 20 - delay) / 200).clamp(0, 1) / path_m
    amplitude[..., 0] *= has_direct_path[..., None]
    incidence = functional.normalize(arrays.true_positions, dim=-1)[:, None] @ functional.normalize(points, dim=-1).mT
    shadow = 1 + arrays.shadowing[:, None, None, None] * (incidence - 1)
    amplitude = amplitude * torch.stack([low_gain[:, :, None].expand_as(shadow), high_gain[:, :, None] * shadow])
    taps = (delay.long()[..., None] + torch.arange(-11, 13)).clamp(0, EARLY_TAPS - 1)
    lag = taps - delay[..., None]
    pulses = torch.sinc(lag) * (lag.clamp(-13, 13) * (math.pi / 26)).cos().square()
    early = torch.zeros(2, scene_count, source_count, mic_count, EARLY_TAPS)
    early.scatter_add_(4, taps.flatten(3).expand(2, -1, -1, -1, -1), (amplitude[..., None] * pulses).flatten(4))

    time = torch.arange(RESPONSE_TAPS) / RATE
    t60 = torch.stack([rooms.t60, rooms.t60 * draw_uniform(0.6, 1.15, scene_count).clamp(max=1)])[..., None]
    fade_in = ((time - draw_uniform(0.004, 0.055, scene_count, 1)) / 0.02).clamp(0, 1)
    density = (4 * math.pi * SOUND_SPEED / RATE / rooms.size.prod(1) * draw_uniform(0.35, 1.2, scene_count))[:, None]
    envelope = (density * fade_in * 10 ** (-6 * time / t60).clamp(min=-14)).sqrt()
    noise = irfft(make_diffuse(rfft(torch.randn(scene_count, source_count, mic_count, RESPONSE_TAPS)), arrays))
    responses = noise * envelope[:, :, None, None]
    responses[1] *= (1 - 0.85 * directivity)[..., None, None]
    responses[..., :EARLY_TAPS] += early
    low, high = rfft(responses)
    return irfft(low + (high - low) / (1 + (CROSSOVER_HZ / rfftfreq(RESPONSE_TAPS, 1 / RATE).clamp(min=1)) ** 2.5))


def _draw_image_sources(rooms: Rooms, placements: Placements, directivity: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return (n_scenes, n_sources, n_images, 3) points in the array's frame, and their gains in each band.

    The first image is the source itself. After those of the walls come a table's, and those of nearby objects.
    """
    shape = scene_count, _ = placements.azimuth.shape
    cells = torch.cartesian_prod(*[torch.arange(-MAX_IMAGE_ORDER, MAX_IMAGE_ORDER + 1)] * 3)
    image_count = (2 * MAX_IMAGE_ORDER + 1) * (2 * MAX_IMAGE_ORDER**2 + 2 * MAX_IMAGE_ORDER + 3) // 3
    cells = cells[cells.abs().sum(1).argsort(stable=True)[:image_count]]
    sign, size, centre = 1 - 2 * (cells % 2), rooms.size[:, None, None], rooms.array_centre[:, None, None]
    source = get_unit_vectors(placements.azimuth + rooms.yaw, placements.elevation) * placements.distance[..., None]
    images = (cells + cells % 2) * size + sign * (centre + source[:, :, None]) - centre

    # Eyring's reflection coefficient, which in most rooms differs from wall to wall.
    area = 2 * (rooms.size * rooms.size.roll(1, 1)).sum(1)
    unevenness = draw_log_uniform(0.35, 2, scene_count, 2, 3) ** draw_bernoulli(0.75, scene_count, 1, 1)
    log_reflection = (-0.0805 * rooms.size.prod(1) / area / rooms.t60)[:, None, None] * unevenness
    hit_counts = torch.stack([cells.abs() + (cells < 0), cells.abs() + (cells > 0)], 1) // 2
    low_gain = (log_reflection.flatten(1) @ hit_counts.flatten(1).float().T).exp()[:, None].expand(*shape, -1)
    head_turn = torch.randn(shape) * torch.where(draw_bernoulli(0.2, *shape), 1.4, 0.55)
    mouth = get_unit_vectors(placements.azimuth + rooms.yaw + head_turn, torch.zeros(1))[:, :, None]
    high_gain = low_gain * (
        1 + directivity[..., None] * ((functional.normalize(images, dim=-1) * sign * mouth).sum(-1) - 1)
    )
    high_gain = high_gain * draw_uniform(0.7, 1.2, scene_count, 1, 1).clamp(max=1) ** cells.abs().sum(1)
    images = rotate_about_z(images, -rooms.yaw[..., None])

    table = images[:, :, :1].clone()
    table[..., 2] = -table[..., 2] - draw_log_uniform(0.02, 0.6, scene_count, 1, 1)
    table_gain = draw_uniform(0.4, 0.95, scene_count, 1, 1) * draw_bernoulli(0.25, scene_count, 1, 1)
    object_shape = *shape, SCATTERER_COUNT
    objects = get_unit_vectors(draw_uniform(0, math.tau, *object_shape), draw_uniform(-0.7, 0.7, *object_shape))
    objects = objects * (placements.distance[..., None] + draw_log_uniform(0.05, 2.5, *object_shape))[..., None]
    clutter = torch.rand(scene_count, 1, 1) * draw_bernoulli(0.55, scene_count, 1, 1)
    object_gain = clutter * draw_uniform(-0.55, 0.55, *object_shape)
    # A corner or a curved wall can focus one reflection to the level of the direct path.
    focused_gain = draw_uniform(0.6, 1, *shape) * objects[:, :, 0].norm(dim=-1) / placements.distance
    object_gain[..., 0] = torch.where(draw_bernoulli(0.05, *shape), focused_gain, object_gain[..., 0])
    extra_gain = torch.cat([table_gain * (placements.elevation[..., None] >= 0), object_gain], 2)
    extra_high_gain = extra_gain * high_gain[..., :1] * draw_uniform(0.6, 1.2, *extra_gain.shape)
    return (
        torch.cat([images, table, objects], 2),
        torch.cat([low_gain, extra_gain], 2),
        torch.cat([high_gain, extra_high_gain], 2),
    )
