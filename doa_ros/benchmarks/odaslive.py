"""Run ODAS's `odaslive` on a recording, and read its tracks and voices. It uses files only, and opens no socket.

ODAS: Grondin and others, "ODAS: Open embeddeD Audition System", 2022; github.com/introlab/odas.
"""

import json
import math
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES
from doa_ros.evaluation.frame import Frame
from doa_ros.messages.audio.pcm import to_int16

HOP, N_SLOTS = 128, 4
# The mean energies of an active and of an inactive source. ODAS's own configurations differ mainly in these.
THRESHOLDS = ((0.4, 0.25), (0.3, 0.15), (0.25, 0.05))
_UP = [0.0, 0.0, 1.0]
_NULL_SINK = {"format": "undefined", "interface": {"type": "blackhole"}}
_STREAM = {"fS": RATE, "hopSize": HOP, "nBits": 16}


class OdasLive:
    """Runs odaslive on one recording in `directory`.

    `samples` is the array's stream, (n_samples, n_channels) at 16 kHz.
    """

    def __init__(self, directory: Path, array: MicArray, samples: np.ndarray):
        self._directory, self._array, self._n_channels = directory, array, samples.shape[1]
        to_int16(samples).astype("<i2").tofile(directory / "input.raw")

    def prepare_command(self, thresholds: tuple[float, float], with_voices: bool) -> list[str]:
        """Write odas.cfg, and return the command to run in the directory. Single-threaded mode uses the least CPU."""
        settings = _make_settings(self._array, self._n_channels, thresholds, with_voices)
        (self._directory / "odas.cfg").write_text(_format_libconfig_group(settings))
        return [find_odaslive(), "-s", "-c", "odas.cfg"]

    def run(self, thresholds: tuple[float, float], with_voices: bool) -> tuple[list[Frame], dict[int, np.ndarray]]:
        """Return a frame per 32 ms, and each track's voice by id, shape (n_samples,), including ODAS's latency."""
        process = subprocess.run(
            self.prepare_command(thresholds, with_voices), cwd=self._directory, capture_output=True, text=True
        )
        if process.returncode:
            raise InputError(
                f"odaslive exited with {process.returncode}: {' '.join((process.stdout + process.stderr).split())}"
            )
        hops = parse_hops((self._directory / "tracks.json").read_text())
        slots = np.fromfile(self._directory / "voices.raw", "<i2") / 32768 if with_voices else np.zeros(0)
        return hops_to_frames(hops), split_voices_by_id(hops, slots.reshape(-1, N_SLOTS))


def find_odaslive() -> str:
    if program := shutil.which("odaslive"):
        return program
    raise InputError("odaslive is not on the PATH: build github.com/introlab/odas with -DCMAKE_BUILD_TYPE=Release")


def parse_hops(text: str) -> list[list[dict[str, Any]]]:
    """Parse ODAS's concatenated JSON objects into the list of slots of each hop. An empty slot has the id 0."""
    decoder, hops, offset = json.JSONDecoder(), [], 0
    while (offset := text.find("{", offset)) >= 0:
        hop, offset = decoder.raw_decode(text, offset)
        hops.append(hop["src"])
    return hops


def hops_to_frames(hops: list[list[dict[str, Any]]]) -> list[Frame]:
    """Return a frame per 32 ms, from the last hop of each."""
    step = UPDATE_SAMPLES // HOP
    return [
        Frame(
            end * HOP / RATE,
            {slot["id"]: math.atan2(slot["y"], slot["x"]) for slot in hops[end - 1] if slot["id"]},
            None,
        )
        for end in range(step, len(hops) + 1, step)
    ]


def split_voices_by_id(hops: list[list[dict[str, Any]]], slots: np.ndarray) -> dict[int, np.ndarray]:
    """Split `slots`, shape (n_samples, N_SLOTS), into a signal per track id. Successive tracks reuse a slot."""
    voices: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(slots)))
    for start, sources in zip(range(0, len(slots), HOP), hops, strict=False):
        for slot, source in enumerate(sources):
            if source["id"]:
                voices[source["id"]][start : start + HOP] = slots[start : start + HOP, slot]
    return dict(voices)


def _make_settings(
    array: MicArray, n_channels: int, thresholds: tuple[float, float], with_voices: bool
) -> dict[str, Any]:
    """Return ODAS's settings for small planar arrays, with omnidirectional microphones. ODAS has no defaults."""

    def make_file_interface(name: str) -> dict[str, Any]:
        return {"interface": {"type": "file", "path": name}}

    mics = [
        {"mu": position, "sigma2": [0.0] * 9, "direction": _UP, "angle": [179.0, 180.0]}
        for position in (array.positions - array.positions.mean(0)).tolist()
    ]
    active, inactive = ([{"weight": 1.0, "mu": mean, "sigma2": 0.0025}] for mean in thresholds)
    return {
        "raw": _STREAM | {"nChannels": n_channels} | make_file_interface("input.raw"),
        "mapping": {"map": [channel + 1 for channel in array.mic_channels]},
        "general": {
            "mics": mics,
            "size": {"hopSize": HOP, "frameSize": 2 * HOP},
            "samplerate": {"mu": RATE, "sigma2": 0.01},
            "speedofsound": {"mu": 343.0, "sigma2": 25.0},
            "spatialfilters": [{"direction": _UP, "angle": [100.0, 110.0]}],  # down to just below the horizon
            **{"epsilon": 1e-20, "nThetas": 181, "gainMin": 0.25},
        },
        "sne": {"b": 3, "alphaS": 0.1, "L": 150, "delta": 3.0, "alphaD": 0.1},
        "ssl": {
            **{"nPots": 4, "nMatches": 10, "probMin": 0.5, "nRefinedLevels": 1, "interpRate": 4},
            "scans": [{"level": level, "delta": -1} for level in (2, 4)],
            "potential": _NULL_SINK,
        },
        "sst": {
            **{"mode": "kalman", "add": "dynamic", "active": active, "inactive": inactive, "target": []},
            **{"sigmaR2_prob": 0.0025, "sigmaR2_active": 0.0225, "sigmaR2_target": 0.0025, "kalman": {"sigmaQ": 0.001}},
            **{"Pfalse": 0.1, "Pnew": 0.1, "Ptrack": 0.8, "theta_new": 0.9, "N_prob": 5, "theta_prob": 0.8},
            **{"N_inactive": [250] * N_SLOTS, "theta_inactive": 0.9},
            "particle": {"nParticles": 1000, "Nmin": 0.7}  # unused
            | {f"{motion}_{name}": 0.3 for motion in ("st", "ve", "ac") for name in ("alpha", "beta", "ratio")},
            "tracked": {"format": "json"} | make_file_interface("tracks.json"),
        },
        "sss": {
            **{"mode_sep": "dds", "dgss": {"mu": 0.01, "lambda": 0.5}, "gain_sep": 1.0},
            "separated": _STREAM | (make_file_interface("voices.raw") if with_voices else _NULL_SINK),
            **{"mode_pf": "ss", "ss": {"Gmin": 0.01, "Gmid": 0.9, "Gslope": 10.0}, "gain_pf": 1.0},  # unused
            "ms": dict.fromkeys(("alphaPmin", "eta", "alphaZ", "thetaWin", "alphaWin", "maxAbsenceProb", "Gmin"), 0.5)
            | {"winSizeLocal": 3, "winSizeGlobal": 23, "winSizeFrame": 256},  # unused
            "postfiltered": _STREAM | _NULL_SINK,
        },
        "classify": {  # unused
            **{"frameSize": 1024, "winSize": 3, "tauMin": 32, "tauMax": 200, "deltaTauMax": 7},
            **dict.fromkeys(("alpha", "gamma", "phiMin", "r0"), 0.2),
            "category": _NULL_SINK,
        },
    }


def _format_libconfig_group(settings: dict[str, Any]) -> str:
    return "".join(f"{name} = {_format_libconfig_value(value)};\n" for name, value in settings.items())


def _format_libconfig_value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{\n{_format_libconfig_group(value)}}}"
    if isinstance(value, list):
        return f"({', '.join(map(_format_libconfig_value, value))})"
    return f"{value:.8e}" if isinstance(value, float) else json.dumps(value)
