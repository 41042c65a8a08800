"""Cut each talker's stream into utterances, by the detector's speech decision for that talker's direction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.results import Direction, Track, Utterance, Voice
from doa_ros.core.stream.block import UPDATE_S, UPDATE_SAMPLES
from doa_ros.core.voices.level_average import LevelAverage
from doa_ros.core.voices.motion_history import MotionHistory
from doa_ros.core.voices.snapshot import SeparatorSnapshot
from doa_ros.core.voices.streams import split_into_blocks

MAX_UTTERANCE_BLOCKS = int(30 / UPDATE_S)  # blocks of one utterance


@dataclass(frozen=True)
class UtteranceParameters:
    """Lengths are in blocks of 32 ms. The detector reports speech from 0.1 s after it starts to 0.2 s after it ends."""

    lead_in_blocks: int = 14  # kept before the first block of speech
    min_opening_fraction: float = 0.02  # of the peak power, from which audio before the listing counts as speech
    tail_blocks: int = 2  # kept after the last
    pause_blocks: int = 8  # without speech, which end an utterance
    max_blocks: int = MAX_UTTERANCE_BLOCKS
    cut_search_blocks: int = int(10 / UPDATE_S)  # the end of a longer utterance, in which it is cut
    # An utterance is published only if the probability of speech exceeded `min_activity` in so many blocks.
    min_activity: float = 0.9
    min_active_blocks: int = 4
    doubtful_block_weight: float = 0.2  # for other blocks of speech under another talker, which lowers the probability
    max_still_rad: float = math.radians(5)  # a talker who moves further is not separated again at the end
    min_commanded_activity: float = 0.5  # replaces `min_activity` in a direction given by Listen
    # In babble, a call may share a track with a neighbour. It is cut out where the level rises and falls.
    call_lead_in_blocks: int = 20  # kept before the block in which it stands out
    call_direction_blocks: int = 12  # after that block, by which the track has moved to the caller
    call_release_db: float = 3.0  # below the level of a call, at which it has ended
    call_tail_fraction: float = 0.1  # of its peak power, above which a block still belongs to it
    call_tail_blocks: int = 6  # kept after the last such block


class TalkerBuffer:
    """One listed talker's audio that is in no utterance yet."""

    def __init__(self, track: Track, motion_history: MotionHistory, parameters: UtteranceParameters):
        self._motion_history, self._parameters = motion_history, parameters
        self.blocks: list[Voice] = []
        self.last_speech_index = -1  # into `blocks`; -1 between utterances
        self.active_count = 0.0
        self.has_moved = False  # since the utterance began
        self._initial_track, self._frame_index = track, motion_history.frame_index  # as the utterance began
        self._levels = LevelAverage()
        self.call_blocks = 0  # since the utterance first stood out from babble; 0 if it has not

    def add_blocks(self, blocks: Sequence[Voice], track: Track, is_overlapped: bool) -> None:
        """Add an update's audio. A stream opens with several blocks, from before the talker's onset.

        `is_overlapped` means that another talker speaks in this update.
        """
        parameters, is_speech = self._parameters, not track.silent_s
        if self.last_speech_index < 0:
            del self.blocks[: -parameters.lead_in_blocks]
            self.has_moved = False
        self.blocks += blocks[self._count_quiet_blocks(blocks) :] if len(blocks) > 1 and not self.blocks else blocks
        if self.active_count < parameters.min_active_blocks or 0 < self.call_blocks < parameters.call_direction_blocks:
            min_activity = parameters.min_activity if track.listen_index < 0 else parameters.min_commanded_activity
            is_confident = track.activity > min_activity or (is_speech and self.call_blocks > 0)
            self.active_count += 1 if is_confident else (is_speech and is_overlapped) * parameters.doubtful_block_weight
            self._initial_track, self._frame_index = track, self._motion_history.frame_index
        self.has_moved |= abs(wrap_angle(track.azimuth - self._initial_track.azimuth)) > parameters.max_still_rad
        self.call_blocks += self.call_blocks > 0
        if is_speech:
            self._levels.add_track(track)
        if is_speech or len(blocks) > 1:
            self.last_speech_index = len(self.blocks) - 1

    def _count_quiet_blocks(self, blocks: Sequence[Voice]) -> int:
        """Return how many of the blocks with which a stream opens precede the lead-in of the first loud one."""
        powers = np.array([block.samples @ block.samples for block in blocks])
        first_loud_index = int((powers >= self._parameters.min_opening_fraction * powers.max()).argmax())
        return max(first_loud_index - self._parameters.lead_in_blocks, 0)

    def pop_utterance(self, block_count: int) -> Utterance:
        blocks, self.blocks = self.blocks[:block_count], self.blocks[block_count:]
        self.last_speech_index = max(self.last_speech_index - block_count, -1)
        first, samples = blocks[0], np.concatenate([block.samples for block in blocks])
        direction = self._motion_history.transform_direction(
            Direction(self._initial_track.azimuth, self._initial_track.elevation),
            self._frame_index,
            round(first.start_sample / UPDATE_SAMPLES),
        )
        return Utterance(
            first.track_id, first.start_sample, first.stamp_ns, samples, *direction, *self._levels.get_levels()
        )

    def restart(self) -> None:
        """Forget the state of the utterance that has ended. The remaining audio is kept."""
        self.active_count, self.call_blocks = 0.0, 0
        self._levels = LevelAverage()

    def find_call_end(self) -> int:
        """Return the index of the last block of the call, whose level has since decayed."""
        powers = np.array([block.samples @ block.samples for block in self.blocks[: self.last_speech_index + 1]])
        last_index = np.flatnonzero(powers >= self._parameters.call_tail_fraction * powers.max())[-1]
        return min(int(last_index) + self._parameters.call_tail_blocks, self.last_speech_index)

    def find_quietest_block(self) -> int:
        """Return the index in the middle of the quietest 0.16 s shortly before the latest speech."""
        start = self.last_speech_index - self._parameters.cut_search_blocks
        powers = [block.samples @ block.samples for block in self.blocks[start : self.last_speech_index]]
        return start + 2 + int(np.convolve(powers, np.ones(5), "valid").argmin())


class Utterances:
    """Every listed talker has their own, whether or not a slot carries them."""

    def __init__(self, motion_history: MotionHistory, parameters: UtteranceParameters | None = None):
        self._motion_history, self._parameters = motion_history, parameters or UtteranceParameters()
        self._buffers: dict[int, TalkerBuffer] = {}  # by track id

    def process(
        self,
        voices: Sequence[Voice],
        tracks: Sequence[Track],
        snapshot: SeparatorSnapshot,
        min_snr_db: float = -math.inf,
    ) -> tuple[Utterance, ...]:
        """Return the utterances that end with this update's voices. `min_snr_db` is as in VoiceStageInput."""
        blocks_by_id = {voice.track_id: split_into_blocks(voice) for voice in voices}
        ended: list[Utterance] = []
        speaking_count = sum([not track.silent_s for track in tracks])
        for track in tracks:
            if (buffer := self._buffers.get(track.id)) is None:
                buffer = self._buffers[track.id] = TalkerBuffer(track, self._motion_history, self._parameters)
            if min_snr_db > -math.inf and not track.silent_s and track.listen_index < 0:
                ended += self._split_at_call(buffer, track.snr_db - min_snr_db, snapshot)
            buffer.add_blocks(blocks_by_id.get(track.id, ()), track, speaking_count > 1)
            if 0 <= buffer.last_speech_index < len(buffer.blocks) - self._parameters.pause_blocks:
                ended += self._end_utterance(buffer, snapshot)
            elif len(buffer.blocks) >= self._parameters.max_blocks:
                ended.append(buffer.pop_utterance(buffer.find_quietest_block()))
        for track_id in self._buffers.keys() - {track.id for track in tracks}:
            buffer = self._buffers.pop(track_id)
            buffer.blocks += blocks_by_id.get(track_id, ())
            ended += self._end_utterance(buffer, snapshot)
        return tuple(ended)

    def finish(self, voices: Sequence[Voice], snapshot: SeparatorSnapshot) -> tuple[Utterance, ...]:
        """Return the utterances still open at the end of the input, given its last voices."""
        for voice in voices:
            if buffer := self._buffers.get(voice.track_id):
                buffer.blocks.append(voice)
        return self.process((), (), snapshot)

    def _split_at_call(self, buffer: TalkerBuffer, margin_db: float, snapshot: SeparatorSnapshot) -> list[Utterance]:
        """End the open utterance if a call starts or has ended. `margin_db` is the talker's level above a call's."""
        parameters, ended = self._parameters, []
        if not buffer.call_blocks and margin_db >= 0:
            # A shorter utterance is the start of the call itself.
            if (end_index := len(buffer.blocks) - parameters.call_lead_in_blocks) > parameters.lead_in_blocks:
                ended = self._end_utterance_at(buffer, end_index, snapshot)
            buffer.call_blocks = 1
        elif buffer.call_blocks and margin_db < -parameters.call_release_db and buffer.last_speech_index >= 0:
            ended = self._end_utterance_at(buffer, buffer.find_call_end(), snapshot)
        return ended

    def _end_utterance_at(self, buffer: TalkerBuffer, index: int, snapshot: SeparatorSnapshot) -> list[Utterance]:
        """End the open utterance at the block `index`, and open the next with the remaining blocks."""
        buffer.last_speech_index = min(index, buffer.last_speech_index)
        if not (ended := self._end_utterance(buffer, snapshot)):
            del buffer.blocks[:index]
        buffer.last_speech_index = len(buffer.blocks) - 1
        return ended

    def _end_utterance(self, buffer: TalkerBuffer, snapshot: SeparatorSnapshot) -> list[Utterance]:
        if buffer.active_count < self._parameters.min_active_blocks or buffer.last_speech_index < 0:
            buffer.last_speech_index = -1
            buffer.restart()
            return []
        utterance = buffer.pop_utterance(buffer.last_speech_index + 1 + self._parameters.tail_blocks)
        buffer.restart()
        # The filters have now adapted to the whole utterance, and do better on its first words than they did live.
        end = utterance.start_sample + len(utterance.samples)
        samples = (
            None if buffer.has_moved else snapshot.separate_samples(utterance.track_id, utterance.start_sample, end)
        )
        return [utterance if samples is None else replace(utterance, samples=samples)]
