"""Look up rclpy message classes by name, so that optional packages are imported only when they are used."""

import array
import importlib
from functools import cache
from typing import Any

import numpy as np

from doa_ros.core.errors import InputError


@cache
def get_message_class(type_name: str) -> Any:
    """Import the class for a name such as `std_msgs/msg/Bool`. Raise InputError if its package is missing."""
    package, _, name = type_name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError):
        raise InputError(f"{type_name} is not installed: install and source the {package} that defines it") from None


def get_type_name(message_class: type) -> str:
    """Return a name such as `std_msgs/msg/Bool`."""
    return f"{message_class.__module__.partition('.')[0]}/msg/{message_class.__name__}"


def make_message(type_name: str, /, **fields: Any) -> Any:
    """Build an rclpy message. This is the MessageFactory that nodes pass to codecs."""
    return get_message_class(type_name)(
        **{name: to_array_field(value) if isinstance(value, np.ndarray) else value for name, value in fields.items()}
    )


def to_array_field(values: np.ndarray) -> array.array:
    """Convert to array.array, which rclpy assigns without checking each element."""
    return array.array(values.dtype.char, values.tobytes())
