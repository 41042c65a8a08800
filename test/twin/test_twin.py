"""The numpy detector agrees with the torch twin that it was trained as."""

import numpy as np
import pytest
from needs import require_module

from doa_ros import MicArray
from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.onset_mixture.network import WEIGHTS_PATH
from doa_ros.core.estimators.onset_mixture.refinement import Refiner
from doa_ros.core.estimators.onset_mixture.scorer import CellScorer, WakeParameters
from doa_ros.core.stream.hop import AnalysisBlock, EchoObservation
from doa_ros.core.stream.stft import Stft

BLOCK_COUNT = 96


@pytest.fixture(scope="module")
def torch():
    require_module("torch")
    import torch

    return torch


@pytest.fixture(scope="module")
def corpus(torch):
    from open_air import VOICES

    from training.simulation.corpus import Corpus

    return Corpus({VOICES[0].parent: 1})


def make_hops(scenes, scene_index):
    def split_blocks(samples):
        return np.split(samples[scene_index, ..., : BLOCK_COUNT * 512].numpy(), BLOCK_COUNT, -1)

    blocks, echo = split_blocks(scenes.audio), scenes.echo
    stft = Stft(len(blocks[0]))
    blocks = [AnalysisBlock(512 * index, block, stft.push(block), 0.0) for index, block in enumerate(blocks)]
    if echo is None:
        return blocks
    observations = map(
        EchoObservation, split_blocks(echo.estimate), split_blocks(echo.reference), echo.is_locked[scene_index]
    )
    return [block._replace(echo=observation) for block, observation in zip(blocks, observations, strict=True)]


@pytest.mark.parametrize(("mic_count", "has_echo"), [(2, False), (4, True), (6, False)])
def test_outputs_and_refinement_agree(torch, corpus, mic_count, has_echo):
    from training.features import compute_features, compute_newton_step
    from training.network import import_network
    from training.simulation.scenes import simulate_scenes

    torch.manual_seed(mic_count)
    scenes = simulate_scenes(corpus, corpus, 2, mic_count, 2, has_echo)
    scenes = scenes._replace(audio=scenes.audio + 1e-5 * torch.randn_like(scenes.audio))  # no ties between onsets
    if has_echo:
        scenes.echo.is_playing[:] = True
    features = compute_features(scenes.audio, scenes.arrays.stated_positions, scenes.arrays.is_level, scenes.echo)
    network = import_network(WEIGHTS_PATH)
    with torch.no_grad():
        expected, onset_weights = network(features, torch.zeros(2, dtype=torch.bool))
        azimuths, elevations = scenes.azimuth[:, :1].mT, torch.full((2, scenes.azimuth.shape[2], 1), 0.2)
        expected_steps, _ = compute_newton_step(features, onset_weights, azimuths, elevations)

    for index, positions in enumerate(scenes.arrays.stated_positions.double().numpy()):
        line_deg = np.degrees(np.nan_to_num(scenes.arrays.line_azimuth[index].item()))
        model = ArrayModel(
            MicArray(**dict(zip("xyz", positions.T.tolist(), strict=True)), front_deg=(line_deg + 90) % 360)
        )
        scorer = CellScorer(model, WakeParameters(timeout_s=np.inf))
        scores = scorer.process(make_hops(scenes, index))
        # Rounding may change which bin is a band's onset, so a few blocks differ slightly.
        errors = np.abs(scores.outputs.transpose(1, 2, 0) - expected[index, :BLOCK_COUNT].numpy())
        assert np.median(errors) < 1e-3 and np.percentile(errors, 99) < 0.05
        directions = np.c_[azimuths[index, :BLOCK_COUNT], elevations[index, :BLOCK_COUNT]]
        steps, _ = Refiner(model, scorer.likelihood).compute_steps(
            directions, np.arange(BLOCK_COUNT), scores.onset_bins, scores.spatial, scores.onset_weights
        )
        assert np.percentile(np.abs(steps[:, 0] - expected_steps[index, :BLOCK_COUNT, 0].numpy()), 95) < 1e-3
