"""Utterances and transforms, serialized to CDR and back."""

import math

import numpy as np
import pytest

from doa_ros import AudioBlock, InputError
from doa_ros.audio.bag_reader import create_typestore
from doa_ros.core.results import Utterance
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.messages.audio import get_codec
from doa_ros.messages.tf import make_tf_message, read_transforms
from doa_ros.messages.topics import is_microphone_candidate
from doa_ros.messages.utterances import add_speaker, get_utterance_metadata, read_utterance

SECOND_NS = 1_000_000_000


def round_trip_cdr(build_message, definitions=None):
    store = create_typestore(definitions or {})
    message = build_message(lambda type_name, **fields: store.types[type_name](**fields))
    return store.deserialize_cdr(store.serialize_cdr(message, message.__msgtype__), message.__msgtype__)


@pytest.mark.parametrize(
    ("type_name", "has_header", "has_direction"),
    [
        ("std_msgs/Int16MultiArray", True, True),
        ("std_msgs/Float32MultiArray", True, True),
        ("audio_common_msgs/AudioStamped", True, False),
        ("audio_common_msgs/AudioDataStamped", True, False),
        ("audio_utils_msgs/AudioFrame", True, False),
        ("audio_common_msgs/AudioData", False, False),
    ],
)
def test_utterance_keeps_every_field_that_its_type_supports(type_name, has_header, has_direction):
    codec, utterance = (
        get_codec(type_name),
        Utterance(7, 0, 5 * SECOND_NS, np.tile(np.float32([0.5, -0.25]), 4000), -2.5, level_db=-30.5, snr_db=12),
    )

    def build_message(make_message):
        message = codec.encode(
            AudioBlock(utterance.samples[:, None], 16000, utterance.stamp_ns), "voice_7", make_message
        )
        codec.add_metadata(message, get_utterance_metadata(utterance))
        return message

    received = read_utterance(round_trip_cdr(build_message, codec.definitions))
    assert received[:3] == ((7, 5 * SECOND_NS, 5 * SECOND_NS + SECOND_NS // 2) if has_header else (0, None, None))
    assert np.array_equal(received.samples, utterance.samples) and math.isnan(received.elevation)
    assert received.azimuth == -2.5 if has_direction else math.isnan(received.azimuth)
    assert (received.level_db, received.snr_db) == (-30.5, 12) if has_direction else math.isnan(received.snr_db)
    assert received.speaker == 0
    if has_header:
        message = round_trip_cdr(build_message, codec.definitions)
        add_speaker(message, 2, "Zoë = Z", "s1", 0.75)
        identified = read_utterance(message)
        assert identified[:3] == received[:3] and identified[-4:] == (2, "Zoë = Z", "s1", 0.75)


@pytest.mark.parametrize(("n_channels", "frame"), [(2, "voice_1"), (1, "mic_array"), (1, "voice_1;azimuth=left")])
def test_read_utterance_rejects_other_audio(n_channels, frame):
    block = AudioBlock(np.zeros((8, n_channels), np.float32), 16000, SECOND_NS)
    with pytest.raises(InputError, match="utterance"):
        read_utterance(
            round_trip_cdr(
                lambda make_message: get_codec("std_msgs/Int16MultiArray").encode(block, frame, make_message)
            )
        )


def test_read_transforms_strips_leading_slashes_and_fills_zero_stamps():
    pose = RigidTransform((1, 2, 3), (0.0, 0.6, 0.0, 0.8))
    message = round_trip_cdr(
        lambda make_message: make_tf_message(
            [Transform("/a", "/b", SECOND_NS, pose), Transform("b", "c", 0, pose)], make_message
        )
    )
    assert read_transforms(message, True, 9) == [
        Transform("a", "b", SECOND_NS, pose, True),
        Transform("b", "c", 9, pose, True),
    ]


def test_output_and_playback_topics_are_not_microphone_candidates():
    others = ["/doa/separated/slot_0", "/a/doa/focus/audio", "/doa/utterances", "/humans/voices/v3/audio", "/playback"]
    assert list(filter(is_microphone_candidate, [*others, "/audio", "/mic/raw"])) == ["/audio", "/mic/raw"]
