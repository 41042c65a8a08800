"""The real model."""

import numpy as np
import pytest
from demo_voices import VOICES_SAMPLE, read_phrase

from doa_ros import SpeakerIdentifier
from doa_ros.configuration.schema import SpeakerSettings
from doa_ros.core.results import Utterance
from doa_ros.speakers.model import load_encoder

# The largest components for the first 160 frames of john.flac, by librosa's melspectrogram and torch's LSTM.
REFERENCE_EMBEDDING = {196: 0.20306, 78: 0.21251, 213: 0.22334, 0: 0.22773, 35: 0.23043}


@pytest.fixture(scope="module")
def encoder(speaker_model_directory):
    return load_encoder(speaker_model_directory)


def test_inference_agrees_with_librosa_and_torch(encoder):
    spectrogram = encoder.compute_mel_spectrogram(read_phrase("john", 0))
    embedding = encoder.run_network(spectrogram[:160, None].astype(np.float32))[-1, 0]
    assert {index: embedding[index] for index in embedding.argsort()[-5:]} == pytest.approx(
        REFERENCE_EMBEDDING, abs=1e-4
    )


@pytest.mark.parametrize("sample_count", [2400, 16000 * 31])
def test_embedding_is_a_unit_vector_that_does_not_depend_on_the_gain(encoder, sample_count):
    samples = np.resize(read_phrase("cori", 1), sample_count)
    embedding = encoder.compute_embedding(samples)
    assert embedding.shape == (encoder.embedding_size,) and np.linalg.norm(embedding) == pytest.approx(1)
    assert encoder.compute_embedding(samples * 1e-4) == pytest.approx(embedding, abs=1e-4)


def test_people_who_swap_tracks_keep_their_ids_and_a_version_1_file_gives_the_first(encoder):
    identifier = SpeakerIdentifier(encoder, SpeakerSettings(voices_file=str(VOICES_SAMPLE)))
    for index, names in enumerate([("john", "ljspeech", "cori"), ("cori", "john", "ljspeech")]):
        speakers = {
            name: identifier.identify(
                Utterance(seat, 0, (12 * index + 3 * seat) * 10**9, read_phrase(name, index), 0.0)
            )
            for seat, name in enumerate(names, 1)
        }
        assert speakers == {"cori": 1, "john": 2, "ljspeech": 3}
