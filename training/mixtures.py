"""Mixtures of log power spectra, which teach the network's spectral path to tell speech from other sounds.

They have no phases, so a block costs a tenth of one from a whole scene.
"""

import random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.fft import irfft, rfft
from torch.nn import functional

from doa_ros.core.estimators.onset_mixture.layout import BAND_AVERAGE, BIN_COUNT
from training.features import as_tensor, compute_log_power, compute_power_features, compute_spectra
from training.network import SPECTRAL_FEATURE_COUNT
from training.simulation.arrays import draw_arrays
from training.simulation.corpus import Corpus
from training.simulation.draws import BLOCK_COUNT, SAMPLE_COUNT, draw_bernoulli, draw_gain, draw_uniform, hold_flags
from training.simulation.rooms import compute_responses, draw_placements, draw_rooms
from training.simulation.scenes import draw_diffuse_noise
from training.simulation.sources import apply_random_equalizer, draw_emissions

POOL_SIZE, REFILL_SIZE = 2400, 12  # rendered sources of each kind
# A mixture's sources: their kind (speech, another sound or noise), and the probability of each.
SPEECH, SOUND, NOISE = range(3)
SOURCE_KINDS = (SPEECH, SPEECH, SOUND, SOUND, NOISE)
SOURCE_PROBABILITIES = (0.8, 0.3, 0.85, 0.35, 1.0)
WARM_UP_BLOCKS = 32  # that only initialise the features' running levels
ACTIVITY_HOLD_BLOCKS = 6


class Mixtures(NamedTuple):
    spectral: Tensor  # (n_mixtures, n_blocks, n_spectral_features)
    band_fractions: Tensor  # (n_mixtures, n_blocks, n_bands, 2) of the power, for speech and for other sounds
    is_active: Tensor  # (n_mixtures, n_blocks, 2) likewise


class MixturePool:
    """A ring of single sources in rooms, as log power spectra, for each kind."""

    def __init__(self, speech: Corpus, sounds: Corpus):
        self._speech, self._sounds = speech, sounds
        self._log_power = torch.empty(3, POOL_SIZE, BLOCK_COUNT, 2, BIN_COUNT, dtype=torch.float16)
        self._source_count = 0  # of each kind, rendered so far

    def refill(self) -> None:
        """Replace the oldest sources with new ones."""
        mic_count = random.choice((2, 2, 3, 4))
        arrays = draw_arrays(REFILL_SIZE, mic_count)
        rooms = draw_rooms(arrays)
        responses = compute_responses(arrays, rooms, draw_placements(arrays, rooms, 2), torch.ones(REFILL_SIZE, 2))
        responses *= responses.square().sum(-1, keepdim=True).mean(-2, keepdim=True).rsqrt()
        samples = [draw_emissions(self._speech, self._sounds, (REFILL_SIZE, 1), share).samples for share in (1, 0)]
        sources = rfft(responses, SAMPLE_COUNT) * apply_random_equalizer(torch.cat(samples, 1))[:, :, None]
        noise = draw_diffuse_noise(self._speech, self._sounds, arrays, rooms)
        start = self._source_count % POOL_SIZE
        for kind, spectra in enumerate([*sources.unbind(1), noise]):
            self._log_power[kind, start : start + REFILL_SIZE] = compute_log_power(compute_spectra(irfft(spectra)))
        self._source_count += REFILL_SIZE

    def draw_mixtures(self, count: int, block_count: int) -> Mixtures:
        """Add the powers of random excerpts, each with its own gain and frequency response."""
        shape, length = (count, len(SOURCE_KINDS)), WARM_UP_BLOCKS + block_count
        indices = torch.randint(min(self._source_count, POOL_SIZE), (*shape, 1))
        blocks = (torch.randint(BLOCK_COUNT, (*shape, 1)) + torch.arange(length)) % BLOCK_COUNT
        power = self._log_power[as_tensor(SOURCE_KINDS).long()[:, None], indices, blocks].float().exp_()
        response = functional.interpolate(0.5 * torch.randn(*shape, 12), BIN_COUNT, mode="linear").exp()
        gain = (draw_gain(-8, 4, *shape) * (torch.rand(shape) < as_tensor(SOURCE_PROBABILITIES))).square()
        cutoff_bin = torch.where(draw_bernoulli(0.08, count, 1, 1), draw_uniform(105, 170, count, 1, 1), BIN_COUNT)
        passband = (torch.arange(BIN_COUNT) < cutoff_bin) + draw_gain(-200, -90, count, 1, 1)
        power *= (response * gain[..., None] * passband)[:, :, None, None]
        total = power.sum(1) + draw_gain(-90, -10, count, 1, 1, 1) * passband[..., None, :]
        spectral = compute_power_features(total.log()).spectral

        band_average = as_tensor(BAND_AVERAGE)
        bands = (power[:, :4] @ band_average).sum(3).unflatten(1, (2, 2)).sum(2)  # by kind
        total_bands = (total @ band_average).sum(2)[:, None]
        fractions = bands / total_bands
        # A source is active while it dominates a few bands and is within 20 dB of its recent peak.
        level = bands.sum(3)
        is_loud = level > 0.01 * functional.max_pool1d(functional.pad(level, (63, 0)), 64, 1)
        is_active = hold_flags(is_loud & ((fractions > 0.6).sum(3) >= 3), ACTIVITY_HOLD_BLOCKS)
        spectral = functional.pad(spectral, (0, SPECTRAL_FEATURE_COUNT - spectral.shape[2]))
        first = WARM_UP_BLOCKS * draw_bernoulli(0.8, count, 1)
        excerpts = torch.arange(count)[:, None], first + torch.arange(block_count)
        return Mixtures(spectral[excerpts], fractions.movedim(1, -1)[excerpts], is_active.mT[excerpts])
