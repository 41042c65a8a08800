"""Talker localisation, tracking and separation for robots."""

import importlib
from typing import Any

# Resolved on first use, so that the programs can limit BLAS threads before numpy loads.
_PUBLIC = {
    "AudioBlock": "doa_ros.core.stream.block",
    "InputError": "doa_ros.core.errors",
    "Listen": "doa_ros.core.stream.commands",
    "MicArray": "doa_ros.core.array.geometry",
    "Mute": "doa_ros.core.stream.commands",
    "Offline": "doa_ros.core.offline",
    "Orientation": "doa_ros.core.stream.poses",
    "People": "doa_ros.core.stream.commands",
    "Pin": "doa_ros.core.stream.commands",
    "Pipeline": "doa_ros.core.pipeline",
    "Reset": "doa_ros.core.stream.commands",
    "Settings": "doa_ros.core.settings",
    "SpeakerIdentifier": "doa_ros.speakers.identifier",
    "load_configuration": "doa_ros.configuration.loader",
    "read_positions": "doa_ros.messages.tracks",
    "read_tracks": "doa_ros.messages.tracks",
    "read_utterance": "doa_ros.messages.utterances",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'doa_ros' has no attribute '{name}'")
    return getattr(importlib.import_module(_PUBLIC[name]), name)
