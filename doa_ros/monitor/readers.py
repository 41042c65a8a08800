"""Convert the localizer's messages to the JSON values that the page shows. Invalid messages raise InputError."""

import base64
import json
import math
from typing import Any

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.messages.tracks import read_tracks

PSI_BIN_COUNT = 180
MAX_PSI_DENSITY = 40.0  # relative to a uniform ψ; drawn at full scale
MAX_SOURCE_COUNT = 32
# (PSI_BIN_COUNT, 4) radians. Each bin averages four azimuths, so that it cannot miss the peak of a finer grid.
_PSI_AZIMUTHS = (np.arange(PSI_BIN_COUNT)[:, None] + np.linspace(-3, 3, 4) / 8) * math.tau / PSI_BIN_COUNT - math.pi

JsonObject = dict[str, Any]


def to_json_number(value: Any, digits: int = 1) -> float | None:
    """Round `value`. Return None for None, NaN and infinity, which JSON cannot represent."""
    return round(float(value), digits) if value is not None and math.isfinite(value) else None


def read_sources(cloud: Any) -> list[JsonObject]:
    """Return the entries of a `~/tracks` or `~/sounds` message, with angles in degrees."""
    tracks = read_tracks(cloud)[:MAX_SOURCE_COUNT]
    records = (dict(zip(tracks.dtype.names or (), values, strict=True)) for values in tracks.tolist())
    return [
        {
            "id": record["id"],
            **{f"{name}_deg": to_json_number(math.degrees(record[name])) for name in ("azimuth", "elevation", "sigma")},
            "activity": to_json_number(record["activity"], 2) or 0.0,
            "level_db": to_json_number(record["level_db"]),
            "snr_db": to_json_number(record["snr_db"]),
            "has_person": record["person"] >= 0,
        }
        for record in records
        if math.isfinite(record["azimuth"])
    ]


def read_psi(scan: Any) -> str:
    """Return a `~/psi` message as base64 of PSI_BIN_COUNT bytes, from −180° upwards, on a logarithmic scale."""
    psi = np.asarray(scan.intensities, float)
    if not (len(psi) and np.isfinite([*psi, scan.angle_min]).all() and 0 < scan.angle_increment < math.inf):
        raise InputError("this scan does not hold ψ: it needs finite intensities and a positive angle_increment")
    # The first direction is repeated, which closes a full circle. A linear array's grid covers less.
    grid = scan.angle_increment * np.arange(len(psi) + 1)
    offsets = (_PSI_AZIMUTHS - scan.angle_min) % math.tau
    last_value = psi[0] if grid[-1] > math.tau - scan.angle_increment / 2 else 0.0
    density = np.interp(offsets, grid, np.append(psi, last_value) * len(psi), right=0.0).mean(1)
    heights = np.log1p(np.clip(density, 0, MAX_PSI_DENSITY)) / math.log1p(MAX_PSI_DENSITY)
    return base64.b64encode(np.rint(255 * heights).astype(np.uint8).tobytes()).decode()


def read_status(message: Any) -> JsonObject:
    """Return the validated content of a `~/status` message."""
    try:
        status = json.loads(message.data)
        echo = status["echo"]
        return {
            "muted": bool(status["muted"]),
            "focus_id": int(status["focus_id"]),
            "pinned_id": int(status["pinned_id"]),
            "focus_reason": str(status["focus_reason"]),
            "echo": {
                **{name: bool(echo[name]) for name in ("has_playback", "robot_speaking")},
                **{name: to_json_number(echo[name]) for name in ("delay_ms", "removed_db")},
            },
            "microphones": [
                {
                    "channel": int(microphone["channel"]),
                    "position": [to_json_number(microphone["position"][axis], 4) or 0.0 for axis in (0, 1)],
                    **{name: to_json_number(microphone[name]) for name in ("level_db", "gain_db")},
                    "fault": str(microphone["fault"]),
                }
                for microphone in status["microphones"]
            ],
        }
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        raise InputError(f"{message.data[:60]!r} is not the status of this version's localizer") from None


def read_problems(status: Any) -> list[JsonObject]:
    """Return each problem of a DiagnosticStatus. Only the first is known to have the status's level."""
    level = ord(status.level)
    return [
        {"node": status.name, "is_error": level > 1 and not index, "text": text}
        for index, text in enumerate(status.message.split("; ") if level else ())
    ]
