"""Segment-wise STFT analysis and resynthesis of a whole recording."""

from collections.abc import Callable, Iterator

import numpy as np

from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.stream.stft import InverseStft, Stft


def read_segment_spectra(
    recording: Recording, frame_size: int, hop: int, segment_s: float
) -> Iterator[tuple[np.ndarray, int]]:
    """Yield (n_frames, n_mics, n_bins) spectra of about `segment_s`, each with the number of samples read so far.

    The last segment is zero-padded, and includes any remainder shorter than half a segment.
    """
    stft, buffered, n_read = Stft(len(recording.mics), frame_size, hop), None, 0
    for chunk in recording.read_chunks(segment_s):
        if buffered is None:
            buffered = chunk
        elif 2 * chunk.shape[1] < buffered.shape[1]:
            buffered = np.concatenate([buffered, chunk], axis=1)
        else:
            yield stft.push(buffered), n_read
            buffered = chunk
        n_read += chunk.shape[1]
    if buffered is not None:
        yield stft.push(np.pad(buffered, ((0, 0), (0, frame_size - 1)))), n_read


def resynthesize_segments(
    recording: Recording,
    frame_size: int,
    hop: int,
    segment_s: float,
    separate_frames: Callable[[np.ndarray], np.ndarray],
) -> Iterator[np.ndarray]:
    """Yield consecutive (n_talkers, n_samples) chunks, aligned with `recording`.

    `separate_frames` maps (n_frames, n_mics, n_bins) spectra to (n_frames, n_talkers, n_bins).
    """
    inverse = InverseStft(frame_size, hop)
    start = -inverse.delay
    for spectra, n_read in read_segment_spectra(recording, frame_size, hop, segment_s):
        audio = inverse.push(separate_frames(spectra))
        yield audio[:, max(-start, 0) : n_read - start]
        start += audio.shape[1]
