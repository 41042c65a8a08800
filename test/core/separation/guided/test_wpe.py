import numpy as np
import pytest
from open_air import VOICES

from doa_ros.benchmarks.separation import CASES, build_separation_scene
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.separation.guided import wpe
from doa_ros.core.separation.guided.beams import Beamformer, design_filter
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.evaluation.simulation import simulate


def compute_reference_wpe(frames, n_taps, iterations):
    """Run WPE frame by frame on one bin, shape (n_frames, n_mics). The first frames serve only as context."""
    times = range(wpe.PREDICTION_DELAY + n_taps - 1, len(frames))
    pasts = [np.concatenate([frames[t - wpe.PREDICTION_DELAY - tap] for tap in range(n_taps)]) for t in times]
    presents = [frames[t] for t in times]
    dereverberated = presents
    for _ in range(iterations):
        correlation, cross = 0, 0
        for past, present, estimate in zip(pasts, presents, dereverberated, strict=True):
            floor = wpe.MIN_VARIANCE_RATIO * (np.vdot(past, past) + np.vdot(present, present)).real
            variance = np.vdot(estimate, estimate).real + floor
            correlation = correlation + np.outer(past, past.conj()) / variance
            cross = cross + np.outer(past, present.conj()) / variance
        loading = wpe.LOADING * np.trace(correlation).real / len(correlation) * np.eye(len(correlation))
        taps = np.linalg.solve(correlation + loading, cross)
        dereverberated = [present - taps.conj().T @ past for past, present in zip(pasts, presents, strict=True)]
    return np.array(dereverberated)


def create_complex_noise(*shape):
    return np.random.default_rng(0).standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


@pytest.mark.parametrize("n_mics", [2, 8])
@pytest.mark.parametrize("iterations", [1, 2])
def test_wpe_agrees_with_the_reference_implementation(n_mics, iterations):
    frames = create_complex_noise(wpe.WPE_BINS, 120, n_mics)
    for t in range(3, 120):
        frames[:, t] += 0.7 * frames[:, t - 3, ::-1]
    fitted = wpe.Wpe(n_mics)
    for _ in range(iterations):
        fitted, earlier = wpe.Wpe(n_mics), fitted
        fitted.prediction = earlier.prediction
        fitted.dereverberate_frames(frames, accumulate=True)
        fitted.fit()
    dereverberated = fitted.dereverberate_frames(frames)
    assert dereverberated.var() < 0.7 * frames.var()
    for index in (0, 100, wpe.WPE_BINS - 1):
        expected = compute_reference_wpe(
            frames[index].astype(complex), fitted.n_context_frames - wpe.PREDICTION_DELAY + 1, iterations
        )
        assert np.allclose(dereverberated[index], expected, atol=1e-3)


def test_the_combined_filter_equals_wpe_followed_by_the_beams():
    n_bins, n_mics, fitted = 385, 4, wpe.Wpe(4)
    fitted.prediction = create_complex_noise(*fitted.prediction.shape)
    weights, frames = (
        create_complex_noise(n_bins, n_mics, 2),
        create_complex_noise(n_bins, fitted.n_context_frames + 2, n_mics),
    )
    spatial_covariances = np.tile(np.eye(n_mics, dtype=np.complex64), (3, n_bins, 1, 1))
    combined = design_filter(
        weights, create_complex_noise(2, n_bins, n_mics), spatial_covariances, fitted.prediction, np.arange(n_bins)
    )
    dereverberated = np.concatenate([fitted.dereverberate_frames(frames), frames[wpe.WPE_BINS :, -2:]])
    beams = Beamformer(min_gain=1.0).apply_filter(combined, frames.transpose(1, 2, 0), fitted.n_context_frames)
    assert np.allclose(beams, (dereverberated @ weights).transpose(1, 2, 0), atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_an_ordinary_room_is_found_reverberant_on_a_small_array_in_noise(seed):
    simulation = simulate(build_separation_scene(CASES["ReSpeaker"], VOICES, seed=seed))
    array = simulation.scene.array
    assert wpe.dereverberate_recording(Recording(lambda: [AudioBlock(simulation.mixture, RATE)], array, [0, 1, 2, 3]))
