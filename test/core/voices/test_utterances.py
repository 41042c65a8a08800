import pytest
from listening import make_bang, make_talker, simulate_scene
from open_air import RING

from doa_ros import AudioBlock, Pipeline
from doa_ros.evaluation.simulation import Noise


@pytest.mark.parametrize("sound", ["motor", make_bang(0.05)], ids=["motor", "knocks"])
def test_a_sound_from_a_talker_s_direction_is_not_their_utterance(sound):
    noise = Noise(sound=sound, azimuth_deg=42, start_s=3.2, end_s=5)
    mixture = simulate_scene([make_talker(40, end_s=2)], [noise], seconds=6.5, rt60_s=0.3).mixture
    updates = Pipeline(RING, wants_utterances=True).push(AudioBlock(mixture, 16000, 0))
    utterances = [utterance for update in updates for utterance in update.utterances]
    assert 2 < max(utterance.start_sample + len(utterance.samples) for utterance in utterances) / 16000 < 3
