import math
from dataclasses import replace

import pytest
from open_air import RING, VOICES

from doa_ros.benchmarks.conversation import build_conversation_scene, match_utterances_to_turns, sample_turns
from doa_ros.benchmarks.recognition import count_word_errors, split_words
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.results import Utterance


@pytest.mark.parametrize(
    ("hypothesis", "errors"),
    [(" open the WINDOW, please!", 0), ("Open a window", 2), ("Now open the big window please", 2), ("", 4)],
)
def test_word_errors_count_edits_and_ignore_case_and_punctuation(hypothesis, errors):
    assert count_word_errors(split_words("Open the window please."), split_words(hypothesis)) == errors


@pytest.mark.parametrize("seed", range(5))
def test_utterances_are_matched_to_turns(seed):
    turns = sample_turns(VOICES, seed)
    assert len({turn.azimuth_deg for turn in turns}) == 3
    assert len(build_conversation_scene(turns, RING, 0).talkers) == 3
    utterances = [
        Utterance(1, turn.start - 3000, 0, turn.samples, wrap_angle(math.radians(turn.azimuth_deg))) for turn in turns
    ]
    off_axis = replace(utterances[0], azimuth=utterances[0].azimuth - 0.5)
    utterances_by_turn, unmatched = match_utterances_to_turns(turns, [off_axis, *utterances[::-1]])
    assert [[u.start_sample for u in turn_utterances] for turn_utterances in utterances_by_turn] == [
        [u.start_sample] for u in utterances
    ]
    assert [u.azimuth for u in unmatched] == [off_axis.azimuth]
