"""The targets for each block and cell, and the loss."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from doa_ros.core.detection import MIN_INFORMATION
from doa_ros.core.estimators.onset_mixture.layout import (
    CELL_AZIMUTHS,
    CELL_COUNT,
    CELL_RAD,
    Output,
)
from training.features import Features, as_tensor, compute_newton_step
from training.mixtures import Mixtures
from training.scan import GatedScan
from training.simulation.draws import hold_flags
from training.simulation.scenes import Scenes

POSITIVE_RAD, IGNORED_RAD = math.radians(10), math.radians(15)  # from a source to a cell's centre
# Blocks after a source was last active: for which it must be detected, and for which it may be.
SPEECH_HOLD_BLOCKS, SPEECH_TOLERANCE_BLOCKS = 6, 11
SOUND_HOLD_BLOCKS, SOUND_TOLERANCE_BLOCKS = 4, 16
REFINED_SOURCE_COUNT = 2
ELEVATION_SIGMA = math.radians(7)  # of the coarse estimate
AVERAGING_RATE = 0.03  # per block; about that of the tracker for someone who stands
LOSS_WEIGHTS = {
    "class": 1,
    "false_talker": 0.07,
    "offset": 0.3,
    "refined": 0.015,
    "averaged": 0.05,
    "band_class": 3,
    "speech_activity": 1.5,
    "sound_activity": 0.6,
}


class Targets(NamedTuple):
    is_allowed: Tensor  # (n_scenes, n_blocks, n_cells, 3) for a talker, a sound and nothing
    is_far_from_speech: Tensor  # (n_scenes, n_blocks, n_cells) a talker here would be a false track
    has_source: Tensor  # likewise
    offset: Tensor  # likewise; in cells, to the nearest source
    source_azimuth: Tensor  # (n_scenes, n_blocks, REFINED_SOURCE_COUNT)
    source_elevation: Tensor  # likewise; as the detector estimates it before the refinement
    is_source_detectable: Tensor  # likewise


def wrap_angle(angle: Tensor) -> Tensor:
    return (angle + math.pi) % math.tau - math.pi


def make_targets(scenes: Scenes) -> Targets:
    """A line of microphones hears a source and its mirror image alike, so both are targets."""
    line_azimuth = scenes.arrays.line_azimuth[:, None, None]
    images = torch.stack(
        [scenes.azimuth, torch.where(line_azimuth.isnan(), scenes.azimuth, 2 * line_azimuth - scenes.azimuth)]
    )
    offsets = wrap_angle(images[..., None] - as_tensor(CELL_AZIMUTHS))
    offsets = torch.where(offsets[0].abs() <= offsets[1].abs(), *offsets)  # (n_scenes, n_sources, n_blocks, n_cells)
    distance = offsets.abs()

    def is_near(flags: Tensor, limit_rad: float) -> Tensor:
        return (flags[..., None] & (distance < limit_rad)).any(1)

    speaks = hold_flags(scenes.is_speech & scenes.is_audible, SPEECH_HOLD_BLOCKS)
    sounds = hold_flags(scenes.is_sound & scenes.is_audible, SOUND_HOLD_BLOCKS)
    is_talker, is_sound = is_near(speaks, POSITIVE_RAD), is_near(sounds, POSITIVE_RAD)
    may_be_talker = is_near(hold_flags(scenes.is_speech, SPEECH_TOLERANCE_BLOCKS), IGNORED_RAD)
    may_be_sound = is_near(hold_flags(scenes.is_sound, SOUND_TOLERANCE_BLOCKS), IGNORED_RAD)
    nearest_distance, nearest = torch.where((speaks | sounds)[..., None], distance, 9).min(1, keepdim=True)
    source_azimuth = scenes.azimuth[:, :REFINED_SOURCE_COUNT].mT
    source_elevation = scenes.elevation[:, None, :REFINED_SOURCE_COUNT] + ELEVATION_SIGMA * torch.randn_like(
        source_azimuth
    )
    return Targets(
        torch.stack([may_be_talker, may_be_sound & ~is_talker, ~is_talker & ~is_sound], -1),
        ~is_near(hold_flags(scenes.is_speech, 24), IGNORED_RAD + CELL_RAD / 2),
        nearest_distance[:, 0] < IGNORED_RAD + CELL_RAD / 2,
        offsets.gather(1, nearest)[:, 0] / CELL_RAD,
        source_azimuth,
        source_elevation * line_azimuth.isnan(),
        (speaks | sounds)[:, :REFINED_SOURCE_COUNT].mT,
    )


def compute_laplace_loss(error: Tensor, log_sigma: Tensor) -> Tensor:
    return math.sqrt(2) * error.abs() * (-log_sigma).exp() + log_sigma


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / (mask.sum() + 1)


def compute_losses(outputs: Tensor, onset_weights: Tensor, features: Features, targets: Targets) -> dict[str, Tensor]:
    """Return the terms of LOSS_WEIGHTS that need the whole network, and the mean errors in degrees."""
    logits = functional.pad(outputs[..., :2], (0, 1))
    cross_entropy = logits.logsumexp(-1) - logits.masked_fill(~targets.is_allowed, -1e4).logsumexp(-1)
    # One false confirmation is listed for a second or more, so the worst logit of every 2 s counts by itself.
    talker_logit = outputs[..., Output.TALKER] - functional.softplus(outputs[..., Output.SOUND])
    worst_logit = torch.where(targets.is_far_from_speech, talker_logit, -20).unflatten(1, (-1, 64)).amax((2, 3))
    offset_error = outputs[..., Output.OFFSET] - targets.offset

    # The refinement is trained where the detector would use it: at one of a source's two cells, once it is found.
    position = (targets.source_azimuth + math.pi) / CELL_RAD
    cell = (position + torch.rand_like(position)).floor().long() % CELL_COUNT
    peaks = outputs.take_along_dim(cell[..., None], 2)
    azimuth = ((cell + peaks[..., Output.OFFSET]) * CELL_RAD - math.pi).detach()
    coarse_error = wrap_angle(azimuth - targets.source_azimuth) / CELL_RAD
    is_found = targets.is_source_detectable & (peaks[..., :2].logsumexp(-1) > 0) & (coarse_error.abs() < 1.5)
    step, prior_fraction = compute_newton_step(features, onset_weights, azimuth, targets.source_elevation)
    error = coarse_error + step / CELL_RAD
    residual_variance, refinement_variance = (
        (2 * peaks[..., Output.RESIDUAL_SCALE : Output.REFINEMENT_SCALE + 1].clamp(-5, 2)).exp().unbind(-1)
    )
    variance = residual_variance + refinement_variance * prior_fraction
    weight = is_found * (1 / prior_fraction - 1 + MIN_INFORMATION).square()  # as the tracker weights them
    weighted = torch.cat([weight * error, weight], -1)
    rate_logits = torch.full_like(weighted, math.log(AVERAGING_RATE / (1 - AVERAGING_RATE)))
    error_sum, weight_sum = GatedScan.apply(rate_logits, weighted, torch.zeros_like(weighted[:, 0])).chunk(2, -1)
    averaged_error = error_sum / (weight_sum + 1e-7)
    return {
        "class": 12 * cross_entropy.mean(),
        "false_talker": functional.softplus(worst_logit - 1).mean(),
        "offset": compute_masked_mean(
            compute_laplace_loss(offset_error, outputs[..., Output.OFFSET_SCALE].clamp(-4, 2)), targets.has_source
        ),
        "refined": compute_masked_mean(compute_laplace_loss(error, variance.log() / 2), is_found),
        "averaged": compute_masked_mean(
            compute_laplace_loss(averaged_error, peaks[..., Output.BIAS_SCALE].clamp(-4, 2)), is_found
        ),
        "coarse_deg": compute_masked_mean(coarse_error.abs(), is_found) * math.degrees(CELL_RAD),
        "averaged_deg": compute_masked_mean(averaged_error.abs(), is_found) * math.degrees(CELL_RAD),
    }


def compute_mixture_losses(band_logits: Tensor, activity_logits: Tensor, mixtures: Mixtures) -> dict[str, Tensor]:
    """Return the terms of LOSS_WEIGHTS that train the spectral path alone.

    `band_logits`, (n_mixtures, n_blocks, n_bands), are for speech against other sounds. A band counts as far as those
    two dominate it. `activity_logits` are like `mixtures.is_active`.
    """
    source_fraction = mixtures.band_fractions.sum(-1)
    speech_fraction = (mixtures.band_fractions[..., 0] / (source_fraction + 1e-6)).clamp(max=1)
    bands = functional.binary_cross_entropy_with_logits(band_logits, speech_fraction, reduction="none")
    activity = functional.binary_cross_entropy_with_logits(
        activity_logits, mixtures.is_active.float(), reduction="none"
    )
    return {
        "band_class": compute_masked_mean(bands, source_fraction.square()),
        "speech_activity": activity[..., 0].mean(),
        "sound_activity": activity[..., 1].mean(),
    }
