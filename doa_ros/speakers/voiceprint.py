"""A voice as an embedding, with the amount of speech that it was computed from."""

from typing import NamedTuple

import numpy as np

from doa_ros.core.stream.block import RATE
from doa_ros.speakers.encoder import SpeakerEncoder

FRAME_SAMPLES = 320
SPEECH_RANGE_DB = 20.0  # a frame counts as speech if it is within this range of the utterance's loud frames
MIN_SPEECH_S = 0.15
REVERBERATION_TIME_S, DIRECT_TO_REVERBERANT_DB = 0.35, 3.0  # typical of a separated voice
MAX_SPEECH_S = 30.0  # the largest weight of a voiceprint, so that it still adapts to a new room or distance


class Voiceprint(NamedTuple):
    embedding: np.ndarray  # (embedding_size,) the mean of unit vectors, weighted by their speech
    speech_s: float

    def compute_similarity(self, other: "Voiceprint") -> float:
        """Return the cosine similarity of the embeddings."""
        norms = np.linalg.norm(self.embedding) * np.linalg.norm(other.embedding)
        return float(self.embedding @ other.embedding / norms)

    def merge_with(self, other: "Voiceprint") -> "Voiceprint":
        """Return the weighted mean of two voiceprints of one speaker."""
        total_s = self.speech_s + other.speech_s
        embedding = (self.speech_s * self.embedding + other.speech_s * other.embedding) / total_s
        return Voiceprint(embedding, min(total_s, MAX_SPEECH_S))


def compute_voiceprint(encoder: SpeakerEncoder, samples: np.ndarray) -> Voiceprint | None:
    """Embed `samples`, shape (n_samples,) at 16 kHz. Return None if they are not finite or hold too little sound."""
    if len(samples) < FRAME_SAMPLES or not np.isfinite(samples).all():
        return None
    frames = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    powers = frames.var(axis=1, dtype=np.float64)
    speech_frame_count = np.count_nonzero(powers > np.percentile(powers, 95) * 10 ** (-SPEECH_RANGE_DB / 10))
    speech_s = int(speech_frame_count) * FRAME_SAMPLES / RATE
    if speech_s < MIN_SPEECH_S:
        return None
    embedding = encoder.compute_embedding(samples)
    return Voiceprint(embedding, min(speech_s, MAX_SPEECH_S)) if np.linalg.norm(embedding) > 0 else None


def compute_enrollment_voiceprint(encoder: SpeakerEncoder, samples: np.ndarray) -> Voiceprint | None:
    """As `compute_voiceprint`, for a recording from any microphone.

    A close microphone's embedding is far from an array's. The mean with a reverberant copy's matches both.
    """
    from scipy.signal import fftconvolve  # slow to import, and not needed by the node

    original = compute_voiceprint(encoder, samples)
    if original is None:
        return None
    decay = np.logspace(0, -3, int(REVERBERATION_TIME_S * RATE))
    response = np.random.default_rng(0).standard_normal(len(decay)) * decay
    response *= 10 ** (-DIRECT_TO_REVERBERANT_DB / 20) / np.linalg.norm(response)
    response[0] = 1
    reverberant_embedding = encoder.compute_embedding(fftconvolve(samples, response))
    return Voiceprint((original.embedding + reverberant_embedding) / 2, original.speech_s)
