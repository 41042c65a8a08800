"""The interface of a separator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.fields import Group
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.results import Direction, Track

# Maps (n_frames, n_mics, n_bins) spectra to (n_frames, n_tracks, n_bins), with no side effect.
SpectralFilter = Callable[[np.ndarray], np.ndarray]


class SeparatorContext(NamedTuple):
    """The side information that a separator gets for one 32 ms block."""

    tracks: Sequence[Track]  # sorted by id; may be empty
    rotation_rad: float = 0.0  # radians that the array has rotated counter-clockwise since the previous update
    has_new_sound: bool = False  # a non-speech source has appeared, so the noise statistics are out of date


class SeparatedSegment(NamedTuple):
    """A separator's output for consecutive 32 ms blocks that share the same filters."""

    spectra: np.ndarray  # (n_frames, n_tracks, n_bins)
    apply_filters: SpectralFilter  # those filters, for past audio; later calls to the separator do not change them


class Separator(ABC):
    """Estimates each talker's signal at the array, at about its level there, from a stream or a whole recording."""

    Options: ClassVar[type[Group]]  # the settings class, an instance of which is passed to the constructor
    frame_size: int  # samples per STFT frame of a stream
    frame_hop: int  # samples; divides 512

    @abstractmethod
    def __init__(self, model: ArrayModel, options: Any): ...

    @abstractmethod
    def process(self, spectra: np.ndarray, contexts: Sequence[SeparatorContext]) -> list[SeparatedSegment]:
        """Adapt to consecutive 32 ms blocks and separate them. Return segments that cover the blocks in order.

        `spectra` has shape (n_frames, n_mics, n_bins). `contexts` has one entry per block, all with the same track ids.
        """

    @abstractmethod
    def update_statistics(self, spectra: np.ndarray, tracks: Sequence[Track], rotation_rad: float) -> None:
        """Adapt, with no output, to audio that was skipped while the tracker reported no talker.

        `spectra` has shape (n_frames, n_mics, n_bins). `tracks` are the talkers active in them, and `rotation_rad` is
        the array's counter-clockwise rotation since the previous call.
        """

    @abstractmethod
    def separate(self, recording: Recording, directions: Sequence[Direction]) -> Iterator[np.ndarray]:
        """Separate a whole recording. Yield consecutive (n_talkers, n_samples) float32 chunks, aligned with it."""
