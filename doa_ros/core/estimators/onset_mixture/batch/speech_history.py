"""The network's speech decision for the sources of a recording."""

import math
from collections.abc import Sequence

import numpy as np

from doa_ros.core.estimators.onset_mixture.layout import CELL_COUNT, CELL_RAD, Output
from doa_ros.core.estimators.onset_mixture.scorer import CellScorer
from doa_ros.core.stream.hop import MAX_BATCH_BLOCKS, AnalysisBlock

MIN_SPEECH_LOGIT = 2.0  # of a talker against the likelier alternative
MIN_SPEECH_BLOCKS = 6


class SpeechHistory:
    """Counts the blocks of speech in each cell. The network runs only as far into `blocks` as the questions need."""

    def __init__(self, scorer: CellScorer, blocks: Sequence[AnalysisBlock]):
        self._scorer, self._hops, self._next_index = scorer, blocks, 0
        self._speech_counts = np.zeros(CELL_COUNT, int)

    def has_speech(self, azimuth: float) -> bool:
        cell = round((azimuth + math.pi) / CELL_RAD) % CELL_COUNT
        while self._speech_counts[cell] < MIN_SPEECH_BLOCKS and self._next_index < len(self._hops):
            if scores := self._scorer.process(self._hops[self._next_index :][:MAX_BATCH_BLOCKS]):
                logits = scores.outputs[Output.TALKER] - np.maximum(scores.outputs[Output.SOUND], 0)
                self._speech_counts += (logits > MIN_SPEECH_LOGIT).sum(0)
            self._next_index += MAX_BATCH_BLOCKS
        return bool(self._speech_counts[cell] >= MIN_SPEECH_BLOCKS)
