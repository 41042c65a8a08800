"""What the pipeline and the offline functions return. Angles are radians in the array's frame (REP-103)."""

import enum
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MAX_TALKERS = 8


class Direction(NamedTuple):
    azimuth: float
    elevation: float = math.nan  # NaN where it is not measured


class Position(NamedTuple):
    """A talker's horizontal position in the fixed frame of the array's poses."""

    x: float  # m
    y: float  # m
    covariance: tuple[float, float, float]  # xx, xy and yy, in m²

    @property
    def sigma(self) -> float:
        """The standard deviation along the major axis, in m."""
        xx, xy, yy = self.covariance
        return math.sqrt((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy))


class Track(NamedTuple):
    """One talker, or one other sound, at one update."""

    id: int  # from 1; the same talker keeps it through pauses
    azimuth: float  # -π to π
    elevation: float  # NaN where the geometry cannot measure it
    velocity: float  # of the azimuth in rad/s, with ego-motion compensated
    sigma: float  # standard deviation of the azimuth
    activity: float  # probability that the talker is speaking now
    onset_time: float  # start of the sound that created or restored the track, on the clock of Update.time
    silent_s: float  # since the last detection
    slot: int = -1  # the audio output that carries this talker; -1 for none
    position: Position | None = None  # None until the array's translation allows triangulation
    level_db: float = math.nan  # dBFS at the array while the source is active; NaN until it is measured
    snr_db: float = math.nan  # `level_db` minus the level of the room's background, which includes babble
    person: int = -1  # the index of the matched entry in the latest People command; -1 for none
    listen_index: int = -1  # the index of this direction in the latest Listen command; -1 for none


class Person(NamedTuple):
    """One entry of a People command."""

    position: tuple[float, float, float]  # m, in the array's frame at `observed_ns`
    observed_ns: int
    frame_id: str  # of `pose`; empty for the array's frame
    pose: tuple[tuple[float, ...], tuple[float, ...]]  # as received: the position, and the quaternion (x, y, z, w)


class FocusReason(str, enum.Enum):
    """Why the focus last changed."""

    description: str

    def __new__(cls, value: str, description: str = "") -> "FocusReason":
        member = str.__new__(cls, value)
        member._value_, member.description = value, description
        return member

    NONE = "none", "nobody has had the focus"
    FREE = "free", "spoke while the focus was free"
    ANSWER = "answer", "spoke after the talker in focus had paused"
    INTERRUPTION = "interruption", "kept speaking over the talker in focus"
    CALL = "call", "stood out above the background or a monologue"
    PERSON = "person", "spoke where a person is seen, unlike the talker in focus"
    PIN = "pin", "was pinned"
    TIMEOUT = "timeout", "the talker in focus was silent for attention.rest_s"
    BACKGROUND = "background", "the talker in focus became part of the background"
    NO_PERSON = "no_person", "no person is seen at the talker in focus"
    UNPIN = "unpin", "the pinned sound was released"


@dataclass(frozen=True)
class Voice:
    """A segment of one talker's separated audio."""

    track_id: int  # 0 for the silence between turns in the focus stream
    slot: int
    start_sample: int  # of the first sample, counted at 16 kHz from the start of the input
    stamp_ns: int  # capture time of the first sample
    samples: np.ndarray  # (n_samples,) float32 at 16 kHz


@dataclass(frozen=True)
class Utterance:
    """One talker's separated audio, from just before their first sound to just after their last.

    A sound event is the same for a source that is not speech.
    """

    track_id: int
    start_sample: int  # of the first sample, counted at 16 kHz from the start of the input
    stamp_ns: int  # capture time of the first sample
    samples: np.ndarray  # (n_samples,) float32 at 16 kHz
    azimuth: float  # in the array's frame at `stamp_ns`; NaN where it is not known
    elevation: float = math.nan
    level_db: float = math.nan  # as in Track, over the whole utterance
    snr_db: float = math.nan


@dataclass(frozen=True)
class Update:
    """The pipeline's result for one 32 ms block of audio."""

    time: float  # seconds of audio consumed
    stamp_ns: int  # capture time of the end of that audio
    tracks: tuple[Track, ...]  # the talkers, strongest first
    focus: Track | None  # the talker who has the robot's attention, or a pinned sound
    psi: np.ndarray | None  # (n_azimuths,) probability of each of Pipeline.azimuths; None unless Pipeline.wants_psi
    voices: tuple[Voice, ...] = ()  # empty unless Pipeline.wants_voices
    focus_audio: tuple[Voice, ...] = ()  # 512 samples each; empty unless Pipeline.wants_voices
    sounds: tuple[Track, ...] = ()  # sources not classified as speech; one that becomes a talker keeps its id
    utterances: tuple[Utterance, ...] = ()  # those that have just ended; empty unless Pipeline.wants_utterances
    barge_in: int = 0  # the id of a talker who starts a turn in this update while the robot speaks
    sound_events: tuple[Utterance, ...] = ()  # those that have just ended; empty unless Pipeline.wants_sound_events
    focus_reason: FocusReason = FocusReason.NONE  # for the latest change of the focus
    focus_person: Person | None = None  # the entry that `focus.person` indexes
    is_muted: bool = False  # including the decay of the reverberation after a mute
    is_robot_speaking: bool = False


@dataclass(frozen=True)
class Localization:
    """The talkers of a whole recording."""

    directions: tuple[Direction, ...]  # strongest first
    azimuths: np.ndarray  # (n_azimuths,) the grid of psi
    psi: np.ndarray  # (n_azimuths,) the direction map: a probability per azimuth, summing to 1
