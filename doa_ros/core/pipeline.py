"""The streaming pipeline that the node, the command line and the Python API all drive."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.geometry import MicArray
from doa_ros.core.attention.stage import AttentionInput, AttentionStage
from doa_ros.core.errors import InputError
from doa_ros.core.estimators.base import Estimate
from doa_ros.core.estimators.maps import compute_prior_weights, normalize_map
from doa_ros.core.preprocessing.echo.result import EchoStatus
from doa_ros.core.preprocessing.equalizer import GainEqualizer
from doa_ros.core.preprocessing.faults import Fault
from doa_ros.core.preprocessing.preprocessor import ChannelState, PreprocessedBlock, Preprocessor
from doa_ros.core.results import Update, Utterance, Voice
from doa_ros.core.settings import Settings
from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES, AudioBlock
from doa_ros.core.stream.commands import Command, CommandQueue, Configure, Listen, Mute, People, Pin, Reset
from doa_ros.core.stream.hop import MAX_BATCH_BLOCKS, AnalysisBlock
from doa_ros.core.stream.poses import EgoMotion, EgoMotionState, Orientation, get_yaw
from doa_ros.core.stream.stft import Stft
from doa_ros.core.stream.timeline import RESTART_NS, Timeline
from doa_ros.core.tracking.tracker import Tracker
from doa_ros.core.voices.barge_in import BargeInDetector
from doa_ros.core.voices.slots import SlotAllocator
from doa_ros.core.voices.sound_events import SoundEventStage
from doa_ros.core.voices.stage import VoiceAudio, VoiceOutput, VoiceStage, VoiceStageInput


class Pipeline:
    """Turns multichannel audio into one Update per 32 ms. Block sizes change them only by rounding.

    The `wants_` attributes may be set at any time. `submit` applies a command at a capture time; `muted`, `pin`
    and `reset` apply from the next update.
    """

    def __init__(
        self,
        array: MicArray,
        settings: Settings | None = None,
        *,
        wants_psi: bool = True,
        wants_voices: bool = False,
        wants_utterances: bool = False,
        wants_sound_events: bool = False,
    ):
        _ = array.positions  # raises InputError if there is no geometry
        self.array, self.settings = array, settings or Settings()
        self.wants_psi, self.wants_voices, self.wants_utterances = wants_psi, wants_voices, wants_utterances
        self.wants_sound_events = wants_sound_events
        self._commands = CommandQueue()
        self.final_sound_events: tuple[Utterance, ...] = ()  # ended by the latest `finish`
        self.final_utterances: tuple[Utterance, ...] = ()  # ended by the latest `finish`
        self.final_focus_audio: tuple[Voice, ...] = ()  # the focus stream's tail at the latest `finish`
        self._model = ArrayModel(array, self.settings.prior)
        self.equalizer = GainEqualizer(array, self._model.table)  # the microphones' gains, and which are excluded
        self._preprocessor, self._ego_motion = Preprocessor(array, self.equalizer), EgoMotion()
        self._tracker = Tracker(self.settings.tracker, self.settings.prior, self._model.facing)
        self._voices: VoiceStage | None = None
        self._sound_events: SoundEventStage | None = None
        self._interrupted_utterances: tuple[Utterance, ...] = ()  # by a reset; returned with the next update
        self._interrupted_sound_events: tuple[Utterance, ...] = ()  # likewise
        self.reset()

    @property
    def azimuths(self) -> np.ndarray:
        """(n_azimuths,) radians, evenly spaced and ascending: the grid of Update.psi."""
        return self._estimator.grid.azimuths

    @property
    def muted(self) -> bool:
        """While true, and until the reverberation has decayed, tracks and adaptation freeze and voices are silent."""
        return self._preprocessor.mute_gate.is_muted

    @muted.setter
    def muted(self, is_muted: bool) -> None:
        self._preprocessor.mute_gate.set_muted(is_muted)

    @property
    def pinned_id(self) -> int:
        """The id last given to `pin`; 0 for none."""
        return self._attention.pinned_id

    @property
    def timeline(self) -> Timeline:
        return self._preprocessor.timeline

    @property
    def echo(self) -> EchoStatus:
        """The state of the echo canceller."""
        return self._preprocessor.get_echo_status()

    def faults(self) -> list[Fault]:
        """Return all input faults so far, the errors first."""
        return [*self._preprocessor.monitor.get_faults(self.equalizer), *self._attention.get_faults()]

    def play(self, block: AudioBlock) -> None:
        """Add the loudspeaker's signal as the echo reference, if possible before the audio that contains its echo.

        While the reference arrives late, by up to 0.5 s, `push` buffers the audio and returns its updates later.
        """
        self._preprocessor.add_playback(block)

    def push(self, block: AudioBlock) -> list[Update]:
        """Process `block`, with samples of shape (n_samples, n_channels), and return the updates that it completes.

        Raise InputError, and change no state, if its channel count or sample rate is invalid.
        """
        rate_before = self._preprocessor.sample_rate or RATE
        preprocessor = self._preprocessor
        previous_end_ns, jump_ns = self.timeline.stamp_ns(preprocessor.n_queued_samples), self.timeline.jump_ns(block)
        is_new_stream, n_earlier_blocks = preprocessor.is_new_stream(block), preprocessor.n_pending_blocks
        preprocessor.add_input(block)
        # Blocks that wait for their playback precede the discontinuity.
        updates = self._process_blocks(n_earlier_blocks, may_wait=False) if is_new_stream or jump_ns > 0 else []
        if jump_ns < -RESTART_NS:  # the stamps have jumped back, so the audio would not reach these commands
            self._execute_commands(self._commands.pop_from(previous_end_ns))
        if is_new_stream:
            self.reset()
        elif min(block.sample_rate, RATE) != min(rate_before, RATE):
            self._rebuild_array_model(self._model.mics)
        if jump_ns > 0:
            self._tracker.skip_time(jump_ns / 1e9)
        return updates + self._process_blocks(preprocessor.n_pending_blocks, may_wait=True)

    def finish(self) -> tuple[list[Update], tuple[Voice, ...]]:
        """End the input. Return the last updates, zero-padded, and the separated audio that the filters still buffer.

        More input may follow. Tracks then keep their ids.
        """
        end_sample = self._preprocessor.end_stream()
        updates = self._process_blocks(self._preprocessor.n_pending_blocks, may_wait=False)
        tail = self._end_voices(end_sample)
        self.final_utterances, self.final_focus_audio = tail.utterances, tail.focus_audio
        self.final_sound_events = self._end_sound_events(end_sample)
        return updates, tail.voices if self.wants_voices else ()

    def orient(self, orientation: Orientation) -> None:
        """Add a pose of the array, if possible before the audio that was captured at its stamp."""
        self._ego_motion.add_pose(orientation)

    def submit(self, command: Command, stamp_ns: int) -> None:
        """Apply `command` from the update whose audio was captured at `stamp_ns`, however late that audio is pushed.

        `stamp_ns` is on the clock of the blocks' stamps. If its update has been returned, the next one is used.
        """
        if not isinstance(command, Command):
            raise InputError(f"command must be a Command such as Mute(True), not {command!r}")
        self._commands.add_command(command, stamp_ns)

    def pin(self, track_id: int) -> None:
        """Lock the focus to a talker or a sound; 0 releases it. An unknown id is ignored and reported by `faults`."""
        self._attention.execute_command(Pin(track_id))

    def reset(self) -> None:
        """Delete all tracks and all adaptive state. Ids are not reused."""
        self._interrupted_utterances += self._end_voices(self._preprocessor.n_samples).utterances
        self._interrupted_sound_events += self._end_sound_events(self._preprocessor.n_samples)
        self.equalizer = GainEqualizer(self.array, self._model.table)
        self._preprocessor.set_equalizer(self.equalizer)
        self._tracker.reset()
        self._attention = AttentionStage(self._model, self._tracker.allocate_id, *self.settings.get_attention_config())
        self._barge_in = BargeInDetector()
        self._slots = SlotAllocator(self.settings.output)
        self._rebuild_array_model(self.equalizer.mics)

    def configure(self, settings: Settings) -> None:
        """Change the settings between two blocks. Only the affected stages restart."""
        old, self.settings = self.settings, settings
        self._tracker.configure(settings.tracker, settings.prior)
        self._attention.configure(*settings.get_attention_config())
        self._slots.options = settings.output
        if settings.prior != old.prior or settings.get_estimator_config() != old.get_estimator_config():
            self._model = self._make_array_model(self._model.mics)
            self._rebuild_estimator()
        if settings.get_separator_config() != old.get_separator_config():
            self._rebuild_separators()

    def _make_array_model(self, mics: list[int]) -> ArrayModel:
        rate = self._preprocessor.sample_rate or RATE
        return ArrayModel(self.array, self.settings.prior, rate, mics, self._model.table)

    def _rebuild_array_model(self, mics: list[int]) -> None:
        """Rebuild the stages that depend on the microphone indices `mics` or on the input's bandwidth."""
        self._model = model = self._make_array_model(mics)
        self._stft = Stft(model.n_mics)
        self._rebuild_estimator()
        self._attention.set_model(model)
        self._rebuild_separators()

    def _rebuild_separators(self) -> None:
        for stage in (self._voices, self._sound_events):
            if stage:
                stage.set_separator(self.settings.make_separator(self._model), self._model.mics)

    def _rebuild_estimator(self) -> None:
        self._estimator = self.settings.make_estimator(self._model)
        self._latest_psi: np.ndarray | None = None  # it is repeated while the estimator is bypassed

    def _end_voices(self, end_sample: int) -> VoiceOutput:
        voices, self._voices = self._voices, None
        return voices.finish(end_sample) if voices else VoiceOutput()

    def _end_sound_events(self, end_sample: int) -> tuple[Utterance, ...]:
        stage, self._sound_events = self._sound_events, None
        return stage.finish(end_sample) if stage else ()

    def _execute_commands(self, commands: list[Command]) -> None:
        for command in commands:
            match command:
                case Mute(is_muted):
                    self.muted = is_muted
                case Pin() | Listen() | People():
                    self._attention.execute_command(command)
                case Configure(values):
                    self.configure(self.settings.with_values(dict(values)))
                case Reset():
                    self.reset()

    def _start_batch(self, max_count: int) -> int:
        """Execute the commands due at the next update. Return how many updates, up to `max_count`, precede another."""
        if self._commands.next_stamp_ns == math.inf:
            return max_count
        self._execute_commands(self._commands.pop_before(self._preprocessor.get_end_ns(0)))
        count = 1
        while count < max_count and self._preprocessor.get_end_ns(count) <= self._commands.next_stamp_ns:
            count += 1
        return count

    def _process_blocks(self, max_count: int, may_wait: bool) -> list[Update]:
        """Return the updates of up to `max_count` pending blocks.

        With `may_wait`, stop at a block whose echo reference has not arrived yet.
        """
        updates: list[Update] = []
        while len(updates) < max_count and not (may_wait and self._preprocessor.should_wait()):
            blocks = self._preprocessor.process(
                self._start_batch(min(max_count - len(updates), MAX_BATCH_BLOCKS)), may_wait
            )
            for key, batch in itertools.groupby(blocks, lambda block: (block.channels, bool(block.n_valid_samples))):
                updates += self._process_batch(list(batch), *key)
        return updates

    def _process_batch(self, batch: list[PreprocessedBlock], channels: ChannelState, is_padded: bool) -> list[Update]:
        """Return one update per block of `batch`. Features are computed in one batch; tracking runs per block."""
        mics, response, can_locate, muted = channels
        if mics != self._model.mics:
            self._rebuild_array_model(mics)
        spectra = response.equalize_spectra(self._stft.push(*[block.samples for block in batch]))
        motion_states = [self._ego_motion.interpolate_state(block.end_ns) for block in batch]
        analysis_blocks = [
            AnalysisBlock(
                block.start_sample, block.samples, spectra[2 * index : 2 * index + 2], motion_state.turn, block.echo
            )
            for index, (block, motion_state) in enumerate(zip(batch, motion_states, strict=True))
        ]
        estimates: Sequence[Estimate | None] = [None] * len(batch)
        if can_locate and not muted and not is_padded:
            estimates = self._estimator.process(analysis_blocks, self.wants_psi)
        steps = zip(batch, analysis_blocks, estimates, motion_states, strict=True)
        updates, inputs = map(list, zip(*[self._process_block(*step) for step in steps], strict=True))
        if self.wants_sound_events:
            updates = self._add_sound_events(updates, inputs, muted)
        else:
            self._sound_events = None
        if self.wants_voices or self.wants_utterances:
            return self._add_voices(updates, inputs, muted)
        self._voices = None
        return updates

    def _process_block(
        self,
        block: PreprocessedBlock,
        analysis_block: AnalysisBlock,
        estimate: Estimate | None,
        motion_state: EgoMotionState,
    ) -> tuple[Update, VoiceStageInput]:
        """Return the block's update without its audio. `estimate` is None if the estimator was bypassed."""
        time, is_robot_speaking = (block.start_sample + UPDATE_SAMPLES) / RATE, block.is_robot_speaking
        detections, self._latest_psi = estimate or (None, self._latest_psi)
        talkers, sounds = self._tracker.process(detections, motion_state, time)
        if not block.channels.can_locate:
            talkers, sounds = [], []
        spectra = analysis_block.spectra if estimate else None
        talkers, sounds, focus, focus_reason, focus_person, speaking_ids, min_snr_db = self._attention.process(
            AttentionInput(
                time, block.end_ns, talkers, sounds, detections or (), spectra, motion_state, is_robot_speaking
            )
        )
        tracks = self._slots.process(talkers)
        if focus and focus in talkers:
            focus = tracks[talkers.index(focus)]
        update = Update(
            time,
            block.end_ns,
            tracks,
            focus,
            self._compute_psi(motion_state) if self.wants_psi else None,
            sounds=tuple(sounds),
            utterances=self._interrupted_utterances,
            barge_in=self._barge_in.process(
                [track for track in talkers if track.id in speaking_ids], is_robot_speaking, time
            ),
            sound_events=self._interrupted_sound_events,
            focus_reason=focus_reason,
            focus_person=focus_person,
            is_muted=block.channels.is_muted,
            is_robot_speaking=is_robot_speaking,
        )
        self._interrupted_utterances = self._interrupted_sound_events = ()
        audio = VoiceAudio(block.start_sample, block.ducked_samples, block.channels.response, motion_state.turn)
        return update, VoiceStageInput(audio, tracks, sounds, focus, motion_state.moved, min_snr_db)

    def _add_sound_events(self, updates: list[Update], inputs: list[VoiceStageInput], muted: bool) -> list[Update]:
        if self._sound_events is None:
            separator = self.settings.make_separator(self._model)
            self._sound_events = SoundEventStage(separator, self._model.mics, self.timeline)
        return [
            replace(update, sound_events=update.sound_events + events) if events else update
            for update, events in zip(updates, self._sound_events.process(inputs, muted), strict=True)
        ]

    def _add_voices(self, updates: list[Update], inputs: list[VoiceStageInput], muted: bool) -> list[Update]:
        if self._voices is None:
            self._voices = VoiceStage(self.settings.make_separator(self._model), self._model.mics, self.timeline)
        self._voices.wants_utterances = self.wants_utterances
        outputs = self._voices.process(inputs, muted)
        if not self.wants_voices:
            outputs = [VoiceOutput(utterances=output.utterances) for output in outputs]
        return [
            replace(update, voices=voices, focus_audio=focus_audio, utterances=update.utterances + utterances)
            for update, (voices, focus_audio, utterances) in zip(updates, outputs, strict=True)
        ]

    def _compute_psi(self, motion_state: EgoMotionState) -> np.ndarray:
        """Return the (n_azimuths,) direction map, with the fixed-frame exclusions zeroed. It sums to 1."""
        psi, prior = self._latest_psi, self.settings.prior
        if psi is None:
            psi = normalize_map(np.zeros(len(self.azimuths)), compute_prior_weights(self._model, self.azimuths))
        if not prior.has_fixed_exclusions:
            return psi
        pose = motion_state.room_in_fixed @ motion_state.in_room
        allowed = psi * ~prior.is_excluded_in_fixed_frame(
            complex(*pose.translation[:2]), self.azimuths + get_yaw(pose), None
        )
        return allowed / allowed.sum() if allowed.any() else psi
