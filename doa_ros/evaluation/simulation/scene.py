"""The description of a scene: the room, the array and the sources.

Positions are in the fixed frame, which is the array's frame at zero yaw and translation. Its axes are the room's.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from doa_ros.core.array.geometry import MicArray, compute_unit_vectors
from doa_ros.core.errors import InputError
from doa_ros.core.fields import Group, setting
from doa_ros.core.stream.block import RATE

NOMINAL_RMS = 10 ** (-30 / 20)  # at the microphones, of speech or noise whose level_db is 0

# A constant, piecewise-linear knots {seconds: value} held at both ends, or a function of an array of seconds.
Curve = float | Mapping[float, float] | Callable[[np.ndarray], np.ndarray]
# Mono samples at the scene's rate, or an audio file at any rate.
Sound = np.ndarray | Path | str


def evaluate_curve(curve: Curve, times: np.ndarray) -> np.ndarray:
    """Return the value of `curve` at `times` in seconds, shape (n_times,)."""
    if callable(curve):
        return curve(times)
    if isinstance(curve, Mapping):
        knots = sorted(curve)
        return np.interp(times, knots, [curve[knot] for knot in knots])
    return np.full(len(times), float(curve))


@dataclass(frozen=True)
class Room(Group):
    """A shoebox room."""

    PREFIX = "room."

    size_m: tuple[float, ...] = setting((6.0, 5.0, 3.0), "Along x, y and z", "m", 2, 100)
    rt60_s: float = setting(0.3, "Reverberation time; 0 for no reflections at all", "s", 0, 3)
    array_m: tuple[float, ...] = setting((), "The array's position, from a corner; by default near the middle", "m", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.size_m) != 3 or len(self.array_m) not in (0, 3):
            raise InputError("room.size_m and room.array_m each need three values: x, y and z")
        if not self.contains_points(self.origin):
            raise InputError("room.array_m is outside the room: each value must lie between 0 and that of room.size_m")

    @property
    def origin(self) -> np.ndarray:
        """The array's position in the room in m, (3,).

        The default is off-centre, so that reflections do not coincide.
        """
        return np.array(self.array_m or (0.47 * self.size_m[0], 0.48 * self.size_m[1], 1.1))

    def contains_points(self, points: np.ndarray) -> bool:
        """Return whether all `points`, (..., 3) in m from the room's corner, are inside the room."""
        return bool(((points > 0) & (points < self.size_m)).all())


@dataclass(frozen=True, kw_only=True)
class Source:
    """A point source. Azimuth curves are not wrapped: 170 to 190 passes behind the array."""

    azimuth_deg: Curve
    elevation_deg: Curve = 0.0
    distance_m: Curve = 1.5
    level_db: float = 0.0  # at the microphones, from the initial position, including reverberation
    start_s: float = 0.0
    end_s: float | None = None  # the sound is cut or repeated to last until then
    on_robot: bool = False  # it moves with the array, and its coordinates are in the array's frame

    def get_offsets(self, times: np.ndarray) -> np.ndarray:
        """Return the position in m, (n_times, 3), in the fixed frame, or in the array's frame if `on_robot`."""
        angles = [np.radians(evaluate_curve(curve, times)) for curve in (self.azimuth_deg, self.elevation_deg)]
        return compute_unit_vectors(*angles) * evaluate_curve(self.distance_m, times)[:, None]


@dataclass(frozen=True, kw_only=True)
class Talker(Source):
    """A speech source."""

    speech: Sound | Mapping[float, Sound]  # one utterance, or several by their seconds after start_s
    name: str = ""  # by default its number, from 1


@dataclass(frozen=True, kw_only=True)
class Noise(Source):
    """A non-speech source. Without `end_s`, it lasts until the scene ends."""

    sound: Sound = "fan"  # or "motor", or any other sound
    name: str = ""  # by default "noise" and its number, from 1


@dataclass(frozen=True, kw_only=True)
class Loudspeaker(Talker):
    """The robot's loudspeaker. `speech` is the playback signal, which it emits `delay_s` later."""

    azimuth_deg: Curve = 0.0
    elevation_deg: Curve = -35.0
    distance_m: Curve = 0.12
    level_db: float = 10.0
    on_robot: bool = True
    drive: float = 0.7  # it plays tanh(drive·x)/drive, where x peaks at 1; 0 does not distort
    delay_s: float = 0.0
    drift_ppm: float = 0.0  # how much slower its clock runs than the microphones'
    looped_back: bool = True  # the playback is in the stream, if the array has playback_channels


@dataclass(frozen=True)
class Scene:
    array: MicArray
    talkers: Sequence[Talker] = ()
    noises: Sequence[Noise] = ()
    room: Room = field(default_factory=Room)
    diffuse_snr_db: float | None = None  # of diffuse pink noise, relative to a talker whose level_db is 0
    sensor_snr_db: float | None = 40.0  # of each microphone's white self-noise, likewise
    yaw_deg: Curve = 0.0  # turns the array counter-clockwise
    duration_s: float | None = None  # by default, until half a second after the last talker ends
    sample_rate: int = RATE
    seed: int = 0
    loudspeaker: Loudspeaker | None = None
    x_m: Curve = 0.0  # moves the array, in the fixed frame
    y_m: Curve = 0.0
    gains_db: Sequence[float] = ()  # of each microphone
    gain_error_db: float = 0.0  # adds a random gain error to each microphone, uniform within ± this
    position_error_m: float = 0.0  # the standard deviation of each microphone's position error, per axis

    def get_poses(self, times: np.ndarray) -> np.ndarray:
        """Return the array's x and y in m and its yaw in radians, shape (n_times, 3)."""
        x, y, yaw_deg = (evaluate_curve(curve, times) for curve in (self.x_m, self.y_m, self.yaw_deg))
        return np.column_stack([x, y, np.radians(yaw_deg)])


def transform_to_fixed_frame(points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Transform `points` (..., 3) from the array's frame to the fixed frame. `poses` (..., 3) holds x, y and yaw."""
    flat = (points[..., 0] + 1j * points[..., 1]) * np.exp(1j * poses[..., 2]) + poses[..., 0] + 1j * poses[..., 1]
    return np.stack(np.broadcast_arrays(flat.real, flat.imag, points[..., 2]), -1)
