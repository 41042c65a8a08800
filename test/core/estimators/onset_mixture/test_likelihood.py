import numpy as np
import pytest
from open_air import LINE, RING

from doa_ros import load_configuration
from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.onset_mixture import layout
from doa_ros.core.estimators.onset_mixture.batch.likelihood import MAX_SAMPLED_RATIO, OnsetLikelihood
from doa_ros.core.estimators.onsets import Onsets, get_onset_band
from doa_ros.core.stream.stft import get_bin_frequencies

SMALL = load_configuration("respeaker_usb").array
every_array = pytest.mark.parametrize("array", [RING, LINE, SMALL], ids=["ring", "line", "small"])


def compute_reference_ratio(model, freq, vector, azimuth):
    """The complex angular Gaussian ratio of one bin, in double precision, up to a factor for each frequency."""
    coherence, identity = model.coherence(np.array([freq]))[0], np.eye(model.n_mics)
    inverse = np.linalg.inv(coherence + layout.DIAGONAL_LOADING * identity)
    z, g = vector / np.abs(vector), model.steering(np.array([freq]), np.array([azimuth]))[0, 0]
    match = abs(g.conj() @ inverse @ z) ** 2 / ((g.conj() @ inverse @ g) * (z.conj() @ inverse @ z)).real
    filled = inverse @ (coherence + layout.SENSOR_NOISE * identity)
    freedom = min(np.trace(filled) ** 2 / np.trace(filled @ filled), layout.MAX_DEGREES_OF_FREEDOM)
    return (1 - layout.CONCENTRATION * match) ** -freedom


def compute_ratios(model, bins, vectors, azimuths):
    likelihood = OnsetLikelihood(model)
    onsets = likelihood.whiten_onsets(
        Onsets(0 * bins, bins, vectors.astype(np.complex64), np.ones(len(bins), np.float32))
    )
    return likelihood.compute_ratios(onsets, likelihood.compute_templates(azimuths, 0 * azimuths))


@every_array
@pytest.mark.parametrize("bin_index", [0, 40, 200])
def test_ratios_match_the_reference_implementation(array, bin_index):
    model, rng = ArrayModel(array), np.random.default_rng(bin_index)
    freq, azimuths = get_bin_frequencies(512)[get_onset_band(model)][bin_index], np.radians([-60.0, 0.0, 35.0])
    vectors = model.steering(np.array([freq]), azimuths)[0] + 0.3 * rng.standard_normal((3, array.n_mics))
    expected = [[compute_reference_ratio(model, freq, vector, azimuth) for azimuth in azimuths] for vector in vectors]
    factors = compute_ratios(model, np.full(3, bin_index), vectors, azimuths) / expected
    np.testing.assert_allclose(factors, factors[0, 0], rtol=2e-3)


@every_array
def test_a_diffuse_field_favours_no_source(array):
    model, rng = ArrayModel(array), np.random.default_rng(1)
    freqs = get_bin_frequencies(512)[get_onset_band(model)]
    bins = rng.integers(len(freqs), size=5000)
    mixing = np.linalg.cholesky(model.coherence(freqs) + layout.SENSOR_NOISE * np.eye(array.n_mics))[bins]
    vectors = (mixing @ rng.standard_normal((len(bins), array.n_mics, 2)).view(complex))[:, :, 0]
    ratios = compute_ratios(model, bins, vectors, model.make_azimuth_grid(10).azimuths)
    assert np.minimum(ratios, MAX_SAMPLED_RATIO).mean() == pytest.approx(1, abs=0.25)


def test_the_microphones_gains_change_nothing():
    model, rng = ArrayModel(RING), np.random.default_rng(2)
    vectors, bins, azimuths = rng.standard_normal((20, 8, 2)).view(complex)[:, :, 0], np.arange(20) * 10, np.zeros(1)
    unequal = compute_ratios(model, bins, vectors * rng.uniform(0.1, 10, 8), azimuths)
    np.testing.assert_allclose(unequal, compute_ratios(model, bins, vectors, azimuths), rtol=1e-3)
