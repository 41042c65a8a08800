"""The complete array check: the channels, then their order and the array's scale, then its mounting and gains."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from doa_ros.core.array.geometry import MIN_MICS, MicArray, is_tilted_plane
from doa_ros.core.array_check.clip import Clip
from doa_ros.core.array_check.finding import Finding, InconclusiveCheck
from doa_ros.core.array_check.layout import MIN_SEGMENTS, Layout, extract_speech_segments
from doa_ros.core.array_check.levels import check_levels
from doa_ros.core.array_check.mounting import (
    Mounting,
    apply_mounting,
    estimate_azimuth,
    find_mounting,
    get_line_azimuth,
    split_into_turns,
)
from doa_ros.core.array_check.shape import MIN_FIT_RATIO, find_order, find_scale
from doa_ros.core.array_check.wiring import check_wiring
from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.channel_faults import can_locate
from doa_ros.core.preprocessing.clock_drift import CLOCKS, ClockDriftDetector
from doa_ros.core.preprocessing.faults import format_list
from doa_ros.core.stream.block import UPDATE_SAMPLES

DRIFT_PERIODS_UPDATES = 10, 40  # the shorter suit short clips, the longer a slow drift
SEVERAL_REPAIRS = "several repairs fit, turned or mirrored from each other: state two directions (--directions 0 90)"


class ArrayCheck:
    """Checks an array's description against speech recordings, on construction.

    The results are `findings`, the `corrected` description and `gains_db` (by channel). `stated` holds the talker's
    true azimuths in radians: one per clip, or one per consecutive speaking turn of a single clip.
    """

    def __init__(self, array: MicArray, clips: Sequence[Clip], stated: Sequence[float] = ()):
        self._array, self._positions, self._clips, self._stated = array, array.positions, clips, stated
        self._wiring = check_wiring(array, clips)
        self.findings = list(self._wiring.findings)
        self.corrected: MicArray | None = None  # None if there is nothing to repair, or a repair would be a guess
        try:
            corrected = self._find_corrected_array()
        except InconclusiveCheck as inconclusive:
            self.findings = [*(finding._replace(repaired=False) for finding in self.findings), inconclusive.finding]
        if any(finding.repaired for finding in self.findings):
            self.corrected = corrected
        checked_array = self.corrected or dataclasses.replace(array, channels=tuple(self._wiring.channels))
        self.gains_db, findings = check_levels(
            checked_array, clips, self._wiring.channels[self._wiring.is_usable].tolist()
        )
        self.findings += findings

    def _find_corrected_array(self) -> MicArray:
        if self._wiring.is_usable.sum() < MIN_MICS:
            raise InconclusiveCheck(
                "unusable", "fewer than two microphones work: check the firmware, the mixer and the cable"
            )
        self._check_clocks()
        self._segments, self._clip_ends = self._extract_segments()
        order, is_certain = find_order(self._segments, self._positions, self._wiring.is_usable)
        scale = self._estimate_scale(order)
        layout = Layout(scale * self._positions)
        is_certain = is_certain and not self._wiring.is_shifted and not self._is_duplicate_ambiguous(layout, order)
        if not self._stated:
            self._report_order(order)
            if not is_certain:
                raise InconclusiveCheck("undecided", SEVERAL_REPAIRS)
            return self._apply_wiring(order, scale)

        # If the wiring is wrong anyway, choose the symmetric order that best matches the described mounting.
        is_miswired = not is_certain or (order != np.arange(len(order))).any()
        orders = [order[symmetry] for symmetry in layout.find_symmetries()] if is_miswired else [order]
        mounting, order = min(
            ((self._estimate_mounting(layout, order), order) for order in orders),
            key=lambda found: (not found[0].fits, found[0].is_mirrored, abs(found[0].yaw)),
        )
        self._report_order(order)
        self._report_mounting(mounting)
        return apply_mounting(self._apply_wiring(order, scale), mounting, self._stated)

    def _check_clocks(self) -> None:
        """Raise InconclusiveCheck on clock drift, which would otherwise be fitted as a wrong scale or order."""
        mics = np.flatnonzero(self._wiring.is_usable).tolist()
        for clip, period_updates in itertools.product(self._clips, DRIFT_PERIODS_UPDATES):
            detector = ClockDriftDetector(self._positions, mics, period_updates, is_stationary=True)
            for start in range(0, clip.samples.shape[1] - UPDATE_SAMPLES + 1, UPDATE_SAMPLES):
                detector.process_update(clip.samples[self._wiring.channels, start : start + UPDATE_SAMPLES])
                if detector.is_faulty and detector.drift_ppm:
                    raise InconclusiveCheck(
                        CLOCKS, f"{detector.describe_fault()}. If the talker walked, record a still one"
                    )

    def _extract_segments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the speech segments of all clips, and the end index of each clip among them."""
        channels, is_usable = self._wiring.channels, self._wiring.is_usable
        clip_segments = [
            extract_speech_segments(clip.spectra[:, channels] * is_usable[:, None]) for clip in self._clips
        ]
        if min(map(len, clip_segments)) < MIN_SEGMENTS * max(len(self._stated) // len(clip_segments), 1):
            raise InconclusiveCheck(
                "silent", "too little speech to check the geometry: talk for some seconds, from about 1 m"
            )
        return np.concatenate(clip_segments), np.cumsum([len(segments) for segments in clip_segments])

    def _estimate_scale(self, order: np.ndarray) -> float:
        if self._array.steering_file or self._wiring.is_usable.sum() == 2:
            return 1.0  # diffraction round a head lengthens paths, and one pair confounds scale with angle
        scale = find_scale(self._segments, self._positions, order, self._get_line_azimuth(order) is not None)
        if scale != 1:
            text = f"the array sounds {scale:.2f} times its stated size: confirm its shape and size with a ruler"
            self.findings.append(Finding("scale", text))
        return scale

    def _is_duplicate_ambiguous(self, layout: Layout, order: np.ndarray) -> bool:
        """Return whether a duplicated signal fits the position of its twin channel about as well as its own."""
        for pair in self._wiring.copies.items():
            swapped, is_in_pair = order.copy(), np.isin(self._wiring.channels[order], pair)
            swapped[is_in_pair] = order[is_in_pair][::-1]
            current_fit, swapped_fit = (
                layout.fit(self._segments, candidate).explained for candidate in (order, swapped)
            )
            if current_fit < MIN_FIT_RATIO * swapped_fit:
                return True
        return False

    def _estimate_mounting(self, layout: Layout, order: np.ndarray) -> Mounting:
        if is_tilted_plane(layout.positions):  # it cannot tell a talker at zero elevation from the mirror image
            layout = Layout(layout.positions, is_level=True)
        maps = layout.fit(self._segments, order).maps
        turns = (
            np.split(maps, self._clip_ends[:-1]) if len(self._clips) > 1 else split_into_turns(maps, len(self._stated))
        )
        return find_mounting([estimate_azimuth(turn) for turn in turns], self._stated, self._get_line_azimuth(order))

    def _get_line_azimuth(self, order: np.ndarray) -> float | None:
        return get_line_azimuth(self._positions[self._wiring.is_usable[order]])

    def _report_order(self, order: np.ndarray) -> None:
        stated, found = self._wiring.channels.tolist(), self._wiring.channels[order].tolist()
        moved = tuple(
            channel
            for channel, other, is_usable in zip(found, stated, self._wiring.is_usable[order], strict=True)
            if is_usable and channel not in (other, self._wiring.copies.get(other))
        )
        if moved:
            text = f"the channels are out of order: {format_list(found)} fits where {format_list(stated)} is stated"
            self.findings.append(Finding("order", text, moved))

    def _report_mounting(self, mounting: Mounting) -> None:
        if not mounting.fits:
            raise InconclusiveCheck(
                "directions", "no mounting fits the stated directions: check them, and talk one at a time"
            )
        if mounting.is_mirrored:
            text = "the array is mirrored: it is upside down, or numbered the other way round"
            self.findings.append(Finding("mirrored", text))
        if mounting.yaw:
            text = f"the array is turned by {math.degrees(mounting.yaw):.0f}° from its description"
            self.findings.append(Finding("yaw", text))

    def _apply_wiring(self, order: np.ndarray, scale: float) -> MicArray:
        array, is_used = self._array, self._wiring.is_usable[order]
        x, y, z = (np.round(scale * np.array(axis)[is_used], 6) if axis else () for axis in (array.x, array.y, array.z))
        if array.steering_file and not is_used.all():
            raise InconclusiveCheck(
                "steering", "the steering table needs every microphone: repair it, or measure the table anew"
            )
        if not can_locate(self._positions, np.flatnonzero(is_used).tolist()):
            raise InconclusiveCheck(
                "ambiguous", "the microphones that work cannot tell two sides apart: repair the others"
            )
        channels, n_channels = self._wiring.channels[order][is_used], self._clips[0].n_channels
        playback = [c for c in array.playback_channels if c < n_channels and c not in self._wiring.channels]
        stream: dict[str, Any] = {"channels": channels, "stream_channels": n_channels, "playback_channels": playback}
        try:
            return dataclasses.replace(array, file="", x=x, y=y, z=z, **stream)
        except InputError as error:
            raise InconclusiveCheck("unusable", f"what remains of the array cannot be used: {error}") from None
