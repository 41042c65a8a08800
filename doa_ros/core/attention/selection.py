"""Select the talker in focus, to whom the robot attends."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from doa_ros.core.attention.settings import AttentionSettings
from doa_ros.core.attention.turns import TURN_END_FACTOR, TurnState
from doa_ros.core.detection import DETECTION_TAIL_S
from doa_ros.core.results import FocusReason, Track
from doa_ros.core.stream.block import UPDATE_S

LONG_OVERLAP_FACTOR = 2  # times pause_s: after a longer overlap, a pause must be this long too
RELEASE_FACTOR = 4  # times background_s: the turn after which even the talker in focus loses it
FOCUS_ALLOWANCE_DB = 4.0  # in babble, the talker in focus keeps it with speech this much softer than a call
# A call's reverberation raises its neighbours' levels. For CALL_HOLD_S it keeps the focus from a softer call, and it
# takes the focus at once from one that is softer by CALL_MARGIN_DB.
CALL_HOLD_S, CALL_MARGIN_DB = 1.5, 2.0
CLEAR_ACTIVITY = 0.8  # below it, the talker in focus has paused if a newcomer speaks above it
STATE_TIMEOUT_S = 20.0  # after which an unlisted talker's TurnState is deleted


class FocusContext(NamedTuple):
    """What the selection knows about one block, besides its talkers."""

    time: float  # seconds, at its end
    min_snr_db: float = -math.inf  # as in BackgroundEstimator
    pinned_id: int = 0  # of a known talker or sound
    has_people: bool = False  # as PeopleMatcher.is_complete
    is_robot_turn: bool = False  # the robot is speaking, or the input is muted
    lost_id: int = 0  # of a caller whose track now follows babble


class FocusSelector:
    """Selects the focus with hysteresis: pauses and overlaps do not switch it, and sustained speech does."""

    def __init__(self, settings: AttentionSettings):
        self.settings = settings
        self.reason = FocusReason.NONE  # for the latest change
        self._states: dict[int, TurnState] = {}  # by track id
        self.focus_id = 0  # retained while its track is not listed, until `rest_s` has passed
        self._rest_start_time = 0.0
        self._clear_speech_time = 0.0  # of the talker in focus, disregarding doubtful speech under a newcomer

    def get_speaking_ids(self, talkers: Sequence[Track], time: float) -> list[int]:
        """Return the ids of the `talkers` whose speech stood out in the latest block, which ended at `time`."""
        return [track.id for track in talkers if self._states[track.id].speech_time == time]

    def process(self, talkers: Sequence[Track], context: FocusContext) -> Track | None:
        """Return the talker in focus, or None if there is none or its track is not listed."""
        if context.pinned_id and context.pinned_id != self.focus_id:
            self._set_focus(context.pinned_id, FocusReason.PIN, context.time)
        self._update_states(talkers, context)
        if not context.pinned_id:
            if self.focus_id and (reason := self._get_release_reason(context)):
                self.focus_id, self.reason = 0, reason
            for track in talkers:
                if track.id != self.focus_id and (reason := self._get_switch_reason(track, context)):
                    self._set_focus(track.id, reason, context.time)
                    break
        for track in talkers:
            if track.id == self.focus_id:
                return track
        return None

    def _set_focus(self, track_id: int, reason: FocusReason, time: float) -> None:
        self.focus_id, self.reason, self._rest_start_time = track_id, reason, time
        self._clear_speech_time = time
        for state in self._states.values():
            state.is_overlapping = state.turn_s > 0

    def _update_states(self, talkers: Sequence[Track], context: FocusContext) -> None:
        time, settings = context.time, self.settings
        if context.is_robot_turn:  # the talker in focus is waiting for their turn
            self._rest_start_time += UPDATE_S
        is_focus_speaking = False
        for track in talkers:
            state = self._states.get(track.id) or self._states.setdefault(track.id, TurnState())
            state.update_speech(track, time, context.min_snr_db, settings)
            if track.id == self.focus_id and not track.silent_s:
                is_focus_speaking = True
                if track.activity >= CLEAR_ACTIVITY or not any(map(self._is_clear_newcomer, talkers)):
                    self._clear_speech_time = time
                if state.speech_time == time or track.snr_db >= context.min_snr_db - FOCUS_ALLOWANCE_DB:
                    self._rest_start_time = time
        for track_id, state in list(self._states.items()):
            is_focus = track_id == self.focus_id
            state.update_monologue(time, context.is_robot_turn or is_focus_speaking, is_focus, settings)
            if time - state.listed_time > STATE_TIMEOUT_S and not is_focus:
                del self._states[track_id]

    def _is_clear_newcomer(self, track: Track) -> bool:
        state = self._states.get(track.id)
        return track.activity > CLEAR_ACTIVITY and not (state and state.is_overlapping)

    def _get_release_reason(self, context: FocusContext) -> FocusReason | None:
        settings, state = self.settings, self._states.get(self.focus_id)
        if state is None:
            return FocusReason.UNPIN
        if context.time - self._rest_start_time > settings.rest_s:
            return FocusReason.TIMEOUT
        if context.lost_id == self.focus_id:
            return FocusReason.BACKGROUND
        if state.is_seen:
            return None
        if settings.require_person and context.has_people:
            return FocusReason.NO_PERSON
        return FocusReason.BACKGROUND if 0 < RELEASE_FACTOR * settings.background_s <= state.turn_s else None

    def _get_switch_reason(self, track: Track, context: FocusContext) -> FocusReason | None:
        """Return why `track` takes the focus in this block, or None if it does not."""
        settings, candidate, focus = self.settings, self._states[track.id], self._states.get(self.focus_id)
        if candidate.speech_time != context.time or candidate.turn_s < min(settings.take_s, settings.yield_s):
            return None
        if not candidate.is_seen and (
            candidate.is_background(settings) or (settings.require_person and context.has_people)
        ):
            return None
        is_call = context.min_snr_db > -math.inf
        if candidate.confirmation < 1 and not (is_call or candidate.is_seen):
            return None
        if focus is None:
            return None if candidate.turn_s < settings.take_s else FocusReason.CALL if is_call else FocusReason.FREE
        focus_silent_s = context.time - min(focus.speech_time, self._clear_speech_time)
        focus_silent_s += DETECTION_TAIL_S if focus_silent_s else 0.0
        if focus.is_seen and not candidate.is_seen and focus_silent_s < settings.pause_s * TURN_END_FACTOR:
            return None
        if is_call and context.time - focus.speech_time < CALL_HOLD_S:
            if track.snr_db < focus.peak_snr_db:
                return None
            if track.snr_db > focus.peak_snr_db + CALL_MARGIN_DB:
                return FocusReason.CALL
        if is_call and focus_silent_s >= settings.pause_s + DETECTION_TAIL_S:  # the level has no tail
            return FocusReason.CALL
        if candidate.turn_s < settings.yield_s + DETECTION_TAIL_S:  # only then is it known to have lasted yield_s
            return None
        if candidate.is_seen and not focus.is_seen and context.has_people:
            return FocusReason.PERSON
        is_long_overlap = candidate.turn_s > focus_silent_s + settings.pause_s * LONG_OVERLAP_FACTOR
        if focus_silent_s >= settings.pause_s * (LONG_OVERLAP_FACTOR if is_long_overlap else 1):
            return FocusReason.ANSWER
        # Only a turn that began after the last switch can interrupt, or the focus would oscillate between two talkers.
        if candidate.is_overlapping:
            return None
        if focus.monologue_s - candidate.turn_s >= settings.monologue_s:
            return FocusReason.CALL
        return FocusReason.INTERRUPTION if candidate.turn_s >= settings.interrupt_s else None
