"""The training twin of the detector's network. `doa_ros.core.estimators.onset_mixture.network` describes it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from doa_ros.core.estimators.onset_mixture.layout import (
    BAND_COUNT,
    CELL_COUNT,
    NORM_EPSILON,
    SPECTRAL_BLOCK_COUNT,
    TEMPLATE_COUNT,
    Output,
)
from training.features import Features
from training.scan import GatedScan

SPECTRAL_FEATURE_COUNT, BAND_FEATURE_COUNT, CELL_FEATURE_COUNT = 386, 26, 8
SPECTRAL_INPUT_WIDTH, SPECTRAL_WIDTH = 256, 128


@dataclass(frozen=True)
class NetworkSize:
    context_width: int = 4
    band_width: int = 24
    vote_count: int = 10
    cell_width: int = 40


def normalize_channels(values: Tensor) -> Tensor:
    """Without this the activations grow a hundredfold in training, gates saturate and hidden units die."""
    return values * (values.square().mean(-1, keepdim=True) + NORM_EPSILON).rsqrt()


class RecurrentBlock(nn.Module):
    """A residual minGRU (Feng and others, 2024) behind one hidden layer."""

    def __init__(self, width: int):
        super().__init__()
        self.hidden, self.gate, self.candidate, self.output = (nn.Linear(width, width) for _ in range(4))
        with torch.no_grad():
            self.gate.bias.copy_(torch.linspace(-4.5, 2, width))
        self._final_states: dict[int, Tensor] = {}  # by batch size

    def forward(self, inputs: Tensor, is_continued: Tensor) -> Tensor:
        """Return the residual. Scenes that are `is_continued` start from the previous batch's final state."""
        hidden = self.hidden(inputs).relu()
        candidates = self.candidate(hidden).flatten(2)
        state = self._final_states.get(len(inputs), torch.zeros_like(candidates[:, 0]))
        states = GatedScan.apply(self.gate(hidden).flatten(2), candidates, state * is_continued[:, None])
        self._final_states[len(inputs)] = states[:, -1].detach().nan_to_num(0, 0, 0)
        return self.output(states.view_as(hidden))


class CellBlock(RecurrentBlock):
    """A RecurrentBlock for each cell, after a circular convolution of each channel over all cells."""

    def __init__(self, width: int):
        super().__init__(width)
        lags = torch.arange(CELL_COUNT)
        distance = torch.minimum(lags, CELL_COUNT - lags)
        self.kernel = nn.Parameter((lags == 0) * 0.7 + 0.4 * torch.randn(width, CELL_COUNT) / (1 + distance) ** 1.3)

    def forward(self, inputs: Tensor, is_continued: Tensor) -> Tensor:
        lags = torch.arange(CELL_COUNT)
        circulant = self.kernel[:, (lags[:, None] - lags) % CELL_COUNT]
        mixed = inputs.flatten(0, 1).permute(2, 0, 1).contiguous() @ circulant
        return super().forward(normalize_channels(mixed.permute(1, 2, 0).reshape(inputs.shape)), is_continued)


class Network(nn.Module):
    def __init__(self, size: NetworkSize):
        super().__init__()
        self.spectral_input = nn.Linear(SPECTRAL_FEATURE_COUNT, SPECTRAL_INPUT_WIDTH)
        self.spectral_hidden = nn.Linear(SPECTRAL_INPUT_WIDTH, SPECTRAL_WIDTH)
        self.spectral_blocks = nn.ModuleList(RecurrentBlock(SPECTRAL_WIDTH) for _ in range(SPECTRAL_BLOCK_COUNT))
        self.spectral_output = nn.Linear(SPECTRAL_WIDTH, SPECTRAL_WIDTH)
        self.band_context = nn.Linear(SPECTRAL_WIDTH, BAND_COUNT * size.context_width)
        self.cell_context = nn.Linear(SPECTRAL_WIDTH, size.cell_width, bias=False)
        self.band_input = nn.Linear(BAND_FEATURE_COUNT + size.context_width, size.band_width, bias=False)
        self.band_bias = nn.Parameter(0.3 * torch.randn(BAND_COUNT, size.band_width))
        self.band_hidden = nn.Linear(size.band_width, size.band_width)
        self.votes = nn.Linear(size.band_width, 2 * size.vote_count, bias=False)
        # At first each vote listens to its own part of the spectrum.
        harmonics = torch.arange(2 * size.vote_count) % size.vote_count * 1.5
        self.vote_bias = nn.Parameter(1.5 * (torch.linspace(0, 1, BAND_COUNT)[:, None] * harmonics).cos() - 2)
        self.refinement_weight = nn.Linear(size.band_width, 1)
        self.geometry_input = nn.Linear(CELL_FEATURE_COUNT, size.cell_width)
        self.count_inputs = nn.ModuleList(
            nn.Linear(TEMPLATE_COUNT * size.vote_count, size.cell_width, bias=False) for _ in range(2)
        )
        self.prior = nn.Linear(size.cell_width, TEMPLATE_COUNT)
        self.cell_blocks = nn.ModuleList(CellBlock(size.cell_width) for _ in range(3))
        self.head_hidden, self.head = (
            nn.Linear(size.cell_width, size.cell_width),
            nn.Linear(size.cell_width, len(Output)),
        )
        with torch.no_grad():
            self.head.bias[[Output.TALKER, Output.SOUND]] = -3
            self.refinement_weight.bias.fill_(-2)

    def encode_spectrum(self, spectral_features: Tensor, is_continued: Tensor) -> Tensor:
        """Return (n_scenes, n_blocks, SPECTRAL_WIDTH)."""
        spectral = self.spectral_hidden(self.spectral_input(spectral_features).relu())
        for block in self.spectral_blocks:
            spectral = spectral + block(normalize_channels(spectral), is_continued)
        return self.spectral_output(normalize_channels(spectral)).relu()

    def get_band_context(self, spectral: Tensor) -> Tensor:
        """Return (n_scenes, n_blocks, n_bands, context_width). Channel 0 is the logit of speech against sound."""
        return self.band_context(spectral).unflatten(-1, (BAND_COUNT, -1))

    def forward(self, features: Features, is_continued: Tensor) -> tuple[Tensor, Tensor]:
        """Return (n_scenes, n_blocks, n_cells, len(Output)), and each onset's refinement weight."""
        spectral = self.encode_spectrum(features.spectral, is_continued)
        context = self.get_band_context(spectral)
        bands = (self.band_input(torch.cat([features.bands, context], -1)) + self.band_bias).relu()
        bands = bands + self.band_hidden(bands).relu()
        first_votes, second_votes = (self.votes(bands) + self.vote_bias).sigmoid().chunk(2, -1)

        def count_votes(votes: Tensor) -> Tensor:
            counts = (votes.mT @ features.posteriors).unflatten(3, (TEMPLATE_COUNT, CELL_COUNT))
            return (counts.transpose(2, 4).flatten(3) + 0.05).sqrt()

        cells = self.cell_context(spectral)[:, :, None] + self.geometry_input(features.cells)[:, None]
        cells = cells + self.count_inputs[0](count_votes(first_votes))
        cells = cells + self.cell_blocks[0](cells, is_continued)
        prior = self.prior(normalize_channels(cells)).sigmoid().mT.flatten(2)
        density = features.posteriors @ prior[..., None]
        cells = cells + self.count_inputs[1](count_votes(second_votes * 20 / (density + 2)))
        for block in self.cell_blocks[1:]:
            cells = cells + block(cells, is_continued)
        outputs = self.head(self.head_hidden(normalize_channels(cells)).relu())
        return outputs, self.refinement_weight(bands)[..., 0].sigmoid()


def export_weights(network: nn.Module, path: Path) -> None:
    np.savez_compressed(path, **{name: value.half().numpy() for name, value in network.state_dict().items()})


def import_network(path: Path) -> Network:
    """Return the network that `export_weights` wrote, of whatever size."""
    weights = {name: torch.tensor(value) for name, value in np.load(path).items()}
    size = NetworkSize(
        context_width=len(weights["band_context.bias"]) // BAND_COUNT,
        band_width=len(weights["band_hidden.bias"]),
        vote_count=len(weights["votes.weight"]) // 2,
        cell_width=len(weights["head_hidden.bias"]),
    )
    network = Network(size)
    network.load_state_dict(weights)
    return network
