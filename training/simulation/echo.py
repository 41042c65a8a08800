"""The robot's own playback, its echo through a flawed loudspeaker, and what an imperfect canceller subtracts."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.fft import irfft, rfft

from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES
from training.simulation.arrays import Arrays
from training.simulation.draws import (
    SAMPLE_COUNT,
    draw_bernoulli,
    draw_gain,
    draw_log_uniform,
    draw_uniform,
    follow_peak,
    get_block_power,
    get_frequencies,
    get_sample_times,
    hold_flags,
    interpolate_to_samples,
)
from training.simulation.rooms import RESPONSE_TAPS, Placements, Rooms, compute_responses

PLAYBACK_HOLD_BLOCKS = 40  # for which the canceller still reports a playback that has ended


class Echo(NamedTuple):
    samples: Tensor  # (n_scenes, n_mics, SAMPLE_COUNT) at the microphones
    estimate: Tensor  # likewise: the canceller's
    is_subtracted: Tensor  # (n_scenes, SAMPLE_COUNT) False while the canceller passes the microphones through
    reference: Tensor  # (n_scenes, SAMPLE_COUNT) the playback, aligned as well as the canceller knows how
    is_playing: Tensor  # (n_scenes, BLOCK_COUNT)
    is_locked: Tensor  # (n_scenes, BLOCK_COUNT) the delay is known


def compute_automatic_gain(samples: Tensor, strength: Tensor) -> Tensor:
    """Return a compressor's (n_scenes, SAMPLE_COUNT) gain, at most 1. A `strength` of 1 is a limiter."""
    log_peak = (samples.abs().unflatten(-1, (-1, 64)).amax(-1) + 1e-6).log()
    envelope = follow_peak(log_peak, draw_log_uniform(0.005, 0.05, len(samples), 1))
    threshold = log_peak.amax(-1, keepdim=True) - draw_uniform(1, 3, len(samples), 1)
    return interpolate_to_samples((-strength * (envelope - threshold).clamp(min=0)).exp())


def simulate_echo(playback: Tensor, arrays: Arrays, rooms: Rooms) -> Echo:
    """`playback` is (n_scenes, SAMPLE_COUNT), in step with its echo."""
    count, time = len(playback), get_sample_times()
    azimuth = draw_uniform(-math.pi, math.pi, count, 1) + draw_uniform(0, 0.9, count, 2)
    distance = (arrays.radius[:, None] + draw_log_uniform(0.03, 0.7, count, 1)).expand(-1, 2)
    elevation = draw_uniform(-1.1, 0.3, count, 1).expand(-1, 2)
    responses = compute_responses(arrays, rooms, Placements(azimuth, elevation, distance), torch.ones(count, 2))
    responses = responses * responses.square().sum(-1).mean((1, 2)).rsqrt()[:, None, None, None]
    is_delay_step = draw_bernoulli(0.5, count, 1, 1)
    shifted = (torch.arange(RESPONSE_TAPS) - torch.randint(-40, 400, (count, 1, 1))).clamp(0, RESPONSE_TAPS - 1)
    responses[:, 1] = torch.where(is_delay_step, responses[:, 0].take_along_dim(shifted, -1), responses[:, 1])
    responses = torch.where(draw_bernoulli(0.5, count, 1, 1, 1), responses.flip(1), responses)

    # The loudspeaker saturates, clips or compresses. The canceller models a random part of that.
    limit = playback.abs().amax(-1, keepdim=True) * draw_log_uniform(0.15, 4, count, 1) + 1e-6
    played = torch.where(
        draw_bernoulli(0.5, count, 1), playback.clamp(-limit, limit), limit * (playback / limit).tanh()
    )
    played = played * compute_automatic_gain(played, torch.rand(count, 1) * draw_bernoulli(0.25, count, 1))
    played = played * (playback.square().sum(-1, keepdim=True) / (played.square().sum(-1, keepdim=True) + 1e-6)).sqrt()
    linear = playback * (played * playback).sum(-1, keepdim=True) / (playback.square().sum(-1, keepdim=True) + 1e-6)
    modelled = torch.lerp(played, linear, draw_log_uniform(0.1, 1.5, count, 1).clamp(max=1))
    is_audible = ~draw_bernoulli(0.07, count, 1)
    bass_cut = (get_frequencies() / draw_uniform(100, 500, count, 1)).clamp(max=1) ** 2
    loudspeaker_response = bass_cut * draw_gain(-3, 28, count, 1) * is_audible

    def convolve(samples: Tensor, filters: Tensor) -> Tensor:
        return irfft(rfft(filters, SAMPLE_COUNT) * (rfft(samples) * loudspeaker_response)[:, None, None])

    def make_ramp(start_s: Tensor, duration_s: Tensor) -> Tensor:
        return 1 - (-(time - start_s).clamp(min=0) / duration_s).exp()

    # In some scenes the path or the delay changes, and the canceller follows later.
    change_s = torch.where(draw_bernoulli(0.45, count, 1), draw_uniform(1, 11, count, 1), 99)
    changed = make_ramp(change_s, torch.where(is_delay_step[:, 0], 0.001, draw_uniform(0.02, 0.5, count, 1)))
    adapted = make_ramp(change_s + draw_log_uniform(0.03, 1, count, 1), draw_log_uniform(0.05, 0.7, count, 1))
    samples = torch.lerp(*convolve(played, responses).unbind(1), changed[:, None])

    # Misalignment is part common to all microphones, and part independent.
    taps = torch.arange(RESPONSE_TAPS)
    decay = (-taps / draw_log_uniform(100, 1500, count, 1)).exp()
    noise = torch.randn_like(responses) * (decay * decay.square().sum(-1, keepdim=True).rsqrt())[:, None, None]
    common = irfft(rfft(responses[:, 0]) * rfft(noise[:, 1, :1]))
    error_filter = torch.lerp(noise[:, 0], common, torch.rand(count, 1, 1))[:, None]
    truncated = responses * (taps < draw_log_uniform(1500, 6000, count, 1, 1, 1))
    before, after, error = convolve(modelled, torch.cat([truncated, error_filter], 1)).unbind(1)

    is_active = get_block_power(playback) > 1e-6
    first_s = is_active.float().argmax(-1, keepdim=True) * (UPDATE_SAMPLES / RATE)
    lock_s = torch.where(draw_bernoulli(0.45, count, 1), -9, first_s + draw_log_uniform(0.1, 1.5, count, 1))
    is_late = draw_bernoulli(0.06, count, 1)  # the playback never arrives in time
    lock_s = torch.where(is_late, 99, lock_s)
    start_s = lock_s + draw_uniform(-0.8, 0.5, count, 1).clamp(min=0)
    converged = make_ramp(start_s, draw_log_uniform(0.05, 0.6, count, 1))
    transient = 1 - make_ramp(start_s, draw_log_uniform(0.3, 2, count, 1)) + 4 * adapted * (1 - adapted)
    fluctuation = interpolate_to_samples((0.4 * torch.randn(count, 25)).exp())
    misalignment = (draw_gain(-42, -16, count, 1) + transient * draw_gain(-22, -6, count, 1)) * fluctuation
    estimate = converged[:, None] * (torch.lerp(before, after, adapted[:, None]) + misalignment[:, None] * error)

    is_locked = time >= lock_s
    lead_s = torch.where(is_locked, draw_uniform(0, 0.03, count, 1), draw_log_uniform(0.005, 1, count, 1))
    reference = playback.gather(1, (torch.arange(SAMPLE_COUNT) + (lead_s * RATE).long()).clamp(max=SAMPLE_COUNT - 1))
    is_playing = hold_flags(is_active | (get_block_power(reference) > 1e-6), PLAYBACK_HOLD_BLOCKS)
    is_reacquiring = (time > change_s + 0.2) & (adapted < 0.5) & draw_bernoulli(0.4, count, 1)
    is_subtracted = ~((time > change_s + 0.03) & (adapted < 0.3) & draw_bernoulli(0.5, count, 1))
    is_locked = (is_locked & ~is_reacquiring)[:, ::UPDATE_SAMPLES]
    return Echo(samples, estimate, is_subtracted, reference * ~is_late, is_playing, is_locked)
