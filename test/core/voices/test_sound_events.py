import functools
import math

import numpy as np
import pytest
from listening import make_bang, make_talker, simulate_scene
from open_air import RING

from doa_ros import AudioBlock, Mute, Pipeline
from doa_ros.evaluation.simulation import Noise

KNOCKS = Noise(sound=make_bang(0.08)[:4000], azimuth_deg=-70, start_s=2, end_s=3, level_db=3)


@functools.cache
def get_mixture():
    return simulate_scene([make_talker(40, end_s=4.5)], [KNOCKS], seconds=4.5).mixture


def get_events(updates):
    return [event for update in updates for event in update.sound_events]


def test_a_sound_gives_one_separated_clip_and_changes_no_voice():
    block = AudioBlock(get_mixture(), 16000, 0)
    updates = Pipeline(RING, wants_voices=True, wants_sound_events=True).push(block)
    (event,) = get_events(updates)
    assert math.degrees(event.azimuth) == pytest.approx(-70, abs=5) and event.snr_db > 10
    assert event.track_id in {sound.id for update in updates for sound in update.sounds}
    end_sample = event.start_sample + len(event.samples)
    assert 1.4 < event.stamp_ns / 1e9 == event.start_sample / 16000 <= 2 and 2.9 < end_sample / 16000 < 3.7
    speech = simulate_scene([make_talker(40, end_s=4.5)], seconds=4.5).mixture[
        event.start_sample - 8 : end_sample + 8, 0
    ]
    leakage = np.abs(np.correlate(speech, event.samples)).max() / (speech @ speech)
    assert leakage < 0.2 and event.samples.std() > 0.4 * speech.std()

    plain_updates = Pipeline(RING, wants_voices=True).push(block)
    voices, plain_voices = ([v.samples for u in items for v in u.voices] for items in (updates, plain_updates))
    assert not get_events(plain_updates) and np.array_equal(np.concatenate(voices), np.concatenate(plain_voices))


def test_the_end_of_the_input_ends_a_clip_and_muted_audio_is_not_in_it():
    pipeline = Pipeline(RING, wants_sound_events=True)
    pipeline.submit(Mute(True), 2_600_000_000)
    assert not get_events(pipeline.push(AudioBlock(get_mixture()[:44032], 16000, 0)) + pipeline.finish()[0])
    (event,) = pipeline.final_sound_events
    muted_samples = event.samples[round(2.66 * 16000) - event.start_sample :]
    assert event.samples.any() and len(muted_samples) and not muted_samples.any()
