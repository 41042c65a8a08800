"""Measured responses of microphones that a head or a body shadows, as corrections to the free-field model."""

import zipfile
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from doa_ros.core.array.geometry import MIN_SPACING_M, MicArray, wrap_angle
from doa_ros.core.errors import InputError
from doa_ros.core.stream.stft import FRAME_SIZE, get_bin_frequencies

VERSION = 1
FREQS = get_bin_frequencies(FRAME_SIZE)
MAX_TILT_CHANGE_DEG = 20  # talkers' elevations differ from the measured ones by about this much anyway
MAX_FILE_BYTES = 100_000_000  # 32 microphones at every degree take 24 MB


@dataclass(frozen=True)
class SteeringTable:
    """Measured corrections to the free-field steering vectors, by azimuth, frequency and microphone.

    The azimuths are in the array's own axes, so the table is valid for any yaw or `upside_down`. The delay is stored
    apart from the remaining response, because wrapped phases cannot be interpolated between directions. The field names
    are the keys of the file format.
    """

    positions: np.ndarray  # (n_mics, 3) metres, of the calibrated array
    azimuths: np.ndarray  # (n_directions,) radians, ascending from -π
    lead_s: np.ndarray  # (n_directions, n_mics) the arrival time in free field minus the measured one
    colour: np.ndarray  # (257, n_directions, n_mics) complex64, the frequency response at FREQS without the delay
    tilt: np.ndarray = field(default_factory=lambda: np.eye(3))  # the array's residual tilt during the measurement

    def save(self, path: Path) -> None:
        """Write the table to `path` as an .npz file."""
        with path.open("wb") as file:
            np.savez(file, version=VERSION, **vars(self))

    @classmethod
    def load(cls, array: MicArray) -> "SteeringTable":
        """Read `array.steering_file`. Raise InputError if it is invalid or was measured for another geometry."""
        path = Path(array.steering_file)
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
                    raise ValueError(f"it holds over {MAX_FILE_BYTES // 10**6} MB")
            with np.load(path) as stored:
                if stored["version"] != VERSION:
                    raise ValueError(f"its format is {stored['version']}, and this release reads {VERSION}")
                table = cls(**{item.name: stored[item.name] for item in fields(cls) if item.name in stored})
            table._validate_arrays()
        except (OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"{path}: not a steering table ({cause}): make one with `doa calibrate`") from None
        array_positions = get_unmounted_positions(array)
        if (
            table.positions.shape != array_positions.shape
            or np.abs(table.positions - array_positions).max() > MIN_SPACING_M
        ):
            raise InputError(f"{path}: it was made for other microphone positions: run `doa calibrate` again")
        if np.trace(table.tilt.T @ get_residual_tilt(array)) < 1 + 2 * np.cos(np.radians(MAX_TILT_CHANGE_DEG + 0.01)):
            raise InputError(
                f"{path}: it was measured at another array.pitch_deg or array.roll_deg: run `doa calibrate` again"
            )
        return table

    def get_correction(self, freqs: np.ndarray, azimuths: np.ndarray) -> np.ndarray:
        """Return complex64 factors on the free-field steering vectors, shape (n_bins, n_directions, n_mics).

        `freqs` are in Hz, and `azimuths` in radians in the array's own axes, between which the table is interpolated.
        """
        count = len(self.azimuths)
        fractional_index = np.interp(
            (azimuths - self.azimuths[0]) % (2 * np.pi),
            np.append(self.azimuths - self.azimuths[0], 2 * np.pi),
            np.arange(count + 1),
        )
        before, fraction = fractional_index.astype(int) % count, (fractional_index % 1)[:, None]
        after = (before + 1) % count
        bins = np.rint(freqs / FREQS[1]).astype(int)[:, None]
        response = (1 - fraction) * self.colour[bins, before] + fraction * self.colour[bins, after]
        lead_s = (1 - fraction) * self.lead_s[before] + fraction * self.lead_s[after]
        return (response * np.exp(2j * np.pi * freqs[:, None, None] * lead_s)).astype(np.complex64)

    def _validate_arrays(self) -> None:
        shape = len(self.azimuths), len(self.positions)
        if not shape[0] or self.lead_s.shape != shape or self.colour.shape != (len(FREQS), *shape):
            raise ValueError("its arrays do not fit each other")
        if self.tilt.shape != (3, 3):
            raise ValueError("its tilt is no rotation")
        if not all(np.isfinite(values).all() for values in vars(self).values()) or (np.diff(self.azimuths) <= 0).any():
            raise ValueError("its values are damaged")


def get_unmounted_positions(array: MicArray) -> np.ndarray:
    """Return the microphone positions in the array's own axes, in metres, shape (n_mics, 3)."""
    return array.positions @ array.mounting


def to_unmounted_azimuths(array: MicArray, azimuths: np.ndarray) -> np.ndarray:
    """Convert `azimuths` (radians) from `array.frame_id` to the array's own axes, undoing yaw and `upside_down`."""
    return wrap_angle((azimuths - np.radians(array.yaw_deg)) * (-1 if array.upside_down else 1))


def get_residual_tilt(array: MicArray) -> np.ndarray:
    """Return the (3, 3) rotation that remains of the mounting after removing yaw and `upside_down`."""
    return MicArray(yaw_deg=array.yaw_deg, upside_down=array.upside_down).mounting.T @ array.mounting
