"""Read a scene from YAML. docs/simulation.md gives the format."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doa_ros.configuration.loader import load_configuration
from doa_ros.configuration.parameter_file import Entry, read_entries
from doa_ros.configuration.presets import find_preset_files
from doa_ros.core.errors import InputError
from doa_ros.core.fields import Group, Parameter, format_unknown_name_error, setting
from doa_ros.core.stream.block import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from doa_ros.evaluation.simulation.scene import Loudspeaker, Noise, Room, Scene, Talker
from doa_ros.evaluation.simulation.sounds import BUILTIN_NOISES

MAX_DURATION_S = 4 * 3600
MAX_SOURCES = 32
# These keys may be given as {seconds: value}.
TIME_VARYING_KEYS = ("azimuth_deg", "elevation_deg", "distance_m", "yaw_deg", "x_m", "y_m", "speech")


@dataclass(frozen=True)
class _SceneKeys(Group):
    """The types and ranges of the keys. Their defaults are those of Scene, Talker and Noise."""

    array: str = setting("", "A preset or an array file")
    duration_s: float = setting(1.0, "Of the recording", "s", 0.1, MAX_DURATION_S)
    sample_rate: int = setting(MIN_SAMPLE_RATE, "Of the recording", "Hz", MIN_SAMPLE_RATE, MAX_SAMPLE_RATE)
    diffuse_snr_db: float = setting(0.0, "Relative to diffuse noise", "dB", -30, 200)
    sensor_snr_db: float = setting(0.0, "Against each microphone's own noise", "dB", -30, 200)
    yaw_deg: float = setting(0.0, "Of the array", "deg", -1e6, 1e6)
    seed: int = setting(0, "Of all noise", "", 0)
    x_m: float = setting(0.0, "Of the array", "m", -100, 100)
    y_m: float = setting(0.0, "Of the array", "m", -100, 100)
    gains_db: tuple[float, ...] = setting((), "Of each microphone", "dB", -200, 40)
    gain_error_db: float = setting(0.0, "The maximum random gain error of a microphone", "dB", 0, 40)
    position_error_m: float = setting(0.0, "The standard deviation of the microphones' positions", "m", 0, 0.1)


@dataclass(frozen=True)
class _SourceKeys(Group):
    azimuth_deg: float = setting(0.0, "From the array", "deg", -1e6, 1e6)
    elevation_deg: float = setting(0.0, "From the array", "deg", -90, 90)
    distance_m: float = setting(1.0, "From the array", "m", 0.1, 100)
    level_db: float = setting(0.0, "At the microphones", "dB", -100, 30)
    start_s: float = setting(0.0, "Of the sound", "s", 0, MAX_DURATION_S)
    end_s: float = setting(0.0, "Of the sound", "s", 0, MAX_DURATION_S)


@dataclass(frozen=True)
class _NoiseKeys(_SourceKeys):
    on_robot: bool = setting(False, "It turns and travels with the array")


@dataclass(frozen=True)
class _LoudspeakerKeys(_SourceKeys):
    distance_m: float = setting(1.0, "From the array", "m", 0, 100)
    drive: float = setting(0.0, "Of its distortion", "", 0, 10)
    delay_s: float = setting(0.0, "From the playback to the sound", "s", 0, 10)
    drift_ppm: float = setting(0.0, "Of its clock", "ppm", -1e4, 1e4)
    looped_back: bool = setting(True, "The playback is in the stream")


def _index_parameters(*groups: Group, file_key: str = "") -> dict[str, Parameter]:
    """Return the parameters of `groups` by name, plus a string parameter named `file_key` if given."""
    parameters = {parameter.name: parameter for group in groups for parameter in group.iterate_parameters()}
    return parameters | (
        {file_key: Parameter(file_key, str, False, "", "An audio file", "", None, None, ())} if file_key else {}
    )


_KEYS = {
    "": _index_parameters(_SceneKeys(), Room()),
    "talkers": _index_parameters(_SourceKeys(), file_key="speech"),
    "noises": _index_parameters(_NoiseKeys(), file_key="sound"),
    "loudspeaker": _index_parameters(_LoudspeakerKeys(), file_key="speech"),
}
_REQUIRED = {"talkers": ("azimuth_deg", "speech"), "noises": ("azimuth_deg",), "loudspeaker": ("speech",)}
_SECONDS = Parameter("the time before a colon", float, False, 0.0, "", "s", 0, MAX_DURATION_S, ())
_NAME = re.compile(
    r"(?:(talkers|noises|loudspeaker)\.(?:(?<=loudspeaker\.)|(.+?)\.))?((?:room\.)?[^.]+)(?:\.([-+\d][^a-df-z]*))?"
)


def read_scene(path: Path) -> Scene:
    """Read a scene file. Relative paths in it are resolved against its directory."""
    sections: dict[tuple[str, str], dict[str, Any]] = {("", ""): {}}
    for entry in read_entries(path):
        try:
            _add_entry(entry, sections)
        except InputError as error:
            raise InputError(f"{path}, line {entry.line}: {error}") from None
    try:
        return _build_scene(sections, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def list_audio_files(scene: Scene) -> Iterator[Path]:
    """Yield the audio files that `scene` reads."""
    for sound in [talker.speech for talker in (*scene.talkers, scene.loudspeaker) if talker] + [
        noise.sound for noise in scene.noises
    ]:
        yield from (
            item for item in (sound.values() if isinstance(sound, Mapping) else [sound]) if isinstance(item, Path)
        )


def _add_entry(entry: Entry, sections: dict[tuple[str, str], dict[str, Any]]) -> None:
    """Validate `entry`, and store its value in `sections`, which is keyed by (source kind, source name)."""
    if entry.name in ("talkers", "noises", "room", "loudspeaker") and not entry.value:
        return
    if entry.name == "loudspeaker":
        raise InputError("loudspeaker: indent its keys below it, such as 'speech: FILE'")
    match = _NAME.fullmatch(entry.name)
    if not match and entry.name.startswith("array."):
        raise InputError("array names a preset or an array file: move the positions into a file of their own")
    if not match or (not match[1] and match[3] in ("talkers", "noises")):
        raise InputError(f"{entry.name}: for each talker or noise, write 'NAME:' and indent its azimuth_deg below")
    kind, name, key, seconds = match.groups("")
    if re.search(r"[/\\\x00-\x1f]", name) or len(name) > 50:
        raise InputError(f"the name {name[:50]!r} cannot be that of a file: keep it short, and without slashes")
    if key not in _KEYS[kind]:
        raise InputError(
            format_unknown_name_error(key, [*_KEYS[kind], *(() if kind else ("talkers", "noises", "loudspeaker"))])
        )
    if key in TIME_VARYING_KEYS and isinstance(entry.value, list):
        raise InputError(f"{key} is a list: give one value, or several as {{seconds: value, seconds: value}}")
    if seconds and key not in TIME_VARYING_KEYS:
        raise InputError(f"{key} cannot change over time: give one value")
    values = sections.setdefault((kind, name), {})
    container, slot = (values.setdefault(key, {}), _SECONDS.validate_value(seconds)) if seconds else (values, key)
    if not isinstance(container, dict) or slot in container:
        raise InputError(f"{entry.name} is set twice: keep one")
    container[slot] = _KEYS[kind][key].validate_value(entry.value)


def _build_scene(sections: dict[tuple[str, str], dict[str, Any]], directory: Path) -> Scene:
    values = sections.pop(("", ""))
    if not (array := values.pop("array", "")):
        raise InputError("no array: add a line 'array: PRESET' or 'array: FILE'")
    if len(sections) > MAX_SOURCES:
        raise InputError(f"{len(sections)} talkers and noises: a scene may have {MAX_SOURCES}")
    room = Room().with_values({name: values.pop(name) for name in list(values) if name.startswith("room.")})
    talkers, noises = [], []
    for (kind, name), keys in sections.items():
        label = f"{kind}.{name}" if name else kind
        for key in _REQUIRED[kind]:
            if key not in keys:
                raise InputError(f"{label} has no {key}: add it")
        if keys.get("end_s", MAX_DURATION_S + 1) <= keys.get("start_s", 0):
            raise InputError(f"{label} ends before it starts: end_s counts from the scene's beginning")
        if kind == "talkers":
            talkers.append(Talker(name=name, speech=_resolve_path(directory, keys.pop("speech")), **keys))
        elif kind == "loudspeaker":
            values[kind] = Loudspeaker(speech=_resolve_path(directory, keys.pop("speech")), **keys)
        else:
            sound = keys.pop("sound", name if name in BUILTIN_NOISES else BUILTIN_NOISES[0])
            sound = sound if sound in BUILTIN_NOISES else _resolve_path(directory, sound)
            noises.append(Noise(name=name, sound=sound, **keys))
    if not talkers and not values.keys() & {"duration_s", "loudspeaker"}:
        raise InputError("no talkers: add some, or give duration_s for a scene of noise alone")
    configuration = load_configuration(array if array in find_preset_files() else _resolve_path(directory, array))
    return Scene(configuration.array, talkers, noises, room, **values)


def _resolve_path(directory: Path, name: Any) -> Any:
    if isinstance(name, dict):
        return {seconds: _resolve_path(directory, value) for seconds, value in name.items()}
    return directory / Path(name).expanduser()
