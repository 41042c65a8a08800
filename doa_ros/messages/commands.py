"""Serialise a pipeline command and its capture time as the JSON text of a std_msgs/String.

Example: `{"stamp_ns": 1700000000000000000, "type": "Mute", "is_muted": true}`.
"""

import json
import typing
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Any

from doa_ros.core.errors import InputError
from doa_ros.core.stream.commands import Command

COMMANDS_MESSAGE = "std_msgs/msg/String"
COMMANDS_TOPIC = "commands"  # in the localizer's private namespace: the commands that it applied
REPLAY_COMMANDS_TOPIC = "replay/commands"  # likewise: the commands that a replay makes it apply

_get_field_types: Callable[[Any], dict[str, Any]] = cache(typing.get_type_hints)


def encode_command(command: Command, stamp_ns: int) -> str:
    """Return the text for `command`, which applies from the capture time `stamp_ns`."""
    values = {field.name: getattr(command, field.name) for field in fields(command)}
    return json.dumps({"stamp_ns": stamp_ns, "type": type(command).__name__, **values}, default=_to_builtin)


def decode_command(text: str) -> tuple[Command, int]:
    """Return the command and its capture time in ns. Raise InputError if `text` is not from `encode_command`."""
    try:
        values = dict(json.loads(text))
        stamp_ns, type_name = _convert_value(values.pop("stamp_ns"), int), values.pop("type")
        command_class = {subclass.__name__: subclass for subclass in Command.__subclasses__()}[type_name]
        field_types = _get_field_types(command_class)
        return command_class(**{name: _convert_value(values[name], field_types[name]) for name in values}), stamp_ns
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise InputError(f"{text[:80]!r} is not a command that this version of doa_ros knows") from None


def _to_builtin(value: Any) -> Any:
    return value.tolist()  # a numpy scalar or array


def _convert_value(value: Any, annotation: Any) -> Any:
    """Return the JSON `value` as the type `annotation`. Raise TypeError or ValueError if it does not fit."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (UnionType, typing.Union):
        return None if value is None and type(None) in arguments else _convert_value(value, arguments[0])
    if isinstance(value, list) and origin:
        is_variadic = len(arguments) == 1 or arguments[-1] is ...
        item_types = arguments[:1] * len(value) if is_variadic else arguments
        return tuple(_convert_value(*pair) for pair in zip(value, item_types, strict=True))
    if isinstance(value, list) and hasattr(annotation, "_fields"):  # a NamedTuple
        item_types = tuple(_get_field_types(annotation).values())[: len(value)]
        return annotation(*(_convert_value(*pair) for pair in zip(value, item_types, strict=True)))
    if type(value) is annotation or (type(value), annotation) == (int, float):
        return annotation(value)
    raise TypeError
