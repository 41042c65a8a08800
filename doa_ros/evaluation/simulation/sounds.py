"""The dry signals of a scene's sources."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_closing
from scipy.signal import resample_poly

from doa_ros.audio.file import AudioFile
from doa_ros.core.errors import InputError
from doa_ros.evaluation.simulation.responses import LEAD_SAMPLES, interpolate_samples
from doa_ros.evaluation.simulation.scene import Loudspeaker, Noise, Sound, Talker

FRAME_S = 0.02
SPEECH_RANGE_DB = 20  # frames this far below the loud ones still count as speech
MIN_PAUSE_FRAMES = 13  # shorter pauses count as speech
NOISE_LOOP_S = 16
PLAYBACK_PEAK = 0.7
BUILTIN_NOISES = ("fan", "motor")


class Signal:
    """A source signal with unit power while active. It loops from sample `start` to `end`, and is zero elsewhere."""

    def __init__(self, samples: np.ndarray, rate: int, start_s: float, end_s: float | None):
        self.rate, self._frame = rate, round(FRAME_S * rate)
        power = np.add.reduceat(np.square(samples, dtype=np.float32), range(0, len(samples), self._frame)) / self._frame
        if not 0 < power.sum() < np.inf:
            raise InputError("a source's sound is silent, or holds NaN: give it some speech or noise")
        is_loud = power > np.percentile(power[power > 1e-5 * power.max()], 95) * 10 ** (-SPEECH_RANGE_DB / 10)
        self._active = binary_closing(np.pad(is_loud, MIN_PAUSE_FRAMES), np.ones(MIN_PAUSE_FRAMES))[MIN_PAUSE_FRAMES:]
        self._samples = np.divide(samples, np.sqrt(power[is_loud].mean()), dtype=np.float32)
        self.peak = float(np.abs(self._samples).max())
        self.start = round(start_s * rate)
        self.end = self.start + len(samples) if end_s is None else round(end_s * rate)

    def get_samples(self, start: int, stop: int) -> np.ndarray:
        """Return samples `start` to `stop` as float32."""
        index = np.arange(start, stop)
        return self._samples[(index - self.start) % len(self._samples)] * ((index >= self.start) & (index < self.end))

    def get_activity(self, times: np.ndarray) -> np.ndarray:
        """Return whether the signal is active at each of `times` in seconds, by an energy threshold."""
        index = (times * self.rate).astype(int)
        frames = (index - self.start) % len(self._samples) // self._frame
        return self._active[frames] & (index >= self.start) & (index < self.end)


class LoudspeakerSignal:
    """The playback after the loudspeaker's delay, clock drift and saturation. `get_samples` works as in Signal."""

    def __init__(self, loudspeaker: Loudspeaker, rate: int):
        self.rate, self._playback = rate, create_speech_signal(loudspeaker, rate)
        self._delay, self._speed = round(loudspeaker.delay_s * rate), 1 - loudspeaker.drift_ppm / 1e6
        self._drive = loudspeaker.drive / self._playback.peak
        self.end = round(self._playback.end / self._speed) + self._delay

    def get_playback(self, start: int, stop: int) -> np.ndarray:
        """Return samples `start` to `stop` of the undistorted playback, as float32."""
        return self._playback.get_samples(start, stop) * np.float32(PLAYBACK_PEAK / self._playback.peak)

    def get_samples(self, start: int, stop: int) -> np.ndarray:
        if self._speed == 1:
            samples = self._playback.get_samples(start - self._delay, stop - self._delay)
        else:
            indices = (np.arange(start, stop) - self._delay) * self._speed
            offset = int(indices[0]) - LEAD_SAMPLES - 1
            samples = interpolate_samples(
                self._playback.get_samples(offset, int(indices[-1]) + LEAD_SAMPLES + 2), indices - offset
            )
        return np.tanh(self._drive * samples) / np.float32(self._drive) if self._drive else samples


def create_speech_signal(talker: Talker, rate: int) -> Signal:
    """Return the talker's dry signal at `rate` Hz, with each utterance at its start time."""
    turns = talker.speech if isinstance(talker.speech, Mapping) else {0.0: talker.speech}
    utterances = [(round(start_s * rate), _load_samples(sound, rate)) for start_s, sound in turns.items()]
    samples = np.zeros(max(start + len(utterance) for start, utterance in utterances), np.float32)
    for start, utterance in utterances:
        samples[start : start + len(utterance)] += utterance
    return Signal(samples, rate, talker.start_s, talker.end_s)


def create_noise_signal(noise: Noise, rate: int, duration_s: float, rng: np.random.Generator) -> Signal:
    """Return the noise's dry signal at `rate` Hz. It lasts until `duration_s` unless `noise.end_s` is set."""
    is_builtin = isinstance(noise.sound, str) and noise.sound in BUILTIN_NOISES
    samples = _synthesize_noise(str(noise.sound), rate, rng) if is_builtin else _load_samples(noise.sound, rate)
    return Signal(samples, rate, noise.start_s, duration_s if noise.end_s is None else noise.end_s)


def get_pink_spectrum(freqs: np.ndarray) -> np.ndarray:
    """Return amplitudes at `freqs` in Hz that fall by 3 dB per octave above 100 Hz, and roll off below it."""
    return freqs / (freqs**2 + 100**2) ** 0.75


def _load_samples(sound: Sound, rate: int) -> np.ndarray:
    if isinstance(sound, np.ndarray):
        return sound
    file = AudioFile(Path(sound))
    first_channel = np.concatenate([np.zeros(0, np.float32), *(block.samples[:, 0] for block in file.read_blocks())])
    if not first_channel.any():
        raise InputError(f"{sound}: it is silent: give a file with some speech or noise")
    return resample_poly(first_channel, rate, file.sample_rate)


def _synthesize_noise(kind: str, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Return a seamless loop of pink noise plus harmonics: weak ones for "fan", and dominant ones for "motor"."""
    times = np.arange(NOISE_LOOP_S * rate) / rate
    broadband = np.fft.irfft(
        np.fft.rfft(rng.standard_normal(len(times))) * get_pink_spectrum(np.fft.rfftfreq(len(times), 1 / rate))
    )
    pitch_hz, n_harmonics, tone_gain = (rng.integers(90, 140), 4, 0.2)
    if kind == "motor":
        pitch_hz, n_harmonics, tone_gain = (rng.integers(180, 300), 12, 2.0)
    phase = 2 * np.pi * pitch_hz * times + 2 * np.sin(2 * np.pi * 0.5 * times)
    tones = sum(np.sin(k * phase + rng.uniform(0, 2 * np.pi)) / k**0.7 for k in range(1, n_harmonics + 1))
    return broadband / broadband.std() + tone_gain * tones
