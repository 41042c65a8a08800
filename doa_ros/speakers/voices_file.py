"""Read and write the file of named voices: JSON with a format version, readable only by its owner."""

import fcntl
import json
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.outputs import stage_file
from doa_ros.speakers.encoder import SpeakerEncoder
from doa_ros.speakers.voiceprint import MAX_SPEECH_S, MIN_SPEECH_S, Voiceprint

FORMAT, VERSION = "doa_ros voices", 1
MAX_NAME_LENGTH = 64
MIN_STORED_SPEECH_S = 3.0
UID_PATTERN = r"[a-z]\w{0,63}"  # valid in a ROS topic name


class NamedVoice(NamedTuple):
    name: str
    uid: str
    voiceprint: Voiceprint


def create_uid() -> str:
    """Return a random id that matches `UID_PATTERN`."""
    return f"s{secrets.token_hex(5)}"


def validate_name(name: str) -> None:
    """Raise InputError unless `name` can be stored, and carried in a message's label."""
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip() and ";" not in name):
        raise InputError(
            f"the name {name[:MAX_NAME_LENGTH]!r} is invalid: it needs 1 to {MAX_NAME_LENGTH} printable characters, "
            "no semicolon, and no space at either end"
        )


def read_voices(path: Path, encoder: SpeakerEncoder | None = None) -> dict[str, NamedVoice]:
    """Return the voices in `path` by name, or none if it does not exist.

    Raise InputError if the file is invalid or, when `encoder` is given, was written for another model.
    """
    return _read_file(path, encoder)[1]


def store_voice(path: Path, encoder: SpeakerEncoder, name: str, voiceprint: Voiceprint, uid: str = "") -> NamedVoice:
    """Store `voiceprint` under `name`, and return the entry. A name that exists is replaced, and keeps its uid."""
    validate_name(name)
    if voiceprint.speech_s < MIN_STORED_SPEECH_S:
        raise InputError(
            f"cannot store {name!r} from {voiceprint.speech_s:.1f} s of speech: it needs {MIN_STORED_SPEECH_S:g} s"
        )
    with _lock_directory(path.parent):
        voices = read_voices(path, encoder)
        voices[name] = NamedVoice(name, voices[name].uid if name in voices else uid or create_uid(), voiceprint)
        _write_file(path, encoder.name, voices)
    return voices[name]


def remove_voice(path: Path, name: str) -> None:
    """Delete the voice `name` from `path`. Raise InputError if there is none."""
    with _lock_directory(path.parent):
        model, voices = _read_file(path, None)
        if not voices.pop(name, None):
            raise InputError(f"{path}: no voice is named {name!r}")
        _write_file(path, model, voices)


def _read_file(path: Path, encoder: SpeakerEncoder | None) -> tuple[str, dict[str, NamedVoice]]:
    """Return the model's name and the voices."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(f"its format is {document['format']!r}")
        if document["version"] != VERSION:
            raise InputError(
                f"its version is {document['version']!r}, and this release reads {VERSION}: upgrade doa_ros"
            )
        if encoder and document["model"] != encoder.name:
            raise InputError(
                f"its voices are for the model {document['model']!r}, not {encoder.name}: store them again"
            )
        return document["model"], {
            voice.name: voice for entry in document["voices"] for voice in [_parse_voice(entry, encoder)]
        }
    except FileNotFoundError:
        return "", {}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: not a valid voices file ({type(error).__name__}: {error})") from None


def _parse_voice(entry: Any, encoder: SpeakerEncoder | None) -> NamedVoice:
    name, uid, speech_s = entry["name"], entry["uid"], float(entry["speech_s"])
    embedding = np.array(entry["embedding"], np.float64)
    validate_name(name)
    if not re.fullmatch(UID_PATTERN, uid, re.ASCII) or not MIN_SPEECH_S <= speech_s <= MAX_SPEECH_S:
        raise ValueError(f"the uid or the speech_s of {name!r} is invalid")
    expected_shape = (encoder.embedding_size if encoder else embedding.size,)
    if embedding.shape != expected_shape or not 1e-6 < np.abs(embedding).max() <= 1:
        raise ValueError(f"the embedding of {name!r} must be {expected_shape[0]} numbers from -1 to 1, not all 0")
    return NamedVoice(name, uid, Voiceprint(embedding, speech_s))


def _write_file(path: Path, model: str, voices: dict[str, NamedVoice]) -> None:
    entries = [
        {"name": name, "uid": uid, "speech_s": round(speech_s, 2), "embedding": embedding.round(5).tolist()}
        for name, uid, (embedding, speech_s) in voices.values()
    ]
    text = json.dumps({"format": FORMAT, "version": VERSION, "model": model, "voices": entries}) + "\n"
    with stage_file(path) as staged_path:
        staged_path.touch(0o600)
        staged_path.write_text(text)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Serialise the edits of a node and the command line. The file is replaced by a rename, so cannot hold the lock."""
    directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
