"""The soak test's script: one scene played repeatedly, with an injected fault and a pause before each repetition.

In the scene, the robot drives and rotates, two people talk, and the robot's playback overlaps them.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from doa_ros.core.settings import Settings
from doa_ros.core.stream.block import RATE, UPDATE_S, UPDATE_SAMPLES, AudioBlock
from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.transforms import UPDATE_NS
from doa_ros.evaluation.frame import Frame
from doa_ros.evaluation.scoring.metrics import Score, TrackLog, compute_tracking_metrics, score_tracks
from doa_ros.evaluation.simulation.render import Simulation, simulate
from doa_ros.evaluation.simulation.scene import Loudspeaker
from doa_ros.evaluation.simulation.scene_file import read_scene
from doa_ros.resources import get_share_directory
from doa_ros.terminal.progress import show_progress

MAX_ROWS = 8
SCENE_UPDATES, QUIET_UPDATES, OTHER_METHOD_UPDATES = 320, 64, 40
OTHER_METHODS = {"estimator": "srp_phat", "separator": "masked_mvdr"}
IDENTITY_POSE = Orientation(0, (0.0, 0.0, 0.0, 1.0), (0.0, 0.0, 0.0))


class InputSegment(NamedTuple):
    """Audio for a whole number of updates at 16 kHz, with its poses and playback."""

    samples: np.ndarray  # (n_samples, n_channels)
    poses: Sequence[Orientation] = (IDENTITY_POSE,)  # stamped from 0
    playback: np.ndarray | None = None  # (n_samples,)

    def get_side_inputs(self, block: AudioBlock, start_ns: int) -> tuple[Orientation, AudioBlock | None]:
        """Return the first pose at or after the end of `block`, and the block's playback or None if that is silent.

        `start_ns` is the stamp of the segment's first sample.
        """
        offset_ns = (block.stamp_ns or 0) - start_ns
        end_ns = offset_ns + block.duration_ns
        n_earlier = bisect_left(self.poses, end_ns, key=lambda pose: pose.stamp_ns)
        pose = self.poses[n_earlier] if n_earlier < len(self.poses) else self.poses[-1]._replace(stamp_ns=end_ns)
        pose = pose._replace(stamp_ns=start_ns + pose.stamp_ns)
        start_sample = offset_ns * RATE // 10**9
        if (
            self.playback is None
            or not (playback := self.playback[start_sample : start_sample + len(block.samples)]).any()
        ):
            return pose, None
        return pose, AudioBlock(playback[:, None], RATE, block.stamp_ns)


@dataclass
class SegmentResults:
    """The results received while a segment was fed."""

    start_ns: int
    tracks: list[tuple[int, dict[int, float]]] = field(default_factory=list)  # each update's stamp, and azimuths by id
    n_utterances: int = 0
    latencies_ms: list[float] = field(default_factory=list)


class SystemUnderTest(ABC):
    """The target of the soak test: a pipeline or a node."""

    @abstractmethod
    def feed_segment(self, segment: InputSegment) -> SegmentResults:
        """Send `segment`, and return the results received meanwhile."""

    @abstractmethod
    def pause_stream(self) -> None:
        """Insert a gap into the audio stream."""

    @abstractmethod
    def restart_stream(self) -> None:
        """Simulate a restart of the audio source."""

    @abstractmethod
    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Change parameters at run time."""

    @abstractmethod
    def get_memory_mb(self) -> float:
        """Return the resident memory in MB."""


class _Repetition(NamedTuple):
    score: Score
    n_valid_stamps: int
    n_utterances: int
    latencies_ms: list[float]


def simulate_soak_scene() -> Simulation:
    """Simulate the demo's scene with its third talker as the robot's playback.

    The robot returns to its initial pose.
    """
    scene = read_scene(get_share_directory() / "demo" / "scene.yaml")
    *people, third = scene.talkers
    robot = Loudspeaker(speech=third.speech, start_s=third.start_s, delay_s=0.1, looped_back=False)
    motion: dict[str, Any] = {
        "y_m": {1.0: 0, 3.0: -0.8, 7.0: -0.8, 9.0: 0},
        "yaw_deg": {2.0: 0, 3.0: 30, 8.0: 30, 9.0: 0},
    }
    return simulate(replace(scene, talkers=people, loudspeaker=robot, duration_s=SCENE_UPDATES * UPDATE_S, **motion))


def run_soak_test(system: SystemUnderTest, simulation: Simulation, duration_s: float) -> list[dict[str, Any]]:
    """Feed at least `duration_s` of audio to `system`, and return a row of metrics for each of up to MAX_ROWS parts.

    Each part consists of whole cycles through all the faults.
    """
    script, rows = _Script(system, simulation), []
    with show_progress("endurance", duration_s) as advance:
        for part in range(1, MAX_ROWS + 1):
            repetitions: list[_Repetition] = []
            while script.fed_s < duration_s * part / MAX_ROWS:
                cycle_start_s = script.fed_s
                repetitions += script.run_cycle()
                advance(script.fed_s - cycle_start_s)
            if repetitions:
                rows.append(
                    {
                        "minutes": round(script.fed_s / 60, 1),
                        **_summarize_repetitions(repetitions),
                        "memory_mb": system.get_memory_mb(),
                    }
                )
    return rows


def _summarize_repetitions(repetitions: Sequence[_Repetition]) -> dict[str, float]:
    tracking = compute_tracking_metrics([repetition.score for repetition in repetitions])
    metrics = {name: round(tracking[name], 3) for name in ("error_deg", "missed", "ghosts")}
    metrics["rightly_stamped"] = round(
        sum(repetition.n_valid_stamps for repetition in repetitions) / len(repetitions) / SCENE_UPDATES, 4
    )
    metrics["utterances_per_play"] = round(
        sum(repetition.n_utterances for repetition in repetitions) / len(repetitions), 2
    )
    latencies_ms = [latency for repetition in repetitions for latency in repetition.latencies_ms]
    return metrics | (compute_percentiles("latency", latencies_ms) if latencies_ms else {})


def compute_percentiles(name: str, values_ms: Sequence[float]) -> dict[str, float]:
    """Return the median and the 99th percentile of `values_ms`, under keys that start with `name`."""
    median, p99 = np.percentile(values_ms or [np.nan], [50, 99])
    return {f"{name}_median_ms": round(float(median), 2), f"{name}_p99_ms": round(float(p99), 2)}


class _Script:
    def __init__(self, system: SystemUnderTest, simulation: Simulation):
        self._system, self._truth = system, simulation.truth
        self._scene = InputSegment(simulation.mixture, simulation.orientations, simulation.playback)
        self._rng = np.random.default_rng(0)
        self.fed_s = 0.0

    def run_cycle(self) -> list[_Repetition]:
        repetitions = []
        for fault in (
            self._system.pause_stream,
            self._system.restart_stream,
            self._change_methods,
            self._feed_nan_block,
        ):
            fault()
            self._feed_silence()
            repetitions.append(self._play_scene())
        return repetitions

    def _play_scene(self) -> _Repetition:
        during, after, log = self._feed_segment(self._scene), self._feed_silence(), TrackLog()
        n_valid_stamps = 0
        for stamp_ns, tracks in during.tracks + after.tracks:
            if 0 < (offset_ns := stamp_ns - during.start_ns) <= SCENE_UPDATES * UPDATE_NS:
                n_valid_stamps += offset_ns % UPDATE_NS == 0
                log.add_frame(Frame(offset_ns / 1e9, tracks, None))
        n_utterances = during.n_utterances + after.n_utterances
        return _Repetition(score_tracks(log, self._truth), n_valid_stamps, n_utterances, during.latencies_ms)

    def _feed_segment(self, segment: InputSegment) -> SegmentResults:
        self.fed_s += len(segment.samples) / RATE
        return self._system.feed_segment(segment)

    def _feed_silence(self) -> SegmentResults:
        """Feed low-level noise or digital silence, chosen at random."""
        shape = QUIET_UPDATES * UPDATE_SAMPLES, self._scene.samples.shape[1]
        noise = self._rng.normal(0, 1e-4, shape) * self._rng.integers(2)
        return self._feed_segment(InputSegment(noise.astype(np.float32)))

    def _feed_nan_block(self) -> None:
        self._feed_segment(InputSegment(np.full_like(self._scene.samples[:UPDATE_SAMPLES], np.nan)))

    def _change_methods(self) -> None:
        self._system.set_parameters(OTHER_METHODS)
        self._feed_segment(InputSegment(self._scene.samples[: OTHER_METHOD_UPDATES * UPDATE_SAMPLES]))
        self._system.set_parameters({name: getattr(Settings(), name) for name in OTHER_METHODS})
        self._feed_silence()
