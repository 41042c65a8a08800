"""`doa benchmark tracking`: tracking metrics on difficult simulated scenes."""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from doa_ros.benchmarks.speech import add_speech_option, find_speech_files
from doa_ros.configuration.loader import load_configuration
from doa_ros.core.array.geometry import MicArray
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.results import Update
from doa_ros.core.stream.block import RATE, UPDATE_S, AudioBlock
from doa_ros.evaluation.scoring.metrics import Score, TrackLog, compute_tracking_metrics, score_tracks
from doa_ros.evaluation.simulation import Noise, Renderer, Room, Scene, Talker, simulate
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table

ARRAYS = ("ring8_20cm", "respeaker_usb")
DURATION_S = 10.0
POSITION_ERROR_M = 0.001  # the standard deviation of the microphones' position errors
ROOM = Room((7.0, 6.0, 3.0), 0.4)


@dataclass(frozen=True)
class Case:
    """A variation of the two-talker base scene. `change` takes the scene, an unoccupied azimuth and a generator."""

    name: str
    change: Callable[[Scene, float, np.random.Generator], Scene] = lambda scene, free_deg, rng: scene
    gain: float = 1.0


def _attenuate_second_talker(scene: Scene, free_deg: float, rng: np.random.Generator) -> Scene:
    return replace(scene, talkers=[scene.talkers[0], replace(scene.talkers[1], level_db=-12)])


def _add_motor(scene: Scene, free_deg: float, rng: np.random.Generator) -> Scene:
    motor = Noise(sound="motor", azimuth_deg=free_deg, distance_m=1.0, level_db=-6, start_s=4, end_s=8)
    return replace(scene, noises=[motor])


def _elevate_talkers(scene: Scene, free_deg: float, rng: np.random.Generator) -> Scene:
    return replace(scene, talkers=[replace(talker, elevation_deg=rng.uniform(20, 60)) for talker in scene.talkers])


def _rotate_array(scene: Scene, free_deg: float, rng: np.random.Generator) -> Scene:
    return replace(scene, yaw_deg={4: 0, 6: 180, 7: 180, 9: 0})


def _cross_talkers(scene: Scene, free_deg: float, rng: np.random.Generator) -> Scene:
    paths = ({0: free_deg - 90, DURATION_S: free_deg + 60}, {0: free_deg + 60, DURATION_S: free_deg - 40})
    return replace(
        scene, talkers=[replace(talker, azimuth_deg=path) for talker, path in zip(scene.talkers, paths, strict=True)]
    )


CASES = (
    Case("two talkers"),
    Case("one 12 dB below the other", _attenuate_second_talker),
    Case("input scaled by 0.01", gain=0.01),
    Case("a motor starts and stops", _add_motor),
    Case("raised by 20° to 60°", _elevate_talkers),
    Case("array turns at 90°/s", _rotate_array),
    Case("they walk and cross", _cross_talkers),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_speech_option(parser)
    parser.add_argument("--array", action="append", metavar="PRESET|FILE", help=f"by default {' and '.join(ARRAYS)}")
    parser.add_argument("--trials", type=int, default=8, help="scenes for each row")
    parser.add_argument("--noise-minutes", type=float, default=10.0, help="of noise alone")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    speakers = find_speech_files(args.speech, 2)
    header = ("scene", "missed", "ghosts", "error (°)", "id changes", "wait (s)", "within 2σ")
    for name in args.array or ARRAYS:
        array, rows = load_configuration(name).array, []
        with show_progress(name, len(CASES) * args.trials) as advance:
            for case in CASES:
                runs = []
                for trial in range(max(args.trials, 1)):
                    runs.append(_run_case(case, array, speakers, np.random.default_rng([abs(args.seed), trial])))
                    advance(1)
                rows.append((case.name, *_format_metrics(runs)))
        print(f"{name}\n{format_table(header, rows)}")
        n_tracks = _count_tracks_in_noise(array, args.noise_minutes, abs(args.seed))
        print(f"tracks in {args.noise_minutes:g} minutes of a fan, a motor and diffuse noise: {n_tracks}\n", flush=True)


def _run_case(
    case: Case, array: MicArray, speakers: list[Path], rng: np.random.Generator
) -> tuple[Score, list[Update]]:
    *azimuths, free_deg = rng.uniform(0, 360) + rng.permutation(3) * 120 + rng.uniform(-35, 35, 3)
    talkers = [
        Talker(speech=speakers[speaker], azimuth_deg=float(azimuth), start_s=start_s, end_s=DURATION_S)
        for speaker, azimuth, start_s in zip(rng.permutation(len(speakers)), azimuths, (1.0, 2.5), strict=False)
    ]
    x, y = rng.normal([array.x, array.y], POSITION_ERROR_M)
    actual_array = replace(array, x=tuple(x), y=tuple(y))
    base_scene = Scene(
        actual_array, talkers, room=ROOM, diffuse_snr_db=25, duration_s=DURATION_S, seed=int(rng.integers(2**31))
    )
    simulation = simulate(case.change(base_scene, float(free_deg), rng))
    pipeline = Pipeline(array, wants_psi=False)
    for orientation in simulation.orientations:
        pipeline.orient(orientation)
    updates = pipeline.push(AudioBlock(case.gain * simulation.mixture, RATE, 0))
    return score_tracks(TrackLog(updates), simulation.truth), updates


def _format_metrics(runs: Sequence[tuple[Score, list[Update]]]) -> tuple[str, ...]:
    metrics = compute_tracking_metrics([score for score, _ in runs])
    is_within_2_sigma = [
        error <= 2 * math.degrees(track.sigma)
        for score, updates in runs
        for track_ids, errors in zip(score.matched_ids, score.errors_deg, strict=True)
        for track_id, error, update in zip(track_ids, errors, updates, strict=True)
        for track in update.tracks
        if track.id == track_id and not math.isnan(error)
    ]
    format_specs = {"missed": ".3f", "ghosts": ".3f", "error_deg": ".2f", "id_changes": ".0f", "onset_s": ".2f"}
    return *(
        format(metrics[name], format_spec) for name, format_spec in format_specs.items()
    ), f"{sum(is_within_2_sigma) / (len(is_within_2_sigma) or 1):.0%}"


def _count_tracks_in_noise(array: MicArray, minutes: float, seed: int) -> int:
    noises = [Noise(sound="fan", azimuth_deg=40, distance_m=0.7), Noise(sound="motor", azimuth_deg=-110, level_db=-6)]
    scene = Scene(array, (), noises, ROOM, diffuse_snr_db=10, duration_s=max(60 * minutes, UPDATE_S), seed=seed)
    pipeline, ids = Pipeline(array, wants_psi=False), set()
    with show_progress("noise", 60 * minutes) as advance:
        for mixture, _ in Renderer(scene).iterate_chunks():
            ids |= {track.id for update in pipeline.push(AudioBlock(mixture, RATE)) for track in update.tracks}
            advance(len(mixture) / RATE)
    return len(ids)
