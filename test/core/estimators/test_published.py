"""The behaviour that all published estimators share, offline and on a stream."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from listening import assert_equal_updates
from needs import CHECKOUT
from open_air import LINE, RING, VOICES, compute_nearest_errors_deg, get_azimuths, make_offline, simulate_open_air

from doa_ros import AudioBlock, InputError, MicArray, Pipeline, Settings, load_configuration
from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators import ESTIMATORS
from doa_ros.core.estimators.base import Estimate
from doa_ros.core.estimators.recording_blocks import read_analysis_blocks
from doa_ros.core.offline import Offline
from doa_ros.evaluation.simulation import Noise, Room, Scene, Talker, simulate

PUBLISHED = ["vem", "em", "eigen_em", "bin_kmeans", "srp_phat", "music"]
every_estimator = pytest.mark.parametrize("name", PUBLISHED)
PAIR = (-175, 40)


def make_random_array(n_mics):
    x, y = np.random.default_rng(n_mics).uniform(-0.1, 0.1, (2, n_mics))
    return MicArray(x=tuple(x), y=tuple(y))


def run_pipeline(samples, name, block_size=512, array=RING):
    pipeline = Pipeline(array, Settings(estimator=name))
    blocks = (AudioBlock(samples[offset : offset + block_size], 16000) for offset in range(0, len(samples), block_size))
    return pipeline, [update for block in blocks for update in pipeline.push(block)]


@every_estimator
def test_two_talkers_are_counted_and_found(name):
    result = make_offline(simulate_open_air(PAIR).mixture, {"estimator": name}).localize()
    assert len(result.directions) == 2
    assert compute_nearest_errors_deg(get_azimuths(result), PAIR).max() < 2
    assert result.psi.min() >= 0
    assert result.psi.sum() == pytest.approx(1)
    assert compute_nearest_errors_deg([result.azimuths[result.psi.argmax()]], PAIR).min() < 3


@every_estimator
def test_gain_changes_nothing(name):
    samples = simulate_open_air(PAIR).mixture[:16000]
    quiet, loud = (make_offline(gain * samples, {"estimator": name}).localize(2) for gain in (2.0**-10, 2.0**15))
    np.testing.assert_allclose(get_azimuths(quiet), get_azimuths(loud), atol=1e-3)


@every_estimator
@pytest.mark.parametrize("sound", ["silence", "hiss", "diffuse", "fan"])
def test_noise_gives_no_talker(name, sound):
    noises = [Noise(azimuth_deg=70)] if sound == "fan" else []
    scene = Scene(RING, [], noises, Room(rt60_s=0), diffuse_snr_db=0 if sound == "diffuse" else None, duration_s=1.5)
    samples = simulate(scene).mixture * (sound != "silence")
    result = make_offline(samples, {"estimator": name}).localize()
    assert result.directions == ()
    assert result.psi.sum() == pytest.approx(1)
    for update in run_pipeline(samples[:8000], name)[1]:
        assert update.tracks == ()
        assert update.psi.sum() == pytest.approx(1)


@every_estimator
def test_a_fan_is_not_counted_instead_of_a_talker(name):
    talkers, noises = [Talker(speech=VOICES[0], azimuth_deg=-60)], [Noise(azimuth_deg=70, level_db=-6)]
    samples = simulate(Scene(RING, talkers, noises, Room(rt60_s=0), duration_s=2)).mixture
    (azimuth,) = get_azimuths(make_offline(samples, {"estimator": name}).localize())
    assert compute_nearest_errors_deg([azimuth], [-60]) < (
        12 if name == "srp_phat" else 5
    )  # PHAT equalises their levels


@every_estimator
def test_digital_silence_is_ignored(name):
    samples = np.pad(simulate_open_air(PAIR).mixture, ((16000, 16000), (0, 0)))
    assert (
        compute_nearest_errors_deg(get_azimuths(make_offline(samples, {"estimator": name}).localize(2)), PAIR).max() < 2
    )
    assert make_offline(0 * samples[:4000], {"estimator": name}).localize(2).directions == ()


@every_estimator
@pytest.mark.parametrize("n_samples", [1, 700])
def test_very_short_audio_gives_a_valid_map(name, n_samples):
    result = make_offline(simulate_open_air(PAIR).mixture[9000 : 9000 + n_samples], {"estimator": name}).localize(8)
    assert result.psi.sum() == pytest.approx(1)


@every_estimator
@pytest.mark.parametrize(
    "array",
    [
        MicArray(x=(0, 0), y=(-0.03, 0.03)),
        MicArray(x=(0, 0.05, 0, 0), y=(0, 0, 0.05, 0), z=(0, 0, 0, 0.05)),
        make_random_array(3),
        make_random_array(32),
    ],
    ids=["pair", "corner", "three", "thirty-two"],
)
def test_any_geometry_is_supported(name, array):
    samples = simulate_open_air((35,), array, seconds=1.0).mixture
    assert (
        compute_nearest_errors_deg(get_azimuths(make_offline(samples, {"estimator": name}, array).localize(1)), [35])
        < 3
    )
    pipeline, updates = run_pipeline(samples, name, array=array)
    assert compute_nearest_errors_deg([pipeline.azimuths[sum(update.psi for update in updates).argmax()]], [35]) < 10


@every_estimator
def test_steering_vectors_need_no_unit_modulus(name, monkeypatch):
    gains, original_steering = np.linspace(0.5, 2, 8, dtype=np.float32), ArrayModel.steering
    samples = simulate_open_air(PAIR).mixture * gains

    def compute_measured_steering(model, freqs, azimuths, elevations=0.0):
        return (
            original_steering(model, freqs, azimuths, elevations)
            * gains
            * (2 + np.cos(azimuths, dtype=np.float32))[:, None]
        )

    monkeypatch.setattr(ArrayModel, "steering", compute_measured_steering)
    assert (
        compute_nearest_errors_deg(get_azimuths(make_offline(samples, {"estimator": name}).localize(2)), PAIR).max() < 3
    )


@every_estimator
def test_the_prior_excludes_and_favours(name):
    samples = simulate_open_air((-120, 40), levels_db=(6, 0)).mixture

    def localize_strongest(prior):
        return make_offline(samples, {"estimator": name, **prior}).localize(1)

    for talker, other in ((-120, 40), (40, -120)):
        without = localize_strongest({"prior.exclude_deg": [other - 20, other + 20]})
        assert compute_nearest_errors_deg(get_azimuths(without), [talker]) < 3
        assert without.psi[np.abs(np.degrees(without.azimuths) - other) < 20].sum() < 1e-6
        favoured = localize_strongest({"prior.favour_deg": [talker - 10, talker + 10], "prior.favour_weight": 30})
        assert compute_nearest_errors_deg(get_azimuths(favoured), [talker]) < 3


@every_estimator
def test_a_stream_tracks_both_talkers_at_any_block_size(name):
    samples = simulate_open_air(PAIR).mixture
    _, updates = run_pipeline(samples, name)
    assert compute_nearest_errors_deg([track.azimuth for track in updates[-1].tracks], PAIR).max() < 4
    assert_equal_updates(run_pipeline(samples, name, block_size=1237)[1], updates)


@every_estimator
def test_detections_find_a_talker_and_the_map_turns_with_the_array(name):
    source, method = make_offline(simulate_open_air((40,), seconds=1.0).mixture, {}), ESTIMATORS[name]
    estimator = method(source.model, method.Options(memory_s=5))
    *blocks, last = read_analysis_blocks(source.model, source.recording)

    def process_block(block):
        return estimator.process([block], wants_psi=True)[0]

    detected = [detection.azimuth for block in blocks for detection in process_block(block).detections]
    assert compute_nearest_errors_deg([np.median(detected)], [40]) < 3
    psi = process_block(last._replace(turn=np.radians(30))).psi
    assert compute_nearest_errors_deg([estimator.grid.azimuths[psi.argmax()]], [10]) < 3


@pytest.mark.parametrize("name", ["vem", "eigen_em"])
def test_the_chosen_method_alone_starts_tracks(name, monkeypatch):
    monkeypatch.setattr(ESTIMATORS[name], "process", lambda self, blocks, wants_psi: [Estimate([], None)] * len(blocks))
    assert not any(update.tracks or update.sounds for update in run_pipeline(simulate_open_air(PAIR).mixture, name)[1])


@pytest.mark.parametrize("name", ["vem", "em", "eigen_em"])
def test_a_stream_follows_a_walking_talker(name):
    walker = Talker(speech=VOICES[0], azimuth_deg={0: 0, 2: 30})
    samples = simulate(Scene(RING, [walker], room=Room(rt60_s=0), diffuse_snr_db=15, duration_s=2)).mixture
    (track,) = run_pipeline(samples, name)[1][-1].tracks
    assert compute_nearest_errors_deg([track.azimuth], [30]) < 6


def test_the_estimator_switches_while_tracks_keep_their_ids():
    pipeline, updates = run_pipeline(simulate_open_air(PAIR).mixture, "onset_mixture")
    ids = {track.id for track in updates[-1].tracks}
    for name in ESTIMATORS:
        pipeline.configure(Settings(estimator=name))
        update = pipeline.push(AudioBlock(simulate_open_air(PAIR).mixture[8000:16000], 16000))[-1]
        assert {track.id for track in update.tracks} == ids
        assert len(update.psi) == len(pipeline.azimuths)


@every_estimator
def test_memory_does_not_grow_with_the_recording(name):
    limits = {"max_bins": 1000} if name == "eigen_em" else {}
    values = {"estimator": name, f"{name}.step_deg": 10, "vem.segment_s": 2, "em.segment_s": 2}
    selected = Settings().with_values(values | {"vem.iterations": 2, "em.iterations": 2})
    method, options = selected.get_estimator_config()
    block, peaks = AudioBlock(simulate_open_air(PAIR).mixture, 16000), []
    for repeats in (4, 12):
        source = Offline(RING, selected, lambda repeats=repeats: [block] * repeats)
        tracemalloc.start()
        method(source.model, options, **limits).localize(source.recording, 2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("shortcut", "max_psi_change"),
    [
        ({"vem.approximate_digamma": True}, 0.02),
        ({"vem.approximate_digamma": True, "vem.segment_s": 1}, 0.4),
        ({"vem.approximate_digamma": True, "vem.prune_to": 24, "vem.prune_below": 7}, 0.6),
    ],
    ids=["digamma", "segments", "pruning"],
)
def test_shortcuts_of_vem_preserve_the_azimuths(shortcut, max_psi_change, exact_vem):
    result = run_small_vem(shortcut)
    assert np.abs(result.psi - exact_vem.psi).sum() / 2 < max_psi_change
    assert compute_nearest_errors_deg(get_azimuths(result), np.degrees(get_azimuths(exact_vem))).max() < 1


@pytest.fixture(scope="module")
def exact_vem():
    return run_small_vem({})


def run_small_vem(shortcuts):
    small = {"vem.step_deg": 3, "vem.low_hz": 1000, "vem.high_hz": 1400, "vem.iterations": 15}
    exact = {"estimator": "vem", "vem.approximate_digamma": False, "vem.prune_to": 0, "vem.prune_below": 0}
    return make_offline(simulate_open_air((-30, 15), LINE).mixture, small | exact | shortcuts, LINE).localize(2)


def test_the_priors_file_holds_every_prior_at_its_default():
    path = CHECKOUT / "config" / "priors.yaml"
    assert load_configuration(params=[path]).pipeline == Settings()
    fields = {field.name for field in dataclasses.fields(ESTIMATORS["vem"].Options)}
    priors = {name for name in fields if name.startswith("learn_") or f"learn_{name}" in fields}
    assert priors < set(yaml.safe_load(path.read_bytes())["/**"]["ros__parameters"]["vem"])


@pytest.mark.parametrize("values", [{"vem.low_hz": 4000}, {"eigen_em.low_hz": 50, "eigen_em.high_hz": 200}])
def test_an_empty_band_is_rejected(values):
    with pytest.raises(InputError, match="low_hz"):
        Settings().with_values(values)


@st.composite
def draw_extreme_values(draw, name):
    """Up to four of an estimator's settings, each at one end of its range."""
    ranged = [
        parameter
        for parameter in ESTIMATORS[name].Options().iterate_parameters()
        if parameter.low is not None and "iterations" not in parameter.name
    ]
    selected = draw(st.lists(st.sampled_from(ranged), max_size=4))
    return {"estimator": name} | {
        parameter.name: draw(st.sampled_from([parameter.low, parameter.high])) for parameter in selected
    }


@settings(max_examples=40)
@given(st.sampled_from(PUBLISHED).flatmap(draw_extreme_values))
def test_any_settings_are_rejected_or_give_a_map(values):
    try:
        selected = Settings().with_values(values)
    except InputError as error:
        assert "low_hz" in str(error)
        return
    block = AudioBlock(np.pad(simulate_open_air(PAIR).mixture[4000:8000], ((600, 0), (0, 0))), 16000)
    for result in (Offline(RING, selected, lambda: [block]).localize(2), *Pipeline(RING, selected).push(block)):
        assert result.psi.sum() == pytest.approx(1)
