import math
from dataclasses import replace

import numpy as np
import pytest
from listening import (
    SPEECH,
    get_angular_error_deg,
    get_final_azimuths_deg,
    get_trajectories,
    make_bang,
    make_talker,
    run_pipeline,
    simulate_scene,
)
from open_air import LINE, RING

from doa_ros import MicArray, load_configuration
from doa_ros.evaluation.simulation import Noise, Talker

SMALL = load_configuration("respeaker_usb").array
CUBE = MicArray(x=[-0.06] * 4 + [0.06] * 4, y=[-0.06, -0.06, 0.06, 0.06] * 2, z=[-0.06, 0.06] * 4)


@pytest.mark.parametrize("array", [RING, SMALL, LINE, CUBE], ids=["ring", "small", "line", "cube"])
def test_each_talker_gets_one_track_soon_after_their_first_word(array):
    updates = run_pipeline(simulate_scene([make_talker(-40), make_talker(35, 1, start_s=1.5)], array=array))
    trajectories = get_trajectories(updates)
    assert list(trajectories) == [1, 2]
    assert get_final_azimuths_deg(updates) == pytest.approx([-40, 35], abs=4 if array is LINE else 2)
    assert 0.3 < trajectories[1][0][0] < 0.6
    assert 1.5 < trajectories[2][0][0] < 1.9
    assert len({track.onset_time for update in updates for track in update.tracks}) == 2


def test_eight_talkers_are_counted():
    azimuths = [-160, -115, -70, -25, 20, 65, 110, 155]
    talkers = [
        Talker(speech=np.roll(SPEECH[n % 3], 17000 * n), azimuth_deg=azimuth, start_s=0.3 * n, end_s=7)
        for n, azimuth in enumerate(azimuths)
    ]
    assert get_final_azimuths_deg(run_pipeline(simulate_scene(talkers, seconds=7))) == pytest.approx(azimuths, abs=2)


def test_a_quiet_talker_is_detected_beside_a_loud_one_and_listed_second():
    tracks = run_pipeline(simulate_scene([make_talker(100, 1, level_db=-12), make_talker(0)], snr_db=35))[-1].tracks
    assert [math.degrees(track.azimuth) for track in tracks] == pytest.approx([0, 100], abs=2)


@pytest.mark.parametrize("gain", [1e-4, 30])
def test_gain_changes_nothing(gain):
    simulation = simulate_scene([make_talker(70)], seconds=2)
    scaled, unscaled = (
        get_trajectories(run_pipeline(simulation, samples=gain * simulation.mixture)),
        get_trajectories(run_pipeline(simulation)),
    )
    np.testing.assert_allclose(scaled[1], unscaled[1], atol=0.05)


@pytest.mark.parametrize(("pause_s", "ids"), [(25, [1]), (36, [1, 2])])
def test_a_silent_talker_is_lost_within_3_s_and_keeps_their_id_for_30_s(pause_s, ids):
    words = SPEECH[0][:24000]
    turns = Talker(speech={0.3: words, 1.8 + pause_s: words}, azimuth_deg=60)
    updates = run_pipeline(simulate_scene([turns], array=SMALL, seconds=pause_s + 3.3))
    assert not any(update.tracks for update in updates if 4.8 < update.time < 1.8 + pause_s)
    assert list(get_trajectories(updates)) == ids
    assert updates[-1].tracks[0].onset_time == pytest.approx(1.8 + pause_s, abs=0.2)


def test_activity_follows_the_speech():
    updates = run_pipeline(simulate_scene([make_talker(0, end_s=2)]))
    speaking, silent = ([u.tracks[0].activity for u in updates if a < u.time < a + 0.5] for a in (0.7, 2.5))
    assert np.mean(speaking) > 0.7
    assert np.mean(silent) < 0.2


def test_ids_and_velocities_hold_through_a_crossing():
    updates = run_pipeline(
        simulate_scene([make_talker({0: -50, 6: 70}, end_s=6), make_talker({0: 40, 6: -20}, 1, 0.8, 6)], seconds=6)
    )
    assert list(get_trajectories(updates)) == [1, 2]
    first, second = sorted(updates[-1].tracks)
    assert np.degrees([first.azimuth, second.azimuth]) == pytest.approx([70, -20], abs=3)
    assert np.degrees([first.velocity, second.velocity]) == pytest.approx([20, -10], abs=4)


@pytest.mark.parametrize("array", [RING, SMALL], ids=["ring", "small"])
@pytest.mark.parametrize("sound", ["fan", "motor"])
@pytest.mark.parametrize("start_s", [0, 1.5])
def test_a_machine_makes_no_talker_and_hides_no_talker(array, sound, start_s):
    machine = Noise(sound=sound, azimuth_deg=120, distance_m=0.7, level_db=-6, start_s=start_s)
    updates = run_pipeline(simulate_scene([make_talker(-30, start_s=1, end_s=5)], [machine], array, seconds=5))
    on_machine = [u for u in updates if any(get_angular_error_deg(math.degrees(t.azimuth), -30) > 15 for t in u.tracks)]
    assert not on_machine
    assert get_final_azimuths_deg(updates) == pytest.approx([-30], abs=3)


@pytest.mark.parametrize("decay_s", [0.01, 0.1])
def test_a_slam_is_a_sound_with_a_direction_and_no_talker(decay_s):
    slams = [Noise(sound=make_bang(decay_s, n), azimuth_deg=50 * n, start_s=1.01 * n, end_s=n + 0.5) for n in (1, 2, 3)]
    updates = run_pipeline(simulate_scene(noises=slams, rt60_s=0.3))
    assert not get_trajectories(updates) and not any(update.focus for update in updates)
    for n in (1, 2, 3):
        assert get_angular_error_deg(math.degrees(updates[round((n + 0.3) / 0.032)].sounds[0].azimuth), 50 * n) < 5


def test_a_step_in_gain_or_lost_audio_beside_a_motor_makes_no_talker():
    simulation = simulate_scene(noises=[Noise(sound="motor", azimuth_deg=70, distance_m=0.7)], rt60_s=0.3)
    blocks = simulation.mixture[: 125 * 512].reshape(125, 512, -1).copy()
    blocks[60:] *= 2
    is_retained = np.random.default_rng(0).random(125) > 0.1
    assert not get_trajectories(run_pipeline(simulation, samples=np.concatenate(blocks[is_retained])))


def test_crosstalk_common_to_all_channels_makes_no_track():
    simulation = simulate_scene()
    crosstalk = 0.2 * SPEECH[1][: len(simulation.mixture), None]
    assert not get_trajectories(run_pipeline(simulation, samples=simulation.mixture + crosstalk))


def test_an_excluded_sector_is_never_reported_and_uses_no_id():
    updates = run_pipeline(
        simulate_scene([make_talker(180), make_talker(20, 1, start_s=1.5)]), {"prior.exclude_deg": [160, -160]}
    )
    assert list(get_trajectories(updates)) == [1]
    assert get_final_azimuths_deg(updates) == pytest.approx([20], abs=2)


@pytest.mark.parametrize(("array", "elevation_deg"), [(RING, 30), (RING, 60), (SMALL, 60), (CUBE, 45), (CUBE, -30)])
def test_a_raised_talker_keeps_the_azimuth_and_has_an_elevation(array, elevation_deg):
    (track,) = run_pipeline(simulate_scene([make_talker(-125, elevation_deg=elevation_deg)], array=array, seconds=2))[
        -1
    ].tracks
    assert math.degrees(track.azimuth) == pytest.approx(-125, abs=3)
    assert math.degrees(track.elevation) == pytest.approx(elevation_deg, abs=5)


def test_a_linear_array_has_no_elevation_and_little_bias_for_a_near_talker():
    (track,) = run_pipeline(simulate_scene([make_talker(45, distance_m=0.8)], array=LINE, seconds=2))[-1].tracks
    assert math.isnan(track.elevation)
    assert math.degrees(track.azimuth) == pytest.approx(45, abs=2)


def test_a_turning_array_keeps_ids_and_makes_no_talker_of_a_fan():
    fan = Noise(azimuth_deg=-100, level_db=-6)
    updates = run_pipeline(
        simulate_scene([make_talker(30), make_talker(140, 1, 0.8)], [fan], yaw_deg={1.5: 0, 3.5: 180})
    )
    trajectories = get_trajectories(updates)
    assert len(trajectories) == 2  # the fan may take an id as a sound while it is not yet known to be steady
    for (times, azimuths), room_azimuth in zip(trajectories.values(), (30, 140), strict=True):
        assert (
            get_angular_error_deg(azimuths, room_azimuth - np.interp(times, [1.5, 3.5], [0, 180]))[times > 1.5].max()
            < 3
        )
    assert abs(math.degrees(updates[100].tracks[0].velocity)) < 5


def test_a_tilted_planar_array_reports_the_image_that_is_nearer_to_level():
    tilted = replace(SMALL, pitch_deg=40)
    for azimuth_deg in (20, -120):
        ((_, azimuths),) = get_trajectories(
            run_pipeline(simulate_scene([make_talker(azimuth_deg)], array=tilted, seconds=2, rt60_s=0.3))
        ).values()
        assert get_angular_error_deg(azimuths[-1], azimuth_deg) < 10


def test_a_wide_array_with_centimetres_of_error_tracks_one_talker():
    wide = MicArray(x=(0.3, 0, -0.3, 0), y=(0, 0.3, 0, -0.3))
    updates = run_pipeline(
        simulate_scene([make_talker(70, distance_m=2)], array=wide, seconds=3, rt60_s=0.5, position_error_m=0.01)
    )
    ((times, azimuths),) = get_trajectories(updates).values()
    assert times[0] < 0.8 and get_angular_error_deg(azimuths, 70).max() < 5


def test_sixteen_microphones_work_though_the_detector_was_trained_on_at_most_eight():
    angles = np.arange(16) * np.pi / 8
    array = MicArray(x=tuple(0.12 * np.cos(angles)), y=tuple(0.12 * np.sin(angles)))
    talkers = [make_talker(-40, 2), make_talker(65, 1, start_s=1)]
    updates = run_pipeline(simulate_scene(talkers, array=array, seconds=3, rt60_s=0.3))
    assert len(get_trajectories(updates)) == 2
    assert get_final_azimuths_deg(updates) == pytest.approx([-40, 65], abs=2)


def test_a_talker_who_speaks_right_into_the_array_is_found():
    hat = load_configuration("respeaker_6mic_hat").array
    updates = run_pipeline(simulate_scene([make_talker(0, distance_m=0.15)], array=hat, seconds=1.5, rt60_s=0.3))
    assert get_final_azimuths_deg(updates) == pytest.approx([0], abs=8)
