import math
from dataclasses import replace

import numpy as np
import pytest
from listening import get_final_azimuths_deg, make_talker, run_pipeline, simulate_scene
from open_air import LINE, RING

from doa_ros import AudioBlock, InputError, MicArray, Pipeline, load_configuration
from doa_ros.core.array.geometry import find_broadside_azimuth


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"x": [32, 0, -32], "y": [0, 32, 0]}, "divide millimetres"),
        ({"x": [0.1, 0, 0.1], "y": [0, 0.1, 0]}, "0 and 2 coincide"),
        ({"x": [0.1, 0], "y": [0]}, "array.y has 1"),
        ({"x": [0.1], "y": [0]}, "2 to 32"),
        ({"x": [0, 0.1], "y": [0, 0]}, "front_deg"),
        ({"x": [0, 0], "y": [0, 0], "z": [0, 0.1]}, "one above the other"),
        ({"x": [0, 0], "y": [0, 0.1], "channels": [1, 1]}, "twice"),
        ({"x": [0, math.nan], "y": [0, 0.1]}, "needs a number"),
    ],
)
def test_an_invalid_geometry_raises_an_error_with_its_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        MicArray(**values)


@pytest.mark.parametrize(
    ("array", "mounting", "expected_deg"),
    [
        (RING, {"yaw_deg": 90}, 120),
        (RING, {"upside_down": True}, -30),
        (RING, {"upside_down": True, "yaw_deg": 90}, 60),
        (LINE, {"front_deg": 180}, 150),
    ],
)
def test_the_mounting_rotates_the_results(array, mounting, expected_deg):
    simulation = simulate_scene([make_talker(30)], array=array, seconds=1.5)
    assert get_final_azimuths_deg(run_pipeline(simulation)) == pytest.approx([30], abs=1)
    updates = Pipeline(replace(array, **mounting)).push(AudioBlock(simulation.mixture, 16000))
    assert get_final_azimuths_deg(updates) == pytest.approx([expected_deg], abs=1)


@pytest.mark.parametrize(
    ("mounting", "x_axis", "face"),
    [
        ({"pitch_deg": 90}, [0, 0, -1], [1, 0, 0]),
        ({"roll_deg": 90}, [1, 0, 0], [0, -1, 0]),
        ({"pitch_deg": 90, "yaw_deg": 90}, [0, 0, -1], [0, 1, 0]),
        ({"roll_deg": 90, "pitch_deg": 90}, [0, 0, -1], [0, -1, 0]),
        ({"pitch_deg": 90, "upside_down": True}, [0, 0, -1], [-1, 0, 0]),
    ],
)
def test_roll_pitch_and_yaw_are_those_of_urdf(mounting, x_axis, face):
    array = MicArray(x=[1, 0, 0], y=[0, 1, 0], **mounting)
    assert array.positions[0] == pytest.approx(x_axis)
    assert array.face == pytest.approx(face)


@pytest.mark.parametrize(
    ("mounting", "side_deg"),
    [({}, 0), ({"yaw_deg": 90}, 90), ({"yaw_deg": 170}, 170), ({"yaw_deg": 170, "front_deg": 360}, -10)],
)
def test_an_upright_array_reports_the_side_of_its_face(mounting, side_deg):
    array = replace(RING, pitch_deg=90, **mounting)
    assert math.degrees(find_broadside_azimuth(array.positions, array.reported_side_deg)) == pytest.approx(side_deg)


def test_an_array_on_a_wall_locates_talkers_on_the_side_of_its_face():
    array = replace(load_configuration("minidsp_uma16").array, pitch_deg=90, yaw_deg=180)
    simulation = simulate_scene([make_talker(165), make_talker(-165, voice=1)], array=array, seconds=2)
    assert get_final_azimuths_deg(run_pipeline(simulation)) == pytest.approx([-165, 165], abs=2)


def test_an_invalid_playback_channel_does_not_affect_microphone_selection():
    array, stream = load_configuration("respeaker_usb").array, np.arange(6)[None]
    assert array.select_playback_channels(stream).tolist() == [[5]]
    assert RING.select_playback_channels(stream).shape == (1, 0)
    for channel, cause in ((2, "is a microphone"), (6, "count from 0")):
        wrong = replace(array, playback_channels=[channel])
        assert wrong.select_mic_channels(stream).tolist() == [[1, 2, 3, 4]]
        with pytest.raises(InputError, match=cause):
            wrong.select_playback_channels(stream)


def test_channels_select_the_microphones_from_a_wider_stream():
    array = MicArray(x=[0, 0], y=[0, 0.1], channels=[3, 1])
    assert array.select_mic_channels(np.arange(5)[None]).tolist() == [[3, 1]]
    with pytest.raises(InputError, match="count from 0"):
        array.select_mic_channels(np.zeros((1, 3)))
