"""The pipeline's last stage: separated audio as talker streams, the focus stream and utterances."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from doa_ros.core.results import Track, Utterance, Voice
from doa_ros.core.separation.base import Separator, SeparatorContext
from doa_ros.core.stream.block import UPDATE_SAMPLES
from doa_ros.core.stream.equalizer_response import EqualizerResponse
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.timeline import Timeline
from doa_ros.core.voices.driver import SeparatorDriver
from doa_ros.core.voices.focus import FocusStream
from doa_ros.core.voices.history import HISTORY_UPDATES
from doa_ros.core.voices.motion_history import MotionHistory
from doa_ros.core.voices.snapshot import SeparatorSnapshot
from doa_ros.core.voices.streams import VoiceStreams
from doa_ros.core.voices.utterances import MAX_UTTERANCE_BLOCKS, Utterances


class VoiceAudio(NamedTuple):
    """One 32 ms block from the working microphones."""

    start_sample: int
    samples: np.ndarray  # (n_mics, 512) float32
    equalizer_response: EqualizerResponse | None = None  # not yet applied to `samples`
    turn: float = 0.0  # as in AnalysisBlock


class VoiceStageInput(NamedTuple):
    """One 32 ms block's audio, with the results of the earlier stages."""

    audio: VoiceAudio
    tracks: Sequence[Track]
    sounds: Sequence[Track]
    focus: Track | None
    motion: RigidTransform | None = None  # from the array's previous frame to its current one; None if static
    min_snr_db: float = -math.inf  # that a call needs to stand out from babble; -inf without babble


class VoiceOutput(NamedTuple):
    """The separated audio for one 32 ms block. The fields are those of Update with the same names."""

    voices: tuple[Voice, ...] = ()
    focus_audio: tuple[Voice, ...] = ()
    utterances: tuple[Utterance, ...] = ()


class VoiceStage:
    """Separates the tracked talkers, and outputs per-talker streams, the focus stream and utterances.

    `mics` are the microphones of the separator's ArrayModel. `wants_utterances` may be set at any time.
    """

    def __init__(self, separator: Separator, mics: Sequence[int], timeline: Timeline):
        self.wants_utterances = False
        self.motion_history = MotionHistory(MAX_UTTERANCE_BLOCKS + HISTORY_UPDATES)
        self._driver = SeparatorDriver(separator, mics)
        self._streams = VoiceStreams(self._driver.snapshot.framing, timeline)
        self._focus = FocusStream(timeline)
        self._utterances: Utterances | None = None
        self._tracks: Sequence[Track] = ()  # of the latest update
        self._sound_ids: set[int] = set()
        self._is_muted = False

    def set_separator(self, separator: Separator, mics: Sequence[int]) -> None:
        """Continue the streams without a gap, with `separator` on the microphones `mics`."""
        self._driver.set_separator(separator, mics)
        self._streams.set_framing(self._driver.snapshot.framing)

    def process(self, inputs: Sequence[VoiceStageInput], is_muted: bool) -> list[VoiceOutput]:
        """Return one output per input. The inputs are consecutive 32 ms blocks with the same equaliser response.

        If `is_muted`, their audio is replaced by zeros before it is stored, so it cannot reach any later output.
        """
        self._is_muted = is_muted
        self._utterances = (self._utterances or Utterances(self.motion_history)) if self.wants_utterances else None
        outputs = []
        for _, group in groupby(inputs, lambda update: {track.id for track in update.tracks}):
            batch = list(group)
            blocks = [update.audio.samples * np.float32(not is_muted) for update in batch]
            contexts = [self._create_context(update) for update in batch]
            first = batch[0].audio
            separated = self._separate_blocks(
                first.start_sample // UPDATE_SAMPLES, blocks, contexts, first.equalizer_response
            )
            outputs += [self._create_output(update, *result) for update, result in zip(batch, separated, strict=True)]
        return outputs

    def finish(self, end_sample: int) -> VoiceOutput:
        """Flush the audio that the filters still delay, up to `end_sample`, the end of the input."""
        voices: list[Voice] = []
        history, framing = self._driver.snapshot.history, self._driver.snapshot.framing
        if self._tracks:
            silence = [np.zeros((len(history.mics), UPDATE_SAMPLES), np.float32)]
            for index in range(history.end_index, -(-(end_sample + framing.delay_samples) // UPDATE_SAMPLES)):
                voices += self._separate_blocks(
                    index, silence, [SeparatorContext(self._tracks)], history.equalizer_response
                )[0][0]
        focus_audio = self._focus.finish(voices)
        voices = [
            replace(voice, samples=voice.samples[: end_sample - voice.start_sample])
            for voice in voices
            if voice.start_sample < end_sample
        ]
        utterances = self._utterances.finish(voices, self._driver.snapshot) if self._utterances else ()
        return VoiceOutput(tuple(voices), focus_audio, utterances)

    def _create_context(self, update: VoiceStageInput) -> SeparatorContext:
        previous_ids, self._sound_ids = self._sound_ids, {sound.id for sound in update.sounds}
        self._tracks = sorted(update.tracks)  # by id, so that the order changes only when the set of ids does
        return SeparatorContext(self._tracks, update.audio.turn, not self._sound_ids <= previous_ids)

    def _separate_blocks(
        self,
        start_index: int,
        blocks: list[np.ndarray],
        contexts: list[SeparatorContext],
        equalizer_response: EqualizerResponse | None,
    ) -> list[tuple[list[Voice], SeparatorSnapshot]]:
        """Separate `blocks`, each (n_mics, 512), of which the first has the index `start_index`.

        For each block, return the talkers' separated audio, and a snapshot of the audio history and the filters.
        """
        results: list[tuple[list[Voice], SeparatorSnapshot]] = []
        is_muted = self._is_muted
        for spectra, snapshots in self._driver.process(start_index, blocks, contexts, equalizer_response, is_muted):
            track_lists = [context.tracks for context in contexts[len(results) :][: len(snapshots)]]
            voices = self._streams.process(start_index + len(results), track_lists, spectra, snapshots[0], is_muted)
            results += zip(voices, snapshots, strict=True)
        return results

    def _create_output(self, update: VoiceStageInput, voices: list[Voice], snapshot: SeparatorSnapshot) -> VoiceOutput:
        start_sample, tracks = update.audio.start_sample, update.tracks
        self.motion_history.add_motion(start_sample // UPDATE_SAMPLES + 1, update.motion)
        focus_audio = self._focus.process(voices, tracks, update.focus, start_sample - snapshot.framing.delay_samples)
        utterances = self._utterances.process(voices, tracks, snapshot, update.min_snr_db) if self._utterances else ()
        return VoiceOutput(tuple(voices), focus_audio, utterances)
