import json

import numpy as np
import pytest
import soundfile
from listening import SPEECH, get_angular_error_deg, make_bang, make_talker, simulate_scene
from needs import get_shared_file
from open_air import RING, make_offline

from doa_ros import InputError, MicArray, load_configuration
from doa_ros.core.estimators.onset_mixture.batch.localizer import BatchLocalizer, BatchParameters
from doa_ros.core.estimators.onset_mixture.scorer import CellScorer
from doa_ros.evaluation.simulation import Noise, Talker


def localize_deg(samples, n_sources=None, values=None, array=RING):
    directions = make_offline(samples, values or {}, array).localize(n_sources).directions
    return np.degrees([direction.azimuth for direction in directions]).tolist()


@pytest.mark.parametrize("azimuths", [[179], [65, 72], [-120, -10, 100]])
def test_talkers_are_counted_and_located(azimuths):
    samples = simulate_scene([make_talker(azimuth, voice) for voice, azimuth in enumerate(azimuths)]).mixture
    assert sorted(localize_deg(samples)) == pytest.approx(azimuths, abs=0.5)


def test_the_strongest_come_first_and_no_more_than_asked_for():
    samples = simulate_scene([make_talker(-90, level_db=-15), make_talker(40, 1)]).mixture
    assert localize_deg(samples) == pytest.approx([40, -90], abs=1)
    assert localize_deg(samples, 1) == pytest.approx([40], abs=1)
    assert localize_deg(samples, 1, {"prior.exclude_deg": [20, 60]}) == pytest.approx([-90], abs=1)


def test_a_brief_talker_counts_in_a_long_recording():
    array = load_configuration("respeaker_usb").array
    talkers = [make_talker(10, end_s=70), Talker(speech=SPEECH[1][:32000], azimuth_deg=-130, start_s=41)]
    assert localize_deg(simulate_scene(talkers, array=array, seconds=70).mixture, array=array) == pytest.approx(
        [10, -130], abs=2
    )


@pytest.mark.parametrize("noise", [{"sound": "fan"}, {"sound": make_bang(0.02), "start_s": 1}], ids=["fan", "claps"])
def test_a_noise_is_no_talker_but_is_found_when_one_source_is_asked_for(noise):
    samples = simulate_scene(noises=[Noise(azimuth_deg=-60, **noise)]).mixture
    assert localize_deg(samples) == []
    assert localize_deg(samples, 1) == pytest.approx([-60], abs=1)


@pytest.mark.parametrize("n_samples", [1, 16000])
def test_silence_has_no_talker_even_when_asked(n_samples):
    assert localize_deg(np.zeros((n_samples, 8), np.float32), 2) == []


def test_too_many_talkers_are_refused():
    with pytest.raises(InputError, match="1 to 8"):
        localize_deg(np.zeros((512, 8), np.float32), 9)


def test_real_recordings():
    index = get_shared_file("data/recordings/index.json")
    for entry in json.loads(index.read_text()):
        samples = soundfile.read(index.parent / entry["file"], dtype="float32")[0]
        x, y, z = zip(*entry["mics_m"], strict=True)
        found = localize_deg(samples, len(entry["azimuths_deg"]), array=MicArray(x=x, y=y, z=z))
        assert max(get_angular_error_deg(found, label).min() for label in entry["azimuths_deg"]) < 10, entry["file"]


def test_a_louder_sound_is_not_counted_and_comes_after_the_talker():
    knocks = Noise(sound=make_bang(0.05), azimuth_deg=-60, level_db=6, end_s=4)
    samples = simulate_scene([make_talker(70, end_s=1.5)], [knocks]).mixture
    assert localize_deg(samples) == pytest.approx([70], abs=2)
    assert localize_deg(samples, 1) == pytest.approx([70], abs=2)
    assert localize_deg(samples, 2) == pytest.approx([70, -60], abs=2)


def test_a_wide_array_that_is_built_centimetres_off_does_not_split_a_talker():
    drawn = np.array([[0.3, 0, -0.3, 0], [0, 0.3, 0, -0.3]])
    x, y = drawn + np.random.default_rng(1).normal(0, 0.015, drawn.shape)
    samples = simulate_scene([make_talker(25)], array=MicArray(x=x, y=y), seconds=3).mixture
    assert localize_deg(samples, array=MicArray(x=drawn[0], y=drawn[1])) == pytest.approx([25], abs=3)


def test_a_direction_with_speech_in_few_segments_is_no_talker():
    def find_talkers(samples):
        recording = make_offline(samples, {})
        localizer = BatchLocalizer(recording.model, CellScorer(recording.model), BatchParameters(segment_blocks=32))
        return np.degrees([talker.azimuth for talker in localizer.find_talkers(recording.recording, None)]).tolist()

    word, knocks = (
        make_talker(70, start_s=0.1, end_s=1),
        Noise(sound=make_bang(0.05), azimuth_deg=70, start_s=1.1, end_s=14),
    )
    samples = simulate_scene([word], [knocks], seconds=14).mixture
    assert find_talkers(samples[:32000]) == pytest.approx([70], abs=2)
    assert find_talkers(samples) == []


def test_talkers_seven_degrees_apart_are_resolved_in_a_room():
    errors_deg = []
    for seed, azimuth in enumerate(range(-150, 180, 55)):
        talkers = [make_talker(azimuth, seed % 3, level_db=-3), make_talker(azimuth + 7, (seed + 1) % 3)]
        found = sorted(localize_deg(simulate_scene(talkers, rt60_s=0.3, seed=seed).mixture, 2))
        errors_deg += get_angular_error_deg(found, [azimuth, azimuth + 7]).tolist()
    assert max(errors_deg) < 3.5 and np.mean(errors_deg) < 1
