"""Settings as dataclass fields that carry their unit, range and meaning.

ROS parameters, command-line overrides and the parameter reference are all derived from these fields.
"""

import dataclasses
import difflib
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar, get_args

from doa_ros.core.errors import InputError

G = TypeVar("G", bound="Group")
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def setting(
    default: Any,
    meaning: str,
    unit: str = "",
    low: float | None = None,
    high: float | None = None,
    choices: Iterable[Any] = (),
) -> Any:
    """Declare a field of a Group. Its type is bool, int, float, str or `tuple[one of these, ...]`.

    `meaning` is its description in the parameter reference. `low` and `high` are inclusive bounds on each item.
    """
    metadata = {"meaning": meaning, "unit": unit, "low": low, "high": high, "choices": tuple(choices)}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Parameter:
    """One setting under its public name, such as `vem.alpha0`."""

    name: str
    kind: type  # of the value, or of each item of a list
    is_list: bool
    value: Any
    meaning: str
    unit: str
    low: float | None
    high: float | None
    choices: tuple[Any, ...]

    def validate_value(self, value: Any) -> Any:
        """Convert `value`, or its text form, to this parameter's type. Raise InputError if it is invalid."""
        if not self.is_list:
            return self._validate_item(value)
        if isinstance(value, str):  # as typed on a command line: "[1, 2]" or "1,2"
            value = [item.strip() for item in value.strip().strip("[]").split(",") if item.strip()]
        is_sequence = isinstance(value, Iterable) and not isinstance(value, Mapping)
        return tuple(map(self._validate_item, value if is_sequence else [value]))

    def _validate_item(self, value: Any) -> Any:
        try:
            item = _convert_value(value, self.kind)
        except (TypeError, ValueError, KeyError, OverflowError):
            raise InputError(f"{self.name} needs {_KIND_NAMES[self.kind]}, not {value!r}") from None
        if self.choices and item not in self.choices:
            raise InputError(f"{self.name} cannot be {item!r}: choose from {', '.join(map(repr, self.choices))}")
        if self.low is not None and item < self.low:
            raise InputError(f"{self.name} is {item}: it must be at least {self.low} {self.unit}".rstrip())
        if self.high is not None and item > self.high:
            raise InputError(f"{self.name} is {item}: it must be at most {self.high} {self.unit}".rstrip())
        return item


def _convert_value(value: Any, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "false": False}[str(value).strip().lower()]
    if isinstance(value, bool | list | tuple | Mapping) or value is None:
        raise TypeError
    if kind is str:
        return str(value)
    number = float(value)
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError
    return kind(number)


@dataclass(frozen=True)
class Group:
    """Base of the frozen settings dataclasses. A field that is not a `setting` holds a Group, or a tuple of them."""

    PREFIX: ClassVar[str] = ""  # of its parameters' names, such as "vem."

    def __post_init__(self) -> None:
        for field, parameter in self._iterate_declared_parameters():
            object.__setattr__(self, field, parameter.validate_value(parameter.value))

    def iterate_parameters(self) -> Iterator[Parameter]:
        """Yield every setting of this group and of its subgroups."""
        yield from (parameter for _, parameter in self._iterate_declared_parameters())
        for subgroups in self._get_subgroups().values():
            for group in subgroups if isinstance(subgroups, tuple) else (subgroups,):
                yield from group.iterate_parameters()

    def with_values(self: G, values: Mapping[str, Any]) -> G:
        """Return a validated copy with `values`, by parameter name. Raise InputError for an unknown name."""
        known_names = [parameter.name for parameter in self.iterate_parameters()]
        for name in values:
            if name not in known_names:
                raise InputError(format_unknown_name_error(name, known_names))
        return self._replace_values(values)

    def _replace_values(self: G, values: Mapping[str, Any]) -> G:
        changes = {
            field: values[parameter.name]
            for field, parameter in self._iterate_declared_parameters()
            if parameter.name in values
        }
        for field, subgroups in self._get_subgroups().items():
            is_tuple = isinstance(subgroups, tuple)
            changes[field] = (
                tuple(group._replace_values(values) for group in subgroups)
                if is_tuple
                else subgroups._replace_values(values)
            )
        return dataclasses.replace(self, **changes)

    def _iterate_declared_parameters(self) -> Iterator[tuple[str, Parameter]]:
        for field in dataclasses.fields(self):
            if field.metadata:
                item_types = get_args(field.type)
                kind: Any = item_types[0] if item_types else field.type
                value = getattr(self, field.name)
                yield field.name, Parameter(self.PREFIX + field.name, kind, bool(item_types), value, **field.metadata)

    def _get_subgroups(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if not field.metadata}


def format_unknown_name_error(name: str, known_names: Iterable[str]) -> str:
    """Return the error message for the unknown parameter `name`, which suggests the closest of `known_names`."""
    known_names = list(known_names)
    without_unit = [candidate for candidate in known_names if candidate.rpartition("_")[0] == name]
    nearest = without_unit or difflib.get_close_matches(name, known_names, n=1, cutoff=0.0)
    return f"there is no parameter '{name}': did you mean '{nearest[0]}'?"
