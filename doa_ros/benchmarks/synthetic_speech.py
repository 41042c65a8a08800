"""Synthetic speech from Piper, for the demo clip and the benchmarks."""

from functools import cache
from typing import Any

import numpy as np
from scipy.signal import resample_poly

from doa_ros.core.stream.block import RATE
from doa_ros.optional import import_optional

REPOSITORY = "rhasspy/piper-voices"
# All three were trained on public-domain recordings.
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}


def synthesize_speech(text: str, voice: str) -> np.ndarray:
    """Return `text` spoken by `voice`: float32 (n_samples,) at 16 kHz with a peak of 0.5.

    The output is deterministic.
    """
    model = _load_voice(voice)
    # Piper's own randomness cannot be seeded, so it is switched off.
    config = _import_piper().SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    samples = np.concatenate([chunk.audio_float_array for chunk in model.synthesize(text, config)])
    samples = resample_poly(samples, RATE, model.config.sample_rate)
    return (0.5 * samples / np.abs(samples).max()).astype(np.float32)


def _import_piper() -> Any:
    return import_optional("piper", "synthetic speech", "piper-tts")


@cache
def _load_voice(voice: str) -> Any:
    """Load a Piper voice, which is downloaded from Hugging Face on first use."""
    download = import_optional("huggingface_hub", "synthetic speech").hf_hub_download
    return _import_piper().PiperVoice.load(
        download(REPOSITORY, VOICES[voice]), download(REPOSITORY, VOICES[voice] + ".json")
    )
