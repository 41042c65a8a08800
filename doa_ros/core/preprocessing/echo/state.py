"""The state machine of the delay between the playback and its echo."""

import enum


class DelayState(enum.Enum):
    SEARCHING = enum.auto()  # the delay is unknown, and the microphones may hold uncancelled echo
    LOCKED = enum.auto()  # the echo is subtracted, and the model adapts
    REACQUIRING = enum.auto()  # the delay may have stepped: subtract at the last one, search, and do not adapt
    INAUDIBLE = enum.auto()  # no echo was found, as with a loudspeaker that is off; the search goes on at intervals
    REJECTED = enum.auto()  # the playback is derived from the microphones
    LATE = enum.auto()  # the playback arrives later than the microphone audio can wait

    @property
    def is_locked(self) -> bool:
        """Whether the reference is aligned with its echo."""
        return self is DelayState.LOCKED or self is DelayState.REACQUIRING


class DelayEvent(enum.Enum):
    MATCH = enum.auto()  # the delay was found or confirmed
    MISMATCH = enum.auto()  # the predicted echo is not in the microphones
    PLAYBACK_ONSET = enum.auto()  # playback on its own clock resumes, possibly with another delay
    PLAYBACK_LOUDER = enum.auto()  # 6 dB above all that has been searched for, which may have been too weak
    ECHO_LOST = enum.auto()  # `max_mismatch_blocks` mismatches without a match
    TIMEOUT = enum.auto()  # `max_delay_s` has passed in this state
    INVALID_REFERENCE = enum.auto()
    RESTART = enum.auto()  # another pass over a recording begins
    PLAYBACK_LATE = enum.auto()
    PLAYBACK_ON_TIME = enum.auto()


_COMMON = {
    DelayEvent.MATCH: DelayState.LOCKED,
    DelayEvent.INVALID_REFERENCE: DelayState.REJECTED,
    DelayEvent.PLAYBACK_LATE: DelayState.LATE,
    DelayEvent.RESTART: DelayState.SEARCHING,
}

# An event that a state does not list leaves it unchanged.
TRANSITIONS: dict[DelayState, dict[DelayEvent, DelayState]] = {
    DelayState.SEARCHING: {
        **_COMMON,
        DelayEvent.TIMEOUT: DelayState.INAUDIBLE,
        DelayEvent.PLAYBACK_LOUDER: DelayState.SEARCHING,
    },
    DelayState.LOCKED: {
        **_COMMON,
        DelayEvent.MISMATCH: DelayState.REACQUIRING,
        DelayEvent.PLAYBACK_ONSET: DelayState.REACQUIRING,
    },
    DelayState.REACQUIRING: {
        **_COMMON,
        DelayEvent.ECHO_LOST: DelayState.INAUDIBLE,
        DelayEvent.TIMEOUT: DelayState.LOCKED,
    },
    DelayState.INAUDIBLE: {**_COMMON, DelayEvent.PLAYBACK_LOUDER: DelayState.SEARCHING},
    DelayState.REJECTED: {DelayEvent.MATCH: DelayState.LOCKED},
    DelayState.LATE: {**_COMMON, DelayEvent.PLAYBACK_ON_TIME: DelayState.SEARCHING},
}


class DelayStateMachine:
    """Holds the state and the two counters that time it out. `handle_event` is the only writer of the state."""

    def __init__(self, timeout_blocks: int, max_mismatch_blocks: int):
        self.state = DelayState.SEARCHING
        self.n_blocks = 0  # in this state, while the playback was active
        self._n_mismatches = 0
        self._timeout_blocks, self._max_mismatch_blocks = timeout_blocks, max_mismatch_blocks

    def handle_event(self, event: DelayEvent) -> None:
        state = TRANSITIONS[self.state].get(event, self.state)
        if state is not self.state or (event is DelayEvent.PLAYBACK_LOUDER and state is DelayState.SEARCHING):
            self.state, self.n_blocks, self._n_mismatches = state, 0, 0
        if event is DelayEvent.MISMATCH:
            self._n_mismatches += 1

    def count_block(self) -> None:
        """End a block of active playback, and raise the events that follow from the counters."""
        self.n_blocks += 1
        if self._n_mismatches >= self._max_mismatch_blocks:
            self.handle_event(DelayEvent.ECHO_LOST)
        elif self.n_blocks > self._timeout_blocks:
            self.handle_event(DelayEvent.TIMEOUT)
