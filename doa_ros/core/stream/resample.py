"""Streaming conversion of any integer sample rate to 16 kHz."""

import math

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, RATE, UPDATE_SAMPLES

ZERO_CROSSINGS = 16  # of the windowed sinc, on each side
KAISER_BETA = 7.0
CHUNK_SAMPLES = 32  # output samples per matrix product: enough for BLAS, few enough for a dense band matrix


class Resampler:
    """A polyphase windowed-sinc resampler to 16 kHz, whose output is independent of the input's block sizes.

    It computes whole blocks of 512 samples. Output sample n is at exactly n/16000 s of the input. The look-ahead is 1
    ms (2 ms at 8 kHz).
    """

    def __init__(self, sample_rate: int, n_channels: int):
        if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
            raise InputError(
                f"the sample rate is {sample_rate} Hz: it must be from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
            )
        self.sample_rate = sample_rate
        self._decimation = max(sample_rate / RATE, 1.0)
        self._half_length = 0 if sample_rate == RATE else math.ceil(ZERO_CROSSINGS * self._decimation)
        self._filter_width = math.ceil(CHUNK_SAMPLES * sample_rate / RATE) + 2 * self._half_length + 1
        self._pending = np.zeros((self._half_length, n_channels), np.float32)
        self._pending_start_index = -self._half_length  # input index of _pending[0]
        self._n_output_samples = 0
        self._filters: dict[int, np.ndarray] = {}

    def push_samples(self, samples: np.ndarray) -> list[np.ndarray]:
        """Append `samples` (n_samples, n_channels). Return the completed blocks, each (n_channels, 512) float32."""
        self._pending = np.concatenate([self._pending, samples], dtype=np.float32)
        if not self._half_length:
            return self._split_blocks()
        updates = []
        while len(self._pending) >= self._count_required_samples():
            updates.append(self._resample_block())
            self._discard_input(UPDATE_SAMPLES)
        return updates

    def flush_samples(self) -> np.ndarray:
        """End the stream, and return the remaining output, (n_channels, n_samples)."""
        n_remaining = (
            -(-(self._pending_start_index + len(self._pending)) * RATE // self.sample_rate) - self._n_output_samples
        )
        silence = np.zeros((2 * self._count_required_samples(), self._pending.shape[1]), np.float32)
        return np.concatenate(self.push_samples(silence), axis=1)[:, :n_remaining]

    def _split_blocks(self) -> list[np.ndarray]:
        """Split 16 kHz input into blocks of 512 samples, without filtering."""
        n_updates, n_channels = len(self._pending) // UPDATE_SAMPLES, self._pending.shape[1]
        complete_samples = self._pending[: n_updates * UPDATE_SAMPLES]
        self._discard_input(len(complete_samples))
        return list(complete_samples.reshape(n_updates, UPDATE_SAMPLES, n_channels).swapaxes(1, 2).copy())

    def _discard_input(self, n_output_samples: int) -> None:
        self._n_output_samples += n_output_samples
        start_index = self._get_input_index(self._n_output_samples)
        self._pending, self._pending_start_index = self._pending[start_index - self._pending_start_index :], start_index

    def _get_input_index(self, output_index: int) -> int:
        return output_index * self.sample_rate // RATE - self._half_length

    def _count_required_samples(self) -> int:
        if not self._half_length:
            return UPDATE_SAMPLES
        return (
            self._get_input_index(self._n_output_samples + UPDATE_SAMPLES - CHUNK_SAMPLES)
            + self._filter_width
            - self._pending_start_index
        )

    def _resample_block(self) -> np.ndarray:
        outputs = range(self._n_output_samples, self._n_output_samples + UPDATE_SAMPLES, CHUNK_SAMPLES)
        converted = np.empty((UPDATE_SAMPLES, self._pending.shape[1]), np.float32)
        for index, output_chunk in zip(outputs, converted.reshape(len(outputs), CHUNK_SAMPLES, -1), strict=True):
            start = self._get_input_index(index) - self._pending_start_index
            np.dot(
                self._get_filter(index * self.sample_rate % RATE),
                self._pending[start : start + self._filter_width],
                output_chunk,
            )
        return np.ascontiguousarray(converted.T)

    def _get_filter(self, phase: int) -> np.ndarray:
        """Return (CHUNK_SAMPLES, filter_width) taps for a chunk that starts `phase`/16000 input samples late."""
        if phase in self._filters:
            return self._filters[phase]
        centres = self._half_length + (phase + np.arange(CHUNK_SAMPLES) * self.sample_rate) / RATE
        lag = (np.arange(self._filter_width) - centres[:, None]) / self._decimation
        window_argument = np.clip(1 - (lag / ZERO_CROSSINGS) ** 2, 0, None)
        taps = np.sinc(lag) * np.i0(KAISER_BETA * np.sqrt(window_argument)) * (window_argument > 0)
        taps = (taps / taps.sum(1, keepdims=True)).astype(np.float32)
        self._filters[phase] = taps  # at most 16000 / CHUNK_SAMPLES phases exist
        return taps
