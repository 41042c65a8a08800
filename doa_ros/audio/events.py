"""The types of event that a recording yields."""

from typing import NamedTuple

from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.commands import Command
from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.transforms import Transform


class PlaybackBlock(NamedTuple):
    """The loudspeaker signal, which is the echo canceller's reference. A plain AudioBlock is microphone audio."""

    block: AudioBlock


class StampedCommand(NamedTuple):
    """The arguments of `Pipeline.submit`."""

    command: Command
    stamp_ns: int  # the capture time from which it applies


Event = AudioBlock | PlaybackBlock | Orientation | StampedCommand  # the inputs of a Pipeline
RecordedEvent = Event | Transform
