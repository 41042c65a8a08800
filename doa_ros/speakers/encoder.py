"""The interface of a speaker embedding model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class ScoreCalibration:
    """Converts the cosine similarity of an encoder's embeddings to a log-likelihood ratio.

    An embedding of d seconds of speech is modelled as the speaker's true embedding plus noise of relative power
    `noise_duration_s / d`. The noise lowers every similarity, so the decision threshold is lowered by the same factor.
    """

    threshold: float  # the similarity of two noise-free embeddings at which the ratio is 0
    slope: float  # nats per unit of similarity
    noise_duration_s: float

    def compute_log_likelihood_ratio(self, similarity: float, first_speech_s: float, second_speech_s: float) -> float:
        """Return log p(similarity | one speaker) / p(similarity | two speakers), given both durations of speech."""
        power = (1 + self.noise_duration_s / first_speech_s) * (1 + self.noise_duration_s / second_speech_s)
        return self.slope * (similarity - self.threshold / power**0.5)


class SpeakerEncoder(Protocol):
    name: str  # stored with named voices, because the embeddings of different models are not comparable
    embedding_size: int
    calibration: ScoreCalibration

    def compute_embedding(self, samples: np.ndarray) -> np.ndarray:
        """Map `samples`, shape (n_samples,) at 16 kHz, finite and not silent, to a unit vector (embedding_size,)."""
