"""`doa benchmark separation`: SDR, SIR and STOI of two simultaneous talkers, on static and rotating arrays."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from doa_ros.audio.inputs import process_events
from doa_ros.benchmarks.speech import add_speech_option, find_speech_files
from doa_ros.configuration.loader import load_configuration
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.offline import Offline
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.settings import Settings
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.evaluation.scoring.separation_metrics import compute_separation_metrics
from doa_ros.evaluation.simulation import Room, Scene, Simulation, Talker, simulate
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table

SCORED_FROM_S, END_S = 4.0, 9.0  # both talk throughout; any motion starts with the scoring


class Scenario(NamedTuple):
    preset: str
    gain_error_db: float = 0.0
    walk_deg: float = 0.0  # the first talker's angular speed, per second
    turns_to_newcomer: bool = False  # the second talker starts at SCORED_FROM_S, and the array turns to them

    @property
    def is_static(self) -> bool:
        return not (self.walk_deg or self.turns_to_newcomer)


CASES = {
    "ring of 8": Scenario("ring8_20cm"),
    "ring of 8, gains within ±2 dB": Scenario("ring8_20cm", gain_error_db=2),
    "ring of 8, one talker walks": Scenario("ring8_20cm", walk_deg=15),
    "ring of 8, turning": Scenario("ring8_20cm", turns_to_newcomer=True),
    "ReSpeaker": Scenario("respeaker_usb"),
    "ReSpeaker, turning": Scenario("respeaker_usb", turns_to_newcomer=True),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_speech_option(parser)
    parser.add_argument("--scenes", type=int, default=4, choices=range(1, 101), metavar="N", help="per case; default 4")


def run(args: argparse.Namespace) -> None:
    files, rows = find_speech_files(args.speech, 2), []
    with show_progress("separation", len(CASES) * args.scenes) as advance:
        for name, case in CASES.items():
            scores = defaultdict(list)
            for seed in range(args.scenes):
                for method, metrics in score_methods(
                    simulate(build_separation_scene(case, files, seed)), case.is_static
                ).items():
                    scores[method].append(list(metrics.values()))
                advance(1)
            for method, values in scores.items():
                sdr, sir, stoi = np.mean(values, axis=0)
                rows.append((name, method, f"{sdr:.1f}", f"{sir:.1f}", f"{stoi:.2f}"))
    print(format_table(("Case", "Audio", "SDR (dB)", "SIR (dB)", "STOI"), rows))


def build_separation_scene(case: Scenario, files: Sequence[Path], seed: int) -> Scene:
    """Return a scene of two equally loud talkers 60° to 120° apart. The array initially faces the first."""
    rng = np.random.default_rng(seed)
    first, second = (files[index] for index in rng.choice(len(files), 2, replace=False))
    separation_deg = rng.uniform(60, 120)
    path = {SCORED_FROM_S: 0.0, END_S: -case.walk_deg * (END_S - SCORED_FROM_S)}
    # A head starts 0.4 s after the first word, and turns at 60° a second.
    yaw = {SCORED_FROM_S + 0.4: 0.0, SCORED_FROM_S + 0.4 + separation_deg / 60: separation_deg}
    second_start_s = SCORED_FROM_S if case.turns_to_newcomer else 2.0
    talkers = [
        Talker(speech=first, azimuth_deg=path if case.walk_deg else 0.0, elevation_deg=10, start_s=1.0, end_s=END_S),
        Talker(speech=second, azimuth_deg=separation_deg, elevation_deg=10, start_s=second_start_s, end_s=END_S),
    ]
    return Scene(
        load_configuration(case.preset).array,
        talkers,
        room=Room(rt60_s=0.4),
        diffuse_snr_db=15,
        yaw_deg=yaw if case.turns_to_newcomer else 0.0,
        duration_s=END_S,
        seed=seed,
        gain_error_db=case.gain_error_db,
    )


def score_methods(simulation: Simulation, is_static: bool) -> dict[str, dict[str, float]]:
    """Return the separation metrics of each method by name, against the dry speech."""
    start_sample = round(SCORED_FROM_S * RATE)
    return {
        name: compute_separation_metrics(simulation.dry[:, start_sample:], voices[:, start_sample:])
        for name, voices in separate_with_each_method(simulation, is_static)
    }


def separate_with_each_method(simulation: Simulation, is_static: bool) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each method's name and output, shape (n_talkers, n_samples). Offline separation needs `is_static`."""
    microphone = simulation.scene.array.select_mic_channels(simulation.mixture)[:, 0]
    yield "raw microphone", np.tile(microphone, (len(simulation.dry), 1))
    for separator in ("mcwf", "guided_mvdr"):
        yield f"{separator}, live", _separate_live(simulation, Settings(separator=separator))
    if is_static:
        yield "guided_mvdr, offline", _separate_offline(simulation)


def _separate_live(simulation: Simulation, settings: Settings) -> np.ndarray:
    """Return for each talker the stream of the track that was most often nearest, so an id change loses audio."""
    pipeline = Pipeline(simulation.scene.array, settings, wants_psi=False, wants_voices=True)
    n_talkers, n_samples = simulation.dry.shape
    streams: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(n_samples + RATE, np.float32))
    nearest: list[list[int]] = [[] for _ in range(n_talkers)]
    for update in process_events(pipeline, [*simulation.orientations, AudioBlock(simulation.mixture, RATE, 0)]):
        for voice in update.voices:
            streams[voice.track_id][voice.start_sample :][: len(voice.samples)] = voice.samples
        if update.tracks:
            truth = simulation.truth.interpolate_at(np.array([update.time]))[0]
            errors = np.abs(wrap_angle(truth - np.array([track.azimuth for track in update.tracks])))
            for ids, index in zip(nearest, errors.argmin(1), strict=True):
                ids.append(update.tracks[index].id)
    return np.stack([streams[max(set(ids), key=ids.count, default=0)][:n_samples] for ids in nearest])


def _separate_offline(simulation: Simulation) -> np.ndarray:
    offline = Offline(simulation.scene.array, Settings(), lambda: [AudioBlock(simulation.mixture, RATE)])
    directions = offline.directions(len(simulation.dry))
    errors = wrap_angle(
        simulation.truth.interpolate_at(np.zeros(1))[0] - np.array([direction.azimuth for direction in directions])
    )
    return np.concatenate(list(offline.separate(directions)), axis=1)[np.abs(errors).argmin(1)]
