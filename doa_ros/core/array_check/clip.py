"""The input audio of the array check."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from doa_ros.core.array.geometry import MAX_CHANNELS, MicArray
from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.faults import Fault, InputMonitor
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.preprocessing.wraparound import WraparoundRepairer
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.stft import Stft

MIN_CLIP_S, MAX_CLIP_S = 1.0, 60.0


@dataclass(frozen=True)
class Clip:
    """The start of a stream, with all its channels, at 16 kHz."""

    samples: np.ndarray  # (n_channels, n_samples)
    spectra: np.ndarray  # (n_frames, n_channels, n_bins)
    clipped: np.ndarray  # (n_channels,) the fraction of samples at the channel's extreme values
    faults: list[Fault]  # of the stream, such as gaps
    wrapped_channels: frozenset[int] = frozenset()  # whose overflows have been unwrapped in `samples`

    @property
    def n_channels(self) -> int:
        return self.spectra.shape[1]

    @classmethod
    def from_blocks(cls, blocks: Iterable[AudioBlock]) -> "Clip":
        """Read up to MAX_CLIP_S of `blocks`. Raise InputError if they are too short or change their channel count."""
        stored, seconds = [], 0.0
        for block in blocks:
            stored.append(block)
            if (seconds := seconds + block.duration_ns / 1e9) >= MAX_CLIP_S:
                break
        if seconds < MIN_CLIP_S:
            raise InputError(f"there are {seconds:.1f} s of audio: give several seconds of speech")
        n_channels, *others = {block.samples.shape[1] for block in stored}
        if others or n_channels > MAX_CHANNELS:
            raise InputError(f"the audio must keep one number of channels, of at most {MAX_CHANNELS}")
        array = MicArray(channels=tuple(range(n_channels)))
        monitor = InputMonitor(array)
        for block in stored:
            monitor.validate_block(block, block.samples)
        repairer = WraparoundRepairer()
        stored = [
            replace(block, samples=repairer.repair_block(_zero_nonfinite_samples(block), block.sample_rate))
            for block in stored
        ]
        samples = np.concatenate([block.samples for block in stored])
        clipped = np.mean((samples >= 0.9999 * samples.max(0)) | (samples <= 0.9999 * samples.min(0)), axis=0)
        clipped[np.ptp(samples, axis=0) < 0.01] = 0  # a nearly silent channel sits on its peak without clipping
        offsets = samples.mean(0)
        centred = [replace(block, samples=block.samples - offsets) for block in stored]
        audio = np.concatenate(
            list(Recording(lambda: centred, array, list(array.channels)).read_chunks(MAX_CLIP_S)), axis=1
        )
        faults = [
            fault for fault in monitor.get_event_faults() if fault.kind not in ("clipped", "wrapped")
        ]  # these are findings
        return cls(audio, Stft(n_channels).push(audio), clipped, faults, frozenset(monitor.wrapped_channels))


def _zero_nonfinite_samples(block: AudioBlock) -> np.ndarray:
    """Zero only the non-finite samples, so that a NaN channel is reported as dead and the others are checked."""
    return np.nan_to_num(block.samples, posinf=0.0, neginf=0.0).astype(np.float32, copy=False)


def normalize_magnitudes(spectra: np.ndarray) -> np.ndarray:
    """Scale each value to unit magnitude (the phase transform), which removes the microphones' gains."""
    return spectra / np.maximum(np.abs(spectra), 1e-20)


def compute_cross_spectra(spectra: np.ndarray) -> np.ndarray:
    """Sum xxᴴ over the frames: (..., n_frames, n_channels, n_bins) -> (..., n_bins, n_channels, n_channels)."""
    by_bin = np.ascontiguousarray(spectra.swapaxes(-1, -3))
    return by_bin @ by_bin.conj().swapaxes(-1, -2)
