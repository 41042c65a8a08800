"""`doa benchmark endurance`: a soak test of the pipeline over hours of audio, faster than real time.

`script` defines the input and the scoring. `doa benchmark node --endurance` runs the same script on a node.
"""

import argparse
import resource
from collections.abc import Mapping
from typing import Any

import numpy as np

from doa_ros.audio.backlog import split_into_updates
from doa_ros.benchmarks.endurance.script import (
    InputSegment,
    SegmentResults,
    SystemUnderTest,
    run_soak_test,
    simulate_soak_scene,
)
from doa_ros.core.array.geometry import MicArray
from doa_ros.core.errors import InputError
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.terminal.table import format_table

FIRST_STAMP_NS = 1_700_000_000 * 10**9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hours", type=float, default=8.0, help="of audio (%(default)g)")


def run(args: argparse.Namespace) -> None:
    if not 0 < args.hours < 1e4:
        raise InputError("--hours must be a positive number")
    simulation = simulate_soak_scene()
    rows = run_soak_test(PipelineUnderTest(simulation.scene.array), simulation, args.hours * 3600)
    print(format_table(list(rows[0]), [list(row.values()) for row in rows]))


class PipelineUnderTest(SystemUnderTest):
    """Runs the soak test on a `Pipeline` in this process."""

    def __init__(self, array: MicArray):
        self._pipeline = Pipeline(array, wants_voices=True, wants_utterances=True)
        self._rng = np.random.default_rng(0)
        self._next_ns = FIRST_STAMP_NS

    def feed_segment(self, segment: InputSegment) -> SegmentResults:
        results = SegmentResults(self._next_ns)
        for block in split_into_updates(AudioBlock(segment.samples, RATE, self._next_ns)):
            pose, playback = segment.get_side_inputs(block, results.start_ns)
            self._pipeline.orient(pose)
            if playback:
                self._pipeline.play(playback)
            for update in self._pipeline.push(block):
                results.tracks.append((update.stamp_ns, {track.id: track.azimuth for track in update.tracks}))
                results.n_utterances += len(update.utterances)
            self._next_ns += block.duration_ns
        return results

    def pause_stream(self) -> None:
        self._pipeline.finish()
        self._next_ns += int(self._rng.integers(10**8, 60 * 10**9))

    def restart_stream(self) -> None:
        self._next_ns = FIRST_STAMP_NS

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        self._pipeline.configure(self._pipeline.settings.with_values(values))

    def get_memory_mb(self) -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
