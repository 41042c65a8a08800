"""The pipeline stage between the tracker and the voices."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.attention.call_anchor import CallAnchor
from doa_ros.core.attention.levels import LevelMeter
from doa_ros.core.attention.listening import ListenTracker
from doa_ros.core.attention.people import PeopleMatcher
from doa_ros.core.attention.pin import FocusPin
from doa_ros.core.attention.pose_history import PoseHistory
from doa_ros.core.attention.selection import FocusContext, FocusSelector
from doa_ros.core.attention.settings import AttentionSettings
from doa_ros.core.detection import Detection
from doa_ros.core.preprocessing.faults import Fault
from doa_ros.core.results import FocusReason, Person, Track
from doa_ros.core.stream.commands import Listen, People, Pin
from doa_ros.core.stream.poses import EgoMotionState


class AttentionInput(NamedTuple):
    """One 32 ms block, with the results of the earlier stages."""

    time: float  # seconds, at its end
    stamp_ns: int  # likewise
    talkers: list[Track]
    sounds: list[Track]
    detections: Sequence[Detection]
    spectra: np.ndarray | None  # as in AnalysisBlock; None if the block is muted or unusable
    motion_state: EgoMotionState
    is_robot_speaking: bool


class AttentionOutput(NamedTuple):
    talkers: list[Track]  # with the commanded directions, and with their levels and people
    sounds: list[Track]
    focus: Track | None
    focus_reason: FocusReason
    focus_person: Person | None
    speaking_ids: list[int]  # of the talkers who speak now, and stand out from any babble
    min_snr_db: float  # as in BackgroundEstimator


class AttentionStage:
    """`allocate_id` returns an unused track id. The other arguments are those of `configure`."""

    def __init__(
        self,
        model: ArrayModel,
        allocate_id: Callable[[], int],
        settings: AttentionSettings,
        memory_s: float,
        listen_timeout_s: float,
    ):
        self._poses = poses = PoseHistory(model.facing)
        self._listening = ListenTracker(poses, allocate_id)
        self._levels = LevelMeter(model)
        self._people = PeopleMatcher(poses)
        self._pin = FocusPin(poses)
        self._anchor = CallAnchor(poses)
        self._selector = FocusSelector(settings)
        self.configure(settings, memory_s, listen_timeout_s)

    @property
    def pinned_id(self) -> int:
        return self._pin.track_id

    def configure(self, settings: AttentionSettings, memory_s: float, listen_timeout_s: float) -> None:
        """`memory_s` is the time for which a source can be pinned after it was last listed."""
        self._selector.settings, self._memory_s, self._listen_timeout_s = settings, memory_s, listen_timeout_s

    def set_model(self, model: ArrayModel) -> None:
        """Continue with the microphones of `model`."""
        self._levels.set_model(model)

    def execute_command(self, command: Pin | Listen | People) -> None:
        """Apply `command` from the next block."""
        match command:
            case Pin(track_id, None):
                self._pin.track_id = track_id
            case Pin(_, float() | int() as azimuth, age_s):
                self._pin.pin_nearest(azimuth, age_s)
            case Listen():
                self._listening.set_directions(command)
            case People():
                self._people.set_people(command)

    def get_faults(self) -> list[Fault]:
        return self._pin.get_faults() + self._people.get_faults(self._selector.settings)

    def process(self, block: AttentionInput) -> AttentionOutput:
        time, stamp_ns, talkers, sounds, detections, spectra, motion_state, is_robot_speaking = block
        levels, people, selector = self._levels, self._people, self._selector
        self._poses.add_state(stamp_ns, motion_state)
        talkers = self._listening.process(talkers, detections, time, self._listen_timeout_s)
        if spectra is not None:
            levels.add_block(spectra, talkers, sounds, time, is_robot_speaking)
        talkers, sounds = talkers and levels.add_levels(talkers), sounds and levels.add_levels(sounds)
        min_snr_db, is_robot_turn = levels.background.min_snr_db, is_robot_speaking or spectra is None
        talkers, lost_id = self._anchor.process(talkers, time, min_snr_db)
        if sounds and talkers:  # the tracker may list the source of a commanded or held track as a sound
            sounds = [sound for sound in sounds if all(sound.id != talker.id for talker in talkers)]
        talkers = people.process(talkers, detections, stamp_ns, selector.settings.people_timeout_s)
        pinned_sound = self._pin.process(talkers, sounds, time, self._memory_s)
        context = FocusContext(time, min_snr_db, self._pin.effective_id, people.is_complete, is_robot_turn, lost_id)
        focus = selector.process(talkers, context) or pinned_sound
        person = people.get_person(focus.person) if focus else None
        speaking_ids = selector.get_speaking_ids(talkers, time)
        if min_snr_db == -math.inf or selector.focus_id != self._anchor.track_id:
            self._anchor.set_call(None, time)
        if min_snr_db > -math.inf and focus and focus.id in speaking_ids and focus.listen_index < 0:
            self._anchor.set_call(focus, time)
        return AttentionOutput(talkers, sounds, focus, selector.reason, person, speaking_ids, min_snr_db)
