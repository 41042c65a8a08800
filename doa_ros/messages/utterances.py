"""Read and annotate the messages of `~/utterances`: one audio message of any supported type per utterance.

`~/sound_events` and `~/identified_utterances` have the same format.
"""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.results import Utterance
from doa_ros.core.stream.block import RATE
from doa_ros.messages.audio import get_codec
from doa_ros.messages.audio.base import Codec, StreamFormat

VOICE_FORMAT = StreamFormat(RATE, 1, "S16LE")  # for message types without format fields
IDENTIFIED_UTTERANCES_TOPIC = "speaker_identifier/identified_utterances"


class ReceivedUtterance(NamedTuple):
    id: int  # the id in ~/tracks or ~/sounds; 0 if the type has no header
    start_ns: int | None  # capture time of the first sample; None if the type has no header
    end_ns: int | None
    samples: np.ndarray  # (n_samples,) float32 at 16 kHz, full scale ±1
    azimuth: float  # radians in the array's frame; NaN if the type cannot carry it
    elevation: float  # NaN also where the geometry cannot measure it
    level_db: float = math.nan  # dBFS; NaN if the message does not carry it
    snr_db: float = math.nan  # the level above the room's background
    speaker: int = 0  # the same for one person in any position; 0 if unknown, or not from ~/identified_utterances
    speaker_name: str = ""  # empty unless the voice is stored under a name
    speaker_uid: str = ""  # unlike `speaker`, never reused after a restart; permanent for a named voice
    speaker_probability: float = 0.0  # that `speaker` is correct


def get_voice_frame_id(track_id: int) -> str:
    """Return the frame id that labels a talker's audio."""
    return f"voice_{track_id}"


def get_sound_frame_id(track_id: int) -> str:
    """Return the frame id that labels the audio of a sound that is not speech."""
    return f"sound_{track_id}"


def read_utterance(message: Any) -> ReceivedUtterance:
    """Decode an utterance or a sound event, from rclpy or `rosbags`, of any `output.audio_type`."""
    codec = _get_message_codec(message)
    block, metadata = codec.decode(message, VOICE_FORMAT), codec.get_metadata(message)
    frame_id, *pairs = metadata.get("frame_id", get_voice_frame_id(0)).split(";")
    metadata |= dict(pair.partition("=")[::2] for pair in pairs)
    frame_match = re.fullmatch(r"(?:voice|sound)_(\d{1,10})", frame_id)
    if not frame_match or block.samples.shape[1] != 1 or block.sample_rate != RATE:
        raise InputError("not an utterance: it must be mono, at 16 kHz, and have the frame id voice_<id> or sound_<id>")
    return ReceivedUtterance(
        id=int(frame_match[1]),
        start_ns=block.stamp_ns,
        end_ns=None if block.stamp_ns is None else block.stamp_ns + block.duration_ns,
        samples=block.samples[:, 0],
        azimuth=_parse_number(metadata, "azimuth", math.nan),
        elevation=_parse_number(metadata, "elevation", math.nan),
        level_db=_parse_number(metadata, "level_db", math.nan),
        snr_db=_parse_number(metadata, "snr_db", math.nan),
        speaker=_parse_number(metadata, "speaker", 0),
        speaker_name=metadata.get("speaker_name", ""),
        speaker_uid=metadata.get("speaker_uid", ""),
        speaker_probability=max(0.0, min(_parse_number(metadata, "speaker_probability", 0.0), 1.0)),
    )


def get_utterance_metadata(utterance: Utterance) -> dict[str, str]:
    """Return the utterance's measured angles in radians and levels in dB, for `Codec.add_metadata`."""
    values = {name: getattr(utterance, name) for name in ("azimuth", "elevation", "level_db", "snr_db")}
    return {name: f"{value:.5f}" for name, value in values.items() if not math.isnan(value)}


def add_speaker(message: Any, speaker: int, name: str, uid: str, probability: float) -> None:
    """Add the speaker fields of `ReceivedUtterance` to an utterance's `message`, in place.

    A type with a header has no field for metadata, so they are appended to its frame id: `voice_3;speaker=2;...`.
    """
    fields = {"speaker": str(speaker), "speaker_probability": f"{probability:.3f}"}
    fields |= {key: value for key, value in {"speaker_uid": uid, "speaker_name": name}.items() if value}
    if hasattr(message, "header"):
        message.header.frame_id += "".join(f";{key}={value}" for key, value in fields.items())
    else:
        _get_message_codec(message).add_metadata(message, fields)


def _get_message_codec(message: Any) -> Codec:
    message_type = type(message)
    return get_codec(
        getattr(message_type, "__msgtype__", f"{message_type.__module__.partition('.')[0]}/{message_type.__name__}")
    )


def _parse_number(metadata: Mapping[str, str], name: str, default: float) -> Any:
    """Return `metadata[name]` in the type of `default`, or `default` if it is absent."""
    try:
        return type(default)(metadata.get(name, default))
    except ValueError:
        raise InputError(f"the utterance's label has {name}={metadata[name][:40]!r}, which is not a number") from None
