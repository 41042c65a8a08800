"""Merge the defaults, the array file, parameter files and overrides, in increasing order of precedence."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from doa_ros.configuration.odas import read_odas_file
from doa_ros.configuration.parameter_file import LOCALIZER_NODE_NAME, read_parameter_file
from doa_ros.configuration.presets import find_preset_files
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError

Layer = tuple[Path | None, dict[str, Any]]  # the source file, and its values by dotted parameter name
# In a file, these are relative to its directory.
PATH_PARAMETERS = (
    "array.file",
    "array.steering_file",
    "recorder.directory",
    "speakers.model_directory",
    "speakers.voices_file",
)


def load_configuration(
    array: str | Path = "",
    params: Sequence[str | Path] = (),
    values: Mapping[str, Any] | None = None,
    node_name: str = LOCALIZER_NODE_NAME,
) -> Configuration:
    """Return the validated configuration, or raise an InputError that names the file at fault.

    `array` is a preset's name or a file, `params` lists parameter files, and `values` holds overrides by dotted
    parameter name. `node_name`, with or without its namespace, selects the sections of each file.
    """
    layers = [_read_layer(Path(path).expanduser(), node_name) for path in params]
    layers.append((None, {**(values or {}), **({"array.file": str(array)} if array else {})}))
    layers = _load_array_layers(layers, node_name) + layers
    try:
        merged = {name: value for _, layer in layers for name, value in layer.items()}
        return _drop_stale_playback_channels(Configuration().with_values(merged), layers)
    except InputError as error:
        raise _add_source_files(error, layers) from None


def _drop_stale_playback_channels(configuration: Configuration, layers: list[Layer]) -> Configuration:
    """Drop inherited playback channels that are invalid after a later layer changed the channel layout."""
    last_layer_index = {name: index for index, (_, values) in enumerate(layers) for name in values}
    remap_layer_index = max(
        last_layer_index.get("array.channels", -1), last_layer_index.get("array.stream_channels", -1)
    )
    array = configuration.array
    if remap_layer_index <= last_layer_index.get("array.playback_channels", len(layers)):
        return configuration
    unused_channels = set(range(array.stream_channels)) - set(array.mic_channels) if array.channels else set()
    return configuration.with_values(
        {"array.playback_channels": [n for n in array.playback_channels if n in unused_channels]}
    )


def _load_array_layers(layers: list[Layer], node_name: str) -> list[Layer]:
    """Load the chain of files that `array.file` refers to, with the base file first."""
    referring_file, name = next(
        ((path, v["array.file"]) for path, v in reversed(layers) if "array.file" in v), (None, "")
    )
    chain: list[Layer] = []
    while name:
        path = _find_array(str(name), referring_file)
        if any(earlier and path.samefile(earlier) for earlier, _ in chain):
            raise InputError(f"{referring_file}: array.file leads back to {path}: name a preset or another file")
        chain.insert(0, _read_layer(path, node_name))
        referring_file, name = path, chain[0][1].get("array.file")
    if chain and not any(values.get("array.x") for _, values in chain + layers):
        raise InputError(f"{referring_file}: no microphone positions: it needs array.x and array.y, in metres")
    return chain


def _find_array(name: str, referring_file: Path | None) -> Path:
    path = Path(name).expanduser()
    if name in find_preset_files():
        return find_preset_files()[name]
    if path.exists():
        return path
    prefix = f"{referring_file}: " if referring_file else ""
    raise InputError(
        f"{prefix}the array '{name}' is neither a file nor a preset: choose {', '.join(find_preset_files())}"
    )


def _read_layer(path: Path, node_name: str) -> Layer:
    """Read a YAML or ODAS file. Relative paths in its values are resolved against its directory."""
    if path.suffix.lower() == ".cfg":
        return path, read_odas_file(path)
    values = read_parameter_file(
        path, node_name, {parameter.name: parameter for parameter in Configuration().iterate_parameters()}
    )
    for name in PATH_PARAMETERS:
        if values.get(name) and not (name == "array.file" and values[name] in find_preset_files()):
            values[name] = str(path.parent.absolute() / Path(values[name]).expanduser())
    return path, values


def _add_source_files(error: InputError, layers: list[Layer]) -> InputError:
    """Prefix `error` with the files that set the parameters it mentions, or else with the file that set `array.x`."""
    origins = {name: path for path, values in layers for name in values}
    mentioned_names = [name for name in re.findall(r"\w+(?:\.\w+)+", str(error)) if name in origins]
    if not mentioned_names and re.search("array|microphone", str(error)) and "no parameter" not in str(error):
        mentioned_names = ["array.x"]
    files = dict.fromkeys(str(origins[name]) for name in mentioned_names if origins.get(name))
    return InputError(f"{' with '.join(files)}: {error}") if files else error
