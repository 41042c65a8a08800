"""The echo canceller beside SpeexDSP and WebRTC's AEC3: how much echo goes, and how much of the visitor stays.

Each is scored on the first microphone. The peers hear only that one, and are told the delay of a late playback.
"""

import argparse
import ctypes
import ctypes.util
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

from doa_ros.benchmarks.speech import add_speech_option, find_speech_files
from doa_ros.configuration.loader import load_configuration
from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.echo.canceller import EchoCanceller
from doa_ros.core.stream.block import RATE, UPDATE_SAMPLES, AudioBlock
from doa_ros.evaluation.scoring.separation_metrics import compute_separation_metrics
from doa_ros.evaluation.simulation import Loudspeaker, Room, Scene, Simulation, Talker, simulate
from doa_ros.optional import import_optional
from doa_ros.terminal.table import format_table

DURATION_S, VISITOR_FROM_S, SCORED_FROM_S = 16.0, 10.0, 7.0  # the echo removed is scored until the visitor begins
ECHO_DB = 20.0  # above the visitor
SPEEX_FRAME, SPEEX_TAPS, SPEEX_SET_SAMPLING_RATE = 256, 4096, 24
AEC3_FRAME = 160
CASES: dict[str, dict[str, Any]] = {
    "linear": {"drive": 0.0},
    "distorting": {"drive": 2.0},
    "0.2 s late, clocks 100 ppm apart": {"delay_s": 0.2, "drift_ppm": 100.0, "looped_back": False},
    "turned by 40° a second before": {"azimuth_deg": {SCORED_FROM_S - 1.5: 0, SCORED_FROM_S - 1: 40}},
}

Method = Callable[[np.ndarray, np.ndarray, Loudspeaker], np.ndarray]  # microphones, playback -> the first, cleaned


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_speech_option(parser)
    parser.add_argument("--scenes", type=int, default=3, help="per case (%(default)s)")


def run(args: argparse.Namespace) -> None:
    if args.scenes < 1:
        raise InputError("--scenes must be at least 1")
    voices, methods, rows = find_speech_files(args.speech, 2), load_methods(), []
    for case, loudspeaker in CASES.items():
        simulations = (simulate(build_echo_scene(loudspeaker, voices, seed)) for seed in range(args.scenes))
        metrics = np.mean(
            [[compute_metrics(method, made) for method in methods.values()] for made in simulations], axis=0
        )
        for name, (removed_db, stoi, cpu_ms) in zip(methods, metrics, strict=True):
            rows.append([case, name, f"{removed_db:.0f}", f"{stoi:.2f}", f"{cpu_ms:.0f}"])
    print(format_table(["loudspeaker", "canceller", "echo removed, dB", "visitor's STOI", "CPU, ms per s"], rows))


def load_methods() -> dict[str, Method]:
    """A peer that is not installed is left out, with a note on standard error."""
    methods: dict[str, Method] = {"none": lambda mics, *_: mics[0], "doa_ros, 4 microphones": run_doa_ros}
    for name, load in {"SpeexDSP": load_speex, "WebRTC AEC3": load_aec3}.items():
        try:
            methods[name] = load()
        except InputError as error:
            print(error, file=sys.stderr)
    return methods


def build_echo_scene(loudspeaker: dict[str, Any], voices: Sequence[Path], seed: int) -> Scene:
    array = replace(load_configuration("respeaker_usb").array, channels=(), stream_channels=0, playback_channels=())
    robot, person = (voices[(seed + offset) % len(voices)] for offset in (0, 1))
    return Scene(
        array,
        [Talker(speech=person, azimuth_deg=100, start_s=VISITOR_FROM_S, end_s=DURATION_S, level_db=-10)],
        room=Room(rt60_s=0.3 + 0.1 * (seed % 3)),
        loudspeaker=Loudspeaker(speech=robot, start_s=0.5, end_s=DURATION_S, level_db=ECHO_DB - 10, **loudspeaker),
        sensor_snr_db=50,
        duration_s=DURATION_S,
        seed=seed,
    )


def compute_metrics(method: Method, simulation: Simulation) -> tuple[float, float, float]:
    """Return the ERLE in dB during single talk, the STOI during double talk, and the CPU time in ms per second."""
    assert simulation.playback is not None and simulation.scene.loudspeaker
    mics, visitor = np.ascontiguousarray(simulation.mixture.T), simulation.images[0, :, 0]
    started = time.process_time()
    cleaned = method(mics, simulation.playback, simulation.scene.loudspeaker)
    cpu_ms = 1000 * (time.process_time() - started) * RATE / len(visitor)
    alone, both = slice(round(SCORED_FROM_S * RATE), round(VISITOR_FROM_S * RATE)), round(VISITOR_FROM_S * RATE)
    removed_db = 10 * np.log10(mics[0, alone].var() / (cleaned[alone].var() + 1e-20))
    # AEC3's output is a few milliseconds late.
    lag = int(signal.correlate(cleaned[both:], visitor[both : -RATE // 50], "valid").argmax())
    stoi = compute_separation_metrics(visitor[None, both : len(visitor) - lag], cleaned[None, both + lag :])["stoi"]
    return float(removed_db), stoi, cpu_ms


def run_doa_ros(mics: np.ndarray, playback: np.ndarray, loudspeaker: Loudspeaker) -> np.ndarray:
    canceller, cleaned = EchoCanceller(len(mics)), []
    if not loudspeaker.looped_back:
        canceller.add_playback(AudioBlock(playback[:, None], RATE))
    for start in range(0, len(playback), UPDATE_SAMPLES):
        span = slice(start, start + UPDATE_SAMPLES)
        looped = playback[None, span] if loudspeaker.looped_back else None
        cleaned.append(canceller.process(mics[:, span], looped, start * 10**9 // RATE).samples[0])
    return np.concatenate(cleaned)


def load_speex() -> Method:
    """Its linear canceller, without the preprocessor's suppression."""
    if not (path := ctypes.util.find_library("speexdsp")):
        raise InputError("comparing with SpeexDSP needs its library: sudo apt install libspeexdsp1")
    speex = ctypes.CDLL(path)
    speex.speex_echo_state_init.restype = ctypes.c_void_p

    def cancel_echo(mics: np.ndarray, playback: np.ndarray, loudspeaker: Loudspeaker) -> np.ndarray:
        state = ctypes.c_void_p(speex.speex_echo_state_init(SPEEX_FRAME, SPEEX_TAPS))
        speex.speex_echo_ctl(state, SPEEX_SET_SAMPLING_RATE, ctypes.byref(ctypes.c_int(RATE)))
        signals = np.stack([mics[0], _align_playback(playback, loudspeaker), np.zeros_like(playback)])
        pcm = np.round(signals * 32767).clip(-32768, 32767).astype(np.int16).reshape(3, -1, SPEEX_FRAME)
        for microphone_frame, reference_frame, cleaned in zip(*pcm, strict=True):
            speex.speex_echo_cancellation(state, microphone_frame.ctypes, reference_frame.ctypes, cleaned.ctypes)
        speex.speex_echo_state_destroy(state)
        return pcm[2].ravel() / 32767

    return cancel_echo


def load_aec3() -> Method:
    webrtc = import_optional("pywebrtc_audio", "comparing with AEC3", "pywebrtc-audio")

    def cancel_echo(mics: np.ndarray, playback: np.ndarray, loudspeaker: Loudspeaker) -> np.ndarray:
        canceller = webrtc.EchoCanceller(RATE)
        frames = np.stack([mics[0], _align_playback(playback, loudspeaker)]).reshape(2, -1, AEC3_FRAME)
        return np.concatenate(
            [
                canceller.process(microphone_frame, reference_frame)
                for microphone_frame, reference_frame in zip(*frames, strict=True)
            ]
        )

    return cancel_echo


def _align_playback(playback: np.ndarray, loudspeaker: Loudspeaker) -> np.ndarray:
    """Return `playback` delayed so that it leads the loudspeaker's output by 5 ms."""
    return np.pad(playback, (max(round((loudspeaker.delay_s - 0.005) * RATE), 0), 0))[: len(playback)]
