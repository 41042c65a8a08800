"""When a source is listed, becomes a talker, leaves the lists, merges with another, and is forgotten."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.detection import DETECTION_TAIL_S
from doa_ros.core.fields import Group, setting
from doa_ros.core.results import MAX_TALKERS
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.tracking.source import Source, State

MAX_SOUNDS = 4


@dataclass(frozen=True)
class TrackerSettings(Group):
    PREFIX = "tracker."

    hold_s: float = setting(2.75, "How long a silent talker stays in the list", "s", 0.25, 60)
    memory_s: float = setting(30.0, "How long after leaving the list a talker's id is kept for them", "s", 0, 3600)


@dataclass(frozen=True)
class LifecycleParameters:
    sound_probability: float = 0.75  # of any source, which lists a sound
    speech_probability: float = 0.6  # of a talker, which counts as speech if the score is positive
    # A source's score is the integral over seconds of its detections' talker logit less `neutral_logit`, from 0 to
    # `max_score`. It is a talker while that is positive.
    neutral_logit: float = 1.1
    max_score: float = 10.0
    sound_hold_s: float = 0.5  # for which a silent sound stays listed
    min_hold_s: float = 0.25  # for which a silent talker does; it grows with the score to TrackerSettings.hold_s
    known_talker_speech_s: float = 0.4  # from which a talker's id is kept for TrackerSettings.memory_s
    newcomer_speech_s: float = 2.0  # up to which a talker has priority in a full list
    sound_memory_s: float = 5.0  # for which the id of a source that was no known talker is kept
    merge_spreads: float = 2.4  # two sources this near together are one,
    parting_s: float = 1.5  # unless their velocities will part them within this time


class Event(enum.Enum):
    SPEECH = enum.auto()
    SOUND = enum.auto()
    SCORE_EXHAUSTED = enum.auto()
    HOLD_EXPIRED = enum.auto()
    MEMORY_EXPIRED = enum.auto()


TRANSITIONS = {
    (State.TENTATIVE, Event.SPEECH): State.TALKER,
    (State.TENTATIVE, Event.SOUND): State.SOUND,
    (State.TENTATIVE, Event.HOLD_EXPIRED): State.DELETED,
    (State.SOUND, Event.SPEECH): State.TALKER,
    (State.SOUND, Event.HOLD_EXPIRED): State.LOST,
    (State.TALKER, Event.HOLD_EXPIRED): State.LOST,
    (State.TALKER, Event.SCORE_EXHAUSTED): State.SOUND,
    (State.LOST, Event.SPEECH): State.TALKER,
    (State.LOST, Event.SOUND): State.SOUND,
    (State.LOST, Event.MEMORY_EXPIRED): State.DELETED,
}


class Lifecycle:
    """Applies TRANSITIONS. `settings` may be replaced between blocks."""

    def __init__(self, settings: TrackerSettings, parameters: LifecycleParameters):
        self.settings, self._parameters = settings, parameters

    def process(self, sources: Sequence[Source]) -> list[Source]:
        """Update the states of `sources`, oldest first, after their detections. Return those that remain."""
        for source in sources:
            if source.presence_probability:
                increment = (source.talker_logit - self._parameters.neutral_logit) * UPDATE_S
                source.score = min(max(source.score + increment, 0.0), self._parameters.max_score)
            if (state := TRANSITIONS.get((source.state, self._detect_timeout(source)))) is not None:  # type: ignore[arg-type]
                source.state = state
            if (state := TRANSITIONS.get((source.state, self._classify_detection(source)))) is not None:  # type: ignore[arg-type]
                if source.state is State.LOST:
                    source.listed_s, source.onset_time = 0.0, None
                source.state = state
        if len(sources) > 1:
            self._merge_sources([source for source in sources if source.state not in (State.LOST, State.DELETED)])
        if len(sources) > MAX_SOUNDS:
            self._limit_count(sources, State.TALKER, MAX_TALKERS)
            self._limit_count(sources, State.SOUND, MAX_SOUNDS)
        return [source for source in sources if source.state is not State.DELETED]

    def _classify_detection(self, source: Source) -> Event | None:
        parameters = self._parameters
        if not source.presence_probability:
            return None
        if source.state is State.TALKER and not source.score:
            return Event.SCORE_EXHAUSTED
        if source.score and source.talker_probability > parameters.speech_probability:
            source.speech_s, source.speechless_s = source.speech_s + UPDATE_S, 0.0
            return Event.SPEECH
        return Event.SOUND if source.presence_probability > parameters.sound_probability else None

    def _detect_timeout(self, source: Source) -> Event | None:
        parameters, settings = self._parameters, self.settings
        if source.state is State.LOST:
            is_known = source.speech_s >= parameters.known_talker_speech_s
            memory_s = settings.hold_s + settings.memory_s if is_known else parameters.sound_memory_s
            return Event.MEMORY_EXPIRED if source.undetected_s > memory_s else None
        if source.state is State.TALKER:
            max_hold_s = settings.hold_s - DETECTION_TAIL_S
            earned_s = parameters.min_hold_s + max_hold_s * source.score / parameters.max_score
            is_expired = source.speechless_s > min(max_hold_s, earned_s)
        else:
            is_expired = source.undetected_s > min(parameters.sound_hold_s, settings.hold_s)
        return Event.HOLD_EXPIRED if is_expired else None

    def _merge_sources(self, sources: Sequence[Source]) -> None:
        """Of two at one azimuth and one velocity, the one who has spoken less is deleted; or else the newer."""
        parameters = self._parameters
        for index, source in enumerate(sources):
            for older in sources[:index]:
                distance = abs(wrap_angle(source.azimuth - older.azimuth))
                distance += abs(source.filter.velocity - older.filter.velocity) * parameters.parting_s
                is_near = distance < parameters.merge_spreads * max(source.spread, older.spread)
                if is_near and State.DELETED not in (source.state, older.state):
                    (older if source.speech_s > older.speech_s else source).state = State.DELETED

    def _limit_count(self, sources: Sequence[Source], state: State, max_count: int) -> None:
        """Beyond `max_count` in one state, the weakest leave the list. A newcomer has had no time to gain strength."""
        ranked = sorted(
            (source for source in sources if source.state is state),
            key=lambda source: (source.speech_s > self._parameters.newcomer_speech_s, -source.strength),
        )
        for source in ranked[max_count:]:
            source.state = State.LOST
