"""Run a separator while the tracker reports a talker, and suspend it otherwise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doa_ros.core.results import Track
from doa_ros.core.separation.base import Separator, SeparatorContext
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.equalizer_response import EqualizerResponse
from doa_ros.core.stream.stft import Stft
from doa_ros.core.voices.framing import Framing
from doa_ros.core.voices.history import AudioHistory
from doa_ros.core.voices.snapshot import SeparatorSnapshot

BACKGROUND_UPDATES = round(1.5 / UPDATE_S)  # before a talker's onset, from which a resumed separator learns the noise


class SeparatedUpdates(NamedTuple):
    """The separated spectra of consecutive 32 ms blocks that share the same filters."""

    spectra: np.ndarray  # (n_frames, n_tracks, n_bins)
    snapshots: list[SeparatorSnapshot]  # one per update


class SeparatorDriver:
    """Runs `separator` only while there is a talker. On resuming, the separator first adapts to the skipped audio.

    `mics` are the microphone indices of the separator's ArrayModel.
    """

    def __init__(self, separator: Separator, mics: Sequence[int]):
        self._start_separator(separator, AudioHistory(tuple(mics)))

    def _start_separator(self, separator: Separator, history: AudioHistory) -> None:
        self.snapshot = SeparatorSnapshot(history, Framing(separator.frame_size, separator.frame_hop))  # the latest
        self._separator = separator
        self._stft: Stft | None = None  # None while suspended
        self._processed_end_index = 0  # of the update after the last that the separator has processed
        self._skipped_rotation_rad = 0.0  # of the array, since then

    def set_separator(self, separator: Separator, mics: Sequence[int]) -> None:
        """Continue with `separator` on `mics`, keeping the audio history."""
        self._start_separator(separator, self.snapshot.history.select_mics(mics))

    def process(
        self,
        start_index: int,
        blocks: Sequence[np.ndarray],
        contexts: Sequence[SeparatorContext],
        equalizer_response: EqualizerResponse | None,
        is_muted: bool,
    ) -> list[SeparatedUpdates]:
        """Separate consecutive `blocks`, each (n_mics, 512), and return one result per run with the same filters.

        `start_index` is the index of the first block. `contexts` has one entry per block, all with the same track ids.
        If `is_muted`, the output is silence.
        """
        history, framing, track_ids, apply_filters = self.snapshot
        histories = []
        for index, block in enumerate(blocks, start_index):
            history = history.append_block(index, block, equalizer_response)
            histories.append(history)

        tracks = contexts[0].tracks
        if is_muted or not tracks:
            self._stft = None
            self._skipped_rotation_rad += sum(context.rotation_rad for context in contexts)
            segments = [(framing.create_silence(len(blocks), len(tracks)), apply_filters)]
        else:
            if self._stft is None:
                self._stft = self._resume_separator(histories[0], tracks)
                # The separator has just learned from any sound that began while it was suspended.
                contexts = [contexts[0]._replace(has_new_sound=False), *contexts[1:]]
            self._processed_end_index, track_ids = history.end_index, [track.id for track in tracks]
            segments = [*self._separator.process(history.equalize_spectra(self._stft.push(*blocks)), contexts)]

        results, offset = [], 0
        for spectra, apply_filters in segments:
            end = offset + len(spectra) // framing.frames_per_update
            snapshots = [SeparatorSnapshot(item, framing, track_ids, apply_filters) for item in histories[offset:end]]
            results.append(SeparatedUpdates(spectra, snapshots))
            offset = end
        self.snapshot = results[-1].snapshots[-1]
        return results

    def _resume_separator(self, history: AudioHistory, tracks: Sequence[Track]) -> Stft:
        """Adapt the separator to the audio skipped while it was suspended. Return an Stft ready for the latest block.

        The audio before the onset of `tracks` counts as noise, and the remainder as their speech.
        """
        current_index, oldest_index = history.end_index - 1, max(self._processed_end_index, history.start_index)
        onset_index = int(min(track.onset_time for track in tracks) / UPDATE_S) - 1
        onset_index = min(max(onset_index, oldest_index), current_index)
        background_index = max(onset_index - BACKGROUND_UPDATES, oldest_index)
        stft = history.create_stft(background_index, *self.snapshot.framing)
        for start, end, active_tracks in ((background_index, onset_index, ()), (onset_index, current_index, tracks)):
            if start < end:
                spectra = history.equalize_spectra(stft.push(history.get_samples(start, end)))
                self._separator.update_statistics(spectra, active_tracks, self._skipped_rotation_rad)
                self._skipped_rotation_rad = 0.0
        return stft
