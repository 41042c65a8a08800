"""Select the capture device, its channel count and its sample rate. An ambiguous selection is an error."""

from collections.abc import Sequence
from typing import NamedTuple

from doa_ros.audio.device.portaudio import Device
from doa_ros.configuration.loader import load_configuration
from doa_ros.configuration.presets import Preset, load_presets
from doa_ros.configuration.schema import Configuration
from doa_ros.core.array.geometry import MicArray
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import RATE


class DeviceSelection(NamedTuple):
    device: Device
    n_channels: int
    rates: list[int]  # sample rates to try, in order, in Hz
    preset: str  # the preset that supplies the geometry if the configuration has none; otherwise empty


def find_device_preset(device: Device) -> Preset | None:
    """Return the array preset whose `device_name` occurs in the device's name, or None."""
    name = device.name.lower()
    return next(
        (preset for preset in load_presets() if preset.device_name and preset.device_name.lower() in name), None
    )


def select_device(devices: Sequence[Device], configuration: Configuration) -> DeviceSelection:
    """Select `configuration.device`, or else the only connected known array. Raise InputError if none fits."""
    array, rate = configuration.array, configuration.input.sample_rate
    device = _find_by_name(devices, configuration.device) if configuration.device else _find_known_array(devices, array)
    preset, preset_name = find_device_preset(device), ""
    if preset and not array.x:
        preset_configuration = load_configuration(preset.name)
        array, rate, preset_name = (
            preset_configuration.array,
            rate or preset_configuration.input.sample_rate,
            preset.name,
        )
    n_channels = array.stream_channels or (0 if array.channels else array.n_mics)
    if not n_channels and device.is_hardware:
        n_channels = device.channels
    n_required = n_channels or max(array.channels, default=-1) + 1
    if not array.stream_channels and array.channels:
        n_required = max(n_required, min(max(array.playback_channels, default=-1) + 1, device.channels))
    if not n_required:
        raise InputError(f"the channel count of '{device.name}' is unknown: set array.file or array.stream_channels")
    if n_required > device.channels:
        fix = f"a {preset.product} must run its raw firmware" if preset else "check the device and the array file"
        raise InputError(f"'{device.name}' has {device.channels} input channel(s) but {n_required} are needed: {fix}")
    return DeviceSelection(device, n_required, [rate] if rate else [RATE, device.default_rate], preset_name)


def get_stable_name(device: Device, devices: Sequence[Device]) -> str:
    """Return a name that selects `device` after reconnection, which can change its index and ALSA card number."""
    product = device.name.partition(" (hw:")[0]
    return product if sum(product in other.name for other in devices) == 1 else device.name


def _find_by_name(devices: Sequence[Device], query: str) -> Device:
    if query.isdecimal():
        matches = [device for device in devices if device.number == int(query)]
    else:
        matches = [device for device in devices if query.lower() == device.name.lower()]
        matches = matches or [device for device in devices if query.lower() in device.name.lower()]
    if not matches:
        raise InputError(
            f"no input device matches '{query}' ({_format_devices(devices)}): "
            "plug it in, or close the program that holds it"
        )
    if len(matches) > 1:
        raise InputError(f"several devices match '{query}' ({_format_devices(matches)}): give more of the name")
    return matches[0]


def _find_known_array(devices: Sequence[Device], array: MicArray) -> Device:
    matches = [
        device for device in devices if (preset := find_device_preset(device)) and _matches_preset(array, preset)
    ]
    if len(matches) > 1:
        raise InputError(
            f"several arrays are plugged in ({_format_devices(matches)}): choose one with device:= or --device"
        )
    if not matches:
        fix = "name its device (device:=, --device)" + ("" if array.x else " and its geometry (array:=, --array)")
        raise InputError(f"no array is recognised ({_format_devices(devices)}): plug it in, or {fix}")
    return matches[0]


def _matches_preset(array: MicArray, preset: Preset) -> bool:
    """Return whether the microphones of `array` are a subset of the preset's in x and y. True if it has none."""
    preset_array = load_configuration(preset.name).array
    return set(zip(array.x, array.y, strict=True)) <= set(zip(preset_array.x, preset_array.y, strict=True))


def _format_devices(devices: Sequence[Device]) -> str:
    return "inputs: " + (", ".join(f"{device.number} '{device.name}'" for device in devices) or "none")
