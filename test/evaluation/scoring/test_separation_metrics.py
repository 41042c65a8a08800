import numpy as np
import pytest
import soundfile
from needs import CHECKOUT, require_module

from doa_ros.evaluation.scoring.separation_metrics import compute_sdr_sir, compute_separation_metrics


def test_ratios_of_orthogonal_signals():
    """Three unit impulses, spaced by more than the filter length: the target, an interferer and an artefact."""
    first, second, artefact = np.eye(3).repeat(1000, axis=1) * (np.arange(3000) % 1000 == 0)
    estimates = [2 * np.roll(first, 100) + 0.2 * second + 0.2 * artefact, second + first]
    sdr, sir = compute_sdr_sir(np.array([first, second]), np.array(estimates))
    assert sir == pytest.approx([20, 0], abs=1e-4)
    assert sdr == pytest.approx([10 * np.log10(4 / 0.08), 0], abs=1e-4)


def test_ratios_match_least_squares_on_explicit_delays():
    rng = np.random.default_rng(0)
    references = rng.standard_normal((2, 2500))
    estimates = np.array([[1, 0.3], [0.1, 1]]) @ references + 0.1 * rng.standard_normal((2, 2500))
    delayed = [np.column_stack([np.pad(reference, (lag, 511 - lag)) for lag in range(512)]) for reference in references]
    estimate = np.pad(estimates[1], (0, 511))
    target, both = (
        basis @ np.linalg.solve(basis.T @ basis, basis.T @ estimate) for basis in (delayed[1], np.hstack(delayed))
    )
    expected = [10 * np.log10(np.sum(target**2) / np.sum((other - target) ** 2)) for other in (estimate, both)]
    assert [ratios[1] for ratios in compute_sdr_sir(references, estimates)] == pytest.approx(expected, abs=1e-4)


def test_perfect_single_estimate_has_full_stoi_and_undefined_sir():
    require_module("pystoi")
    voice = soundfile.read(CHECKOUT / "demo/voices/john.flac", 32000)[0][None]
    metrics = compute_separation_metrics(voice, 0.5 * voice)
    assert metrics["stoi"] == pytest.approx(1) and metrics["sdr_db"] > 80 and np.isnan(metrics["sir_db"])
    assert np.isnan(compute_separation_metrics(voice[:, :3000], voice[:, :3000])["stoi"])
