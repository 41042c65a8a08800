"""A whole recording, read in chunks once per pass, so that memory use is independent of its length."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.array.steering_table import SteeringTable
from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.echo.canceller import EchoCanceller
from doa_ros.core.preprocessing.echo.spectra import compute_power
from doa_ros.core.preprocessing.equalizer import Equalizer, GainEqualizer
from doa_ros.core.preprocessing.faults import Fault
from doa_ros.core.preprocessing.preprocessor import PreprocessedBlock, Preprocessor
from doa_ros.core.stream.block import UPDATE_S, UPDATE_SAMPLES, AudioBlock
from doa_ros.core.stream.stft import InverseStft, Stft

FILTER_HALF_LENGTH = 16  # of the filter that equalises the microphones' frequency responses
PLAYBACK_LEAD_NS = 250_000_000  # by which a recorded playback is queued before the microphones' audio
# Of the echo estimate's power, the most that is left in the same bin, and that distortion spreads over all bins.
MAX_RESIDUAL_FRACTION, MAX_DISTORTION_FRACTION = 0.02, 0.002

BlockSource = Callable[[], Iterable[AudioBlock]]  # starts from the beginning at every call


@dataclass(frozen=True)
class Recording:
    """The audio of an input's working microphones, resampled to 16 kHz. The input's rate may change mid-stream."""

    blocks: BlockSource
    array: MicArray
    mics: list[int]  # as ArrayModel.mics
    factors: np.ndarray | None = None  # (len(mics), n_bins) real gains from 0 to 8 kHz; None leaves the audio as it is
    canceller: EchoCanceller | None = None  # a copy of it starts each pass; None leaves any echo in the audio
    playback: BlockSource | None = None
    suppresses_residual: bool = False  # zero the bins that may be echo, which keeps directions but damages voices

    def read_blocks(self) -> Iterator[PreprocessedBlock]:
        """Read and preprocess the input from its start. The frequency-dependent gains, `factors`, are not applied."""
        array = self.array
        if self.canceller is None and array.playback_channels:
            array = replace(array, channels=array.mic_channels, playback_channels=())
        preprocessor = Preprocessor(array, Equalizer(self.mics), copy.deepcopy(self.canceller))
        return preprocess_recording(preprocessor, self.blocks, self.playback)

    def read_chunks(self, seconds: float) -> Iterator[np.ndarray]:
        """Yield (n_mics, n_samples) float32 chunks of about `seconds`; multiples of 512 samples except the last."""
        segments: Iterator[np.ndarray] = (block.samples[:, : block.n_valid_samples] for block in self.read_blocks())
        if self.suppresses_residual and self.canceller:
            segments = _suppress_residual(self.read_blocks(), len(self.mics))
        chunks = _rechunk_audio(segments, max(round(seconds / UPDATE_S), 1) * UPDATE_SAMPLES)
        return chunks if self.factors is None else _apply_filter(chunks, self.factors)


@dataclass(frozen=True)
class Inspection:
    """The result of a first pass over an input."""

    recording: Recording  # equalised, without echo, and without the microphones that were faulty for much of it
    faults: list[Fault]
    lowest_rate: int  # Hz
    gains_db: np.ndarray  # as GainEqualizer.gains_db


def inspect_recording(
    array: MicArray, blocks: BlockSource, table: SteeringTable | None = None, playback: BlockSource | None = None
) -> Inspection:
    """Adapt the equaliser and the echo canceller on a whole input, so that later passes start converged.

    Raises InputError if there is no audio, or if the microphones that work cannot give a direction.
    """
    equalizer = GainEqualizer(array, table, memory_cells=math.inf)
    preprocessor = Preprocessor(array, equalizer)
    has_echo = False
    for block in preprocess_recording(preprocessor, blocks, playback):
        has_echo |= block.is_robot_speaking
    if not (lowest_rate := preprocessor.monitor.lowest_rate):
        raise InputError("there is no audio in the input")
    equalizer.finalize_gains()
    faults = preprocessor.monitor.get_faults(equalizer)
    if not equalizer.can_locate:
        raise InputError(faults[0].text)
    faults += [Fault("playback", problem) for problem in preprocessor.get_echo_status().problems]
    recording = Recording(blocks, array, equalizer.mics)
    if has_echo:
        preprocessor.canceller.restart_stream()
        recording = replace(recording, canceller=preprocessor.canceller, playback=playback)
    if equalizer.gains_db.any() or not equalizer.response.is_flat:
        broadband_factors = 10 ** (-equalizer.gains_db[equalizer.mics, None] / 20)
        recording = replace(
            recording, factors=broadband_factors * equalizer.response.get_factors(FILTER_HALF_LENGTH + 1)
        )
    return Inspection(recording, faults, lowest_rate, equalizer.gains_db)


def preprocess_recording(
    preprocessor: Preprocessor, blocks: BlockSource, playback: BlockSource | None = None
) -> Iterator[PreprocessedBlock]:
    """Yield every block of an input. Unlike in a stream, no sample is discarded where the rate or the clock changes."""
    playback_blocks = iter(playback() if playback else ())
    next_playback = next(playback_blocks, None)
    next_playback_ns = None  # an unstamped block continues the last one, or starts with the microphones
    for block in filter(lambda block: len(block.samples), blocks()):
        if preprocessor.is_new_stream(block):
            preprocessor.end_stream()
        preprocessor.add_input(block)
        next_playback_ns = (block.stamp_ns or 0) if next_playback_ns is None else next_playback_ns
        while preprocessor.n_pending_blocks:
            while next_playback:
                next_playback_ns = next_playback_ns if next_playback.stamp_ns is None else next_playback.stamp_ns
                if next_playback_ns >= preprocessor.get_end_ns(0) + PLAYBACK_LEAD_NS:
                    break
                preprocessor.canceller.add_playback(next_playback)
                next_playback_ns += next_playback.duration_ns
                next_playback = next(playback_blocks, None)
            yield from preprocessor.process(1, may_wait=False)
    preprocessor.end_stream()
    yield from preprocessor.process(preprocessor.n_pending_blocks, may_wait=False)


def _suppress_residual(blocks: Iterable[PreprocessedBlock], n_mics: int) -> Iterator[np.ndarray]:
    """Yield each block's valid samples, 256 samples late, without the bins that may be mostly residual echo."""
    stft, inverse = Stft(2 * n_mics), InverseStft()
    for block in blocks:
        estimate = block.echo.estimate if block.echo else None
        spectra = stft.push(np.concatenate([block.ducked_samples, 0 * block.samples if estimate is None else estimate]))
        power, echo_power = compute_power(spectra).reshape(2, 2, n_mics, -1).sum(2).swapaxes(0, 1)
        bound = MAX_RESIDUAL_FRACTION * echo_power + MAX_DISTORTION_FRACTION * echo_power.mean(1, keepdims=True)
        yield inverse.push(spectra[:, :n_mics] * (power > bound)[:, None])[:, : block.n_valid_samples]


def _rechunk_audio(segments: Iterable[np.ndarray], n_samples: int) -> Iterator[np.ndarray]:
    """Yield `segments` (n_mics, any length) as chunks of `n_samples`. The last may be shorter."""
    pending, n_pending = [], 0
    for segment in segments:
        pending.append(segment)
        n_pending += segment.shape[1]
        while n_pending >= n_samples:
            joined = pending[0] if len(pending) == 1 else np.concatenate(pending, axis=1)
            yield np.ascontiguousarray(joined[:, :n_samples])
            n_pending -= n_samples
            pending = [joined[:, n_samples:]] if n_pending else []
    if n_pending:
        yield np.concatenate(pending, axis=1)


def _apply_filter(chunks: Iterator[np.ndarray], factors: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `chunks` through a zero-phase FIR filter with the magnitude response `factors` (n_mics, n_bins)."""
    half_length = factors.shape[1] - 1
    half = fft.irfft(factors)[:, : half_length + 1]
    half[:, -1] /= 2  # the inverse FFT's middle tap is shared by both ends
    taps = np.concatenate([half[:, :0:-1], half], axis=1).astype(np.float32)
    silence = before = np.zeros((len(factors), half_length), np.float32)
    chunk = next(chunks, None)
    while chunk is not None:
        following = next(chunks, None)
        after = silence if following is None else following[:, :half_length]
        padded = np.concatenate([before, chunk, after, silence[:, after.shape[1] :]], axis=1)
        yield np.array([np.convolve(row, mic_taps, "valid") for row, mic_taps in zip(padded, taps, strict=True)])
        before, chunk = chunk[:, -half_length:], following
