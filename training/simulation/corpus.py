"""Recorded speech or sounds in one tensor, from which excerpts are drawn."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from doa_ros.core.stream.block import RATE
from training.audio_files import list_audio_files, read_mono
from training.simulation.draws import draw_bernoulli


def read_normalized_clip(path: Path) -> np.ndarray:
    """Return (n_samples,) float16 whose blocks within 20 dB of the loudest have a mean power of 1."""
    samples = read_mono(path)
    power = np.square(np.pad(samples, (0, -len(samples) % 512))).reshape(-1, 512).mean(1) + 1e-12
    return (samples / np.sqrt(power[power >= 0.01 * power.max()].mean())).astype(np.float16)


class Corpus:
    """A directory is drawn by its weight, and a clip in it by the square root of its length."""

    def __init__(self, weight_by_directory: Mapping[Path, float]):
        clips: list[np.ndarray] = []
        probabilities: list[float] = []
        with ThreadPoolExecutor() as executor:
            for directory, weight in weight_by_directory.items():
                directory_clips = list(executor.map(read_normalized_clip, list_audio_files(directory)))
                clip_weights = np.sqrt([len(clip) for clip in directory_clips])
                clips += directory_clips
                probabilities += (weight * clip_weights / clip_weights.sum()).tolist()
        self._samples = torch.tensor(np.concatenate(clips))
        self._lengths = torch.tensor([len(clip) for clip in clips])
        self._starts = self._lengths.cumsum(0) - self._lengths
        self._probabilities = torch.tensor(probabilities)

    def draw_excerpts(self, *shape: int) -> tuple[Tensor, Tensor]:
        """Return start indices, many at a clip's own onset, and the number of samples left in each clip."""
        index = torch.multinomial(self._probabilities, int(np.prod(shape)), replacement=True).view(shape)
        spare = (self._lengths[index] - 0.7 * RATE).clamp(min=0)
        skipped = (spare * torch.rand(shape) * draw_bernoulli(0.6, *shape)).long()
        return self._starts[index] + skipped, self._lengths[index] - skipped

    def read_samples(self, starts: Tensor, offsets: Tensor) -> Tensor:
        """Return the samples at integer `starts` plus fractional `offsets`, by linear interpolation."""
        index = (starts + offsets.long()) % (len(self._samples) - 1)
        return torch.lerp(self._samples[index].float(), self._samples[index + 1].float(), offsets.frac())
