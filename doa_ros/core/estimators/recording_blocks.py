"""Read a recording as 32 ms analysis blocks and their onsets (time-frequency bins whose power rises)."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.onsets import OnsetFinder, Onsets
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.stream.block import UPDATE_SAMPLES
from doa_ros.core.stream.hop import MAX_BATCH_BLOCKS, AnalysisBlock
from doa_ros.core.stream.stft import Stft

CHUNK_S = 4.0
BLOCKS_PER_DECIMATION = 256


def read_analysis_blocks(model: ArrayModel, recording: Recording) -> Iterator[AnalysisBlock]:
    """Yield the blocks of `recording`. The last one is zero-padded."""
    stft, start = Stft(model.n_mics), 0
    for chunk in recording.read_chunks(CHUNK_S):
        chunk = np.pad(chunk, ((0, 0), (0, -chunk.shape[1] % UPDATE_SAMPLES)))
        n_blocks = chunk.shape[1] // UPDATE_SAMPLES
        block_samples = chunk.reshape(model.n_mics, n_blocks, UPDATE_SAMPLES).swapaxes(0, 1)
        for samples, spectra in zip(
            block_samples, stft.push(chunk).reshape(n_blocks, 2, model.n_mics, -1), strict=True
        ):
            yield AnalysisBlock(start, samples, spectra, 0.0)
            start += UPDATE_SAMPLES


def read_blocks_with_onsets(
    model: ArrayModel, recording: Recording, find_onsets: Callable[..., Onsets] | None = None
) -> Iterator[tuple[AnalysisBlock, Onsets]]:
    """Yield each 32 ms block of `recording` with its onsets: the time-frequency bins whose power rises.

    `find_onsets` selects those bins. The default is OnsetFinder.find_onsets.
    """
    find_onsets, blocks = find_onsets or OnsetFinder(model).find_onsets, read_analysis_blocks(model, recording)
    while batch := list(islice(blocks, MAX_BATCH_BLOCKS)):
        yield from zip(batch, find_onsets(*batch).split_by_block(len(batch)), strict=True)


def read_onsets(
    model: ArrayModel, recording: Recording, find_onsets: Callable[..., Onsets] | None = None
) -> Iterator[Onsets]:
    """Yield the onsets (time-frequency bins whose power rises) of each 32 ms block of `recording`.

    `find_onsets` selects those bins. The default is OnsetFinder.find_onsets.
    """
    return (onsets for _, onsets in read_blocks_with_onsets(model, recording, find_onsets))


def concatenate_onsets(block_onsets: Iterable[Onsets], max_count: int) -> Onsets:
    """Concatenate the onsets of one or more consecutive blocks, with `frames` counted from the first block.

    Frames are decimated by the smallest power of two that leaves at most `max_count` onsets.
    """
    parts: list[Onsets] = []
    stride, n_added = 1, 0

    def join_parts() -> Onsets:
        nonlocal stride
        retained = Onsets(*map(np.concatenate, zip(*parts, strict=True)))
        while len((retained := retained.select_indices(retained.frames % stride == 0)).frames) > max_count:
            stride *= 2
        return retained

    for index, onsets in enumerate(block_onsets):
        parts.append(onsets._replace(frames=onsets.frames + 2 * index))
        n_added += len(onsets.frames)
        if len(parts) == BLOCKS_PER_DECIMATION or n_added > max_count:
            parts, n_added = [join_parts()], 0
    return join_parts()
