"""Files of earlier releases still load. Those in samples/X.Y were written or accepted by release X.Y.0."""

import math

import numpy as np
import pytest
import yaml
from needs import CHECKOUT, require_module

from doa_ros import load_configuration, read_positions, read_tracks, read_utterance
from doa_ros.audio.bag_reader import BagReader
from doa_ros.audio.inputs import open_input
from doa_ros.core.array.steering_table import SteeringTable
from doa_ros.evaluation.scoring.truth_csv import read_truth
from doa_ros.evaluation.simulation import Renderer
from doa_ros.evaluation.simulation.scene_file import read_scene
from doa_ros.evaluation.trial import Trial, run_trial

SAMPLES = CHECKOUT / "test" / "samples" / "0.1"  # a steering table is in test/core/array/samples
SAMPLES_0_2 = SAMPLES.with_name("0.2")


def flatten_parameters(tree, prefix=""):
    for name, value in tree.items():
        yield from (
            flatten_parameters(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
        )


def test_an_array_file():
    array = load_configuration(SAMPLES / "array.yaml").array
    assert array.positions[:, :2].tolist() == [[-0.032, 0], [0, -0.032], [0.032, 0], [0, 0.032]]
    assert (array.channels, array.stream_channels, array.playback_channels) == ((1, 2, 3, 4), 6, ())


@pytest.mark.parametrize("directory", [SAMPLES, SAMPLES_0_2], ids=["0.1", "0.2"])
def test_a_file_with_every_parameter(directory):
    stored = dict(
        flatten_parameters(yaml.safe_load((directory / "parameters.yaml").read_text())["/doa"]["ros__parameters"])
    )
    configuration = load_configuration(params=[directory / "parameters.yaml"])
    read = {
        parameter.name: list(parameter.value) if parameter.is_list else parameter.value
        for parameter in configuration.iterate_parameters()
    }
    assert len(stored) > 70 and {name: read.get(name) for name in stored} == stored


def test_a_scene_file_still_gives_the_truth_file_that_was_made_from_it():
    require_module("pyroomacoustics")
    stored, rendered = read_truth(SAMPLES / "truth.csv"), Renderer(read_scene(SAMPLES / "scene.yaml")).get_truth()
    assert len(stored.segments) == 31 and stored.talkers == rendered.talkers == ["anna", "ben"]
    times = np.arange(0.005, 2, 0.01)
    (stored_azimuths, stored_speaking), (azimuths, speaking) = (
        stored.interpolate_at(times),
        rendered.interpolate_at(times),
    )
    assert (stored_speaking == speaking).all() and speaking.any(1).all()
    assert azimuths[speaking] == pytest.approx(stored_azimuths[speaking], abs=1e-3)


def test_a_bag_of_the_nodes_messages(tmp_path):
    require_module("rosbags")
    path = SAMPLES / "results.mcap"
    *_, (_, _, last) = BagReader(path).read_messages(["/doa/tracks"])
    (talker,) = read_tracks(last)
    assert (talker.id, talker.slot, math.degrees(talker.azimuth)) == pytest.approx((1, 0, 29.96), abs=0.01)
    voice = list(open_input(path, load_configuration(), "/doa/separated/slot_0").read_blocks())
    assert len(voice) == 3 and all(block.samples.shape[1] == 1 and block.samples.any() for block in voice)

    (tmp_path / "truth.csv").write_text("start_s,end_s,talker,azimuth_deg\n0.7,2,anna,30")
    metrics = run_trial(Trial(path, load_configuration(), truth=tmp_path / "truth.csv", recorded=True)).metrics
    assert [metrics[name] for name in ("audio_s", "error_deg", "track_error")] == pytest.approx([2.048, 0.178, 0], 0.01)


def test_a_tilted_array_file_and_its_steering_table_of_0_2():
    values = {"array.steering_file": str(SAMPLES_0_2 / "table.npz")}
    array = load_configuration(SAMPLES_0_2 / "array.yaml", values=values).array
    assert (array.pitch_deg, array.roll_deg, array.playback_channels) == (10, -5, (5,))
    table = SteeringTable.load(array)
    expected = np.array([1, 0.5, 1, 0.5]) * np.exp(2j * np.pi * np.array([0.02, 0, -0.02, 0]))
    assert table.get_correction(np.array([1000.0]), np.array([1.0]))[0, 0] == pytest.approx(expected)
    assert table.tilt == pytest.approx(array.mounting)


def test_a_scene_of_a_driving_and_speaking_robot_and_its_truth_file_of_0_2():
    require_module("pyroomacoustics")
    scene = read_scene(SAMPLES_0_2 / "scene.yaml")
    assert (scene.loudspeaker.drive, scene.loudspeaker.delay_s, scene.loudspeaker.drift_ppm) == (0.5, 0.02, 20)
    stored, rendered = read_truth(SAMPLES_0_2 / "truth.csv"), Renderer(scene).get_truth()
    assert (stored.talkers, stored.select_sounds().talkers) == (["anna"], ["noise 1"])
    times = np.arange(0.305, 3, 0.01)
    assert stored.get_positions(times) == pytest.approx(np.full((1, len(times)), 0.75 + 1.299j))
    (stored_azimuths, stored_speaking), (azimuths, speaking) = (
        stored.interpolate_at(times),
        rendered.interpolate_at(times),
    )
    assert (stored_speaking == speaking).all() and azimuths == pytest.approx(stored_azimuths, abs=1e-3)


def read_last_message(topic):
    require_module("rosbags")
    *_, (_, _, message) = BagReader(SAMPLES_0_2 / "results.mcap").read_messages([topic])
    return message


def test_track_messages_of_0_2():
    (talker,) = read_tracks(read_last_message("/doa/tracks"))
    assert (talker.id, talker.slot) == (1, 0)
    angles = (talker.azimuth, talker.elevation, talker.sigma)
    assert (*angles, talker.activity) == pytest.approx((2.05177, 0.05424, 0.03604, 0.52729), abs=1e-5)
    assert len(read_tracks(read_last_message("/doa/sounds"))) == 0


def test_position_messages_of_0_2():
    (position,) = read_positions(read_last_message("/doa/positions"))
    assert (position.id, position.x, position.y, position.distance) == pytest.approx((1, 0.761, 1.322, 1.602), abs=1e-3)
    covariance = (position.cov_xx, position.cov_xy, position.cov_yy)
    assert (*covariance, position.sigma) == pytest.approx((0.005979, 0.002452, 0.008723, 0.1008), rel=1e-3)


def test_an_utterance_message_of_0_2():
    utterance = read_utterance(read_last_message("/doa/utterances"))
    assert (utterance.id, utterance.azimuth, utterance.elevation) == (1, 1.04759, -0.01065)
    assert (utterance.start_ns, utterance.end_ns) == (1_700_000_000_000_000_000, 1_700_000_003_104_000_000)
    assert len(utterance.samples) == 49664 and np.abs(utterance.samples).max() == pytest.approx(0.24133, abs=1e-5)
