"""The training twin of the detector's features: batches of whole scenes, each with its own array."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from doa_ros.core.array.acoustics import SOUND_SPEED
from doa_ros.core.estimators.onset_mixture import layout
from doa_ros.core.stream.block import RATE
from doa_ros.core.stream.stft import FRAME_HOP, FRAME_SIZE
from training.scan import GatedScan
from training.simulation.arrays import get_diffuse_coherence, get_unit_vectors, rotate_about_z
from training.simulation.draws import follow_peak
from training.simulation.echo import Echo

WAVENUMBER_PER_BIN = math.tau * RATE / FRAME_SIZE / SOUND_SPEED


class Features(NamedTuple):
    """The first axis of each field is the scene."""

    spectral: Tensor  # (n_scenes, n_blocks, n_spectral_features)
    bands: Tensor  # (n_scenes, n_blocks, n_bands, n_band_features)
    posteriors: Tensor  # (n_scenes, n_blocks, n_bands, n_templates * n_cells) likelihood ratios over their mean
    cells: Tensor  # (n_scenes, n_cells, n_cell_features)
    # For the refinement:
    onset_vectors: Tensor  # (n_scenes, n_blocks, n_bands, n_mics, 2) whitened unit vectors, real and imaginary
    onset_bins: Tensor  # (n_scenes, n_blocks, n_bands)
    mean_ratios: Tensor  # (n_scenes, n_blocks, n_bands)
    positions: Tensor  # (n_scenes, n_mics, 3)
    whitening: Tensor  # (n_scenes, n_bands, n_mics, n_mics) acts on row vectors
    concentration: Tensor  # (n_scenes, n_bands)

    def pad_microphones(self, mic_count: int) -> "Features":
        """Add microphones that contribute nothing, so that arrays of any size can share a batch."""
        padding = mic_count - self.positions.shape[1]
        return self._replace(
            onset_vectors=functional.pad(self.onset_vectors, (0, 0, 0, padding)),
            positions=functional.pad(self.positions, (0, 0, 0, padding)),
            whitening=functional.pad(self.whitening, (0, padding, 0, padding)),
        )


def as_tensor(values: object) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def compute_spectra(audio: Tensor) -> Tensor:
    """(n_scenes, n_channels, n_samples) -> (n_scenes, n_blocks, 2, n_bins, n_channels)."""
    frames = functional.pad(audio, (FRAME_SIZE - FRAME_HOP, 0)).unfold(-1, FRAME_SIZE, FRAME_HOP)
    spectra = torch.fft.rfft(frames * torch.hann_window(FRAME_SIZE))
    return (
        spectra[..., layout.FIRST_BIN : layout.FIRST_BIN + layout.BIN_COUNT].permute(0, 2, 3, 1).unflatten(1, (-1, 2))
    )


def compute_power(spectra: Tensor) -> Tensor:
    return spectra.real.square() + spectra.imag.square() + layout.MIN_POWER


def compute_log_power(spectra: Tensor) -> Tensor:
    return compute_power(spectra).log().mean(-1)


def normalize_phases(vectors: Tensor) -> Tensor:
    return vectors * compute_power(vectors).rsqrt()


def delay_by_one(values: Tensor) -> Tensor:
    return torch.cat([values[:, :1], values[:, :-1]], 1)


def compute_ratios(matches: Tensor, concentration: Tensor) -> Tensor:
    return (1 - concentration * matches).square_().square_().square_().reciprocal_()


def compute_geometry_features(positions: Tensor) -> Tensor:
    """Return (n_scenes, n_cells, 8): the array's size, and its second moments as seen from each cell."""
    rotated = rotate_about_z(
        positions[:, None].expand(-1, layout.CELL_COUNT, -1, -1), -as_tensor(layout.CELL_AZIMUTHS)[:, None]
    )
    moments = rotated.mT @ rotated / positions.shape[1]
    mean_square = moments.diagonal(dim1=-2, dim2=-1).sum(-1, keepdim=True)
    rows, columns = torch.triu_indices(3, 3)
    size = mean_square.log() / 2 + 2.5
    return torch.cat(
        [2 * moments[..., rows, columns] / mean_square, size, 0 * size + math.log(positions.shape[1] / 4)], -1
    )


class PowerFeatures(NamedTuple):
    """The features that need no phases. Each field starts with (n_scenes, n_blocks)."""

    log_power: Tensor  # (..., 2, n_bins) clipped to the dynamic range
    rise: Tensor  # (..., 2 * n_bins) over the decaying peak and the background
    relative: Tensor  # (..., 4, 2, n_bins) over the level, the peak, the background and the noise floor
    band_means: Tensor  # (..., 8, n_bands) of `relative`
    spectral: Tensor  # (..., n_features) the spectral features, without those of the echo


def compute_power_features(log_power: Tensor) -> PowerFeatures:
    """`log_power` is (n_scenes, n_blocks, 2, n_bins)."""
    level = follow_peak(log_power.amax((2, 3), keepdim=True), layout.LEVEL_DECAY, 1)
    log_power = log_power.maximum(level - layout.DYNAMIC_RANGE)
    peak = delay_by_one(follow_peak(log_power.flatten(1, 2), layout.PEAK_DECAY, 1)).view_as(log_power)
    block_mean = log_power.mean(2)
    rates = 1 / torch.arange(1, block_mean.shape[1] + 1).clamp(max=layout.BACKGROUND_BLOCKS)
    background = delay_by_one(
        GatedScan.apply(rates.logit(1e-6)[:, None].expand_as(block_mean), block_mean, block_mean[:, 0])
    )
    noise_floor = -follow_peak(-background, layout.NOISE_FLOOR_RISE, 1)
    relative = torch.stack(
        [
            (log_power - level) / 4 + 2,
            (log_power - peak).clamp(-6, 6) / 2,
            (log_power - background[:, :, None]).clamp(-6, 10) / 3,
            (log_power - noise_floor[:, :, None]).clamp(-3, 12) / 4,
        ],
        2,
    )
    band_means = (relative @ as_tensor(layout.BAND_AVERAGE)).flatten(2, 3)
    spectral = [relative[:, :, 0, :, : layout.RESOLVED_BIN_COUNT].mean(2), band_means[:, :, [0, 1, 5, 7]].flatten(2)]
    rise = (log_power - peak.maximum(background[:, :, None])).flatten(2)
    return PowerFeatures(log_power, rise, relative, band_means, torch.cat(spectral, -1))


@torch.no_grad()
def compute_features(audio: Tensor, positions: Tensor, is_level: Tensor, echo: Echo | None = None) -> Features:
    """`audio` is (n_scenes, n_mics, n_samples), and `positions` (n_scenes, n_mics, 3) metres from the centre."""
    mic_count, band_average = positions.shape[1], as_tensor(layout.BAND_AVERAGE)
    spectra = compute_spectra(audio)
    log_power, rise, relative, band_means, spectral = compute_power_features(compute_log_power(spectra))

    # Each band's onset: the bin and frame that rise most steeply.
    members = as_tensor(layout.BAND_MEMBERS).long()
    onset = members[torch.arange(layout.BAND_COUNT), rise[..., members].argmax(-1)]
    onset_bins = onset % layout.BIN_COUNT + layout.FIRST_BIN

    def select(values: Tensor, index: Tensor = onset) -> Tensor:
        return values.flatten(2, 3).take_along_dim(index[..., None], 2)

    vectors = select(spectra)
    phases = normalize_phases(vectors)
    other_phases = normalize_phases(select(spectra, (onset + layout.BIN_COUNT) % (2 * layout.BIN_COUNT)))
    onset_log_power = compute_log_power(vectors)
    spread = (compute_power(vectors).mean(-1).log() - onset_log_power).clamp(max=3)

    centre_bins = as_tensor(layout.BAND_CENTRE_BINS)
    coherence = get_diffuse_coherence(positions, centre_bins * (RATE / FRAME_SIZE))
    identity = torch.eye(mic_count)
    cholesky = torch.linalg.cholesky_ex(coherence + layout.DIAGONAL_LOADING * identity).L
    whitening = torch.linalg.solve_triangular(cholesky, identity, upper=False).mT
    whitened = whitening.mT @ (coherence + layout.SENSOR_NOISE * identity) @ whitening
    freedom = whitened.diagonal(dim1=-2, dim2=-1).sum(-1).square() / whitened.square().sum((-1, -2))
    freedom = (freedom / layout.MAX_DEGREES_OF_FREEDOM).clamp(max=1)
    concentration = 1 - (1 - layout.CONCENTRATION) ** freedom
    level_angles, other_angles = map(as_tensor, (layout.LEVEL_ARRAY_TEMPLATES_DEG, layout.OTHER_ARRAY_TEMPLATES_DEG))
    offset, elevation = torch.where(is_level[:, None, None], level_angles, other_angles).deg2rad().split(1, -1)
    directions = get_unit_vectors(as_tensor(layout.CELL_AZIMUTHS) + offset, elevation).flatten(1, 2)
    angles = (directions @ positions.mT)[:, None] * (WAVENUMBER_PER_BIN * centre_bins)[:, None, None]
    complex_whitening = whitening.to(torch.complex64)
    templates = functional.normalize(torch.polar(torch.ones_like(angles), angles) @ complex_whitening, dim=-1)
    unit_vectors = functional.normalize(phases.transpose(1, 2) @ complex_whitening, dim=-1)
    matches = compute_power(unit_vectors @ templates.mH).transpose(1, 2)
    ratios = compute_ratios(matches, concentration[:, None, :, None])
    mean_ratios = ratios.mean(-1)
    sharpness = (positions.square().sum(-1).mean(-1, keepdim=True).sqrt() * centre_bins).log() / 2 - 0.5

    band_features = [
        *band_means.unbind(2),
        *select(relative.movedim(2, -1)).unbind(-1),
        onset // layout.BIN_COUNT - 0.5,
        (onset_bins - centre_bins) / 3,
        2 * (phases * other_phases.conj()).mean(-1).abs().square() - 1,
        2 * spread - 0.5,
        mean_ratios.log() / 2,
        4 * matches.amax(-1) - 2.5,
        (2 * freedom - 1)[:, None].expand_as(spread),
        sharpness[:, None].expand_as(spread),
    ]
    echo_features = torch.zeros(*spread.shape, 6)
    if echo is not None:
        estimate = compute_spectra(echo.estimate)
        echo_ratio = (compute_log_power(estimate) - log_power + 4).clamp(0, 12) / 4
        onset_echo_ratio = select(echo_ratio[..., None])[..., 0]
        collinearity = (phases * normalize_phases(select(estimate)).conj()).mean(-1).abs().square()
        reference = compute_spectra(echo.reference[:, None])[..., 0].abs().square().mean(2) @ band_average
        reference = (reference + layout.MIN_POWER).log()
        reference_level = follow_peak(reference.amax(2, keepdim=True), layout.LEVEL_DECAY, 1).clamp(
            min=layout.MIN_REFERENCE_LEVEL
        )
        echo_features = echo.is_playing[..., None, None] * torch.stack(
            [
                echo_ratio.mean(2) @ band_average,
                (reference - reference_level + layout.REFERENCE_RANGE).clamp(min=0) / 6,
                (~echo.is_locked)[..., None].expand_as(spread).float(),
                torch.ones_like(spread),
                onset_echo_ratio,
                2 * collinearity * (onset_echo_ratio > 0),
            ],
            -1,
        )
    return Features(
        torch.cat([spectral, echo_features[..., :2].mT.flatten(2), echo_features[:, :, 0, 2:4]], -1),
        torch.cat([torch.stack(band_features, -1), echo_features], -1),
        ratios / mean_ratios[..., None],
        compute_geometry_features(positions),
        torch.view_as_real(unit_vectors.transpose(1, 2)),
        onset_bins.float(),
        mean_ratios,
        positions,
        whitening,
        concentration,
    )


def compute_newton_step(
    features: Features, weights: Tensor, azimuth: Tensor, elevation: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the step in radians towards the likelihood's peak, and the fraction of its precision that is the prior's.

    `weights` is (n_scenes, n_blocks, n_bands). The angles and both results are (n_scenes, n_blocks, n_peaks).
    """
    step = layout.REFINEMENT_STEP_RAD
    with torch.no_grad():
        directions = get_unit_vectors(azimuth[..., None] + step * torch.arange(-1, 2), elevation[..., None])
        lead_m = directions.flatten(1, 3) @ features.positions.mT
        lead_m = lead_m.unflatten(1, (azimuth.shape[1], -1))[:, None]
        angles = (lead_m * (WAVENUMBER_PER_BIN * features.onset_bins.mT)[..., None, None]).flatten(2, 3)
        real, imaginary = (
            (part @ features.whitening).unflatten(2, lead_m.shape[2:4]) for part in (angles.cos(), angles.sin())
        )
        vector_real, vector_imaginary = features.onset_vectors.transpose(1, 2)[:, :, :, None].float().unbind(-1)
        matches = torch.addcmul(real * vector_real, imaginary, vector_imaginary).sum(-1).square()
        matches += torch.addcmul(real * vector_imaginary, imaginary, vector_real, value=-1).sum(-1).square()
        matches /= real.norm(dim=-1).square() + imaginary.norm(dim=-1).square()
        before, centre, after = matches.clamp(max=1).transpose(1, 2).unflatten(3, (-1, 3)).unbind(-1)
        concentration = features.concentration[:, None, :, None]
        ratios = compute_ratios(centre, concentration)
        posterior = ratios / (ratios + 4 * features.mean_ratios[..., None])
        slope = posterior * layout.MAX_DEGREES_OF_FREEDOM * concentration / (1 - concentration * centre)
    gradient = (weights[..., None] * (slope * (after - before))).sum(2) / (2 * step)
    curvature = (weights[..., None] * (slope * (2 * centre - before - after))).sum(2).clamp(min=0) / step**2
    precision = curvature + layout.REFINEMENT_PRIOR_PRECISION
    limit = layout.MAX_REFINEMENT_RAD
    prior_fraction = layout.REFINEMENT_PRIOR_PRECISION / precision
    gain = layout.REFINEMENT_GAIN / (1 - layout.PRIOR_DISCOUNT * prior_fraction)
    return gain * (gradient / precision).clamp(-limit, limit), prior_fraction
