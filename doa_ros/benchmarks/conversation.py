"""A simulated conversation: three talkers take turns, which sometimes overlap."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.geometry import MicArray, wrap_angle
from doa_ros.core.errors import InputError
from doa_ros.core.results import Utterance
from doa_ros.core.stream.block import RATE
from doa_ros.evaluation.simulation import Room, Scene, Talker
from doa_ros.evaluation.simulation.sounds import create_speech_signal

N_TALKERS, TURNS_PER_TALKER = 3, 2
MIN_TURN_S, MAX_TURN_S = 2.0, 5.0
GAP_RANGE_S = -1.0, 0.6  # from the end of a turn to the start of the next
FRAME_SAMPLES = RATE // 10
MATCH_GATE_RAD = np.radians(15)


class SpokenTurn(NamedTuple):
    azimuth_deg: float  # also identifies the talker
    start: int  # sample index
    samples: np.ndarray

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


def sample_turns(files: Sequence[Path], seed: int) -> list[SpokenTurn]:
    """Return random turns in time order. Each talker's turns are consecutive phrases of one of `files`."""
    rng = np.random.default_rng(seed)
    speech = [_split_into_phrases(files[index]) for index in rng.choice(len(files), N_TALKERS, replace=False)]
    azimuths = rng.uniform(0, 360) + np.cumsum(rng.uniform(50, 120, N_TALKERS))
    turns, start = [], RATE
    for phrases in zip(*speech, strict=True):
        for azimuth, phrase in zip(azimuths, phrases, strict=True):
            turns.append(SpokenTurn(float(azimuth), start, phrase))
            start = turns[-1].end + round(rng.uniform(*GAP_RANGE_S) * RATE)
    return turns


def build_conversation_scene(turns: Sequence[SpokenTurn], array: MicArray, seed: int) -> Scene:
    talkers = [
        Talker(
            speech={turn.start / RATE: turn.samples for turn in turns if turn.azimuth_deg == azimuth},
            azimuth_deg=azimuth,
            elevation_deg=10,
            distance_m=2.0,
        )
        for azimuth in dict.fromkeys(turn.azimuth_deg for turn in turns)
    ]
    return Scene(array, talkers, room=Room(rt60_s=0.5), diffuse_snr_db=15, seed=seed, gain_error_db=1)


def match_utterances_to_turns(
    turns: Sequence[SpokenTurn], utterances: Sequence[Utterance]
) -> tuple[list[list[Utterance]], list[Utterance]]:
    """Return the utterances of each turn, and the unmatched ones.

    An utterance belongs to the turn that it overlaps most, among those within MATCH_GATE_RAD of its azimuth.
    """
    utterances_by_turn: list[list[Utterance]] = [[] for _ in turns]
    unmatched: list[Utterance] = []
    for utterance in sorted(utterances, key=lambda utterance: utterance.start_sample):
        start, end = utterance.start_sample, utterance.start_sample + len(utterance.samples)
        overlaps = [
            (min(end, turn.end) - max(start, turn.start))
            * (abs(wrap_angle(utterance.azimuth - np.radians(turn.azimuth_deg))) < MATCH_GATE_RAD)
            for turn in turns
        ]
        (utterances_by_turn[int(np.argmax(overlaps))] if max(overlaps) > 0 else unmatched).append(utterance)
    return utterances_by_turn, unmatched


def _split_into_phrases(path: Path) -> list[np.ndarray]:
    """Return TURNS_PER_TALKER consecutive phrases of the file, split at energy minima. A short file is looped."""
    n_samples = round(TURNS_PER_TALKER * MAX_TURN_S * RATE)
    samples = create_speech_signal(Talker(speech=path, azimuth_deg=0, end_s=n_samples / RATE), RATE).get_samples(
        0, n_samples
    )
    phrases = []
    for _ in range(TURNS_PER_TALKER):
        min_frames, max_frames = round(MIN_TURN_S * RATE) // FRAME_SAMPLES, round(MAX_TURN_S * RATE) // FRAME_SAMPLES
        powers = (samples[: max_frames * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES) ** 2).sum(1)
        split_index = (min_frames + int(powers[min_frames:].argmin())) * FRAME_SAMPLES + FRAME_SAMPLES // 2
        phrase, samples = samples[:split_index], samples[split_index:]
        if not phrase.any():
            raise InputError(f"{path}: it has {MIN_TURN_S:g} s of digital silence, where speech is needed")
        phrases.append((0.5 * phrase / np.abs(phrase).max()).astype(np.float32))
    return phrases
