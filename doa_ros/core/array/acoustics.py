"""Steering vectors and diffuse-field coherence of the working microphones."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import j0

from doa_ros.core.array.geometry import (
    MicArray,
    compute_pair_distances,
    compute_unit_vectors,
    find_broadside_azimuth,
    find_spanned_axes,
    wrap_angle,
)
from doa_ros.core.array.grid import AzimuthGrid, get_mirror_azimuths
from doa_ros.core.array.prior import DirectionPrior
from doa_ros.core.array.steering_table import SteeringTable, to_unmounted_azimuths
from doa_ros.core.stream.block import RATE

SOUND_SPEED = 343.0  # m/s
NOISE_FIELDS = ("spherical", "cylindrical", "white")


class ArrayModel:
    """The array's acoustic model, for estimators and separators."""

    def __init__(
        self,
        array: MicArray,
        prior: DirectionPrior | None = None,
        input_rate: int = RATE,
        mics: Sequence[int] | None = None,
        table: SteeringTable | None = None,
    ):
        """`mics` lists the working microphones, by default all. `table` is `array.steering_file`, if already loaded."""
        self.array = array
        self.prior = prior or DirectionPrior()
        self.table = table or (SteeringTable.load(array) if array.steering_file else None)
        # If `mics` span no axis, use all microphones: silent channels match no direction, so no talker is detected.
        has_enough_mics = mics is not None and len(find_spanned_axes(array.positions[list(mics), :2])) > 0
        self.mics = list(mics if mics is not None and has_enough_mics else range(array.n_mics))
        positions = array.positions[self.mics]
        self.positions: np.ndarray = positions - positions.mean(0)  # (n_mics, 3) metres
        self.n_mics = len(self.mics)
        # From the whole array, so that directions are not mirrored when the working microphones become collinear.
        self.facing = find_broadside_azimuth(array.positions, array.reported_side_deg)
        # Of the working microphones: they hear a source and its mirror image about this azimuth's normal alike.
        self.ambiguous_facing = self.facing
        if self.facing is None and len(axes := find_spanned_axes(self.positions[:, :2])) == 1:
            self.ambiguous_facing = math.atan2(axes[0, 0], -axes[0, 1])
        self.is_level = bool(np.abs(find_spanned_axes(self.positions)[:, 2]).max() < 0.1)  # all at about one height
        self.top_hz = 0.45 * min(input_rate, RATE)  # anti-alias filters attenuate higher frequencies

    def get_mirror_azimuth(self, azimuth: float) -> float:
        """Return the azimuth that sounds the same to a line of microphones; NaN if they form none."""
        return (
            math.nan
            if self.ambiguous_facing is None
            else wrap_angle(get_mirror_azimuths(azimuth, self.ambiguous_facing)[1])
        )

    def make_azimuth_grid(self, step_deg: float) -> AzimuthGrid:
        """Return the azimuths that the array can distinguish, `step_deg` apart."""
        return AzimuthGrid(step_deg, self.facing)

    def get_band_bins(self, frame_size: int, low_hz: float, high_hz: float) -> slice:
        """Return the STFT bins from `low_hz` to `high_hz`, limited to the input's usable bandwidth, `top_hz`."""
        stop = int(min(high_hz, self.top_hz) * frame_size / RATE) + 1
        return slice(min(int(np.ceil(low_hz * frame_size / RATE)), stop - 1), stop)

    def steering(
        self,
        freqs: np.ndarray,
        azimuths: np.ndarray,
        elevations: np.ndarray | float = 0.0,
        inverse_range: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return (n_bins, n_directions, n_mics) complex64 steering vectors, relative to the array's centre.

        `freqs` are in Hz. `azimuths` and `elevations` are (n_directions,) radians, and a NaN elevation counts as 0. The
        model is far-field, unless `inverse_range` gives 1/distance (n_directions,) in 1/m.
        """
        path_lead_m = compute_unit_vectors(azimuths, elevations) @ self.positions.T
        if inverse_range is not None:  # range - |source - mic|, in a form that is stable at infinite range
            scaled_square_difference = 2 * path_lead_m - inverse_range[:, None] * (self.positions**2).sum(1)
            path_lead_m = scaled_square_difference / (
                1 + np.sqrt(np.abs(1 - inverse_range[:, None] * scaled_square_difference))
            )
        lead_s = path_lead_m / SOUND_SPEED
        phase = (2 * np.pi * freqs).astype(np.float32)[:, None, None] * lead_s.astype(np.float32)
        vectors = np.empty(phase.shape, np.complex64)
        vectors.real, vectors.imag = np.cos(phase), np.sin(phase)
        if self.table is not None:
            vectors *= self.table.get_correction(freqs, to_unmounted_azimuths(self.array, azimuths))[:, :, self.mics]
        return vectors

    def coherence(self, freqs: np.ndarray, field: str = "spherical") -> np.ndarray:
        """Return the (n_bins, n_mics, n_mics) float64 coherence matrices of `field`, one of NOISE_FIELDS.

        `freqs` are in Hz. Apply diagonal loading before inverting the matrices.
        """
        phase = 2 * np.pi * freqs[:, None, None] * compute_pair_distances(self.positions) / SOUND_SPEED
        if field == "white":
            return np.broadcast_to(np.eye(self.n_mics), phase.shape).copy()
        return j0(phase) if field == "cylindrical" else np.sinc(phase / np.pi)
