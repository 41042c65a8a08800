import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listening import SPEECH, make_bang, make_talker, simulate_scene
from open_air import RING

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.onset_mixture.layout import CELL_AZIMUTHS, Output
from doa_ros.core.estimators.onset_mixture.network import WEIGHTS_PATH
from doa_ros.core.estimators.onset_mixture.scorer import CellScorer
from doa_ros.core.stream.hop import AnalysisBlock
from doa_ros.core.stream.stft import Stft
from doa_ros.evaluation.simulation import Noise, Talker


def compute_outputs(samples, batch_size=16):
    """Return (n_blocks, len(Output), n_cells) for (n_samples, n_mics); NaN where the network did not run."""
    stft, scorer = Stft(samples.shape[1]), CellScorer(ArrayModel(RING))
    blocks = samples[: len(samples) // 512 * 512].astype(np.float32).reshape(-1, 512, samples.shape[1]).swapaxes(1, 2)
    blocks = [AnalysisBlock(512 * index, block, stft.push(block), 0.0) for index, block in enumerate(blocks)]
    outputs = np.full((len(blocks), len(Output), len(CELL_AZIMUTHS)), np.nan)
    for start in range(0, len(blocks), batch_size):
        if scores := scorer.process(blocks[start : start + batch_size]):
            outputs[np.add(scores.block_indices, start)] = scores.outputs.swapaxes(0, 1)
    return outputs


def get_talker_probability(outputs, azimuth_deg):
    """Return the highest probability of a talker at this azimuth."""
    talker_odds, sound_odds = np.exp(outputs[:, :2, np.abs(CELL_AZIMUTHS - math.radians(azimuth_deg)).argmin()]).T
    return np.nanmax(talker_odds / (1 + talker_odds + sound_odds))


@pytest.mark.parametrize("voice", range(3))
def test_a_call_of_400_ms_is_speech_in_its_own_direction_only(voice):
    call = Talker(speech={1.5: SPEECH[voice][4000:10400]}, azimuth_deg=40)
    outputs = compute_outputs(simulate_scene([call], seconds=2.5, rt60_s=0.4).mixture)
    assert get_talker_probability(outputs, 40) > 0.9
    assert max(get_talker_probability(outputs, azimuth) for azimuth in (-140, -50, 0, 80, 130)) < 0.2


@pytest.mark.parametrize("sound", ["motor", make_bang(0.05)], ids=["motor", "knocks"])
def test_a_sound_beside_a_talker_is_not_speech(sound):
    outputs = compute_outputs(
        simulate_scene([make_talker(40)], [Noise(sound=sound, azimuth_deg=-60, start_s=1)], rt60_s=0.4).mixture
    )
    assert get_talker_probability(outputs, 40) > 0.95 and get_talker_probability(outputs, -60) < 0.8


def test_the_network_stops_in_steady_noise_and_starts_for_the_first_word():
    outputs = compute_outputs(
        simulate_scene([make_talker(40, start_s=5)], [Noise(azimuth_deg=-90, level_db=-12)], seconds=6).mixture
    )
    is_running = ~np.isnan(outputs[:, 0, 0])
    assert is_running[round(1.5 / 0.032) : round(5 / 0.032)].mean() < 0.4
    assert is_running[round(5.2 / 0.032) :].all() and get_talker_probability(outputs, 40) > 0.95


def test_the_batch_size_and_the_gain_change_only_the_rounding():
    samples = simulate_scene([make_talker(40, start_s=2)], seconds=3, rt60_s=0.3).mixture
    expected = compute_outputs(samples)
    np.testing.assert_allclose(compute_outputs(samples, batch_size=1), expected, atol=1e-3)
    np.testing.assert_allclose(compute_outputs(samples / 64), expected, atol=0.05)


@settings(max_examples=15, deadline=None)
@given(st.lists(st.sampled_from([0, 1e-30, 1e-9, 1e-3, 1, 1e4]), min_size=8, max_size=8), st.integers(0, 9))
def test_any_input_gives_finite_outputs(gains, seed):
    rng = np.random.default_rng(seed)
    samples = rng.standard_normal((8, 512, 8)) * gains * rng.permutation(gains)[:, None, None]
    assert np.isfinite(compute_outputs(samples.reshape(-1, 8))).all()


def test_the_weights_are_under_two_megabytes():
    assert WEIGHTS_PATH.stat().st_size < 2_000_000
