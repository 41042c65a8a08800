"""Import the microphone array from an ODAS configuration file."""

import re
from pathlib import Path
from typing import Any

from doa_ros.configuration.parameter_file import read_bytes
from doa_ros.core.errors import InputError

_COMMENT_OR_STRING = re.compile(r'"[^"\n]*"|(?:#|//)[^\r\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_LIST = r"\s*[=:]\s*[(\[]([^()\[\]]*)[)\]]"


def read_odas_file(path: Path) -> dict[str, Any]:
    """Return the microphone positions, channels and sample rate by dotted parameter name, not yet validated.

    ODAS's tuning parameters are ignored.
    """
    text = _COMMENT_OR_STRING.sub(" ", read_bytes(path).decode(errors="replace"))
    # Only a microphone's `mu` is a list: the other means in the file are numbers.
    positions = [_split_items(position) for position in re.findall(rf"\bmu{_LIST}", text)]
    if not positions or any(len(position) != 3 for position in positions):
        raise InputError(f"{path}: an ODAS file needs 'mu = (x, y, z);' for each microphone in general.mics")
    values: dict[str, Any] = dict(zip(("array.x", "array.y", "array.z"), zip(*positions, strict=True), strict=True))

    if mapping := re.search(rf"\bmap{_LIST}", text):
        channels = _split_items(mapping[1])
        if len(channels) != len(positions) or not all(re.fullmatch(r"\+?0*[1-9]\d{0,3}", item) for item in channels):
            raise InputError(f"{path}: mapping.map needs a channel, from 1, for each of {len(positions)} microphones")
        values["array.channels"] = [int(channel) - 1 for channel in channels]

    # Look only in the `raw` group, because the separated outputs have an fS too.
    raw = re.search(r"\braw\s*[=:]\s*\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    for key, name in (("fS", "input.sample_rate"), ("nChannels", "array.stream_channels")):
        if raw and (match := re.search(rf"\b{key}\s*[=:]\s*([^\s;,]+)", raw[1])):
            values[name] = match[1]
    return values


def _split_items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
