import numpy as np
import pytest
from listening import SPEECH, make_talker, simulate_scene
from open_air import RING, get_azimuths, make_offline

from doa_ros import AudioBlock, Settings
from doa_ros.core.offline import Offline


def test_the_robots_own_voice_is_no_talker_once_the_playback_is_given():
    robot = make_talker(120, 1, start_s=0, distance_m=0.3, level_db=10)
    samples = simulate_scene([robot, make_talker(-30, start_s=2.5)], seconds=5).mixture
    playback = AudioBlock(SPEECH[1][:, None], 16000)
    assert np.degrees(get_azimuths(make_offline(samples, {}).localize())) == pytest.approx([120, -30], abs=3)
    cancelled = Offline(RING, Settings(), lambda: [AudioBlock(samples, 16000)], lambda: [playback])
    assert np.degrees(get_azimuths(cancelled.localize())) == pytest.approx([-30], abs=3)


def test_a_dead_microphone_is_reported_and_left_out():
    samples = simulate_scene([make_talker(50)], seconds=2).mixture
    assert make_offline(samples, {}).faults() == []
    samples[:, 3] = 0
    faulty = make_offline(samples, {})
    assert len(faulty.faults()) == 1
    assert 3 not in faulty.model.mics
    assert np.degrees(get_azimuths(faulty.localize())) == pytest.approx([50], abs=1)


@pytest.mark.parametrize("estimator", ["onset_mixture", "srp_phat"])
def test_the_directions_are_the_same_without_the_map(estimator):
    recording = make_offline(
        simulate_scene([make_talker(50), make_talker(-70, 1)], seconds=2).mixture, {"estimator": estimator}
    )
    np.testing.assert_array_equal(recording.directions(2), recording.localize(2).directions)
