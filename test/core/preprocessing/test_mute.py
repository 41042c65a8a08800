import functools

import numpy as np
import pytest
from listening import SPEECH, get_angular_error_deg, get_trajectories, make_talker, simulate_scene
from open_air import RING

from doa_ros import AudioBlock, Pipeline
from doa_ros.evaluation.simulation import Loudspeaker, Talker

MUTED_S = (2.0, 6.0)


@functools.cache
def run_muted_scene():
    """A visitor speaks, the muted robot replies from 25° beside them, and they speak again."""
    visitor = Talker(speech={0.3: SPEECH[0][:24000], 6.6: SPEECH[0][24000:48000]}, azimuth_deg=25)
    robot = Loudspeaker(speech=SPEECH[1], start_s=MUTED_S[0], end_s=MUTED_S[1], level_db=20)
    samples = simulate_scene([visitor], seconds=8, rt60_s=0.5, loudspeaker=robot).mixture
    pipeline, updates = Pipeline(RING, wants_voices=True), []
    for index, block_samples in enumerate(np.split(samples, [round(16000 * seconds) for seconds in MUTED_S])):
        pipeline.muted = index == 1
        updates += pipeline.push(AudioBlock(block_samples, 16000))
    return updates


def test_a_muted_talker_stays_listed_and_in_place_for_longer_than_the_hold():
    ((times, azimuths),) = get_trajectories(run_muted_scene()).values()
    assert np.diff(times).max() < 0.04 and times[-1] > 7.9
    assert get_angular_error_deg(azimuths, 25).max() < 2
    assert all(update.tracks[0].activity < 0.2 for update in run_muted_scene() if 3 < update.time < 6)


def test_neither_the_robot_s_reply_nor_its_echo_comes_out_as_a_voice():
    def get_peak(start_s, end_s):
        voices = [voice for update in run_muted_scene() for voice in update.voices]
        return max(np.abs(voice.samples).max() for voice in voices if start_s < voice.start_sample / 16000 < end_s)

    assert get_peak(2.05, 6.5) < 0.1 * get_peak(0, 1.8)  # the room's noise is left; the robot is ten times as loud
    assert get_peak(6.6, 8) > 0.3 * get_peak(0, 1.8)


def test_the_end_of_the_input_is_not_silenced():
    samples, pipeline = simulate_scene([make_talker(0)], seconds=1.5).mixture[:20300], Pipeline(RING, wants_voices=True)
    pipeline.push(AudioBlock(samples, 16000))
    updates, remaining_voices = pipeline.finish()
    tail = np.concatenate([voice.samples for voice in (*updates[0].voices, *remaining_voices)])
    assert tail[-300:].std() == pytest.approx(samples[-300:, 0].std(), rel=0.7)
