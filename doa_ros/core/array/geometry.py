"""The microphone positions, the mounting and the channel map, with geometric helpers."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.fields import Group, setting

Angle = TypeVar("Angle", float, np.ndarray)

MIN_MICS, MAX_MICS = 2, 32
MAX_CHANNELS = 128
MIN_SPACING_M, MAX_APERTURE_M = 0.002, 3.0


@dataclass(frozen=True)
class MicArray(Group):
    """The `array.*` settings. With no `x`, the geometry is not yet known."""

    PREFIX = "array."

    file: str = setting("", "A preset's name, a parameter file or an ODAS .cfg that gives the values below")
    x: tuple[float, ...] = setting((), "Each microphone's position forward", "m")
    y: tuple[float, ...] = setting((), "Each microphone's position to the left", "m")
    z: tuple[float, ...] = setting((), "Each microphone's height; empty for a flat array", "m")
    channels: tuple[int, ...] = setting(
        (),
        "Each microphone's channel, from 0; empty when the stream holds just these, in order",
        "",
        0,
        MAX_CHANNELS - 1,
    )
    stream_channels: int = setting(0, "Channels in the whole stream; 0 if not known", "", 0, MAX_CHANNELS)
    frame_id: str = setting("mic_array", "The frame of the positions and of every result")
    yaw_deg: float = setting(0.0, "Turns the microphones counter-clockwise within that frame", "deg", -360, 360)
    upside_down: bool = setting(False, "The array is turned over about its x axis, before roll, pitch and yaw")
    front_deg: float = setting(
        0.0,
        "For a line of microphones, an azimuth on the side to report; for an upright array, 0 means its face's side",
        "deg",
        -360,
        360,
    )
    steering_file: str = setting("", "A measured steering table, for microphones that a head or body shadows")
    pitch_deg: float = setting(
        0.0, "Tilts +x downward, as in URDF's rpy; 90 turns a flat array's face forward", "deg", -360, 360
    )
    roll_deg: float = setting(0.0, "Tilts +y upward, as in URDF's rpy, before pitch and yaw", "deg", -360, 360)
    playback_channels: tuple[int, ...] = setting(
        (), "The stream's channels that carry what the robot's loudspeaker plays", "", 0, MAX_CHANNELS - 1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.x or self.y or self.z:
            self._check_lengths()
            self._check_spacing()
            find_broadside_azimuth(self.positions, self.reported_side_deg)

    @property
    def n_mics(self) -> int:
        return len(self.x)

    @property
    def mic_channels(self) -> tuple[int, ...]:
        """Each microphone's channel in the stream."""
        return self.channels or tuple(range(self.n_mics))

    @property
    def mounting(self) -> np.ndarray:
        """The (3, 3) rotation from the axes in which `x`, `y` and `z` are given into `frame_id`."""
        rpy = (
            _get_rotation_matrix(2, self.yaw_deg)
            @ _get_rotation_matrix(1, self.pitch_deg)
            @ _get_rotation_matrix(0, self.roll_deg)
        )
        flip = -1.0 if self.upside_down else 1.0
        return rpy * [1.0, flip, flip]

    @property
    def face(self) -> np.ndarray:
        """The array's own +z axis in `frame_id`, shape (3,). It is the normal of a planar array."""
        return self.mounting[:, 2]

    @property
    def is_upright(self) -> bool:
        """Whether pitch and roll have turned `face` to within 45° of the horizontal."""
        return abs(self.face[2]) < math.sqrt(0.5)

    @property
    def reported_side_deg(self) -> float:
        """An azimuth that resolves a front-back ambiguity: `front_deg`, or that of an upright array's `face`."""
        if self.front_deg or not self.is_upright:
            return self.front_deg
        return math.degrees(math.atan2(self.face[1], self.face[0]))

    @property
    def positions(self) -> np.ndarray:
        """The mounted microphone positions in `frame_id`, in metres, shape (n_mics, 3)."""
        if not self.x:
            raise InputError(
                "no array geometry: name a preset or a file (--array, array:=), or set array.x and array.y"
            )
        return np.column_stack([self.x, self.y, self.z or np.zeros(self.n_mics)]) @ self.mounting.T

    def select_mic_channels(self, samples: np.ndarray) -> np.ndarray:
        """Select the microphone channels: (n_samples, n_channels) -> (n_samples, n_mics).

        Raise InputError if the channel count does not match the array's description.
        """
        if samples.ndim != 2:
            raise InputError(f"audio must have the shape (n_samples, n_channels), not {samples.shape}")
        n_channels = samples.shape[1]
        expected = self.stream_channels or (None if self.channels else self.n_mics)
        if expected is not None and n_channels != expected:
            raise InputError(
                f"the audio has {n_channels} channel(s) but the array is described with {expected}: "
                "check the array file, or set array.channels and array.stream_channels"
            )
        if max(self.channels, default=0) >= n_channels:
            raise InputError(
                f"the audio has {n_channels} channel(s) but array.channels asks for channel {max(self.channels)}: "
                "channels count from 0"
            )
        return samples[:, self.channels] if self.channels else samples

    def select_playback_channels(self, samples: np.ndarray) -> np.ndarray:
        """Select the loopback channels: (n_samples, n_channels) -> (n_samples, len(playback_channels)).

        Raise InputError if one of them is a microphone or is not in the stream.
        """
        for channel in self.playback_channels:
            if channel in self.mic_channels:
                raise InputError(
                    f"array.playback_channels names channel {channel}, which is a microphone: "
                    "name the loop-back channel, or none"
                )
            if channel >= samples.shape[1]:
                raise InputError(
                    f"the audio has {samples.shape[1]} channel(s) but array.playback_channels asks for channel "
                    f"{channel}: channels count from 0"
                )
        return samples[:, self.playback_channels]

    def _check_lengths(self) -> None:
        for name, values in (("y", self.y), ("z", self.z or self.x), ("channels", self.channels or self.x)):
            if len(values) != self.n_mics:
                raise InputError(
                    f"array.x has {self.n_mics} values but array.{name} has {len(values)}: give one per microphone"
                )
        if not MIN_MICS <= self.n_mics <= MAX_MICS:
            raise InputError(f"the array has {self.n_mics} microphone(s): it needs {MIN_MICS} to {MAX_MICS}")
        if len(set(self.channels)) < len(self.channels):
            raise InputError("array.channels names a channel twice: give each microphone its own")
        if self.stream_channels and not self.channels and self.stream_channels != self.n_mics:
            raise InputError(f"set array.channels: which {self.n_mics} of the {self.stream_channels} are microphones?")

    def _check_spacing(self) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            distances = compute_pair_distances(self.positions)
        if not distances.max() <= MAX_APERTURE_M:
            raise InputError(
                f"the array is {distances.max():g} m across, past the limit of {MAX_APERTURE_M:g} m: "
                "positions are in metres, so divide millimetres by 1000 and centimetres by 100"
            )
        first, second = np.nonzero(np.triu(distances < MIN_SPACING_M, 1))
        if len(first):
            raise InputError(
                f"microphones {first[0]} and {second[0]} coincide (under {MIN_SPACING_M * 1000:g} mm apart): "
                "check array.x, array.y and array.z"
            )


def _get_rotation_matrix(axis: int, degrees: float) -> np.ndarray:
    """Return the (3, 3) rotation about `axis` (0 to 2). Importing scipy's Rotation would slow every start-up."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.roll([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], axis, (0, 1))


def compute_pair_distances(positions: np.ndarray) -> np.ndarray:
    """Return the distances in metres between `positions`, shape (n_mics, n_mics)."""
    return np.linalg.norm(positions[:, None] - positions, axis=-1)


def find_spanned_axes(positions: np.ndarray) -> np.ndarray:
    """Return the principal axes along which `positions` have a usable aperture, widest first: (n_axes, n_dims)."""
    _, spread, axes = np.linalg.svd(positions - positions.mean(0), full_matrices=False)
    return axes[spread > max(0.05 * spread[0], MIN_SPACING_M / 2)]


def is_tilted_plane(positions: np.ndarray) -> bool:
    """Return whether `positions`, shape (n_mics, 3), lie in one plane that is not horizontal."""
    axes = find_spanned_axes(positions)
    return len(axes) == 2 and float(np.abs(axes[:, 2]).max()) >= 0.1


def find_broadside_azimuth(positions: np.ndarray, front_deg: float) -> float | None:
    """Return the broadside azimuth in radians, on the side of `front_deg`, of microphones in a line seen from above.

    Return None if they form no line, and so have no front-back ambiguity. `positions` has shape (n_mics, 3).
    """
    axes = find_spanned_axes(positions[:, :2])
    if len(axes) == 0:
        raise InputError("the microphones stand one above the other, so they cannot measure azimuth: check x and y")
    if len(axes) == 2:
        return None
    normal = math.atan2(axes[0, 0], -axes[0, 1])
    side = math.cos(normal - math.radians(front_deg))
    if abs(side) < math.sin(math.radians(5)):
        raise InputError(
            f"a line of microphones cannot tell its sides apart, and array.front_deg ({front_deg:g}) lies along it: "
            f"set it to the side where people are, {math.degrees(wrap_angle(normal)):.0f} or "
            f"{math.degrees(wrap_angle(normal + math.pi)):.0f}"
        )
    return wrap_angle(normal if side > 0 else normal + math.pi)


def wrap_angle(angle: Angle) -> Angle:
    """Wrap `angle`, a scalar or an array in radians, into [-π, π)."""
    return (angle + math.pi) % math.tau - math.pi


def compute_unit_vectors(azimuth: np.ndarray | float, elevation: np.ndarray | float = 0.0) -> np.ndarray:
    """Return the unit vectors, shape (..., 3), for angles in radians. A NaN elevation counts as 0."""
    azimuth, elevation = np.broadcast_arrays(azimuth, np.nan_to_num(elevation))
    return np.stack([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)], -1)
