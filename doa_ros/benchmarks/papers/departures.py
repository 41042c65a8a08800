"""Measure the accuracy lost by departing from the papers: by online processing, and by the approximations in `vem`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from doa_ros.benchmarks.papers.laufer_gannot import SNRS_DB
from doa_ros.benchmarks.papers.scenes import (
    RING_ROOMS,
    Experiment,
    Plan,
    generate_line_trials,
    generate_ring_trials,
    get_angular_distance_deg,
)
from doa_ros.core.estimators.recording_blocks import read_analysis_blocks
from doa_ros.core.stream.block import RATE, UPDATE_S
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table

LIVE_ESTIMATORS = ("vem", "em", "eigen_em", "bin_kmeans", "srp_phat", "music")
LIVE_ROOM, LIVE_SNR_DB = RING_ROOMS["medium"], 10
HIT_DEG = 10.0
Variants = Mapping[str, Mapping[str, Any]]  # parameter overrides by label
# Each variant adds one approximation to the previous one.
APPROXIMATIONS: Variants = {
    "none": {"vem.approximate_digamma": False, "vem.prune_to": 0, "vem.prune_below": 0},
    "+ approximate_digamma": {"vem.prune_to": 0, "vem.prune_below": 0},
    "+ prune_to": {"vem.prune_below": 0},
    "+ prune_below (the defaults)": {},
    "+ two segments": {"vem.segment_s": 2},
}
TRIALS_PER_SHORTCUT_TRIAL = 20  # without approximations, a fit takes hundreds of times as long


def tabulate_live_errors(plan: Plan) -> str:
    """Return a table of each estimator's offline and online azimuth errors."""
    metrics = []
    with show_progress("Live forms", plan.trials) as advance:
        for trial in generate_ring_trials(plan, LIVE_ROOM, LIVE_SNR_DB):
            metrics.append([_measure_live_errors(trial, name) for name in LIVE_ESTIMATORS])
            advance(1)
    rows = [
        [name, f"{offline:.2f}", f"{live:.2f}", f"{near:.0%}", f"{count:.1f}"]
        for name, (offline, live, near, count) in zip(LIVE_ESTIMATORS, np.nanmean(metrics, 0), strict=True)
    ]
    header = ["Estimator", "Offline error (°)", "Live error (°)", f"Within {HIT_DEG:g}°", "Detections"]
    return f"Live forms: the detection nearest to each talker who is speaking\n\n{format_table(header, rows)}"


def _measure_live_errors(trial: Experiment, name: str) -> tuple[float, float, float, float]:
    """Return the offline error, online error, hit rate and mean detection count of the estimator `name`.

    The tracker is bypassed, because its smoothing would hide the differences between estimators.
    """
    offline = trial.create_offline({"estimator": name})
    estimator = offline.settings.make_estimator(offline.model)
    errors, counts = [], []
    for hop in read_analysis_blocks(offline.model, offline.recording):
        detections = estimator.process([hop], wants_psi=False)[0].detections
        proposals = np.array([detection.azimuth for detection in detections])
        azimuths, speaking = trial.simulation.truth.interpolate_at(np.array([hop.start_sample / RATE + UPDATE_S / 2]))
        errors += [get_angular_distance_deg(azimuth, proposals).min(initial=180) for azimuth in azimuths[speaking]]
        counts.append(len(proposals))
    near = [error for error in errors if error <= HIT_DEG]
    live_error = float(np.mean(near)) if near else math.nan
    return (
        trial.compute_errors_deg(trial.localize_talkers(name)).mean(),
        live_error,
        len(near) / len(errors),
        float(np.mean(counts)),
    )


def tabulate_approximations(plan: Plan, variants: Variants = APPROXIMATIONS) -> str:
    """Return a table of how much each of the `variants` of `vem` changes ψ and the azimuths, relative to the first."""
    count, metrics = math.ceil(plan.trials / TRIALS_PER_SHORTCUT_TRIAL), []
    with show_progress("Shortcuts", len(SNRS_DB) * count) as advance:
        for snr_db in SNRS_DB:
            for trial in generate_line_trials(plan, snr_db, count):
                metrics.append(_measure_approximations(trial, variants))
                advance(1)
    rows = [
        [name, f"{mean[0]:.3f}", f"{mean[1]:.2f}", f"{mean[2]:.2f}"]
        for name, mean in zip(variants, np.mean(metrics, 0), strict=True)
    ]
    header = ["Shortcuts", "Share of ψ moved", "Angles moved (°)", "Error (°)"]
    return f"Shortcuts of vem: means over {len(metrics)} scenes\n\n{format_table(header, rows)}"


def _measure_approximations(trial: Experiment, variants: Variants) -> list[tuple[float, float, float]]:
    results = [trial.create_offline({"estimator": "vem", **values}).localize(2) for values in variants.values()]
    matched = [trial.match_directions(result.directions) for result in results]
    azimuths = np.array(matched)[:, :, 0]
    return [
        (
            np.abs(result.psi - results[0].psi).sum() / 2,
            get_angular_distance_deg(estimates, azimuths[0]).mean(),
            trial.compute_errors_deg(pairs).mean(),
        )
        for result, pairs, estimates in zip(results, matched, azimuths, strict=True)
    ]
