"""The tracker: detections in, the lists of talkers and of other sounds out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from doa_ros.core.array.grid import fold_to_front
from doa_ros.core.array.prior import DirectionPrior
from doa_ros.core.detection import Detection
from doa_ros.core.results import Track
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.poses import EgoMotionState
from doa_ros.core.tracking.association import AssociationParameters, associate_detections
from doa_ros.core.tracking.lifecycle import Lifecycle, LifecycleParameters, TrackerSettings
from doa_ros.core.tracking.source import Source, SourceParameters, State


@dataclass(frozen=True)
class TrackerParameters:
    """One set serves all arrays and rooms."""

    source: SourceParameters = field(default_factory=SourceParameters)
    association: AssociationParameters = field(default_factory=AssociationParameters)
    lifecycle: LifecycleParameters = field(default_factory=LifecycleParameters)
    detection_delay_s: float = 0.07  # from the onset of a sound to its first detection


class TrackLists(NamedTuple):
    """Each is sorted with the strongest first."""

    talkers: list[Track]
    sounds: list[Track]


class Tracker:
    """Sources are kept in the array's frame and moved against each of its motions, so they stay put in the room."""

    def __init__(
        self,
        settings: TrackerSettings,
        prior: DirectionPrior,
        facing: float | None,
        parameters: TrackerParameters | None = None,
    ):
        """`facing` is as in ArrayModel."""
        self._parameters = parameters or TrackerParameters()
        self._prior, self._facing = prior, facing
        self._lifecycle = Lifecycle(settings, self._parameters.lifecycle)
        self._sources: list[Source] = []  # oldest first
        self._last_id = 0

    def configure(self, settings: TrackerSettings, prior: DirectionPrior) -> None:
        self._lifecycle.settings, self._prior = settings, prior

    def reset(self) -> None:
        """Forget all sources. Their ids are not used again."""
        self._sources = []

    def allocate_id(self) -> int:
        """Return the next id of the sequence that all tracks share."""
        self._last_id += 1
        return self._last_id

    def skip_time(self, duration_s: float) -> None:
        """Account for a gap in the audio."""
        for source in self._sources:
            source.advance_time(duration_s)

    def process(self, detections: Sequence[Detection] | None, motion_state: EgoMotionState, time: float) -> TrackLists:
        """Advance by the block that ends at `time` seconds.

        `detections` is None for a block that could not be heard. Talkers then fall silent, but stay listed.
        """
        for source in self._sources:
            if detections is not None:
                source.predict()
            elif (
                source.state is not State.TALKER
                or source.speechless_s < self._parameters.lifecycle.min_hold_s - UPDATE_S
            ):
                source.advance_time(UPDATE_S)
            # What has only ever been in an excluded sector of the array is the robot's own, and moves with it.
            if motion_state.moved and (
                source.id or not self._prior.is_azimuth_excluded(fold_to_front(source.azimuth, self._facing))
            ):
                source.compensate_ego_motion(motion_state)
        if detections:
            self._update_sources(detections, motion_state)
        self._sources = self._lifecycle.process(self._sources)
        lists = TrackLists([], [])
        for source in sorted(self._sources, key=attrgetter("strength"), reverse=True):
            if source.state in (State.TALKER, State.SOUND) and (track := self._make_track(source, motion_state, time)):
                (lists.talkers if source.state is State.TALKER else lists.sounds).append(track)
        return lists

    def _update_sources(self, detections: Sequence[Detection], motion_state: EgoMotionState) -> None:
        resolved, unresolved, unassigned = associate_detections(self._sources, detections, self._parameters.association)
        for source, detection in resolved:
            source.update_direction(detection, motion_state)
        initiated = [(Source(detection, self._parameters.source), detection) for detection in unassigned]
        self._sources += [source for source, _ in initiated]
        for source, detection in resolved + unresolved + initiated:
            source.update_presence(detection)

    def _make_track(self, source: Source, motion_state: EgoMotionState, time: float) -> Track | None:
        """Return None for a source that the prior excludes."""
        prior, azimuth = self._prior, fold_to_front(source.azimuth, self._facing)
        position = source.triangulator.get_position(motion_state.room_in_fixed)
        if prior.is_azimuth_excluded(azimuth):
            return None
        if prior.has_fixed_exclusions:
            origin, bearing = source.get_bearing(source.azimuth, motion_state.room_in_fixed @ motion_state.in_room)
            if prior.is_excluded_in_fixed_frame(origin, bearing, position):
                return None
        if not source.id:
            source.id = self.allocate_id()
        if source.onset_time is None:
            source.onset_time = max(time - source.listed_s - self._parameters.detection_delay_s, 0.0)
        return Track(
            source.id,
            azimuth,
            source.elevation,
            source.filter.velocity,
            math.sqrt(source.filter.variance + source.bias**2),
            source.talker_probability,
            source.onset_time,
            source.speechless_s if source.state is State.TALKER else source.undetected_s,
            position=position,
        )
