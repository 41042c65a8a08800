"""Separation of past audio with filters that were estimated later."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doa_ros.core.separation.base import SpectralFilter
from doa_ros.core.stream.block import UPDATE_SAMPLES
from doa_ros.core.stream.stft import InverseStft
from doa_ros.core.voices.framing import Framing
from doa_ros.core.voices.history import AudioHistory
from doa_ros.core.voices.limiter import Limiter

WARM_UP_UPDATES = 2  # of input before a filter's output is valid


class SeparatorSnapshot(NamedTuple):
    """An immutable snapshot of the audio history and the separator's filters after one 32 ms block."""

    history: AudioHistory
    framing: Framing
    track_ids: Sequence[int] = ()  # of the outputs of `apply_filters`
    apply_filters: SpectralFilter | None = None  # None until the separator has run

    def separate_spectra(self, track_id: int, start_index: int, end_index: int) -> np.ndarray:
        """Return the separated spectra of `track_id`, shape (n_frames, n_bins), for past audio.

        The range is the 512-sample blocks in [`start_index`, `end_index`). `track_id` must be in `track_ids`.
        """
        assert self.apply_filters is not None
        history = self.history
        spectra = history.create_stft(start_index, *self.framing).push(history.get_samples(start_index, end_index))
        return self.apply_filters(history.equalize_spectra(spectra))[:, self.track_ids.index(track_id)]

    def separate_samples(self, track_id: int, start_sample: int, end_sample: int) -> np.ndarray | None:
        """Separate the samples in [`start_sample`, `end_sample`) for `track_id`.

        Return None if that track has no filter, or if the history does not cover the range.
        """
        delay_samples = self.framing.delay_samples
        start_index, end_index = start_sample // UPDATE_SAMPLES, -(-(end_sample + delay_samples) // UPDATE_SAMPLES)
        is_stored = self.history.start_index <= start_index and end_index <= self.history.end_index
        if not is_stored or track_id not in self.track_ids:
            return None
        start_index -= WARM_UP_UPDATES
        samples = InverseStft(*self.framing).push(self.separate_spectra(track_id, start_index, end_index))
        offset = start_sample + delay_samples - start_index * UPDATE_SAMPLES
        return Limiter().process(samples[offset:][: end_sample - start_sample])
