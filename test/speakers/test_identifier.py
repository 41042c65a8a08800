"""The identifier's decisions, on an encoder whose similarities the tests control."""

import json
import stat

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doa_ros import InputError, SpeakerIdentifier
from doa_ros.configuration.schema import SpeakerSettings
from doa_ros.speakers.encoder import ScoreCalibration
from doa_ros.speakers.voices_file import read_voices, remove_voice

SECOND_NS = 10**9


class ToneEncoder:
    """Embeds the magnitudes at 1 to 7 kHz: each tone is a person, and a mixture resembles several."""

    name, embedding_size = "tones", 7
    calibration = ScoreCalibration(threshold=0.7, slope=50.0, noise_duration_s=0.1)

    def compute_embedding(self, samples):
        magnitudes = np.abs(np.fft.rfft(samples[:16]))[1:8]
        return magnitudes / np.linalg.norm(magnitudes)


def make_speech(*people, duration_s=2.0):
    period = sum(np.sin(2 * np.pi * person * np.arange(16) / 16) for person in people)
    return np.tile(period.astype(np.float32) / 4, int(duration_s * 1000))


def make_identifier(**values):
    return SpeakerIdentifier(ToneEncoder(), SpeakerSettings(**values))


def identify_turns(identifier, turns, start_s=0):
    """Return the speaker ids of `turns`, each (person, track id), 5 s apart."""
    return [
        identifier.identify_samples(make_speech(person), track_id, (start_s + 5 * index) * SECOND_NS).speaker
        for index, (person, track_id) in enumerate(turns)
    ]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(1, 7), st.integers(1, 4)), max_size=20))
def test_distinct_voices_keep_their_ids_on_any_track(turns):
    people = [person for person, _ in turns]
    expected = [list(dict.fromkeys(people)).index(person) + 1 for person in people]
    assert identify_turns(make_identifier(), turns) == expected


@pytest.mark.parametrize(("track_id", "expected"), [(1, 1), (2, 2), (3, 0)])
def test_a_voice_that_matches_two_speakers_goes_by_its_track_or_is_unknown(track_id, expected):
    identifier = make_identifier()
    identify_turns(identifier, [(1, 1), (2, 2)])
    assert identifier.identify_samples(make_speech(1, 2), track_id, 30 * SECOND_NS).speaker == expected


@pytest.mark.parametrize(("start_s", "expected"), [(1, 2), (20, 1)])
def test_a_similar_voice_on_another_track_is_another_person_only_while_they_overlap(start_s, expected):
    identifier = make_identifier()
    identify_turns(identifier, [(1, 1)])
    assert identifier.identify_samples(make_speech(1, 2), 2, start_s * SECOND_NS).speaker == expected


@pytest.mark.parametrize(
    "samples", [np.zeros(0), np.zeros(16000), np.ones(16000), make_speech(1, duration_s=0.1), np.full(16000, np.nan)]
)
def test_unusable_audio_is_unknown_and_is_not_remembered(samples):
    identifier = make_identifier()
    assert identifier.identify_samples(samples, 1, 0) == (0, "", "", 0.0) and identifier.speaker_count == 0


def test_the_least_recent_voice_is_forgotten_beyond_max_count():
    identifier = make_identifier(max_count=2)
    assert identify_turns(identifier, [(1, 1), (2, 1), (1, 1), (3, 1), (1, 1), (2, 1)]) == [1, 2, 1, 3, 1, 4]
    assert identifier.speaker_count == 2


def test_voices_are_forgotten_after_retention_s_and_by_reset_and_ids_are_not_reused():
    identifier = make_identifier(retention_s=100)
    assert [identify_turns(identifier, [(1, 1)], start_s) for start_s in (0, 90, 200)] == [[1], [1], [2]]
    identifier.reset()
    assert identifier.speaker_count == 0 and identify_turns(identifier, [(1, 1)], 205) == [3]


def test_voices_survive_a_clock_restart_and_still_expire():
    identifier = make_identifier(retention_s=100)
    identify_turns(identifier, [(1, 1), (2, 2)], 10**6)
    assert identify_turns(identifier, [(2, 1)]) == [2]
    identifier.forget_expired_voices(200 * SECOND_NS)
    assert identifier.speaker_count == 0


def test_only_a_stored_voice_is_written_and_it_outlives_reset_and_retention(tmp_path):
    path = tmp_path / "private" / "voices.json"
    identifier = make_identifier(voices_file=str(path), retention_s=100)
    identify_turns(identifier, [(1, 1), (2, 2), (2, 2)])
    uid = identifier.identify_samples(make_speech(2), 2, 20 * SECOND_NS).uid
    assert not list(tmp_path.iterdir())
    identifier.store_voice(2, "Zoë O'Neil")
    assert list(read_voices(path)) == ["Zoë O'Neil"] and stat.S_IMODE(path.stat().st_mode) == 0o600
    identifier.reset()
    assert identifier.identify_samples(make_speech(2), 5, 999 * SECOND_NS)[:3] == (2, "Zoë O'Neil", uid)
    assert make_identifier(voices_file=str(path)).identify_samples(make_speech(2), 1, 0)[:3] == (1, "Zoë O'Neil", uid)
    remove_voice(path, "Zoë O'Neil")
    identifier.reset()
    assert identifier.speaker_count == 0 and "Neil" not in path.read_text()


@pytest.mark.parametrize(
    ("speaker", "name", "cause"),
    [
        (0, "B", "no voice in memory"),
        (9, "B", "no voice in memory"),
        (3, "B", "2.0 s of speech"),
        (2, "A", "'A' is already stored"),
        (1, "B", "'A' is already stored"),
        *((2, name, "is invalid") for name in ("", " B", "B;speaker=7", "B\n", "B" * 65)),
    ],
)
def test_a_refused_request_leaves_the_voices_file_unchanged(tmp_path, speaker, name, cause):
    path = tmp_path / "voices.json"
    identifier = make_identifier(voices_file=str(path))
    identify_turns(identifier, [(1, 1), (1, 1), (2, 2), (2, 2), (3, 3)])
    identifier.store_voice(1, "A")
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        identifier.store_voice(speaker, name)
    assert path.read_bytes() == before


def test_storing_needs_a_voices_file():
    with pytest.raises(InputError, match=r"set speakers\.voices_file"):
        make_identifier().store_voice(1, "A")


@pytest.mark.parametrize(
    ("changes", "voice_changes", "cause"),
    [
        ({"version": 2}, {}, "version is 2.*upgrade"),
        ({"model": "other"}, {}, "for the model 'other'"),
        ({"format": "other"}, {}, "not a valid voices file"),
        ({"voices": 3}, {}, "not a valid voices file"),
        ({}, {"name": 3}, "not a valid voices file"),
        ({}, {"uid": "1;2"}, "uid"),
        ({}, {"speech_s": 0}, "speech_s"),
        *(({}, {"embedding": embedding}, "must be 7 numbers") for embedding in ([1], [0] * 7, [float("nan")] * 7)),
    ],
)
def test_an_invalid_voices_file_is_named_with_the_cause(tmp_path, changes, voice_changes, cause):
    voice = {"name": "A", "uid": "s1", "speech_s": 5, "embedding": [0.3] * 7} | voice_changes
    path = tmp_path / "voices.json"
    path.write_text(
        json.dumps({"format": "doa_ros voices", "version": 1, "model": "tones", "voices": [voice]} | changes)
    )
    with pytest.raises(InputError, match=rf"voices\.json: .*{cause}"):
        make_identifier(voices_file=str(path))
