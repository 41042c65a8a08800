"""Assign utterances to speakers online, by voice and by where each speaker was last heard."""

import itertools
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from doa_ros.configuration.schema import SpeakerSettings
from doa_ros.core.errors import InputError
from doa_ros.core.results import Utterance
from doa_ros.core.stream.block import RATE
from doa_ros.speakers.encoder import SpeakerEncoder
from doa_ros.speakers.model import load_encoder
from doa_ros.speakers.voiceprint import Voiceprint, compute_voiceprint
from doa_ros.speakers.voices_file import create_uid, read_voices, store_voice

MAX_STAMP_REGRESSION_S = 60.0  # utterances arrive by end time, so an earlier one means that the clock restarted


@dataclass(frozen=True)
class SpeakerPrior:
    """Unnormalised prior weights of who speaks next. A recent speaker who has had time to move has a weight near 1."""

    new_speaker_weight: float = 0.4
    same_track_weight: float = 3.0  # added for the last speaker of the utterance's track
    # For a speaker who has left. Each is shared within its group, so that a long list does not outweigh a new speaker.
    returning_unnamed_weight: float = 0.1
    returning_named_weight: float = 0.6
    move_time_s: float = 10.0  # time constant: a speaker is unlikely to appear on another track sooner
    presence_time_s: float = 60.0  # time constant: a speaker who is silent for longer has probably left
    min_move_probability: float = 0.02  # a track can also split, or be a reflection


class Identity(NamedTuple):
    speaker: int = 0  # from 1, and never reused by one identifier; 0 for unknown
    name: str = ""  # empty unless the voice is stored under a name
    uid: str = ""  # random, so it is unique across identifiers; permanent for a named voice
    probability: float = 0.0  # the posterior of `speaker`


@dataclass(eq=False)
class _Speaker:
    voiceprint: Voiceprint
    id: int = 0  # 0 until an utterance is attributed to this speaker with enough probability
    name: str = ""
    uid: str = field(default_factory=create_uid)
    stored_voiceprint: Voiceprint | None = None  # of a named voice: what remains after `retention_s`
    track_id: int | None = None  # of the last utterance, until another speaker uses that track
    last_end_s: float = -math.inf


class SpeakerIdentifier:
    """Gives each utterance a speaker id. Pass the utterances of one stream, in the order in which they end.

    Each one goes to the hypothesis with the highest posterior: a known speaker, or a new one. If that posterior is
    below `settings.min_probability`, the result is 0. Unnamed voices stay in memory, bounded in number and age.
    """

    def __init__(
        self,
        encoder: SpeakerEncoder | None = None,
        settings: SpeakerSettings | None = None,
        prior: SpeakerPrior | None = None,
    ):
        """By default, `encoder` is the installed model. Raise InputError if it or the voices file cannot be loaded."""
        self._settings, self._prior = settings or SpeakerSettings(), prior or SpeakerPrior()
        self._encoder = encoder or load_encoder(self._settings.model_directory)
        self._voices_path = Path(os.path.expanduser(self._settings.voices_file)) if self._settings.voices_file else None
        self._ids = itertools.count(1)
        self._speakers: list[_Speaker] = []  # the most recent is last
        self.reset()

    @property
    def speaker_count(self) -> int:
        """The number of voices in memory."""
        return len(self._speakers)

    def reset(self) -> None:
        """Forget every voice in memory, and read the named ones from the voices file again."""
        named_ids = {speaker.uid: speaker.id for speaker in self._speakers if speaker.name}
        self._speakers = []
        voices = read_voices(self._voices_path, self._encoder) if self._voices_path else {}
        self._speakers = [
            _Speaker(voiceprint, named_ids.get(uid) or next(self._ids), name, uid, voiceprint)
            for name, uid, voiceprint in voices.values()
        ]

    def identify(self, utterance: Utterance) -> int:
        """Return the speaker id of a pipeline's `utterance`, or 0 for unknown."""
        return self.identify_samples(utterance.samples, utterance.track_id, utterance.stamp_ns).speaker

    def identify_samples(self, samples: np.ndarray, track_id: int, start_ns: int) -> Identity:
        """Identify `samples`, shape (n_samples,) at 16 kHz, of the track `track_id`, captured from `start_ns`."""
        start_s = start_ns / 1e9
        end_s = start_s + len(samples) / RATE
        self._handle_clock_restart(end_s)
        self.forget_expired_voices(start_ns)
        voiceprint = compute_voiceprint(self._encoder, samples)
        if voiceprint is None:
            return Identity()
        posteriors = self._compute_posteriors(voiceprint, track_id, start_s)
        index = int(posteriors.argmax())
        is_certain = posteriors[index] >= self._settings.min_probability
        if index == len(self._speakers):
            speaker = _Speaker(voiceprint)
        else:
            speaker = self._speakers.pop(index)
            if is_certain or not speaker.name:
                speaker.voiceprint = speaker.voiceprint.merge_with(voiceprint)
        self._set_latest_speaker(speaker, track_id, end_s)
        if not is_certain:
            return Identity()
        speaker.id = speaker.id or next(self._ids)
        return Identity(speaker.id, speaker.name, speaker.uid, float(posteriors[index]))

    def forget_expired_voices(self, now_ns: int) -> None:
        """Forget the voices that last spoke over `settings.retention_s` before the capture time `now_ns`.

        A named voice reverts to its stored voiceprint, which also undoes any utterance that was wrongly merged into it.
        """
        oldest_s = now_ns / 1e9 - self._settings.retention_s
        for speaker in [speaker for speaker in self._speakers if speaker.last_end_s < oldest_s]:
            if speaker.stored_voiceprint:
                speaker.voiceprint = speaker.stored_voiceprint
            else:
                self._speakers.remove(speaker)

    def store_voice(self, speaker_id: int, name: str) -> None:
        """Store the voice of `speaker_id` under `name` in the voices file. Raise InputError if that is not possible."""
        if not self._voices_path:
            raise InputError("cannot store a voice: set speakers.voices_file")
        speaker = next((speaker for speaker in self._speakers if speaker.id == speaker_id != 0), None)
        if speaker is None:
            raise InputError(f"cannot store speaker {speaker_id}: no voice in memory has that id")
        if speaker.name != name and (speaker.name or name in read_voices(self._voices_path)):
            raise InputError(f"the name {speaker.name or name!r} is already stored: run `doa speakers remove` first")
        voice = store_voice(self._voices_path, self._encoder, name, speaker.voiceprint, speaker.uid)
        speaker.name, speaker.uid, speaker.stored_voiceprint = voice

    def _compute_posteriors(self, voiceprint: Voiceprint, track_id: int, start_s: float) -> np.ndarray:
        """Return the posteriors (n_speakers + 1,) of each known speaker, and then of a new one."""
        named_count = sum(bool(speaker.name) for speaker in self._speakers)
        log_weights = [
            math.log(self._get_prior_weight(speaker, track_id, start_s, named_count))
            + self._encoder.calibration.compute_log_likelihood_ratio(
                voiceprint.compute_similarity(speaker.voiceprint), voiceprint.speech_s, speaker.voiceprint.speech_s
            )
            for speaker in self._speakers
        ]
        return softmax([*log_weights, math.log(self._prior.new_speaker_weight)])

    def _get_prior_weight(self, speaker: _Speaker, track_id: int, start_s: float, named_count: int) -> float:
        prior, silent_s = self._prior, max(start_s - speaker.last_end_s, 0.0)
        presence = math.exp(-silent_s / prior.presence_time_s)
        move_probability = max(-math.expm1(-silent_s / prior.move_time_s), prior.min_move_probability)
        group_weight = prior.returning_named_weight if speaker.name else prior.returning_unnamed_weight
        group_size = named_count if speaker.name else len(self._speakers) - named_count
        weight = move_probability * (presence + group_weight / group_size)
        return weight + (prior.same_track_weight * presence if speaker.track_id == track_id else 0.0)

    def _set_latest_speaker(self, speaker: _Speaker, track_id: int, end_s: float) -> None:
        """Append `speaker` as the holder of `track_id`, and forget the least recent unnamed voice beyond the limit."""
        for other in self._speakers:
            if other.track_id == track_id:
                other.track_id = None
        speaker.track_id, speaker.last_end_s = track_id, end_s
        self._speakers.append(speaker)
        unnamed = [other for other in self._speakers if not other.name]
        if len(unnamed) > self._settings.max_count:
            self._speakers.remove(unnamed[0])

    def _handle_clock_restart(self, end_s: float) -> None:
        """Move the times of a previous clock into the past, so that its voices still expire and its tracks are void."""
        for speaker in self._speakers:
            if speaker.last_end_s > end_s + MAX_STAMP_REGRESSION_S:
                speaker.track_id, speaker.last_end_s = None, end_s - MAX_STAMP_REGRESSION_S
