"""Open a recording (an audio file or a bag), and run it through a pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from doa_ros.audio.backlog import split_into_updates
from doa_ros.audio.bag import BagAudio
from doa_ros.audio.bag_reader import is_bag
from doa_ros.audio.commands.muting import silence_muted_audio
from doa_ros.audio.commands.pins import PinTranslator
from doa_ros.audio.events import Event, PlaybackBlock, RecordedEvent, StampedCommand
from doa_ros.audio.file import AudioFile
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.preprocessing.faults import Fault
from doa_ros.core.results import Update
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.commands import Mute
from doa_ros.core.stream.transforms import TransformTree, interleave_poses

NO_PLAYBACK = NO_COMMANDS = "none"
MAX_PLAYBACK_CHANNELS = 2
PLAYBACK_LEAD_NS = 100_000_000  # the echo canceller's interpolation reads ahead of the microphone signal


class AudioInput:
    """An audio file or a bag, with the robot's playback, ego-motion and commands. Each read starts from the beginning.

    `topic` selects one of a bag's audio topics. `playback` is an audio file that starts with the input, a topic of the
    bag, NO_PLAYBACK, or empty for the bag's `playback` topic if it has one. `commands` is the name of the localizer
    whose recorded commands are obeyed, NO_COMMANDS, or empty for the one nearest to the audio topic.
    """

    def __init__(
        self, path: Path, configuration: Configuration, topic: str = "", playback: str = "", commands: str = ""
    ):
        self.path, self._configuration = path, configuration
        is_file = playback != NO_PLAYBACK and is_file_argument(playback)
        is_topic = playback != NO_PLAYBACK and not is_file
        self._source: BagAudio | AudioFile
        if is_bag(path):
            localizer = None if commands == NO_COMMANDS else commands
            self._source = BagAudio(path, configuration, topic, playback if is_topic else None, localizer)
        else:
            self._source = AudioFile(path)
            if playback and is_topic:
                raise InputError(f"{path}: playback={playback} is not a file, and only a bag has topics")
        self.bag = self._source.bag if isinstance(self._source, BagAudio) else None
        self.localizer = self._source.localizer if isinstance(self._source, BagAudio) else None
        self._pins = self.localizer and PinTranslator(self.localizer, configuration.pipeline.tracker.memory_s)
        self.duration_s = self._source.duration_s
        self._playback = _open_playback_file(Path(playback)) if is_file else None
        self._motion_note = self._mute_note = ""

    @property
    def start_ns(self) -> int:
        """The capture time of the first sample in ns; 0 for a file."""
        return self._source.start_ns if isinstance(self._source, BagAudio) else 0

    @property
    def has_playback(self) -> bool:
        return bool(self._playback or (isinstance(self._source, BagAudio) and self._source.playback_topic))

    @property
    def has_tf(self) -> bool:
        return isinstance(self._source, BagAudio) and self._source.has_tf

    @property
    def was_muted(self) -> bool:
        """Whether what has been read so far includes a mute."""
        return bool(self._mute_note)

    @property
    def notes(self) -> list[str]:
        """Warnings about the files, TF and commands from what has been read so far, one line each."""
        playback_notes = [f"{self._playback.path}: {note}" for note in self._playback.notes] if self._playback else []
        notes = (self._motion_note, self._mute_note, *(self.localizer.notes.values() if self.localizer else ()))
        return [*self._source.notes, *playback_notes, *filter(None, notes)]

    def read_blocks(self) -> Iterator[AudioBlock]:
        """Yield the microphone audio, with zeros wherever a Pipeline would be muted."""
        events = silence_muted_audio(self._read_source("", playback=False, tf=False), includes_release=True)
        return (event for event in events if isinstance(event, AudioBlock))

    def read_playback_blocks(self) -> Iterator[AudioBlock]:
        """Yield the playback audio, stamped on the microphones' clock."""
        if self._playback:
            n_samples, rate = 0, self._playback.sample_rate
            for block in self._playback.read_blocks():
                yield replace(block, stamp_ns=self.start_ns + n_samples * 1_000_000_000 // rate)
                n_samples += len(block.samples)
        elif isinstance(self._source, BagAudio):
            yield from self._source.read_playback_blocks()

    def read_raw_events(self) -> Iterator[RecordedEvent]:
        """Yield the events that the player publishes: audio, playback, commands, pan orientations and raw transforms.

        Muted audio is zeros, since a subscriber may not obey the commands.
        """
        events = self._merge_sources(self._configuration.pan_joint, tf=True, split_blocks=True)
        return silence_muted_audio(events, includes_release=False)

    def read_events(self) -> Iterator[Event]:
        """Yield the inputs of a Pipeline. As in the node, `fixed_frame` overrides `pan_joint` if there is TF."""
        frame, joint = self._configuration.fixed_frame, self._configuration.pan_joint
        if frame and self.has_tf:
            return self._read_with_tf_poses(TransformTree(frame, self._configuration.array.frame_id))
        if frame and not (joint and self.bag):
            self._motion_note = "it holds no TF for fixed_frame, so the array counts as still"
        return self._merge_sources(self.find_pan_joint(), tf=False)  # type: ignore[return-value]  # only TF is not an Event

    def find_pan_joint(self) -> str:
        """Return `pan_joint`, or else the joint of a head that carries the array, if the bag has its states."""
        joint = self._configuration.pan_joint
        if not joint and isinstance(self._source, BagAudio) and (head_joint := self._configuration.get_pan_joint()):
            if self.has_joint(head_joint):
                return head_joint
            self._motion_note = f"it holds no states of head.pan_joint '{head_joint}', so the array counts as still"
        return joint

    def has_joint(self, joint: str) -> bool:
        """Return whether the input is a bag with states of `joint`."""
        try:
            return bool(joint and isinstance(self._source, BagAudio) and self._source.find_joint_topic(joint))
        except InputError:
            return False

    def _read_source(self, joint: str, playback: bool, tf: bool) -> Iterator[RecordedEvent]:
        source = self._source
        for event in (
            source.read_raw_events(joint, playback, tf) if isinstance(source, BagAudio) else source.read_blocks()
        ):
            if isinstance(event, StampedCommand) and event.command == Mute(True) and not self._mute_note:
                first_s = max(event.stamp_ns - self.start_ns, 0) / 1e9
                self._mute_note = f"the localizer was muted, first at {first_s:.1f} s: muted audio is left out"
            yield event

    def _merge_sources(self, joint: str, tf: bool, split_blocks: bool = False) -> Iterator[RecordedEvent]:
        events = self._read_source(joint, True, tf)
        events = self._pins.translate_pins(events) if self._pins else events
        if not self._playback:
            return events
        playback = self.read_playback_blocks()
        return (
            _interleave_playback(_split_blocks(events), _split_blocks(playback))
            if split_blocks
            else _interleave_playback(events, playback)
        )

    def _read_with_tf_poses(self, tree: TransformTree) -> Iterator[Event]:
        """Yield the events with transforms resolved to array poses, and record for how long TF lookups failed."""
        first_problem, unknown_pose_ns = "", 0
        for event in interleave_poses(self._merge_sources("", tf=True), tree):
            if isinstance(event, AudioBlock) and (problem := tree.problem):
                first_problem, unknown_pose_ns = first_problem or problem, unknown_pose_ns + event.duration_ns
                self._motion_note = f"the array's pose is not known for {unknown_pose_ns / 1e9:.1f} s: {first_problem}"
            yield event


def open_input(
    path: Path, configuration: Configuration, topic: str = "", playback: str = "", commands: str = ""
) -> AudioInput:
    """Open an audio file or a bag. See `AudioInput` for the parameters."""
    return AudioInput(path, configuration, topic, playback, commands)


def is_file_argument(name: str) -> bool:
    """Return whether a FILE|TOPIC option's value is a file: it exists, or contains a dot, which no topic does."""
    return "." in name or Path(name).is_file()


def process_events(pipeline: Pipeline, events: Iterable[Event]) -> Iterator[Update]:
    """Run `events` through `pipeline`, and yield the result of every 32 ms block.

    The last result includes the separated audio and the utterances that were still buffered.
    """
    pending: list[Update] = []
    for event in events:
        if isinstance(event, AudioBlock):
            pending += pipeline.push(event)
            yield from pending[:-1]
            del pending[:-1]
        elif isinstance(event, PlaybackBlock):
            pipeline.play(event.block)
        elif isinstance(event, StampedCommand):
            pipeline.submit(*event)
        else:
            pipeline.orient(event)
    updates, voices = pipeline.finish()
    pending += updates
    if not pending:
        raise InputError("there is no audio in the input")
    *earlier, last = pending
    yield from earlier
    yield replace(
        last,
        voices=last.voices + voices,
        utterances=last.utterances + pipeline.final_utterances,
        sound_events=last.sound_events + pipeline.final_sound_events,
    )


def get_input_faults(source: AudioInput, pipeline: Pipeline) -> list[Fault]:
    """Return the faults of a finished run: those of the pipeline, the echo canceller and the input files."""
    return [*get_pipeline_faults(pipeline), *(Fault("file", note) for note in source.notes)]


def get_pipeline_faults(pipeline: Pipeline) -> list[Fault]:
    """Return the faults of the pipeline and of its echo canceller."""
    echo = [Fault("playback", problem, is_standing=True) for problem in pipeline.echo.problems]
    return [*drop_silence_fault(pipeline.faults(), pipeline.muted), *echo]


def drop_silence_fault(faults: Iterable[Fault], is_muted: bool) -> list[Fault]:
    """Return `faults`, without digital silence if `is_muted`: muted audio is stored and read as zeros."""
    return [fault for fault in faults if not (is_muted and fault.kind == "silent")]


def _open_playback_file(path: Path) -> AudioFile:
    file = AudioFile(path)
    if file.n_channels > MAX_PLAYBACK_CHANNELS:
        raise InputError(f"{path}: it has {file.n_channels} channels: give the playback as mono or stereo")
    return file


def _interleave_playback(events: Iterable[RecordedEvent], playback: Iterator[AudioBlock]) -> Iterator[RecordedEvent]:
    """Yield `events`, inserting each stamped `playback` block `PLAYBACK_LEAD_NS` ahead of the microphone audio."""
    next_playback, end_ns = next(playback, None), 0
    for event in events:
        if isinstance(event, AudioBlock):
            end_ns = (end_ns if event.stamp_ns is None else event.stamp_ns) + event.duration_ns
            while next_playback and (next_playback.stamp_ns or 0) < end_ns + PLAYBACK_LEAD_NS:
                yield PlaybackBlock(next_playback)
                next_playback = next(playback, None)
        yield event


def _split_blocks(events: Iterable[Any]) -> Iterator[Any]:
    """Yield `events` with each AudioBlock split into blocks of at most 32 ms, as from a live source."""
    return (
        part for event in events for part in (split_into_updates(event) if isinstance(event, AudioBlock) else [event])
    )
