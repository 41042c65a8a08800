"""Classify audio topics by name."""

import re

PLAYBACK_TOPIC = "playback"
_OWN_OUTPUT = re.compile(
    r"/(separated/slot_\d+|focus/audio|sound_events|(identified_)?utterances|humans/voices/\w+/audio)$"
)


def is_microphone_candidate(topic: str) -> bool:
    """Return False for this package's own audio outputs and for the playback topic; otherwise True."""
    return not _OWN_OUTPUT.search(topic) and topic.rpartition("/")[2] != PLAYBACK_TOPIC
