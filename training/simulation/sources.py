"""What sources emit: excerpts of speech and of other sounds at random times, and steady noise."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.fft import rfft

from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES
from training.simulation.corpus import Corpus
from training.simulation.draws import (
    BLOCK_COUNT,
    SAMPLE_COUNT,
    draw_bernoulli,
    draw_frequency_curves,
    draw_gain,
    draw_log_uniform,
    draw_uniform,
    get_block_power,
    get_frequencies,
)

SEGMENT_COUNT = 5
ACTIVE_POWER = 0.03  # of a block, relative to its clip's active level


class Emissions(NamedTuple):
    samples: Tensor  # (n_scenes, n_sources, SAMPLE_COUNT), of about unit power while active
    is_speech: Tensor  # (n_scenes, n_sources, BLOCK_COUNT)
    is_sound: Tensor  # likewise


class Segments(NamedTuple):
    """Consecutive excerpts of each source. Each field is (n_scenes, n_sources, SEGMENT_COUNT)."""

    is_speech: Tensor
    corpus_start: Tensor  # an index into the speech corpus, or into that of the sounds
    speed: Tensor
    onset: Tensor  # samples from the start of the scene
    length: Tensor  # samples


def draw_emissions(speech: Corpus, sounds: Corpus, shape: tuple[int, int], speech_probability: float) -> Emissions:
    """Each source mostly keeps to speech or to other sounds, and always does if `speech_probability` is 1 or 0.

    Its segments last from one word to the whole scene. In some scenes all sources go on almost without a pause.
    """
    size = *shape, SEGMENT_COUNT
    is_dense = draw_bernoulli(0.2, shape[0], 1, 1)
    is_talker = draw_bernoulli(speech_probability, *shape, 1)
    is_speech = is_talker.expand(size)
    if 0 < speech_probability < 1:
        is_speech = torch.where(is_talker, ~draw_bernoulli(0.1, *size), draw_bernoulli(0.03, *size))
        is_speech |= is_dense & draw_bernoulli(0.6, shape[0], 1, 1)
    speech_start, _ = speech.draw_excerpts(*size)
    sound_start, sound_length = sounds.draw_excerpts(*size)
    voice_speed = draw_log_uniform(0.86, 1.35, *shape, 1) ** draw_bernoulli(0.7, *shape, 1)
    # Slower still, a baby's cry would have the pitch of a woman's voice, and teach the network to doubt her.
    speed = torch.where(is_speech, voice_speed, draw_log_uniform(0.8, 1.45, *size))
    length = draw_log_uniform(0.35, 7, *size) * RATE * (1 + 4 * (is_dense | draw_bernoulli(0.06, *shape, 1)))
    length = torch.where(is_speech, length, (2 * length).minimum(sound_length / speed))
    gap = draw_log_uniform(0.2, 6, *size) * RATE
    gap[..., 0] = draw_uniform(-1, 6, *shape).clamp(min=0) * RATE
    gap *= torch.where(is_dense, 0.3, 1)
    onset = (gap + length).cumsum(-1) - length
    segments = Segments(is_speech, torch.where(is_speech, speech_start, sound_start), speed, onset, length)

    samples = render_segments(speech, sounds, segments).unflatten(2, (BLOCK_COUNT, UPDATE_SAMPLES))
    block_ends = (UPDATE_SAMPLES * torch.arange(1.0, BLOCK_COUNT + 1)).expand(*shape, -1).contiguous()
    segment = (torch.searchsorted(onset, block_ends) - 1).clamp(min=0)
    is_active, is_speech_block = get_block_power(samples.flatten(2)) > ACTIVE_POWER, is_speech.gather(2, segment)
    samples *= torch.where(is_speech, draw_gain(-3, 3, *size), draw_gain(-7, 9, *size)).gather(2, segment)[..., None]
    return Emissions(samples.flatten(2), is_active & is_speech_block, is_active & ~is_speech_block)


def render_segments(speech: Corpus, sounds: Corpus, segments: Segments) -> Tensor:
    """Return (n_scenes, n_sources, SAMPLE_COUNT), in which each segment fades in and out over 10 ms."""
    sample_index = torch.arange(SAMPLE_COUNT).float().expand(*segments.onset.shape[:2], -1).contiguous()
    segment = (torch.searchsorted(segments.onset, sample_index) - 1).clamp(min=0)
    is_speech, start, speed, onset, length = (field.gather(2, segment) for field in segments)
    elapsed = sample_index - onset
    offsets = elapsed.clamp(min=0) * speed
    samples = torch.where(is_speech, speech.read_samples(start, offsets), sounds.read_samples(start, offsets))
    return samples * (elapsed.minimum(length - elapsed) / 160).clamp(0, 1)


def apply_random_equalizer(samples: Tensor) -> Tensor:
    """Return the spectra of (..., SAMPLE_COUNT) `samples` under random filters, some like a small loudspeaker."""
    shape, frequencies = samples.shape[:-1], get_frequencies()
    corner_hz = torch.where(draw_bernoulli(0.25, *shape, 1), draw_log_uniform(150, 800, *shape, 1), 70)
    tilt = draw_uniform(-0.6, 1.3, *shape, 1) * draw_bernoulli(0.35, *shape, 1)
    log_gain = draw_uniform(0.2, 0.7, *shape, 1) * draw_frequency_curves(*shape)
    log_gain += tilt * (frequencies.clamp(300, 5000) / 800).log()
    spectra = rfft(samples)
    equalized = spectra * (log_gain.exp() * (frequencies / corner_hz).clamp(max=1) ** 2)
    norms = [torch.view_as_real(values).norm(dim=(-2, -1))[..., None] + 1e-6 for values in (spectra, equalized)]
    return equalized * (norms[0] / norms[1])


def draw_noise_spectra(scene_count: int) -> Tensor:
    """Return (n_scenes, n_bins) magnitude responses of unit mean power, some with the harmonics of a motor."""
    frequencies = get_frequencies()
    slope = (1 + frequencies / draw_log_uniform(50, 1000, scene_count, 1)) ** -draw_uniform(0, 1.8, scene_count, 1)
    is_harmonic = frequencies % draw_log_uniform(50, 1500, scene_count, 1) < 0.09
    harmonic_gain = draw_log_uniform(10, 250, scene_count, 1) * draw_bernoulli(0.3, scene_count, 1)
    spectra = slope * (0.45 * draw_frequency_curves(scene_count)).exp() * (1 + is_harmonic * harmonic_gain)
    return spectra * spectra.square().mean(1, keepdim=True).rsqrt()
