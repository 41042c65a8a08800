"""A robot's echo at four microphones, made by convolution, and a driver of the echo canceller."""

from typing import NamedTuple

import numpy as np
from listening import SPEECH
from scipy import signal

from doa_ros import AudioBlock
from doa_ros.core.preprocessing.echo.canceller import EchoCanceller

RATE, BLOCK, N_MICS = 16000, 512, 4
START_NS = 1_700_000_000 * 10**9
NOISE_STD = 1e-4


def to_samples(seconds):
    return round(seconds * RATE)


def make_voice(index, duration_s, start_s=0.0, end_s=None, peak=0.7):
    """A demo voice, repeated from `start_s` to `end_s`, in a whole number of blocks."""
    samples = np.zeros(to_samples(duration_s) // BLOCK * BLOCK, np.float32)
    speech = samples[to_samples(start_s) : to_samples(end_s or duration_s)]
    speech[:] = np.resize(SPEECH[index], len(speech)) * (peak / np.abs(SPEECH[index]).max())
    return samples


def make_responses(seed, reverberation_db=-16):
    """(N_MICS, n_taps): a direct path of 1 to 1.5 ms, and a tail that decays by 60 dB in 0.4 s."""
    random, taps = np.random.default_rng(seed), np.arange(to_samples(0.4))
    tail = random.standard_normal((N_MICS, len(taps))) * 1e-3 ** (taps / len(taps)) * (taps > 60)
    lags = taps - random.uniform(16, 24, (N_MICS, 1))
    direct = np.sinc(lags) * np.cos(np.pi / 2 * (lags / 16).clip(-1, 1)) ** 2
    return 0.3 * (direct + tail / np.linalg.norm(tail[0]) * 10 ** (reverberation_db / 20))


def render_echo(source, responses):
    """(N_MICS, n_samples), high-pass filtered as by a small loudspeaker."""
    source = signal.sosfilt(signal.butter(2, 150, "highpass", fs=RATE, output="sos"), source)
    return signal.oaconvolve(source[None], responses, axes=1)[:, : len(source)]


def apply_delay(source, delay_s, drift_ppm=0.0):
    """`delay_s` is one value, or one per sample."""
    upsampled = signal.resample_poly(source, 16, 1)
    positions = 16 * (np.arange(len(source)) * (1 + drift_ppm / 1e6) - delay_s * RATE)
    return np.interp(positions, np.arange(len(upsampled)), upsampled, 0, 0)


def render_visitor(duration_s, start_s, level_db=-20):
    """Another voice, at `level_db` relative to the robot's echo."""
    return render_echo(make_voice(1, duration_s, start_s), make_responses(9, -3)) * 10 ** (level_db / 20)


class CancellerRun(NamedTuple):
    echo: np.ndarray  # (N_MICS, n_samples)
    near_end: np.ndarray  # all else in the microphones
    output: np.ndarray
    blocks: list  # of EchoBlock
    statuses: list

    def get_erle_db(self, start_s, end_s=None):
        """Distortion of the near-end signal counts as residual echo."""
        span = slice(to_samples(start_s), to_samples(end_s) if end_s else None)
        return 10 * np.log10(np.sum(self.echo[:, span] ** 2) / np.sum((self.output - self.near_end)[:, span] ** 2))

    def get_blocks(self, start_s, end_s=None):
        return self.blocks[to_samples(start_s) // BLOCK : to_samples(end_s) // BLOCK if end_s else None]

    @property
    def is_unchanged(self):
        return np.array_equal(self.output, (self.echo + self.near_end).astype(np.float32))


def run_canceller(echo, near_end=0.0, loopback=None, messages=(), stamps=None, canceller=None):
    """`loopback` is (n_samples,) or (n_channels, n_samples). `messages` are (arrival time in s, AudioBlock).

    Microphone blocks wait for as long as the canceller asks.
    """
    near_end = near_end + np.random.default_rng(0).normal(0, NOISE_STD, echo.shape)
    mixture, messages = (echo + near_end).astype(np.float32), list(messages)
    canceller = canceller or EchoCanceller(N_MICS)
    blocks, statuses, n_blocks = [], [], echo.shape[1] // BLOCK
    for n_captured in range(1, n_blocks + 1):
        while messages and to_samples(messages[0][0]) < n_captured * BLOCK:
            canceller.add_playback(messages.pop(0)[1], n_captured - 1 - len(blocks))
        while len(blocks) < n_captured and (
            n_captured == n_blocks or not canceller.should_wait(n_captured - len(blocks))
        ):
            span = slice(start := len(blocks) * BLOCK, start + BLOCK)
            channels = None if loopback is None else np.atleast_2d(loopback)[:, span].astype(np.float32)
            stamp_ns = START_NS + (start if stamps is None else int(stamps[start])) * 62500
            blocks.append(canceller.process(mixture[:, span], channels, stamp_ns))
            statuses.append(canceller.get_status())
    return CancellerRun(echo, near_end, np.concatenate([block.samples for block in blocks], axis=1), blocks, statuses)


def make_messages(playback, size=320, rate=RATE, lead_s=0.0, stamped=False):
    """Messages of `size` samples, each of which arrives `lead_s` before its first sample is due."""
    samples = playback if rate == RATE else signal.resample_poly(playback, rate, RATE)
    samples = samples.reshape(len(samples), -1).astype(np.float32)
    return [
        (start / rate - lead_s, AudioBlock(samples[start : start + size], rate, stamp_ns if stamped else None))
        for start in range(0, len(samples), size)
        for stamp_ns in [START_NS + start * 10**9 // rate]
    ]
