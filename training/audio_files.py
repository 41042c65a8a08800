"""Read directories of audio files as mono at 16 kHz."""

from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from doa_ros.core.stream.block import RATE

AUDIO_SUFFIXES = {".flac", ".mp3", ".ogg", ".opus", ".wav"}


def list_audio_files(directory: Path) -> list[Path]:
    """Return the audio files under `directory`, sorted."""
    paths = sorted(path for path in directory.rglob("*") if path.suffix in AUDIO_SUFFIXES)
    if not paths:
        raise SystemExit(f"{directory} holds no file that ends in {', '.join(sorted(AUDIO_SUFFIXES))}")
    return paths


def read_mono(path: Path) -> np.ndarray:
    """Return (n_samples,) float32 at 16 kHz with a mean of zero."""
    samples, sample_rate = soundfile.read(path, dtype="float32", always_2d=True)
    return signal.resample_poly(samples.mean(1) - samples.mean(), RATE, sample_rate).astype(np.float32)
