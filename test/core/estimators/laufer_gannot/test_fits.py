"""The fast fits against the paper's equations, on data drawn from the paper's model."""

from types import SimpleNamespace

import numpy as np
import paper_equations
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doa_ros import AudioBlock, MicArray, Settings
from doa_ros.core.estimators.laufer_gannot.beams import BeamformerBank, SufficientStatistics
from doa_ros.core.estimators.laufer_gannot.deterministic import DeterministicMixture
from doa_ros.core.estimators.laufer_gannot.settings import EmSettings, VemSettings
from doa_ros.core.estimators.laufer_gannot.variational import VariationalMixture
from doa_ros.core.offline import Offline
from doa_ros.core.stream.stft import Stft, get_bin_frequencies

NO_SHORTCUTS = {"approximate_digamma": False, "prune_below": 0, "prune_to": 0, "newton_steps": 30}
LEARNED = ("learn_a", "learn_b", "learn_c0", "learn_d0", "learn_alpha0")
PRIORS = st.fixed_dictionaries(
    {name: st.floats(0.1, 10) for name in ("a", "b", "c0", "d0", "alpha0")} | {name: st.booleans() for name in LEARNED}
)


def draw_model_data(seed, n_frames=6, n_freqs=2, n_mics=4, psi=(0.6, 0, 0.4, 0), speech_power=5.0):
    """Return spectra drawn from (2), with the true parameters."""
    random = np.random.default_rng(seed)

    def draw_gaussian(*shape):
        return (random.standard_normal(shape) + 1j * random.standard_normal(shape)) / np.sqrt(2)

    g = draw_gaussian(n_freqs, len(psi), n_mics) + 1e-3
    g = g / np.abs(g) * random.uniform(0.7, 1.3, g.shape)  # as from a measured table
    g /= g[..., :1]
    root = np.eye(n_mics) + 0.2 * random.standard_normal((n_freqs, n_mics, n_mics))
    beta = random.uniform(0.5, 4, n_freqs)
    active_candidate = random.choice(len(psi), (n_frames, n_freqs), p=psi)
    speech = np.sqrt(speech_power) * draw_gaussian(n_frames, n_freqs)
    noise = np.einsum("kab,nkb->nka", root, draw_gaussian(n_frames, n_freqs, n_mics)) / np.sqrt(beta)[:, None]
    z = speech[..., None] * g[np.arange(n_freqs), active_candidate] + noise
    return SimpleNamespace(
        z=z, g=g, coherence=root @ root.swapaxes(1, 2), beta=beta, active_candidate=active_candidate, speech=speech
    )


def create_mixture(mixture_class, data, options):
    """Return an unfitted mixture, and its MVDR outputs in the layout of paper_equations."""
    beams = BeamformerBank(data.g, np.linalg.cholesky(np.linalg.inv(data.coherence)))
    spectra, no_statistics = data.z.swapaxes(1, 2), SufficientStatistics.create_empty(data.g.shape[1], len(data.g))
    return mixture_class(beams.compute_observations(spectra, no_statistics), no_statistics, options), beams.apply_mvdr(
        spectra
    ).swapaxes(1, 2)


def convert_to_paper_units(fit, mvdr, gamma):
    def to_paper_layout(values):
        return values.reshape(mvdr.shape[::-1]).T

    state = {name: getattr(fit, name) for name in ("alpha0", "alpha_p", "c0", "d0", "c_p", "d_p", "beta")}
    state |= {name: to_paper_layout(getattr(fit, name)) for name in ("a", "a_p")}
    state |= {name: to_paper_layout(getattr(fit, name)) / gamma for name in ("b", "b_p")}
    state |= {"tau": to_paper_layout(fit.tau) * gamma, "sigma": to_paper_layout(fit.variance) / gamma}
    return state | {"r": to_paper_layout(fit.responsibility), "s": to_paper_layout(fit.get_postfilter()) * mvdr}


@settings(max_examples=12)
@given(st.integers(0, 1000), PRIORS)
def test_every_posterior_and_prior_matches_the_paper(seed, priors):
    data, options = draw_model_data(seed), VemSettings(**NO_SHORTCUTS, **priors)
    fit, mvdr = create_mixture(VariationalMixture, data, options)
    paper = paper_equations.Variational(data.z, data.g, data.coherence, options)
    for _ in range(6):
        fit.run_iteration()
        paper.run_iteration()
        for name, value in convert_to_paper_units(fit, mvdr, paper.g_g).items():
            np.testing.assert_allclose(value, getattr(paper, name), rtol=1e-6, atol=1e-8, err_msg=name)
    np.testing.assert_allclose(fit.get_mixture_weights() / fit.get_mixture_weights().sum(), paper.psi, rtol=1e-6)


@settings(max_examples=15)
@given(st.integers(0, 1000), PRIORS)
def test_the_variational_bound_never_decreases(seed, priors):
    data, options = draw_model_data(seed, n_frames=20), VemSettings(**NO_SHORTCUTS | {"newton_steps": 5}, **priors)
    fit, mvdr = create_mixture(VariationalMixture, data, options)
    paper, bounds = paper_equations.Variational(data.z, data.g, data.coherence, options), []
    for _ in range(options.iterations):
        vars(paper).update(convert_to_paper_units(fit.fit(1), mvdr, paper.g_g))
        bounds.append(paper.compute_lower_bound())
    assert np.diff(bounds).min() > -1e-7
    assert bounds[-1] > bounds[0]


@pytest.mark.parametrize("seed", range(3))
def test_plain_em_matches_the_paper_and_its_likelihood_never_decreases(seed):
    data = draw_model_data(seed, n_frames=12)
    fit, mvdr = create_mixture(DeterministicMixture, data, EmSettings())
    paper, likelihoods = paper_equations.Deterministic(data.z, data.g, data.coherence), []
    for _ in range(10):
        fit.run_iteration()
        paper.run_iteration()
        np.testing.assert_allclose(fit.get_postfilter().reshape(mvdr.shape[::-1]).T, paper.r, atol=1e-9)
        np.testing.assert_allclose(fit.beta, paper.beta)
        paper.psi, paper.beta = fit.get_mixture_weights() / fit.get_mixture_weights().sum(), fit.beta
        likelihoods.append(paper.compute_total_log_likelihood())
    np.testing.assert_allclose(mvdr, paper.mvdr)
    assert np.diff(likelihoods).min() > -1e-9
    assert likelihoods[-1] > likelihoods[0]


@pytest.mark.parametrize(
    ("mixture_class", "options"), [(VariationalMixture, VemSettings()), (DeterministicMixture, EmSettings())]
)
@pytest.mark.parametrize("seed", range(5))
def test_the_true_parameters_are_recovered(mixture_class, options, seed):
    psi = (0.5, 0, 0.3, 0, 0, 0.2)
    data = draw_model_data(seed, n_frames=500, n_freqs=6, n_mics=8, psi=psi, speech_power=50.0)
    fit, mvdr = create_mixture(mixture_class, data, options)
    fit.fit(options.iterations)
    np.testing.assert_allclose(fit.get_mixture_weights() / fit.get_mixture_weights().sum(), psi, atol=0.03)
    np.testing.assert_allclose(fit.beta, data.beta, rtol=0.06)
    assert np.mean(fit.responsibility.argmax(0) == data.active_candidate.T.ravel()) > 0.98
    speech = (fit.get_postfilter().reshape(mvdr.shape[::-1]).T * mvdr).sum(2)
    assert np.linalg.norm(speech - data.speech) < 0.05 * np.linalg.norm(data.speech)


@pytest.mark.parametrize("field", ["spherical", "cylindrical", "white"])
def test_the_estimator_without_shortcuts_gives_the_papers_psi(field):
    """From samples to ψ, in the float32 that it runs in."""
    samples = np.random.default_rng(1).standard_normal((1536, 4)).astype(np.float32)
    samples = 0.01 * (samples + 2 * samples[:, :1])
    values = NO_SHORTCUTS | {"step_deg": 30, "low_hz": 1000, "high_hz": 1050, "iterations": 5, "noise_field": field}
    array = MicArray(x=(0, 0, 0, 0), y=(0, 0.08, 0.16, 0.24))
    named = {f"vem.{name}": value for name, value in values.items()}
    offline = Offline(array, Settings(estimator="vem").with_values(named), lambda: [AudioBlock(samples, 16000)])
    result = offline.localize(1)

    band, freqs = slice(64, 68), get_bin_frequencies(1024)[64:68]
    (equalized,) = offline.recording.read_chunks(1)
    z = Stft(4, 1024, 256).push(np.pad(equalized, ((0, 0), (0, 1023))))[:, :, band].swapaxes(1, 2).astype(complex)
    g = np.exp(2j * np.pi * freqs[:, None, None] * np.sin(result.azimuths)[:, None] * array.y / 343)
    coherence = offline.model.coherence(freqs, field) + 0.01 * np.eye(4)
    paper = paper_equations.Variational(z, g, coherence, VemSettings(**values))
    for _ in range(5):
        paper.run_iteration()
    np.testing.assert_allclose(result.psi, paper.psi, atol=1e-4)
