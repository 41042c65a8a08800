"""The detector's causal network, in numpy. `training/network.py` is its twin in torch.

1. Recurrent blocks read the whole spectrum, and give each band its context, such as whether speech dominates it.
2. A perceptron turns each band's onset into votes.
3. An E-step shares each onset's votes among the directions by their likelihood, and a recurrent block over the cells
   of azimuth turns the counts into a prior.
4. A second E-step shares further votes under that prior, and two more blocks give the outputs of `layout.Output`.

Activations are (n_channels, n_blocks, ...), so that a layer is one matrix product for all blocks.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from doa_ros.core.estimators.onset_mixture.layout import (
    BAND_COUNT,
    CELL_COUNT,
    ECHO_FEATURE_COUNT,
    NORM_EPSILON,
    SPECTRAL_BLOCK_COUNT,
    TEMPLATE_COUNT,
)
from doa_ros.core.estimators.onset_mixture.spatial_features import SpatialFeatures

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
Weights = dict[str, np.ndarray]


class NetworkOutput(NamedTuple):
    cells: np.ndarray  # (len(Output), n_blocks, n_cells)
    onset_weights: np.ndarray  # (n_blocks, n_bands) from 0 to 1: how far the refinement may trust each onset


@functools.cache
def load_weights() -> Weights:
    with np.load(WEIGHTS_PATH) as stored:
        return {name: values.astype(np.float32) for name, values in stored.items()}


@functools.cache
def _get_constant(value: float) -> np.ndarray:
    """Return `value` often enough for any activation. numpy compares with an array five times as fast as a scalar."""
    return np.full(1 << 16, value, np.float32)


def _apply_limit(limit: np.ufunc, values: np.ndarray, bound: float) -> np.ndarray:
    """Apply np.maximum or np.minimum to contiguous `values`, in place."""
    bounds = _get_constant(bound)[: values.size]
    return limit(values, bounds.reshape(values.shape) if bounds.size == values.size else bound, out=values)


def apply_relu(values: np.ndarray) -> np.ndarray:
    return _apply_limit(np.maximum, values, 0)


def apply_sigmoid(values: np.ndarray) -> np.ndarray:
    """In place. The limit keeps results out of the slow subnormal range."""
    np.exp(_apply_limit(np.minimum, np.negative(values, out=values), 30), out=values)
    values += 1
    return np.divide(1, values, out=values)


def normalize_channels(values: np.ndarray) -> np.ndarray:
    """Return (width, n_blocks, ...) `values` over their root mean square along the first axis."""
    mean_square = _get_constant(1 / len(values))[: len(values)] @ np.square(values).reshape(len(values), -1)
    mean_square += NORM_EPSILON
    return values / np.sqrt(mean_square, out=mean_square).reshape(values.shape[1:])


class Linear:
    """Maps the first axis. Inputs that are left off its end count as zeros."""

    def __init__(self, weights: Weights, *names: str):
        """Several `names` are layers on the same input, whose outputs follow one another."""
        self._matrix = np.concatenate([weights[f"{name}.weight"] for name in names])
        has_bias = f"{names[0]}.bias" in weights
        self._bias = np.concatenate([weights[f"{name}.bias"] for name in names])[:, None] if has_bias else None

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        outputs = self._matrix[:, : len(inputs)] @ inputs.reshape(len(inputs), -1)
        if self._bias is not None:
            outputs += self._bias
        return outputs.reshape(len(outputs), *inputs.shape[1:])


class RecurrentBlock:
    """A hidden layer and a minGRU (Feng and others, 2024): state += gate * (candidate - state)."""

    def __init__(self, weights: Weights, name: str):
        self._hidden, self._output = Linear(weights, f"{name}.hidden"), Linear(weights, f"{name}.output")
        self._gate_and_candidate = Linear(weights, f"{name}.gate", f"{name}.candidate")
        self._state: np.ndarray = np.zeros((), np.float32)

    def process(self, inputs: np.ndarray, shifts: list[int] | None = None) -> np.ndarray:
        """Return the residual for (width, n_blocks, ...). Before each block the state moves by `shifts` cells."""
        gates, states = self._gate_and_candidate(apply_relu(self._hidden(inputs))).reshape(2, *inputs.shape)
        states *= apply_sigmoid(gates)
        retention, state = np.subtract(1, gates, out=gates), self._state
        for index, (factor, new_state) in enumerate(zip(retention.swapaxes(0, 1), states.swapaxes(0, 1), strict=True)):
            if shifts and shifts[index] and state.ndim:
                state = np.roll(state, shifts[index], 1)
            new_state += factor * state
            state = new_state
        self._state = state
        return self._output(states)


class CellBlock(RecurrentBlock):
    """A RecurrentBlock for each cell, after a circular convolution of each channel over all cells."""

    def __init__(self, weights: Weights, name: str):
        super().__init__(weights, name)
        lags = np.arange(CELL_COUNT)
        self._circulant = weights[f"{name}.kernel"].take((lags[:, None] - lags) % CELL_COUNT, 1)

    def process(self, inputs: np.ndarray, shifts: list[int] | None = None) -> np.ndarray:
        return super().process(normalize_channels(inputs @ self._circulant), shifts)


class Network:
    """For one array, whose (8, n_cells) `geometry_features` are constant."""

    def __init__(self, weights: Weights, geometry_features: np.ndarray):
        self._spectral_input = Linear(weights, "spectral_input")
        self._spectral_hidden = Linear(weights, "spectral_hidden")
        self._spectral_output = Linear(weights, "spectral_output")
        self._spectral_blocks = [
            RecurrentBlock(weights, f"spectral_blocks.{index}") for index in range(SPECTRAL_BLOCK_COUNT)
        ]
        self._band_context, self._cell_context = Linear(weights, "band_context"), Linear(weights, "cell_context")
        self._band_input, self._band_bias = Linear(weights, "band_input"), weights["band_bias"].T[:, None].copy()
        self._band_hidden = Linear(weights, "band_hidden")
        self._votes, self._vote_bias = Linear(weights, "votes"), weights["vote_bias"].T[:, None].copy()
        self._refinement_weight, self._prior = Linear(weights, "refinement_weight"), Linear(weights, "prior")
        self._geometry = Linear(weights, "geometry_input")(geometry_features[:, None])
        self._count_inputs = [Linear(weights, f"count_inputs.{index}") for index in range(2)]
        self._cell_blocks = [CellBlock(weights, f"cell_blocks.{index}") for index in range(3)]
        self._head_hidden, self._head = Linear(weights, "head_hidden"), Linear(weights, "head")

    def process(
        self,
        spectral: np.ndarray,
        bands: np.ndarray,
        spatial: SpatialFeatures,
        echo: np.ndarray | None,
        shifts: list[int],
    ) -> NetworkOutput:
        """Take (n_features, n_blocks) `spectral` features, and `bands` and `echo` of (n_features, n_blocks, n_bands).

        `shifts` is the number of cells by which the array's turning has moved the scene before each block.
        """
        spectral = self._spectral_hidden(apply_relu(self._spectral_input(spectral)))
        for block in self._spectral_blocks:
            spectral += block.process(normalize_channels(spectral))
        spectral = apply_relu(self._spectral_output(normalize_channels(spectral)))
        context = self._band_context(spectral).reshape(BAND_COUNT, -1, spectral.shape[1])
        echo = np.zeros((ECHO_FEATURE_COUNT, *bands.shape[1:]), np.float32) if echo is None else echo
        bands = self._band_input(np.concatenate([bands, spatial.bands, echo, context.transpose(1, 2, 0)]))
        bands += self._band_bias
        bands += apply_relu(self._band_hidden(apply_relu(bands)))
        votes = self._votes(bands)
        votes += self._vote_bias
        first_votes, second_votes = apply_sigmoid(votes).reshape(2, -1, *votes.shape[1:])

        cells = self._count_inputs[0](count_votes(first_votes / spatial.mean_ratios, spatial.ratios))
        cells += self._cell_context(spectral)[:, :, None]
        cells += self._geometry
        cells += self._cell_blocks[0].process(cells, shifts)
        prior = apply_sigmoid(self._prior(normalize_channels(cells))).swapaxes(0, 1).reshape(len(shifts), -1, 1)
        density = (spatial.ratios @ prior)[:, :, 0] + 2 * spatial.mean_ratios
        cells += self._count_inputs[1](count_votes(second_votes * (20 / density), spatial.ratios))
        for block in self._cell_blocks[1:]:
            cells += block.process(cells, shifts)
        outputs = self._head(apply_relu(self._head_hidden(normalize_channels(cells))))
        return NetworkOutput(outputs, apply_sigmoid(self._refinement_weight(bands)[0]))


def count_votes(votes: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Sum (n_votes, n_blocks, n_bands) `votes` by `ratios`, into (n_templates * n_votes, n_blocks, n_cells) roots."""
    counts = votes.swapaxes(0, 1) @ ratios
    counts += 0.05
    by_template = np.sqrt(counts, out=counts).reshape(len(counts), -1, TEMPLATE_COUNT, CELL_COUNT)
    return by_template.transpose(2, 1, 0, 3).reshape(-1, len(counts), CELL_COUNT)
