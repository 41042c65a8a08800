"""Measure the localizer's CPU time, latency and memory, with the pipeline alone and an empty node as baselines."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Int16MultiArray

from doa_ros.audio.backlog import split_into_updates
from doa_ros.benchmarks.endurance.script import compute_percentiles
from doa_ros.benchmarks.node.harness import ArrivalRecorder, AudioFeeder, get_process_cpu_s, get_process_memory_mb
from doa_ros.benchmarks.rings import simulate_ring
from doa_ros.configuration.schema import Configuration
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.stream.block import UPDATE_S, AudioBlock
from doa_ros.evaluation.simulation.render import simulate
from doa_ros.evaluation.simulation.scene import Scene
from doa_ros.ros.session import DEFAULT_TIMEOUT_S, Session
from doa_ros.terminal.progress import show_progress

QUIET_SNR_DB = 25  # the noise of the demo's room, with nobody in it
SETTLE_S = 2.0  # of quiet-room audio before the measurement starts


def measure_costs(
    mics: Sequence[int], rates: Sequence[int], cases: Sequence[dict[str, Any]], seconds: float, with_psi: bool
) -> list[dict[str, Any]]:
    """Return a row per microphone count, rate and case. CPU is in seconds per second of audio.

    Each case holds node parameters. If it sets `separator`, the separated voices are subscribed too.
    """
    rows = []
    with show_progress("node", len(mics) * len(rates) * len(cases)) as advance:
        for n_mics, rate in itertools.product(mics, rates):
            ring, audio = simulate_ring(n_mics, rate, seconds)
            array = Configuration().with_values(ring).array
            room = Scene(array, diffuse_snr_db=QUIET_SNR_DB, duration_s=SETTLE_S + seconds, sample_rate=rate)
            quiet = AudioBlock(simulate(room).mixture, rate)
            baselines = {
                name: measure_node("benchmarks.node.bare", {"polled": polled}, audio)["cpu"]
                for name, polled in (("bare_cpu", False), ("bare_polled_cpu", True))
            }
            for case in cases:
                values = ring | {"source": "topic"} | case
                metrics = measure_node("localizer", values, audio, with_psi)
                cpus = {
                    "node_cpu": metrics.pop("cpu"),
                    "quiet_room_cpu": measure_node("localizer", values, quiet, with_psi, SETTLE_S)["cpu"],
                    "core_cpu": _measure_pipeline_cpu(values, audio, with_psi, 0),
                    "paced_core_cpu": _measure_pipeline_cpu(values, audio, with_psi, UPDATE_S),
                    **baselines,
                }
                name = " ".join(map(str, [f"{n_mics} mics {rate} Hz", *case.values()]))
                rows.append({"case": name} | {name: round(cpu, 4) for name, cpu in cpus.items()} | metrics)
                advance(1)
    return rows


def _measure_pipeline_cpu(values: dict[str, Any], audio: AudioBlock, with_psi: bool, pause_s: float) -> float:
    """Return the pipeline's CPU seconds per second of audio.

    Sleeping `pause_s` per block cools the caches, as in a node.
    """
    configuration = Configuration().with_values(values)
    pipeline = Pipeline(
        configuration.array, configuration.pipeline, wants_psi=with_psi, wants_voices="separator" in values
    )
    cpu_time_s = 0.0
    for block in split_into_updates(audio):
        started = time.thread_time()
        pipeline.push(block)
        cpu_time_s += time.thread_time() - started
        time.sleep(pause_s)
    return cpu_time_s / (audio.duration_ns / 1e9)


def measure_node(
    module: str, values: dict[str, Any], audio: AudioBlock, with_psi: bool = False, settle_s: float = 0.0
) -> dict[str, float]:
    """Run `module` as a node on `audio` in real time, and return its metrics. The first `settle_s` is not measured."""
    warmup_samples, samples = np.split(
        audio.samples, [round(settle_s / UPDATE_S) * round(UPDATE_S * audio.sample_rate)]
    )
    seconds = len(samples) / audio.sample_rate
    with Session() as session:
        directions = ArrivalRecorder(session, PoseArray, "doa/directions")
        if with_psi:
            session.collect_messages(LaserScan, "doa/psi")
        for slot in range(Configuration().pipeline.output.slots if "separator" in values else 0):
            session.collect_messages(Int16MultiArray, f"doa/separated/slot_{slot}")
        feeder, started = AudioFeeder(session), time.monotonic()
        process = session.start_node(module, values)
        feeder.connect_publisher()
        silence = np.zeros_like(audio.samples[: round(UPDATE_S * audio.sample_rate)])
        while not directions.received and time.monotonic() - started < DEFAULT_TIMEOUT_S:
            feeder.publish_samples(silence, audio.sample_rate)
        first_result_s = time.monotonic() - started
        feeder.publish_samples(warmup_samples, audio.sample_rate)

        before = get_process_cpu_s(process.pid)
        directions.received.clear()
        feeder.publish_samples(samples, audio.sample_rate)
        return {
            "cpu": (get_process_cpu_s(process.pid) - before) / seconds,
            "answered": round(min(len(directions.received) * UPDATE_S / seconds, 1), 2),
            **compute_percentiles("latency", directions.compute_latencies_ms(feeder)),
            "peak_mb": get_process_memory_mb(process.pid, "VmHWM"),
            "first_result_s": round(first_result_s, 2),
        }
