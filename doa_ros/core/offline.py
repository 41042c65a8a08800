"""Localise and separate a whole recording at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.geometry import MicArray
from doa_ros.core.array.steering_table import SteeringTable
from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.faults import Fault
from doa_ros.core.preprocessing.recording import BlockSource, Recording, inspect_recording
from doa_ros.core.results import MAX_TALKERS, Direction, Localization
from doa_ros.core.settings import Settings


class Offline:
    """Batch processing of one recording of stationary talkers and a stationary array.

    Each call of `blocks` reads the microphones from the beginning; `playback` does so for the loudspeaker's signal.
    """

    def __init__(self, array: MicArray, settings: Settings, blocks: BlockSource, playback: BlockSource | None = None):
        self.settings = settings
        table = SteeringTable.load(array) if array.steering_file else None
        self._inspection = inspect_recording(array, blocks, table, playback)
        self.recording = self._inspection.recording
        self.model = ArrayModel(array, settings.prior, self._inspection.lowest_rate, self.recording.mics, table)

    def faults(self) -> list[Fault]:
        """Return the input's faults, such as a dead microphone or non-finite samples."""
        return self._inspection.faults

    def localize(self, n_sources: int | None = None) -> Localization:
        """Return the directions of `n_sources` talkers and the direction map. With None, their number is estimated."""
        return self.settings.make_estimator(self.model).localize(self._prepare_search(n_sources), n_sources)

    def directions(self, n_sources: int | None = None) -> tuple[Direction, ...]:
        """Return the directions of `n_sources` talkers, like `localize`, without computing the direction map."""
        return self.settings.make_estimator(self.model).find_directions(self._prepare_search(n_sources), n_sources)

    def separate(self, directions: Sequence[Direction]) -> Iterator[np.ndarray]:
        """Yield the separated audio of `directions` in (n_talkers, n_samples) chunks at 16 kHz, input-aligned."""
        return self.settings.make_separator(self.model).separate(self.recording, directions)

    def _prepare_search(self, n_sources: int | None) -> Recording:
        if n_sources is not None and not 1 <= n_sources <= MAX_TALKERS:
            raise InputError(f"cannot look for {n_sources} talkers: ask for 1 to {MAX_TALKERS}")
        return replace(self.recording, suppresses_residual=True)
