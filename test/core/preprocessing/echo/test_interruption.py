"""The whole pipeline in a simulated room, with the robot 20 dB louder than its visitor."""

import math
from dataclasses import replace

import numpy as np
import pytest
from listening import SPEECH, get_angular_error_deg, get_trajectories, make_talker, simulate_scene
from open_air import RING

from doa_ros import AudioBlock, Pipeline, Settings
from doa_ros.core.offline import Offline
from doa_ros.evaluation.simulation import Loudspeaker

BEGINS_S = 3.0
LOOPED = replace(
    RING, channels=tuple(range(RING.n_mics)), playback_channels=(RING.n_mics,), stream_channels=RING.n_mics + 1
)


def run_interruption(visitor_deg, array, **loudspeaker):
    robot = Loudspeaker(speech=SPEECH[2], start_s=0.3, end_s=5.5, level_db=20, **loudspeaker)
    return simulate_scene(
        [make_talker(visitor_deg, 1, BEGINS_S, 5.5)], array=array, seconds=5.5, rt60_s=0.3, loudspeaker=robot
    )


@pytest.fixture(scope="module", params=[(0, LOOPED), (100, RING)], ids=["in line, looped back", "from software"])
def simulation(request):
    visitor_deg, array = request.param
    return run_interruption(visitor_deg, array, **({"delay_s": 0.2, "drift_ppm": 100} if array is RING else {}))


def playback_of(simulation):
    return [] if simulation.scene.array is LOOPED else [AudioBlock(simulation.playback[:, None], 16000)]


def test_only_the_visitor_is_heard_and_the_robot_is_told_to_stop(simulation):
    pipeline = Pipeline(simulation.scene.array)
    for block in playback_of(simulation):
        pipeline.play(block)
    updates = pipeline.push(AudioBlock(simulation.mixture, 16000))
    assert not any(update.tracks or update.sounds for update in updates if update.time < BEGINS_S)
    ((track_id, (times, azimuths)),) = get_trajectories(updates).items()
    assert get_angular_error_deg(azimuths, simulation.scene.talkers[0].azimuth_deg).max() < 10
    assert times[-1] == updates[-1].time
    (barge_in,) = [update for update in updates if update.barge_in]
    assert barge_in.barge_in == track_id
    assert barge_in.time < BEGINS_S + 0.4


def test_a_recording_has_only_the_visitor_in_it(simulation):
    playback = playback_of(simulation)
    blocks = [AudioBlock(simulation.mixture, 16000)]
    offline = Offline(simulation.scene.array, Settings(), lambda: blocks, (lambda: playback) if playback else None)
    directions = offline.localize().directions
    assert len(directions) == 1
    assert get_angular_error_deg(math.degrees(directions[0].azimuth), simulation.scene.talkers[0].azimuth_deg) < 5
    (voice,) = np.concatenate(list(offline.separate(directions)), axis=1)
    assert len(voice) == len(simulation.mixture)
    assert voice[: round(BEGINS_S * 16000) - 2000].var() < 0.3 * voice[round(BEGINS_S * 16000) :].var()


def test_the_first_reply_is_not_published_as_the_voice_of_who_asked():
    robot = Loudspeaker(speech=SPEECH[2], start_s=2.2, end_s=4, level_db=20)
    asked = simulate_scene([make_talker(0, 1, 0.3, 2)], array=LOOPED, rt60_s=0.3, loudspeaker=robot)
    updates = Pipeline(LOOPED, wants_voices=True).push(AudioBlock(asked.mixture, 16000))
    voices = [voice for update in updates for voice in update.voices]
    question = np.concatenate([voice.samples for voice in voices if 8000 < voice.start_sample < 30000])
    reply = np.concatenate([voice.samples for voice in voices if voice.start_sample > 35000])
    assert len(reply) > 16000
    assert reply.var() < 0.1 * question.var()
