"""Pack and unpack the sensor_msgs/PointCloud2 points of `~/tracks`, `~/sounds` and `~/positions`."""

import math
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.results import Track

_TRACK_FLOAT_FIELDS = ("x", "y", "z", "azimuth", "elevation", "sigma", "activity")
_TRACK_DTYPE_0_2 = np.dtype([*((name, "<f4") for name in _TRACK_FLOAT_FIELDS), ("id", "<u4"), ("slot", "<i4")])
TRACK_DTYPE = np.dtype(
    [*_TRACK_DTYPE_0_2.descr, ("level_db", "<f4"), ("snr_db", "<f4"), ("person", "<i4"), ("listen_index", "<i4")]
)
_POSITION_FLOAT_FIELDS = ("x", "y", "z", "distance", "sigma", "cov_xx", "cov_xy", "cov_yy")
POSITION_DTYPE = np.dtype([*((name, "<f4") for name in _POSITION_FLOAT_FIELDS), ("id", "<u4")])
# For a few points, struct is many times faster than numpy.
_TRACK_STRUCT, _POSITION_STRUCT = (
    struct.Struct("<" + "".join(dtype[name].char for name in dtype.names or ()))
    for dtype in (TRACK_DTYPE, POSITION_DTYPE)
)


def read_tracks(message: Any) -> np.recarray:
    """Return one record per track, strongest first, with the fields of `TRACK_DTYPE`. Angles are in radians.

    Example: `for talker in read_tracks(message): print(talker.id, talker.azimuth)`. In a message recorded by
    release 0.2 or earlier, `level_db` and `snr_db` are NaN and the indices are -1.
    """
    if len(message.fields) != len(_TRACK_DTYPE_0_2.descr):
        return _unpack_records(message, TRACK_DTYPE, "tracks")
    records = _unpack_records(message, _TRACK_DTYPE_0_2, "tracks").tolist()
    return np.array([(*record, math.nan, math.nan, -1, -1) for record in records], TRACK_DTYPE).view(np.recarray)


def is_track_cloud(message: Any) -> bool:
    """Return whether `read_tracks` accepts the fields of this PointCloud2."""
    return tuple(field.name for field in message.fields) in (TRACK_DTYPE.names, _TRACK_DTYPE_0_2.names)


def read_positions(message: Any) -> np.recarray:
    """Return one record per talker with a known position: `id`, `x`, `y`, `z`, `distance` and `sigma` in m, and
    `cov_xx`, `cov_xy` and `cov_yy` in m².
    """
    return _unpack_records(message, POSITION_DTYPE, "positions")


def pack_tracks(tracks: Iterable[Track]) -> bytes:
    """Serialize each track as one `TRACK_DTYPE` point."""
    return b"".join(
        _TRACK_STRUCT.pack(
            *get_unit_vector(track),
            track.azimuth,
            track.elevation,
            track.sigma,
            track.activity,
            track.id,
            track.slot,
            track.level_db,
            track.snr_db,
            track.person,
            track.listen_index,
        )
        for track in tracks
    )


def pack_positions(tracks: Iterable[Track], array_xy: Sequence[float]) -> bytes:
    """Serialize each track that has a position as one `POSITION_DTYPE` point.

    `array_xy` is the array's position in the same frame, in m.
    """
    return b"".join(
        _POSITION_STRUCT.pack(
            position.x,
            position.y,
            0.0,
            math.dist(position[:2], array_xy),
            position.sigma,
            *position.covariance,
            track.id,
        )
        for track in tracks
        if (position := track.position)
    )


def get_unit_vector(track: Track) -> tuple[float, float, float]:
    """Return the unit vector towards the track. An unmeasured (NaN) elevation is taken as 0."""
    elevation = 0.0 if math.isnan(track.elevation) else track.elevation
    cos_elevation = math.cos(elevation)
    return cos_elevation * math.cos(track.azimuth), cos_elevation * math.sin(track.azimuth), math.sin(elevation)


def _unpack_records(message: Any, dtype: np.dtype, description: str) -> np.recarray:
    names = tuple(field.name for field in message.fields)
    if names != dtype.names or len(message.data) % dtype.itemsize:
        raise InputError(
            f"this point cloud does not hold {description}: its fields are {', '.join(names) or 'missing'}"
        )
    return np.frombuffer(message.data, dtype).view(np.recarray)
