"""Read a ROS parameter file, including hand-written forms that `rclpy.init` rejects."""

import dataclasses
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from doa_ros.core.errors import InputError
from doa_ros.core.fields import Parameter, format_unknown_name_error

MAX_FILE_BYTES = 1_000_000
MAX_ENTRIES = 50_000  # YAML aliases can expand a small file into a huge one
PARAMETERS_KEY = "ros__parameters"
LOCALIZER_NODE_NAME = "doa"
PACKAGE_NODES = (LOCALIZER_NODE_NAME, "capture", "player", "head_follower", "monitor", "speaker_identifier")
PARAMETER_FILES_KEY = "params"  # the node parameter that lists parameter files
ROS_BUILTIN_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")
# Keyed by a substring of PyYAML's error message. The empty key matches any message.
YAML_ERROR_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the ``` lines that came with it from a web page",
    "": "check brackets, colons and indents",
}


@dataclasses.dataclass(frozen=True)
class Entry:
    """One leaf value of a YAML file."""

    section: str  # the node name or wildcard, as written; "/**" if the file has none
    name: str  # dotted
    value: str | list[Any] | None  # unparsed, so the parameter's type decides what `no` or `010` means
    line: int


class _YamlLeaf(NamedTuple):
    keys: tuple[str, ...]
    node: yaml.Node
    line: int


def read_parameter_file(path: Path, node_name: str, schema: Mapping[str, Parameter]) -> dict[str, Any]:
    """Return the validated values that `path` sets for `node_name`, by dotted parameter name.

    `node_name` may include a namespace. `schema` holds the valid parameters by name.
    """
    entries = read_entries(path)
    # `ros2 param dump` also lists the files that the node was given, whose values it already holds.
    skipped = (
        (*ROS_BUILTIN_PARAMETERS, PARAMETER_FILES_KEY)
        if any(entry.name in ROS_BUILTIN_PARAMETERS for entry in entries)
        else ROS_BUILTIN_PARAMETERS
    )
    entries = [entry for entry in entries if entry.name.split(".")[0] not in skipped]
    for index, entry in enumerate(entries):
        # `monitor: {port: 80}` is a group of parameters, although a node has the same name.
        if entry.name not in schema and (name := f"{entry.section}.{entry.name}") in schema:
            entries[index] = dataclasses.replace(entry, section="/**", name=name)
    values: dict[str, Any] = {}
    for section in _select_sections(path, entries, node_name, schema):
        lines: dict[str, int] = {}
        for entry in (entry for entry in entries if entry.section == section):
            try:
                if entry.name in lines:
                    raise InputError(f"{entry.name} is also set on line {lines[entry.name]}: keep one")
                lines[entry.name] = entry.line
                values |= _validate_entry(entry, schema)
            except InputError as error:
                raise InputError(f"{path}, line {entry.line}: {error}") from None
    return values


def read_entries(path: Path) -> list[Entry]:
    """Return every leaf value of the YAML file, for all nodes. Raise InputError if it cannot be parsed."""
    entries = []
    try:
        for document in yaml.compose_all(read_bytes(path), yaml.SafeLoader):
            if _is_null(document):
                continue
            if not isinstance(document, yaml.MappingNode):
                raise InputError(f"{path}: not a parameter file: it needs lines such as 'array.x: [0.03, -0.03]'")
            for leaf in _iterate_leaves(document):
                entries.append(_make_entry(leaf))
                if len(entries) > MAX_ENTRIES:
                    raise InputError(f"{path}: more than {MAX_ENTRIES} values: is it a parameter file?")
    except yaml.MarkedYAMLError as error:
        hint = next(hint for substring, hint in YAML_ERROR_HINTS.items() if substring in str(error.problem))
        location = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{location}: not valid YAML ({error.problem}): {hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not UTF-8 text: save it as UTF-8, or name a YAML parameter file") from None
    except RecursionError:
        raise InputError(f"{path}: infinitely nested: check its aliases") from None
    return entries


def read_bytes(path: Path) -> bytes:
    """Read a configuration file of at most MAX_FILE_BYTES, with look-alike spaces and minus signs normalised."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}): check the path") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than {MAX_FILE_BYTES // 10**6} MB: is it a parameter file?")
    # Text pasted from a web page or a datasheet can contain U+00A0 (no-break space) and U+2212 (minus).
    return content.replace("\xa0".encode(), b" ").replace("−".encode(), b"-")


def _iterate_leaves(mapping: yaml.MappingNode, keys: tuple[str, ...] = ()) -> Iterator[_YamlLeaf]:
    for key, node in mapping.value:
        name = str(key.value).strip() if isinstance(key, yaml.ScalarNode) else "?"
        if isinstance(node, yaml.MappingNode):
            yield from _iterate_leaves(node, (*keys, name))
        else:
            yield _YamlLeaf((*keys, name), node, key.start_mark.line + 1)


def _make_entry(leaf: _YamlLeaf) -> Entry:
    keys = leaf.keys
    if PARAMETERS_KEY in keys:
        section, names = keys[: keys.index(PARAMETERS_KEY)], keys[keys.index(PARAMETERS_KEY) + 1 :]
    elif keys[0].startswith(("/", "*")) or keys[0] in PACKAGE_NODES:
        section, names = keys[:1], keys[1:]
    else:
        section, names = (), keys
    value = None if _is_null(leaf.node) else leaf.node.value
    if isinstance(leaf.node, yaml.SequenceNode):
        value = [item.value if isinstance(item, yaml.ScalarNode) else ["..."] for item in leaf.node.value]
    return Entry("/".join(section) or "/**", ".".join(names), value, leaf.line)


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _select_sections(path: Path, entries: list[Entry], node_name: str, schema: Mapping[str, Parameter]) -> list[str]:
    """Return the sections that apply to `node_name`, wildcards first. A node without one uses the localizer's."""
    namespace, _, name = node_name.rpartition("/")
    sections = list(dict.fromkeys(entry.section for entry in entries))
    if node_name.startswith("/"):
        in_namespace = [section for section in sections if _matches_namespace(section, namespace)]
    else:
        in_namespace = sections
    wildcards = [
        section
        for section in in_namespace
        if "*" in _get_node_name(section) and fnmatchcase(name, _get_node_name(section))
    ]
    node_sections = [section for section in in_namespace if _get_node_name(section) == name]
    node_sections = node_sections or [
        section for section in in_namespace if _get_node_name(section) == LOCALIZER_NODE_NAME
    ]
    if not node_name.startswith("/") and sum(not _matches_namespace(section, "") for section in node_sections) > 1:
        raise InputError(
            f"{path}: both '{node_sections[0]}' and '{node_sections[1]}' could be meant: give a file with one of them"
        )
    for section in sections:
        if node_sections or section in wildcards or _get_node_name(section) in PACKAGE_NODES[1:]:
            continue
        # ROS silently ignores a misnamed section, so reject one that holds only this package's parameters.
        if all(entry.name in schema for entry in entries if entry.section == section):
            raise InputError(f"{path}: its section '{section}' is not for the node '{node_name}': call it '/**'")
    return wildcards + node_sections


def _get_node_name(section: str) -> str:
    return section.rstrip("/").rpartition("/")[2]


def _matches_namespace(section: str, namespace: str) -> bool:
    """Return whether `section` applies in `namespace`. A section without a namespace applies in all."""
    pattern = section.strip("/").rpartition("/")[0]
    is_subnamespace = _get_node_name(section) == "**" and fnmatchcase(namespace.strip("/"), f"{pattern}/*")
    return not pattern or is_subnamespace or fnmatchcase(namespace.strip("/"), pattern)


def _validate_entry(entry: Entry, schema: Mapping[str, Parameter]) -> dict[str, Any]:
    if entry.name not in schema:
        is_empty_group = not entry.name or any(name.startswith(f"{entry.name}.") for name in schema)
        if is_empty_group and entry.value is None:
            return {}
        raise InputError(format_unknown_name_error(entry.name, schema))
    parameter, value = schema[entry.name], entry.value
    if value is None:
        if not parameter.is_list and parameter.kind is not str:
            raise InputError(f"{entry.name} has no value: give one, or remove the line")
        value = ""
    if parameter.kind is bool:
        return {entry.name: parameter.validate_value(yaml.SafeLoader.bool_values.get(str(value).lower(), value))}
    return {entry.name: parameter.validate_value(value)}
