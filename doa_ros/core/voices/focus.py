"""One continuous audio stream of the talker in focus, for a speech recogniser's voice activity detector."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from doa_ros.core.results import Track, Voice
from doa_ros.core.stream.block import UPDATE_S, UPDATE_SAMPLES
from doa_ros.core.stream.timeline import Timeline
from doa_ros.core.voices.streams import split_into_blocks

TURN_TIMEOUT_S = 1.0  # silence that ends a turn
PRE_ROLL_BLOCKS = round(0.3 / UPDATE_S)  # retained from before a turn
MAX_BUFFERED_BLOCKS = round(5.0 / UPDATE_S)  # of a turn that does not have the focus yet
MIN_GAP_BLOCKS = round(0.3 / UPDATE_S)  # of silence between two turns, so that a recogniser segments them
MAX_BLOCKS_PER_UPDATE = 4  # while a backlog is sent; more would overflow a subscriber's queue of five

_FADE_IN = np.linspace(0, 1, UPDATE_SAMPLES, dtype=np.float32)


class TurnBuffer:
    """One talker's audio that the focus stream has not output yet."""

    def __init__(self) -> None:
        self.blocks: deque[Voice] = deque(maxlen=MAX_BUFFERED_BLOCKS)  # of 512 samples
        self.has_ended = False

    def add_voice(self, voice: Voice, silent_s: float) -> None:
        """Buffer the whole 512-sample blocks of `voice`. `silent_s` is the time since the talker last spoke."""
        self.blocks += [block for block in split_into_blocks(voice) if len(block.samples) == UPDATE_SAMPLES]
        self.has_ended = silent_s > TURN_TIMEOUT_S
        while self.has_ended and len(self.blocks) > PRE_ROLL_BLOCKS:
            self.blocks.popleft()


class FocusStream:
    """Joins the separated audio of whichever talker has the focus into one stream, with silence between turns.

    It outputs at least one block of 512 samples per input block. Blocks are stamped at capture time, so stamps jump
    back when a buffered turn gains the focus.
    """

    def __init__(self, timeline: Timeline):
        self._timeline = timeline
        self._turns: dict[int, TurnBuffer] = {}  # by track id
        self._active_turn: TurnBuffer | None = None  # the turn that is being output
        self._queue: deque[Voice] = deque(maxlen=4 * MAX_BUFFERED_BLOCKS)
        self._pending_gap_blocks = 0

    def process(
        self, voices: Sequence[Voice], tracks: Sequence[Track], focus: Track | None, start_sample: int
    ) -> tuple[Voice, ...]:
        """Return the next 512-sample blocks: the audio of the talker `focus`, or silence stamped at `start_sample`.

        `voices` is the separated audio of all `tracks` for the current input block. `start_sample` is that block's
        first sample minus the separator's delay.
        """
        silent_s = {track.id: track.silent_s for track in tracks if track.listen_index < 0}
        silent_s |= {track.id: 0.0 for track in tracks if track.listen_index >= 0}  # its speech may go undetected
        for voice in voices:
            buffer = self._turns.get(voice.track_id) or self._turns.setdefault(voice.track_id, TurnBuffer())
            buffer.add_voice(voice, silent_s.get(voice.track_id, 0.0))
            if voice.track_id not in silent_s:
                del self._turns[voice.track_id]
        turn = self._turns.get(focus.id) if focus else None
        if turn is not None and (turn.has_ended or not turn.blocks):
            turn = None
        if turn is not self._active_turn:
            self._switch_turn(turn)
        if turn is not None:
            self._queue += turn.blocks
            turn.blocks.clear()
        if not self._queue:
            self._pending_gap_blocks -= 1
            return (self._create_silence(start_sample),)
        return tuple([self._queue.popleft() for _ in range(min(len(self._queue), MAX_BLOCKS_PER_UPDATE))])

    def finish(self, voices: Sequence[Voice]) -> tuple[Voice, ...]:
        """Return the stream's remaining blocks. `voices` is each talker's final separated audio, in whole blocks."""
        for voice in voices:
            if self._active_turn is not None and self._turns.get(voice.track_id) is self._active_turn:
                self._queue += split_into_blocks(voice)
        return tuple(self._queue)

    def _switch_turn(self, turn: TurnBuffer | None) -> None:
        """Fade out the active turn, insert up to MIN_GAP_BLOCKS of silence, and fade in `turn`."""
        if self._active_turn is not None:
            if self._active_turn.blocks:
                last = self._active_turn.blocks.popleft()
                self._queue.append(replace(last, samples=last.samples * _FADE_IN[::-1]))
            self._pending_gap_blocks = MIN_GAP_BLOCKS
        if turn is not None:
            first = turn.blocks.popleft()
            self._queue += [
                self._create_silence(first.start_sample - offset * UPDATE_SAMPLES)
                for offset in range(self._pending_gap_blocks, 0, -1)
            ]
            self._queue.append(replace(first, samples=first.samples * _FADE_IN))
        self._active_turn = turn

    def _create_silence(self, start_sample: int) -> Voice:
        start_sample = max(start_sample, 0)
        return Voice(0, -1, start_sample, self._timeline.stamp_ns(start_sample), np.zeros(UPDATE_SAMPLES, np.float32))
