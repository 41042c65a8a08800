"""`doa benchmark odas`: compare tracks, voices and CPU time with ODAS on the same simulated scenes. Linux only."""

import argparse
import resource
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import soundfile
from scipy import signal

from doa_ros.audio.inputs import process_events
from doa_ros.benchmarks.odaslive import THRESHOLDS, OdasLive, find_odaslive
from doa_ros.benchmarks.speech import add_speech_option, find_speech_files
from doa_ros.configuration.loader import load_configuration
from doa_ros.core.array.geometry import MicArray
from doa_ros.core.errors import InputError
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.evaluation.frame import Frame
from doa_ros.evaluation.scoring.excerpt import concatenate_voices
from doa_ros.evaluation.scoring.metrics import Score, TrackLog, compute_tracking_metrics, score_tracks
from doa_ros.evaluation.scoring.separation_metrics import compute_separation_metrics
from doa_ros.evaluation.simulation import Noise, Room, Scene, Talker, simulate
from doa_ros.evaluation.simulation.render import Simulation
from doa_ros.optional import import_optional
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table

DURATION_S, STARTS_S = 12.0, (1.0, 3.0, 5.0)
ROOM = Room((7.0, 6.0, 3.0), 0.45)
MAX_DELAY_SAMPLES = 1024  # the search range for a voice's delay relative to the dry speech
RESIDUAL_DELAY_SAMPLES = 32  # kept after alignment, because BSS Eval's distortion filter is causal
STARTUP_AUDIO_S = 0.25  # of audio; a run on this much measures a program's start-up
HEADER = ("doa_ros", "ODAS")


@dataclass(frozen=True)
class Scenario:
    """A class of scenes, in which the talkers start one after another."""

    name: str
    array: Callable[[], MicArray] = lambda: load_configuration("ring8_20cm").array
    n_talkers: int = 2
    separation_range_deg: tuple[float, float] = (60, 120)
    snr_db: float = 15
    walk_deg: float = 0  # each talker moves this far, crossing the other
    fan_db: float | None = None
    has_voices: bool = False  # whether separation is scored


SCENARIOS = (
    Scenario("two talkers", has_voices=True),
    Scenario("three talkers", n_talkers=3, has_voices=True),
    Scenario("20° apart", separation_range_deg=(20, 20)),
    Scenario("diffuse noise at 0 dB", snr_db=0),
    Scenario("a fan", fan_db=-5),
    Scenario("walking and crossing", walk_deg=100),
    Scenario("four microphones, 6.4 cm across", lambda: load_configuration("respeaker_usb").array, has_voices=True),
    Scenario(
        "four microphones on a 60 cm square", lambda: MicArray(x=(0.3, -0.3, -0.3, 0.3), y=(0.3, 0.3, -0.3, -0.3))
    ),
)


@dataclass
class SystemResults:
    """One system's accumulated results over several scenes."""

    scores: list[Score] = field(default_factory=list)
    voices: list[dict[str, float]] = field(default_factory=list)  # the separation metrics of each scene

    def add_scene(self, simulation: Simulation, frames: list[Frame], voices: dict[int, np.ndarray] | None) -> None:
        log = TrackLog()
        for frame in frames:
            log.add_frame(frame)
        self.scores.append(score := score_tracks(log, simulation.truth))
        if voices is not None:
            self.voices.append(_score_voices(simulation, score, voices))

    @property
    def track_error(self) -> float:
        return compute_tracking_metrics(self.scores)["track_error"]

    def get_separation_metric(self, name: str) -> float:
        """Return the mean of the separation metric `name` over the scenes."""
        return float(np.mean([metrics[name] for metrics in self.voices]))


class Comparison(NamedTuple):
    ours: SystemResults
    odas: list[SystemResults]  # with each of THRESHOLDS
    simulations: list[Simulation]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_speech_option(parser)
    parser.add_argument("--trials", type=int, default=6, help="scenes of each kind (%(default)s)")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    if not 1 <= args.trials <= 100:
        raise InputError("--trials must be from 1 to 100")
    find_odaslive()
    import_optional("pystoi", "this benchmark")
    speakers, rows, costs = find_speech_files(args.speech, len(STARTS_S)), [], []
    ours, odas = SystemResults(), SystemResults()
    with TemporaryDirectory() as directory, show_progress("odas", len(SCENARIOS)) as advance:
        for number, scenario in enumerate(SCENARIOS):
            rngs = [np.random.default_rng([abs(args.seed), number, trial]) for trial in range(args.trials)]
            comparison = _compare_systems(
                scenario, [sample_scene(scenario, speakers, rng) for rng in rngs], Path(directory)
            )
            # As if ODAS had been tuned to each kind of scene, once for tracks and once for voices.
            best_tracking = min(comparison.odas, key=lambda results: results.track_error)
            best_separation = max(
                comparison.odas, key=lambda results: results.get_separation_metric("stoi") if scenario.has_voices else 0
            )
            for total, scores, voices in (
                (ours, comparison.ours, comparison.ours),
                (odas, best_tracking, best_separation),
            ):
                total.scores += scores.scores
                total.voices += voices.voices
            rows.append((scenario.name, f"{comparison.ours.track_error:.3f}", f"{best_tracking.track_error:.3f}"))
            if scenario.has_voices and scenario.n_talkers == 2:
                costs += _measure_cpu_rows(comparison.simulations, Path(directory))
            advance(1)
    rows.append((f"all {len(ours.scores)} scenes", f"{ours.track_error:.3f}", f"{odas.track_error:.3f}"))
    print(format_table(("misses plus ghosts, per moment of speech", *HEADER), rows), end="\n\n")
    print(format_table(("on those scenes", *HEADER), _make_summary_rows(ours, odas)), end="\n\n")
    print(format_table(("CPU, in % of the audio's duration", *HEADER, "ratio"), costs))


def sample_scene(scenario: Scenario, speakers: Sequence[Path], rng: np.random.Generator) -> Scene:
    azimuths = (rng.uniform(0, 360) + np.cumsum(rng.uniform(*scenario.separation_range_deg, len(STARTS_S)))).tolist()
    talkers = [
        Talker(
            speech=speakers[speaker],
            azimuth_deg={start_s: azimuth, DURATION_S: azimuth + (-1) ** number * scenario.walk_deg}
            if scenario.walk_deg
            else azimuth,
            start_s=start_s,
            end_s=DURATION_S,
        )
        for number, speaker, azimuth, start_s in zip(
            range(scenario.n_talkers), rng.permutation(len(speakers)), azimuths, STARTS_S, strict=False
        )
    ]
    fans = [] if scenario.fan_db is None else [Noise(sound="fan", azimuth_deg=azimuths[-1], level_db=scenario.fan_db)]
    seed = int(rng.integers(2**31))
    return Scene(
        scenario.array(), talkers, fans, room=ROOM, diffuse_snr_db=scenario.snr_db, duration_s=DURATION_S, seed=seed
    )


def _compare_systems(scenario: Scenario, scenes: list[Scene], directory: Path) -> Comparison:
    comparison = Comparison(SystemResults(), [SystemResults() for _ in THRESHOLDS], list(map(simulate, scenes)))
    for simulation in comparison.simulations:
        array, mixture = simulation.scene.array, simulation.mixture
        pipeline = Pipeline(array, wants_psi=False, wants_voices=scenario.has_voices)
        updates = list(process_events(pipeline, [AudioBlock(mixture, RATE)]))
        voices = concatenate_voices((voice for update in updates for voice in update.voices), len(mixture))
        comparison.ours.add_scene(
            simulation,
            [Frame.from_update(update, update.time) for update in updates],
            voices if scenario.has_voices else None,
        )
        odas = OdasLive(directory, array, mixture)
        for results, thresholds in zip(comparison.odas, THRESHOLDS, strict=True):
            frames, voices = odas.run(thresholds, scenario.has_voices)
            results.add_scene(simulation, frames, voices if scenario.has_voices else None)
    return comparison


def _score_voices(simulation: Simulation, score: Score, voices: dict[int, np.ndarray]) -> dict[str, float]:
    """Return the separation metrics against the dry speech.

    A talker without a track is scored on the first microphone.
    """
    estimates = []
    for talker, dry in enumerate(simulation.dry):
        talker_voices = [voice for track_id, voice in voices.items() if score.find_talker(track_id) == talker]
        estimate = (
            np.sum(talker_voices, axis=0)
            if talker_voices
            else simulation.mixture[:, simulation.scene.array.mic_channels[0]]
        )
        estimates.append(align_voice(estimate, dry))
    return compute_separation_metrics(simulation.dry, np.array(estimates))


def align_voice(voice: np.ndarray, dry: np.ndarray) -> np.ndarray:
    """Shift and trim `voice` to lag `dry` by RESIDUAL_DELAY_SAMPLES, so that a system's latency does not affect its
    score.
    """
    correlation = signal.correlate(voice, dry, method="fft")[len(dry) - 1 :][:MAX_DELAY_SAMPLES]
    return np.pad(voice, (RESIDUAL_DELAY_SAMPLES, len(dry)))[np.abs(correlation).argmax() :][: len(dry)]


def _make_summary_rows(*all_results: SystemResults) -> list[tuple[str, ...]]:
    columns = []
    for results in all_results:
        metrics, n_talkers = (
            compute_tracking_metrics(results.scores),
            sum(len(score.matched_ids) for score in results.scores),
        )
        columns.append(
            {
                "mean azimuth error": f"{metrics['error_deg']:.2f}°",
                "changes of id per talker": f"{metrics['id_changes'] / n_talkers:.2f}",
                "median wait for a track": f"{metrics['onset_s']:.2f} s",
                f"live SDR in {len(results.voices)} scenes": f"{results.get_separation_metric('sdr_db'):.1f} dB",
                "SIR": f"{results.get_separation_metric('sir_db'):.1f} dB",
                "STOI": f"{results.get_separation_metric('stoi'):.2f}",
            }
        )
    return [(name, *(column[name] for column in columns)) for name in columns[0]]


def _measure_cpu_rows(simulations: list[Simulation], directory: Path) -> list[tuple[str, ...]]:
    """Measure both programs' CPU time on the concatenated scenes, excluding their start-up."""
    array, audio = simulations[0].scene.array, np.concatenate([simulation.mixture for simulation in simulations])
    geometry = [f"--set=array.{name}={list(getattr(array, name))}" for name in ("x", "y", "z", "channels")]

    def measure_both(samples: np.ndarray, with_voices: bool) -> np.ndarray:
        soundfile.write(directory / "input.wav", samples, RATE)
        ours = [sys.executable, "-m", "doa_ros", "track", str(directory / "input.wav"), "--json", *geometry]
        ours += ["--out", str(directory / "voices"), "--force"] * with_voices
        odas = OdasLive(directory, array, samples).prepare_command(THRESHOLDS[1], with_voices)
        return np.array(
            [min(_measure_command_cpu_s(*job) for _ in range(3)) for job in ((ours, Path.cwd()), (odas, directory))]
        )

    rows: list[tuple[str, ...]] = []
    for with_voices, label in ((False, "tracks"), (True, "tracks and voices")):
        spent_s = measure_both(audio, with_voices) - measure_both(audio[: round(STARTUP_AUDIO_S * RATE)], with_voices)
        ours, odas = 100 * spent_s / (len(audio) / RATE - STARTUP_AUDIO_S)
        rows.append((f"{array.n_mics} microphones: {label}", f"{ours:.2f}", f"{odas:.2f}", f"{ours / odas:.2f}"))
    return rows


def _measure_command_cpu_s(command: list[str], directory: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=directory, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
