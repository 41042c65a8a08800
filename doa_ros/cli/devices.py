"""`doa devices`: list the capture devices and the array presets that match them."""

import argparse
import json
from typing import Any

from doa_ros.audio.device.choice import find_device_preset
from doa_ros.audio.device.portaudio import Device, list_devices
from doa_ros.configuration.loader import load_configuration
from doa_ros.configuration.presets import Preset, load_presets
from doa_ros.terminal.table import format_table

BUSY_DEVICE_NOTE = "A device that another program holds, such as a sound server or a running node, is not listed."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--presets", action="store_true", help="list the presets instead")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run(args: argparse.Namespace) -> None:
    rows = list(map(_make_preset_row, load_presets())) if args.presets else list(map(_make_device_row, list_devices()))
    if args.json:
        print(json.dumps({"presets" if args.presets else "devices": rows}))
    elif not rows:
        print(f"No input device was found. {BUSY_DEVICE_NOTE}")
    else:
        columns = [column for column in rows[0] if column != "note"]
        print(format_table(columns, ([row[column] for column in columns] for row in rows)))
        if args.presets:
            return
        for row in rows:
            if row["note"]:
                print(f"\n{row['number']}: {row['note']}")
        if not any(row["preset"] for row in rows):
            print(f"\nNo preset is recognised: see --presets, or write an array file. {BUSY_DEVICE_NOTE}")


def _make_device_row(device: Device) -> dict[str, Any]:
    preset = find_device_preset(device)
    has_enough_channels = preset and device.channels >= load_configuration(preset.name).array.stream_channels
    note = f"Too few channels for {preset.name}. " if preset and not has_enough_channels else ""
    return device._asdict() | {
        "preset": preset.name if preset and has_enough_channels else "",
        "note": note + (preset.note if preset else ""),
    }


def _make_preset_row(preset: Preset) -> dict[str, Any]:
    configuration = load_configuration(preset.name)
    return {
        "preset": preset.name,
        "product": preset.product,
        "microphones": configuration.array.n_mics,
        "channels": configuration.array.stream_channels,
        "rate": configuration.input.sample_rate,
        "+x points at": preset.forward,
        "note": preset.note,
    }
