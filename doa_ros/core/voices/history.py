"""The last seconds of microphone audio, from which speech that was detected late is separated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doa_ros.core.stream.block import UPDATE_S, UPDATE_SAMPLES
from doa_ros.core.stream.equalizer_response import EqualizerResponse
from doa_ros.core.stream.stft import Stft

HISTORY_UPDATES = round(5.0 / UPDATE_S)


class AudioHistory(NamedTuple):
    """An immutable buffer of the last 5 s of microphone audio. Older audio reads as silence.

    Indices count 512-sample blocks (updates) from the start of the input.
    """

    mics: tuple[int, ...]  # the microphone of each row of a block
    blocks: tuple[np.ndarray, ...] = ()  # each (n_mics, 512) float32, the oldest first
    end_index: int = 0  # of the update after the last block
    equalizer_response: EqualizerResponse | None = None  # the latest; it has not been applied to `blocks`

    @property
    def start_index(self) -> int:
        """The index of the oldest stored block."""
        return self.end_index - len(self.blocks)

    def append_block(
        self, update_index: int, samples: np.ndarray, equalizer_response: EqualizerResponse | None
    ) -> "AudioHistory":
        """Return a copy with `samples`, shape (n_mics, 512), appended as the block with index `update_index`.

        The oldest block is dropped if the history is full. `equalizer_response` replaces the stored one.
        """
        blocks = (*self.blocks[1 - HISTORY_UPDATES :], samples)
        return AudioHistory(self.mics, blocks, update_index + 1, equalizer_response)

    def select_mics(self, mics: Sequence[int]) -> "AudioHistory":
        """Return the history of `mics`. A microphone that was not stored gets a copy of the first row."""
        rows = [self.mics.index(mic) if mic in self.mics else 0 for mic in mics]
        return AudioHistory(tuple(mics), tuple(block[rows] for block in self.blocks), self.end_index)

    def create_stft(self, start_index: int, frame_size: int, frame_hop: int) -> Stft:
        """Return an Stft whose buffer holds the audio before block `start_index`. Sizes are in samples."""
        stft = Stft(len(self.mics), frame_size, frame_hop)
        stft.push(self.get_samples(start_index - frame_size // UPDATE_SAMPLES - 1, start_index))
        return stft

    def equalize_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Apply the microphones' gain equalisation to `spectra`, shape (n_frames, n_mics, n_bins)."""
        return self.equalizer_response.equalize_spectra(spectra) if self.equalizer_response else spectra

    def get_samples(self, start_index: int, end_index: int) -> np.ndarray:
        """Return the audio of the blocks in [`start_index`, `end_index`), shape (n_mics, n_samples)."""
        stored = self.blocks[max(start_index - self.start_index, 0) : max(end_index - self.start_index, 0)]
        padding = np.zeros((len(self.mics), (end_index - start_index - len(stored)) * UPDATE_SAMPLES), np.float32)
        return np.concatenate([padding, *stored], axis=1)
