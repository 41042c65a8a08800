"""Whole scenes with their labels: sources in a room, motion, noise, and the flaws of microphones and converters."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.fft import irfft, rfft

from doa_ros.core.array.acoustics import SOUND_SPEED
from doa_ros.core.stream.block import RATE, UPDATE_S
from training.simulation.arrays import Arrays, draw_arrays, get_unit_vectors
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
    get_sample_times,
    hold_flags,
    interpolate_to_samples,
)
from training.simulation.echo import Echo, compute_automatic_gain, simulate_echo
from training.simulation.rooms import (
    DIRECT_TAP,
    RESPONSE_TAPS,
    Placements,
    Rooms,
    compute_responses,
    draw_placements,
    draw_rooms,
    make_diffuse,
)
from training.simulation.sources import apply_random_equalizer, draw_emissions, draw_noise_spectra

AUDIBLE_FRACTION = 0.04  # of a block's power, from which a source must be detected
AUDIBLE_HOLD_BLOCKS = 24


class Scenes(NamedTuple):
    audio: Tensor  # (n_scenes, n_mics, SAMPLE_COUNT), after echo cancellation
    arrays: Arrays
    echo: Echo | None
    azimuth: Tensor  # (n_scenes, n_sources, BLOCK_COUNT) radians
    elevation: Tensor  # (n_scenes, n_sources) radians, as the array can measure it
    is_speech: Tensor  # (n_scenes, n_sources, BLOCK_COUNT)
    is_sound: Tensor  # likewise
    is_audible: Tensor  # likewise


def simulate_scenes(
    speech: Corpus, sounds: Corpus, scene_count: int, mic_count: int, max_source_count: int, has_echo: bool
) -> Scenes:
    """Render scenes with up to `max_source_count` talkers and sounds. A further source is a fan, or silent."""
    shape = scene_count, max_source_count + 1
    arrays = draw_arrays(scene_count, mic_count)
    rooms = draw_rooms(arrays)
    placements = draw_placements(arrays, rooms, shape[1])

    samples, is_speech, is_sound = draw_emissions(speech, sounds, shape, speech_probability=0.66)
    is_present = draw_bernoulli(0.85, *shape)
    is_present[:, -1] = draw_bernoulli(0.25, scene_count)
    gain = (0.3 * torch.randn(shape)).exp() * draw_gain(-12, -3, *shape) ** draw_bernoulli(0.12, *shape) * is_present
    # A fan is nothing, and may pass for a sound just after it starts.
    fan_start_s = draw_uniform(-20, 10, scene_count, 1)
    fan = irfft(rfft(torch.randn(scene_count, SAMPLE_COUNT)) * draw_noise_spectra(scene_count))
    samples[:, -1] = fan * ((get_sample_times() - fan_start_s) * 20).clamp(0, 1) * draw_gain(-20, 3, scene_count, 1)
    fan_age_s = torch.arange(BLOCK_COUNT) * UPDATE_S - fan_start_s
    is_speech[:, -1], is_sound[:, -1] = False, (fan_start_s > 0) & (fan_age_s > 0) & (fan_age_s < 1)
    spectra = apply_random_equalizer(samples) * gain[..., None]

    mixture, azimuth = _render_sources(spectra, arrays, rooms, placements)
    mixture += draw_diffuse_noise(speech, sounds, arrays, rooms)
    echo = None
    if has_echo:
        playback = draw_emissions(speech, sounds, (scene_count, 1), speech_probability=0.88).samples[:, 0]
        echo = simulate_echo(playback, arrays, rooms)
    audio, channel_gain, echo = _apply_capture_flaws(mixture, echo)

    background = get_block_power(audio / channel_gain).median(1, keepdim=True).values
    is_audible = hold_flags(get_block_power(irfft(spectra)) > AUDIBLE_FRACTION * background, AUDIBLE_HOLD_BLOCKS)
    elevation = torch.where(arrays.is_level[:, None], placements.elevation.abs(), placements.elevation)
    is_present = is_present[..., None]
    return Scenes(audio, arrays, echo, azimuth, elevation, is_speech & is_present, is_sound & is_present, is_audible)


def _render_sources(spectra: Tensor, arrays: Arrays, rooms: Rooms, placements: Placements) -> tuple[Tensor, Tensor]:
    """Return the (n_scenes, n_mics, n_bins) mixture and each source's azimuth per block.

    In the first half of the scenes people walk or the array turns. That moves the direct paths only.
    """
    shape = scene_count, source_count = placements.azimuth.shape
    moving = slice(scene_count // 2 or 1)
    time = torch.arange(BLOCK_COUNT + 1) * UPDATE_S
    walked_s = time.clamp(draw_uniform(-6, 8, *shape, 1), draw_uniform(8, 20, *shape, 1)) - 6
    walk = walked_s * 0.3 * torch.randn(*shape, 1) * draw_bernoulli(0.75, *shape, 1)
    is_turning = draw_bernoulli(0.25, scene_count, 1, 1)
    phase = ((time - draw_uniform(-1, 11, scene_count, 4, 1)) / draw_log_uniform(0.7, 5, scene_count, 4, 1)).clamp(0, 1)
    turn = (draw_uniform(-0.8, 0.8, scene_count, 4, 1) * (1 - (math.pi * phase).cos())).sum(1, keepdim=True)
    is_moving = torch.zeros(shape, dtype=torch.bool)
    is_moving[moving] = ((placements.distance > 0.5) & ~rooms.is_at_wall[:, None])[moving]
    azimuth = placements.azimuth[..., None] + torch.where(is_turning, turn, walk) * is_moving[..., None]

    responses = compute_responses(arrays, rooms, placements, ~is_moving)
    normalization = (responses.square().sum(-1).mean(-1) + is_moving / placements.distance.square()).rsqrt()
    spectra = spectra * normalization[..., None]
    mixture = (rfft(responses, SAMPLE_COUNT) * spectra[:, :, None]).sum(1)

    oversampling, distance = 4, placements.distance[moving, :, None]
    points = get_unit_vectors(azimuth[moving], placements.elevation[moving, :, None]) * distance[..., None]
    path_m = (points[:, :, None] - arrays.true_positions[moving, None, :, None]).norm(dim=-1)
    delay = interpolate_to_samples((path_m - distance[..., None]) * (RATE / SOUND_SPEED) + DIRECT_TAP) * oversampling
    oversampled = irfft(spectra[moving] * is_moving[moving, :, None] / distance, oversampling * SAMPLE_COUNT)
    oversampled = (oversampling * oversampled)[:, :, None].expand(-1, source_count, delay.shape[2], -1)
    index = oversampling * torch.arange(SAMPLE_COUNT) - delay.long()
    later, earlier = (oversampled.gather(3, (index - lag).clamp(0, oversampled.shape[3] - 1)) for lag in (0, 1))
    mixture[moving] += rfft(torch.lerp(later, earlier, delay.frac()).sum(1))
    return mixture, azimuth[..., 1:]


def draw_diffuse_noise(speech: Corpus, sounds: Corpus, arrays: Arrays, rooms: Rooms) -> Tensor:
    """Return (n_scenes, n_mics, n_bins): steady noise, and in some scenes babble or distant sounds."""
    count, mic_count, _ = arrays.true_positions.shape
    noise = rfft(torch.randn(count, mic_count, SAMPLE_COUNT)) * draw_noise_spectra(count)[:, None]
    noise *= draw_gain(-38, 2, count, 1, 1) * draw_gain(-35, -5, count, 1, 1) ** draw_bernoulli(0.08, count, 1, 1)
    time, offsets = torch.arange(RESPONSE_TAPS) / RATE, torch.arange(SAMPLE_COUNT).float()
    for corpus, scenes in ((speech, slice(0, count, 5)), (sounds, slice(1, count, 12))):
        t60 = rooms.t60[scenes, None, None].clamp(min=0.3)
        starts, _ = corpus.draw_excerpts(len(t60), mic_count, 4, 1)
        tail = torch.randn(len(t60), mic_count, RESPONSE_TAPS) * 10 ** (-3 * time / t60) * (13.8 / RATE / t60).sqrt()
        crowd = rfft(corpus.read_samples(starts, offsets).sum(2) / 2) * rfft(tail, SAMPLE_COUNT)
        noise[scenes] += crowd * draw_gain(-22, 1, len(t60), 1, 1)
    noise = make_diffuse(noise[:, None], arrays)[:, 0]
    # Electrical interference is the same in every channel, and may come in bursts.
    bursts = interpolate_to_samples((torch.randn(count, 120) * draw_uniform(-1, 2, count, 1).clamp(min=0)).exp())
    interference = rfft(torch.randn(count, SAMPLE_COUNT) * bursts / bursts.amax(1, keepdim=True))
    crosstalk = rfft(speech.read_samples(speech.draw_excerpts(count, 1)[0], offsets))
    interference = torch.where(draw_bernoulli(0.5, count, 1), crosstalk, interference * draw_noise_spectra(count))
    has_interference = draw_bernoulli(0.05, count) & arrays.line_azimuth.isnan() & arrays.is_level
    interference *= (draw_gain(-20, 10, count) * has_interference)[:, None]
    return noise + interference[:, None]


def _apply_capture_flaws(mixture: Tensor, echo: Echo | None) -> tuple[Tensor, Tensor, Echo | None]:
    """Return the audio that the detector gets, each channel's (n_scenes, n_mics, 1) gain, and the echo to match."""
    count, mic_count, _ = mixture.shape
    mismatch = draw_log_uniform(0.005, 0.2, count, 1, 1)
    magnitude = mismatch * draw_frequency_curves(count, mic_count) + 0.3 * draw_frequency_curves(count, 1)
    response = torch.polar(magnitude.exp(), 0.7 * mismatch * draw_frequency_curves(count, mic_count))
    sensor_gain = draw_gain(-62, -22, count, 1, 1) * draw_gain(-40, 0, count, 1, 1) ** draw_bernoulli(0.08, count, 1, 1)
    spectra = mixture * response + rfft(torch.randn(count, mic_count, SAMPLE_COUNT) * sensor_gain)
    cutoff_hz = torch.where(draw_bernoulli(0.08, count, 1, 1), draw_uniform(3400, 5500, count, 1, 1), 9000)
    audio = irfft(spectra * (torch.sigmoid((cutoff_hz - get_frequencies()) / 60) + draw_gain(-100, -45, count, 1, 1)))

    flaw_probability = 0.04 if echo is None else 0.15
    audio = audio if echo is None else audio + echo.samples
    has_gain_control = draw_bernoulli(flaw_probability, count, 1)
    automatic_gain = compute_automatic_gain(audio[:, 0], draw_uniform(0.5, 1, count, 1) * has_gain_control)[:, None]
    audio = audio * automatic_gain
    headroom = torch.where(draw_bernoulli(flaw_probability, count, 1, 1), draw_uniform(0.12, 0.8, count, 1, 1), 9)
    limit = audio.abs().amax((1, 2), keepdim=True) * headroom
    audio = audio.clamp(-limit, limit)
    step = draw_log_uniform(0.01, 0.15, count, 1, 1)  # of a converter that the speech barely exercises
    audio = torch.where(draw_bernoulli(0.04, count, 1, 1), (audio / step).round() * step, audio)
    audio *= ~(draw_bernoulli(0.03, count, 1, 1) & (get_sample_times() < draw_uniform(0, 0.5, count, 1, 1)))
    if mic_count > 3:  # one microphone gives only fluttering noise
        flutter = draw_uniform(0, 2, count, 96).pow(3).repeat_interleave(SAMPLE_COUNT // 96, 1)
        is_faulty = draw_bernoulli(0.03, count, 1) & (get_sample_times() > draw_uniform(-3, 8, count, 1))
        audio[:, 0] = torch.where(is_faulty, torch.randn(count, SAMPLE_COUNT) * flutter, audio[:, 0])

    channel_gain = (torch.randn(count, mic_count, 1) * (mismatch + 0.5 * draw_bernoulli(0.05, count, 1, 1))).exp()
    channel_gain = channel_gain * draw_gain(-55, -25, count, 1, 1)
    if echo is not None:  # the canceller follows the gain control with a lag
        lagging_gain = automatic_gain.gather(2, (torch.arange(SAMPLE_COUNT) - torch.randint(900, (count, 1, 1))).abs())
        audio = audio - echo.estimate * lagging_gain * echo.is_subtracted[:, None]
        echo = echo._replace(estimate=echo.estimate * lagging_gain * channel_gain)
    return audio * channel_gain, channel_gain * automatic_gain.mean(2, keepdim=True), echo
