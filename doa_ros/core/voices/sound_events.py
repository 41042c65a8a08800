"""One separated clip for each sound that is not speech."""

from collections.abc import Sequence

import numpy as np

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.attention.listening import HALF_WIDTH_RAD
from doa_ros.core.results import Direction, Track, Utterance, Voice
from doa_ros.core.separation.base import Separator
from doa_ros.core.stream.block import RATE, UPDATE_S, UPDATE_SAMPLES
from doa_ros.core.stream.timeline import Timeline
from doa_ros.core.voices.level_average import LevelAverage
from doa_ros.core.voices.stage import VoiceStage, VoiceStageInput

MAX_EVENT_S = 5.0  # of a longer sound, only the start is sent
TAIL_S = 0.2  # kept after the last detection


class _Clip:
    """The separated audio of one listed sound."""

    def __init__(self, track: Track, frame_index: int):
        self.voices: list[Voice] = []
        self.levels = LevelAverage()
        self.track, self.frame_index = track, frame_index  # at its highest level
        self.end_sample = 0

    def add_track(self, track: Track, frame_index: int) -> None:
        if not track.silent_s:
            self.levels.add_track(track)
            self.end_sample = frame_index * UPDATE_SAMPLES + round(TAIL_S * RATE)
            if not track.level_db < self.track.level_db:
                self.track, self.frame_index = track, frame_index

    def is_talker(self, talker: Track) -> bool:
        """Return whether the sound has become `talker`. A commanded direction lists its talker under its own id."""
        is_near = abs(wrap_angle(talker.azimuth - self.track.azimuth)) < HALF_WIDTH_RAD
        return talker.id == self.track.id or (talker.listen_index >= 0 and is_near and not talker.silent_s)


class SoundEventStage:
    """Runs a separator of its own while a sound is listed, so that the talkers' voices do not depend on it.

    A sound that proves to be a talker gives no event. The arguments are those of VoiceStage.
    """

    def __init__(self, separator: Separator, mics: Sequence[int], timeline: Timeline):
        self._voices = VoiceStage(separator, mics, timeline)
        self._clips: dict[int, _Clip] = {}  # by track id

    def set_separator(self, separator: Separator, mics: Sequence[int]) -> None:
        self._voices.set_separator(separator, mics)

    def process(self, inputs: Sequence[VoiceStageInput], is_muted: bool) -> list[tuple[Utterance, ...]]:
        """Return the events that end with each of `inputs`."""
        return [self._process_block(block, is_muted) for block in inputs]

    def finish(self, end_sample: int) -> tuple[Utterance, ...]:
        """Return the events still open at `end_sample`, the end of the input."""
        self._add_voices(self._voices.finish(end_sample).voices)
        return self._pop_events(list(self._clips), ())

    def _process_block(self, block: VoiceStageInput, is_muted: bool) -> tuple[Utterance, ...]:
        frame_index = block.audio.start_sample // UPDATE_SAMPLES + 1
        sounds = [sound for sound in block.sounds if frame_index * UPDATE_S - sound.onset_time < MAX_EVENT_S]
        for sound in sounds:
            clip = self._clips.get(sound.id) or self._clips.setdefault(sound.id, _Clip(sound, frame_index))
            clip.add_track(sound, frame_index)
        # The talkers are separated too, which is how they are kept out of the clips.
        talkers = [track for track in block.tracks if track.listen_index < 0] if sounds else []
        (output,) = self._voices.process([block._replace(tracks=sounds + talkers, sounds=(), focus=None)], is_muted)
        if not self._clips:
            return ()
        self._add_voices(output.voices)
        return self._pop_events(sorted(self._clips.keys() - {sound.id for sound in sounds}), block.tracks)

    def _add_voices(self, voices: Sequence[Voice]) -> None:
        for voice in voices:
            if clip := self._clips.get(voice.track_id):
                clip.voices.append(voice)

    def _pop_events(self, track_ids: Sequence[int], talkers: Sequence[Track]) -> tuple[Utterance, ...]:
        clips = [self._clips.pop(track_id) for track_id in track_ids]
        return tuple(
            self._create_event(clip)
            for clip in clips
            if clip.voices and clip.voices[0].start_sample < clip.end_sample and not any(map(clip.is_talker, talkers))
        )

    def _create_event(self, clip: _Clip) -> Utterance:
        first, track = clip.voices[0], clip.track
        samples = np.concatenate([voice.samples for voice in clip.voices])[: clip.end_sample - first.start_sample]
        direction = self._voices.motion_history.transform_direction(
            Direction(track.azimuth, track.elevation), clip.frame_index, round(first.start_sample / UPDATE_SAMPLES)
        )
        return Utterance(track.id, first.start_sample, first.stamp_ns, samples, *direction, *clip.levels.get_levels())
