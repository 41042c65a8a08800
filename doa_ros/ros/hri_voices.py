"""The state of REP-155 voices: ids, lifetimes, and audio that is buffered until there is a subscriber.

This module imports no ROS. Times in seconds are on the monotonic clock.
"""

import math
import secrets
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from doa_ros.core.stream.block import RATE

VOICE_TIMEOUT_S = 5.0  # after a track's last message, so that a late subscriber still gets a short utterance
SUBSCRIBER_DELAY_S = 0.3  # after a voice's first subscriber, for the others to connect
MAX_BUFFERED_S = 10.0
SPEECH_HANGOVER_S = 0.3  # a shorter silence does not end `is_speaking`
EXTERNAL_VOICE_TIMEOUT_S = 3.0  # asr_vosk repeats its list once a second
# After a larger jump in the stamps, the localizer may have restarted and be reusing ids.
RESTART_THRESHOLD_NS = 1_000_000_000


class CandidateMatch(NamedTuple):
    voice_id: str
    person_id: str
    confidence: float  # 0 withdraws an earlier match


class HriVoice:
    """One talker's REP-155 voice, with the last `MAX_BUFFERED_S` of its unpublished audio."""

    def __init__(self, voice_id: str, now_s: float):
        self.id, self.last_seen_s = voice_id, now_s
        self.last_speech_s = -math.inf
        self.person_id = ""  # of the last published match
        self._buffer: deque[np.ndarray] = deque()
        self._n_buffered = 0
        self._subscribed_since_s = math.inf  # infinite while there is no subscriber
        self._has_started = False

    def add_audio(self, samples: np.ndarray) -> None:
        """Buffer `samples`, shape (n_samples,) at 16 kHz."""
        self._buffer.append(samples)
        self._n_buffered += len(samples)
        while self._n_buffered - len(self._buffer[0]) >= MAX_BUFFERED_S * RATE:
            self._n_buffered -= len(self._buffer.popleft())

    def pop_audio(self, has_subscriber: bool, now_s: float) -> np.ndarray | None:
        """Remove and return all buffered audio, once a subscriber has been present for `SUBSCRIBER_DELAY_S`.

        Return None before that, or if there is no audio. The result is one array, shape (n_samples,), so that it cannot
        overflow a subscriber's queue.
        """
        self._subscribed_since_s = min(self._subscribed_since_s, now_s) if has_subscriber else math.inf
        if now_s - self._subscribed_since_s < SUBSCRIBER_DELAY_S or not self._buffer:
            return None
        if not self._has_started:  # a recogniser that is gated by `is_speaking` must not skip the first words
            self._has_started, self.last_speech_s = True, now_s
        samples, self._n_buffered = np.concatenate(self._buffer), 0
        self._buffer.clear()
        return samples

    def is_speaking(self, now_s: float) -> bool:
        return now_s - self.last_speech_s < SPEECH_HANGOVER_S


class HriVoices:
    """The voices by track id. A voice id is `t<track id>_<run id>`: unique across restarts, and a valid topic name."""

    def __init__(self) -> None:
        self._by_track: dict[int, HriVoice] = {}
        self._run_id = secrets.token_hex(3)
        self._stamp_ns: int | None = None

    def detect_restart(self, stamp_ns: int) -> None:
        """Drop all voices and start a new run id if the stamps jump. Call it for every `~/tracks` message."""
        if self._stamp_ns is not None and not 0 <= stamp_ns - self._stamp_ns < RESTART_THRESHOLD_NS:
            self._by_track, self._run_id = {}, secrets.token_hex(3)
        self._stamp_ns = stamp_ns

    def refresh_voice(self, track_id: int, now_s: float) -> HriVoice:
        """Return the track's voice, created if necessary, and restart its timeout."""
        if track_id not in self._by_track:
            self._by_track[track_id] = HriVoice(f"t{track_id}_{self._run_id}", now_s)
        self._by_track[track_id].last_seen_s = now_s
        return self._by_track[track_id]

    def match_person(self, track_id: int, person_id: str, confidence: float) -> list[CandidateMatch]:
        """Match the track's voice to `person_id`, or to nobody if that is empty. Return the matches to publish.

        A person manager keeps a match until it is withdrawn. So the voice's previous person, and the person's previous
        voice, are withdrawn first.
        """
        voice = self._by_track.get(track_id)
        if voice is None:
            return []
        matches = []
        for other in self._by_track.values():
            is_outdated = other.person_id != person_id if other is voice else other.person_id == person_id
            if other.person_id and is_outdated:
                matches.append(CandidateMatch(other.id, other.person_id, 0.0))
                other.person_id = ""
        voice.person_id = person_id
        return [*matches, CandidateMatch(voice.id, person_id, confidence)] if person_id else matches

    def get_active_voices(self, now_s: float) -> list[HriVoice]:
        """Drop the voices that have timed out, and return the others."""
        self._by_track = {
            track: voice for track, voice in self._by_track.items() if now_s - voice.last_seen_s < VOICE_TIMEOUT_S
        }
        return list(self._by_track.values())


class ExternalVoices:
    """The voice ids that other nodes list. Each has its own timeout, so that several nodes can share one topic."""

    def __init__(self) -> None:
        self._last_listed_s: dict[str, float] = {}  # by voice id

    def add_ids(self, ids: Iterable[str], now_s: float) -> None:
        self._last_listed_s.update(dict.fromkeys(ids, now_s))

    def get_ids(self, now_s: float) -> list[str]:
        self._last_listed_s = {
            voice_id: listed_s
            for voice_id, listed_s in self._last_listed_s.items()
            if now_s - listed_s < EXTERNAL_VOICE_TIMEOUT_S
        }
        return list(self._last_listed_s)
