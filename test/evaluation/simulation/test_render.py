from dataclasses import replace

import numpy as np
import pytest
from needs import require_module
from scipy.signal import csd, welch

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.errors import InputError
from doa_ros.evaluation.simulation import Loudspeaker, Noise, Renderer, Room, Scene, Talker, simulate

require_module("pyroomacoustics")

CROSS = MicArray(x=(0.1, 0, -0.1, 0), y=(0, 0.1, 0, -0.1))
ANECHOIC_ROOM = Room(rt60_s=0)
WHITE_NOISE = np.random.default_rng(0).standard_normal(16000)
CLICK = np.eye(1, 10)[0]


def measure_level_db(samples):
    return 10 * np.log10(np.mean(samples**2))


def estimate_azimuth_deg(samples):
    """Estimate the azimuth from the TDOAs of the two pairs of opposite microphones."""

    def estimate_lead(first, second):
        correlation = np.fft.irfft(np.fft.rfft(first, 4096) * np.fft.rfft(second, 4096).conj(), 4096 * 32)
        return -((correlation.argmax() + 65536) % 131072 - 65536)

    return np.degrees(
        np.arctan2(estimate_lead(samples[:, 1], samples[:, 3]), estimate_lead(samples[:, 0], samples[:, 2]))
    )


@pytest.mark.parametrize(
    ("azimuth_deg", "yaw_deg", "expected"),
    [(70, 0, [70, 70]), ({0: -40, 1: -140}, 0, [-65, -115]), (70, {0: 0, 1: 100}, [45, -5])],
)
def test_audio_direction_matches_ground_truth(azimuth_deg, yaw_deg, expected):
    simulation = simulate(
        Scene(CROSS, [Talker(speech=WHITE_NOISE, azimuth_deg=azimuth_deg)], room=ANECHOIC_ROOM, yaw_deg=yaw_deg)
    )
    estimates = [estimate_azimuth_deg(simulation.mixture[middle - 200 : middle + 200]) for middle in (4000, 12000)]
    assert estimates == pytest.approx(expected, abs=1.5)
    assert np.degrees(simulation.truth.interpolate_at(np.array([0.25, 0.75]))[0][0]) == pytest.approx(expected)
    assert bool(simulation.orientations) == bool(yaw_deg)


def test_moving_array_audio_matches_ground_truth_and_poses():
    talker = Talker(speech=WHITE_NOISE, azimuth_deg=45, distance_m=2**0.5)
    simulation = simulate(Scene(CROSS, [talker], room=ANECHOIC_ROOM, x_m={0: 0, 1: 2}, yaw_deg={0: 0, 1: 20}))
    expected = [63.4 - 5, 116.6 - 15]
    assert [
        estimate_azimuth_deg(simulation.mixture[center - 200 : center + 200]) for center in (4000, 12000)
    ] == pytest.approx(expected, abs=2)
    assert np.degrees(simulation.truth.interpolate_at(np.array([0.25, 0.75]))[0][0]) == pytest.approx(expected, abs=0.5)
    assert simulation.truth.get_positions(np.array([0.5]))[0] == pytest.approx([1 + 1j])
    assert simulation.orientations[25].position == pytest.approx((1, 0, 0))


def test_on_robot_source_moves_with_array():
    wheels = Noise(sound=WHITE_NOISE, azimuth_deg=120, distance_m=0.6, on_robot=True)
    scene = Scene(CROSS, [], [wheels], ANECHOIC_ROOM, x_m={0: 0, 1: 2}, yaw_deg={0: 0, 1: 90}, duration_s=1)
    assert estimate_azimuth_deg(simulate(scene).mixture[14000:15000]) == pytest.approx(120, abs=1.5)


def test_loudspeaker_distortion_and_loopback():
    tone, array = np.sin(np.arange(16000) * np.pi / 16), replace(CROSS, channels=range(4), playback_channels=[4])

    def simulate_loudspeaker(**keys):
        return simulate(
            Scene(array, room=ANECHOIC_ROOM, sensor_snr_db=None, loudspeaker=Loudspeaker(speech=tone, **keys))
        )

    def measure_third_harmonic(simulation):
        spectrum = np.abs(np.fft.rfft(simulation.mixture[3200:6400, 0]))
        return spectrum[300] / spectrum[100]

    looped, external = simulate_loudspeaker(), simulate_loudspeaker(drive=0, looped_back=False)
    np.testing.assert_array_equal(looped.mixture[:, 4], looped.playback)
    assert external.playback[:16000] == pytest.approx(0.7 * tone, abs=1e-4) and not external.mixture[:, 4].any()
    assert measure_level_db(external.mixture[3200:6400, :4]) == pytest.approx(-20, abs=0.5)
    assert measure_third_harmonic(external) < 1e-4 and measure_third_harmonic(looped) == pytest.approx(0.037, abs=0.005)


def test_loudspeaker_delay_and_drift():
    def find_clicks(**keys):
        loudspeaker = Loudspeaker(speech={0: CLICK, 1: CLICK}, **keys)
        samples = simulate(Scene(CROSS, room=ANECHOIC_ROOM, loudspeaker=loudspeaker)).mixture[:, 0]
        return np.array([samples[:9000].argmax(), samples[9000:].argmax()])

    assert (find_clicks(delay_s=0.1, drift_ppm=1000) - find_clicks()).tolist() == [1600, 1616]


def test_microphone_gain_and_position_errors():
    scene = Scene(CROSS, [Talker(speech=WHITE_NOISE, azimuth_deg=0, distance_m=50)], room=ANECHOIC_ROOM)

    def measure_gains_db(**errors):
        return 20 * np.log10(simulate(replace(scene, **errors)).mixture.std(0) / simulate(scene).mixture.std(0))

    assert measure_gains_db(gains_db=[0, 6, -3, 0]) == pytest.approx([0, 6, -3, 0], abs=1e-3)
    assert 0.5 < np.abs(measure_gains_db(gain_error_db=2)).max() <= 2
    mixtures = [simulate(replace(scene, position_error_m=0.01, seed=seed)).mixture[4000:5000] for seed in range(6)]
    assert 1.5 < np.std([estimate_azimuth_deg(mixture) for mixture in mixtures]) < 8


def test_levels_and_times_match_scene():
    talker = Talker(
        speech={0: WHITE_NOISE[:8000], 1.5: WHITE_NOISE[:8000]}, azimuth_deg=0, level_db=-6, start_s=1, name="a"
    )
    fan = Noise(azimuth_deg=90, level_db=-10, start_s=3.5, end_s=4.5)
    simulation = simulate(Scene(CROSS, [talker], [fan], duration_s=6, diffuse_snr_db=30, sensor_snr_db=30))
    intervals = [(0, 1), (1.2, 1.5), (3.7, 4.5), (5, 6)]
    levels = [measure_level_db(simulation.mixture[int(a * 16000) : int(b * 16000)]) for a, b in intervals]
    assert levels == pytest.approx([-57, -36, -40, -57], abs=1.5)
    assert [segment[:3] for segment in simulation.truth.segments] == [(1, 1.5, "a"), (2.5, 3, "a")]
    assert [segment[:4] for segment in simulation.truth.select_sounds().segments] == [
        (3.5, 4.5, "noise 1", pytest.approx(np.pi / 2))
    ]
    assert measure_level_db(simulation.dry[0, 16000:24000]) == pytest.approx(-30, abs=0.2)


@pytest.mark.parametrize("rt60_s", [0.25, 0.8])
def test_reverberation_time_matches_rt60(rt60_s):
    import pyroomacoustics

    scene = Scene(CROSS, [Talker(speech=CLICK, azimuth_deg=30)], room=Room(rt60_s=rt60_s), duration_s=1)
    response = simulate(scene).images[0, :, 0]
    assert pyroomacoustics.experimental.measure_rt60(response, 16000, 30) == pytest.approx(rt60_s, rel=0.1)


def test_moved_source_has_same_early_response_as_static_source():
    def get_early_response(azimuth_deg):
        scene = Scene(CROSS, [Talker(speech=CLICK, azimuth_deg=azimuth_deg, start_s=0.5)])
        response = simulate(scene).images[0, 8000:8400].ravel()
        return response / np.linalg.norm(response)

    assert get_early_response({0: 0, 0.2: 120}) @ get_early_response(120) > 0.999


def test_diffuse_noise_has_sinc_coherence():
    mixture = simulate(Scene(CROSS, diffuse_snr_db=0, sensor_snr_db=None, duration_s=8)).mixture
    freqs, cross = csd(mixture[:, 0], mixture[:, 2], 16000)
    coherence = cross.real / welch(mixture[:, 0], 16000)[1]
    assert np.abs(coherence - np.sinc(2 * freqs * 0.2 / 343))[3:].mean() < 0.04


def test_incremental_yaw_matches_yaw_curve():
    scene = Scene(CROSS, [Talker(speech=WHITE_NOISE, azimuth_deg=30)], [Noise(azimuth_deg=-90, sound="motor")])
    scene = replace(scene, diffuse_snr_db=10, duration_s=0.64)
    renderer = Renderer(scene)
    chunks = [renderer.render(512, yaw_deg=3.0 * number)[0] for number in range(20)]
    whole = simulate(replace(scene, yaw_deg={0.032: 0, 0.64: 57})).mixture
    np.testing.assert_allclose(np.concatenate(chunks), whole, atol=1e-4)
    assert not np.allclose(simulate(replace(scene, seed=1)).mixture, simulate(scene).mixture, atol=1e-3)


def test_mixture_has_all_stream_channels_at_scene_rate():
    array = replace(CROSS, channels=(4, 3, 2, 1), stream_channels=6)
    simulation = simulate(
        Scene(array, [Talker(speech=WHITE_NOISE, azimuth_deg=0)], sensor_snr_db=None, sample_rate=32000)
    )
    assert simulation.mixture.shape == (32000, 6)
    np.testing.assert_array_equal(array.select_mic_channels(simulation.mixture), simulation.images[0])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"distance_m": {0: 1, 1: 9}}, "outside the room"),
        ({"distance_m": 0.1}, "touches"),
        ({"speech": 0 * WHITE_NOISE}, "silent"),
    ],
)
def test_invalid_talkers_are_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        simulate(Scene(CROSS, [Talker(**{"speech": WHITE_NOISE, "azimuth_deg": 0} | changes)]))
