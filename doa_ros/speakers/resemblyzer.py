"""Inference for Resemblyzer's speaker encoder, in numpy.

The model is by Resemble AI (Apache-2.0): three LSTM layers and a linear layer on a mel power spectrogram, trained with
the loss of Wan et al., "Generalized end-to-end loss for speaker verification", ICASSP 2018.
"""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import RATE
from doa_ros.speakers.encoder import ScoreCalibration

REQUIREMENT = "resemblyzer==0.1.4"
CHECKPOINT_NAME = "resemblyzer/pretrained.pt"  # in the wheel
CHECKPOINT_BYTES = 17_090_379
CHECKPOINT_SHA256 = "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e"
# The checkpoint is a pickle followed by raw float32 storages. The checksum fixes their byte offsets, so the pickle is
# never loaded. The LSTM's storage has cuDNN's layout: the two weight matrices of each layer, then its two biases.
LSTM_OFFSET, LINEAR_WEIGHT_OFFSET, LINEAR_BIAS_OFFSET = 269_883, 7_731, 6_699

LAYER_COUNT, HIDDEN_SIZE, MEL_COUNT = 3, 256, 40
FRAME_SAMPLES, HOP_SAMPLES = 400, 160
SEGMENT_FRAMES = 160  # the sequence length in training
SEGMENT_HOP_FRAMES = 80
MAX_SEGMENT_COUNT = 12  # bounds the cost of a long utterance
POOLED_FRAMES = 40  # the outputs of a segment's last frames are averaged
LEVELS_DBFS = (-30.0, -18.0)  # the input is power, not log power, so each level gives a different embedding


class LstmLayer(NamedTuple):
    """The gates are in torch's order: input, forget, cell, output."""

    input_weights: np.ndarray  # (n_inputs, 4 * n_hidden)
    recurrent_weights: np.ndarray  # (n_hidden, 4 * n_hidden)
    bias: np.ndarray  # (4 * n_hidden,)


class ResemblyzerEncoder:
    """A `SpeakerEncoder`. It has no state, so identifiers can share one."""

    name = "resemblyzer-0.1.4"
    embedding_size = HIDDEN_SIZE
    calibration = ScoreCalibration(threshold=0.89, slope=54.0, noise_duration_s=0.35)

    def __init__(self, checkpoint: bytes):
        """`checkpoint` is the content of pretrained.pt. Raise InputError if its checksum differs."""
        if hashlib.sha256(checkpoint).hexdigest() != CHECKPOINT_SHA256:
            raise InputError(f"not the checkpoint of {REQUIREMENT}: its SHA-256 must be {CHECKPOINT_SHA256}")
        gate_count = 4 * HIDDEN_SIZE
        shapes = [(gate_count, MEL_COUNT)] + [(gate_count, HIDDEN_SIZE)] * (2 * LAYER_COUNT - 1)
        *weights, biases = _read_tensors(checkpoint, LSTM_OFFSET, [*shapes, (LAYER_COUNT, 2, gate_count)])
        self._layers = [
            LstmLayer(input_weights.T.copy(), recurrent_weights.T.copy(), bias.sum(axis=0))
            for input_weights, recurrent_weights, bias in zip(weights[::2], weights[1::2], biases, strict=True)
        ]
        (self._linear_weights,) = _read_tensors(checkpoint, LINEAR_WEIGHT_OFFSET, [(HIDDEN_SIZE, HIDDEN_SIZE)])
        (self._linear_bias,) = _read_tensors(checkpoint, LINEAR_BIAS_OFFSET, [(HIDDEN_SIZE,)])
        self._mel_filters = _make_mel_filters()

    def compute_embedding(self, samples: np.ndarray) -> np.ndarray:
        """Return the mean embedding of overlapping segments at each of `LEVELS_DBFS`, whatever the gain."""
        samples = samples.astype(np.float64)
        segments = _split_into_segments(self.compute_mel_spectrogram(samples / np.sqrt(np.mean(samples**2))))
        batch = np.concatenate([segments * 10 ** (level / 10) for level in LEVELS_DBFS], axis=1, dtype=np.float32)
        return _normalize(self.run_network(batch).mean(axis=(0, 1), dtype=np.float64))

    def compute_mel_spectrogram(self, samples: np.ndarray) -> np.ndarray:
        """Return the power (n_frames, MEL_COUNT) of `samples` (n_samples,), as librosa's `melspectrogram` does."""
        frames = sliding_window_view(np.pad(samples, FRAME_SAMPLES // 2), FRAME_SAMPLES)[::HOP_SAMPLES]
        return np.abs(np.fft.rfft(frames * np.hanning(FRAME_SAMPLES + 1)[:-1])) ** 2 @ self._mel_filters

    def run_network(self, batch: np.ndarray) -> np.ndarray:
        """Map float32 `batch` (n_frames, n_segments, MEL_COUNT) to unit vectors (POOLED_FRAMES, n_segments, 256)."""
        for layer in self._layers:
            batch = _run_lstm_layer(layer, batch)
        return _normalize(np.maximum(batch[-POOLED_FRAMES:] @ self._linear_weights.T + self._linear_bias, 0))


def _read_tensors(checkpoint: bytes, offset: int, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    """Return copies of the consecutive float32 tensors of `shapes` that start at byte `offset`."""
    tensors = []
    for shape in shapes:
        tensors.append(np.frombuffer(checkpoint, "<f4", int(np.prod(shape)), offset).reshape(shape).copy())
        offset += tensors[-1].nbytes
    return tensors


def _make_mel_filters() -> np.ndarray:
    """Return Slaney's filter bank (n_bins, MEL_COUNT): unit-area triangles, spaced linearly below 1 kHz (15 mel)."""
    mels_per_neper = 27 / np.log(6.4)
    mels = np.linspace(0, 15 + mels_per_neper * np.log(RATE / 2 / 1000), MEL_COUNT + 2)
    edges_hz = np.where(mels < 15, mels / 15 * 1000, 1000 * np.exp((mels - 15) / mels_per_neper))
    bins_hz = np.fft.rfftfreq(FRAME_SAMPLES, 1 / RATE)
    filters = [np.interp(bins_hz, edges, [0, 2 / np.ptp(edges), 0]) for edges in sliding_window_view(edges_hz, 3)]
    return np.stack(filters, axis=1)


def _split_into_segments(spectrogram: np.ndarray) -> np.ndarray:
    """Cover `spectrogram` (n_frames, n_mels) with (SEGMENT_FRAMES, n_segments, n_mels). A shorter one is repeated."""
    last_start = max(len(spectrogram) - SEGMENT_FRAMES, 0)
    segment_count = min(1 - (-last_start // SEGMENT_HOP_FRAMES), MAX_SEGMENT_COUNT)
    starts = np.linspace(0, last_start, segment_count).astype(int)
    return spectrogram[(np.arange(SEGMENT_FRAMES)[:, None] + starts) % len(spectrogram)]


def _run_lstm_layer(layer: LstmLayer, inputs: np.ndarray) -> np.ndarray:
    """Map `inputs` (n_frames, n_segments, n_inputs) to the hidden states (n_frames, n_segments, HIDDEN_SIZE)."""
    frame_count, segment_count, input_size = inputs.shape
    projected = (inputs.reshape(-1, input_size) @ layer.input_weights + layer.bias).reshape(
        frame_count, segment_count, -1
    )
    outputs = np.empty((frame_count, segment_count, HIDDEN_SIZE), np.float32)
    hidden = cell = np.zeros_like(outputs[0])
    for index, projection in enumerate(projected):
        gates = (projection + hidden @ layer.recurrent_weights).reshape(segment_count, 4, HIDDEN_SIZE).swapaxes(0, 1)
        input_gate, forget_gate, _, output_gate = 0.5 + 0.5 * np.tanh(0.5 * gates)  # the logistic function
        cell = forget_gate * cell + input_gate * np.tanh(gates[2])
        hidden = outputs[index] = output_gate * np.tanh(cell)
    return outputs


def _normalize(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
