"""Tables 1 to 3 of Laufer and Gannot."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from doa_ros.benchmarks.papers.scenes import Experiment, Plan, generate_line_trials
from doa_ros.core.offline import Offline
from doa_ros.core.preprocessing.segments import resynthesize_segments
from doa_ros.core.results import Direction, Track
from doa_ros.core.separation.base import SeparatorContext
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.evaluation.scoring.separation_metrics import compute_separation_metrics
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table

SNRS_DB = (0, 5, 10)
ESTIMATORS = ("srp_phat", "em", "vem")
SEPARATOR_BY_ESTIMATOR = {"em": "masked_mvdr", "vem": "mcwf"}
# Each metric's table title, and its published rows.
TABLES: dict[str, tuple[str, dict[str, tuple[float, ...]]]] = {
    "error_deg": (
        "Table 1: mean absolute error in degrees",
        {"srp_phat": (17.81, 13.64, 13.81), "em": (8.72, 6.80, 5.02), "vem": (5.46, 2.55, 2.45)},
    ),
    "sdr_db": (
        "Table 2, left: SDR in dB",
        {"unprocessed": (-3.09, -1.19, -0.34), "masked_mvdr": (2.63, 5.56, 7.88), "mcwf": (6.12, 8.17, 9.07)},
    ),
    "sir_db": (
        "Table 2, right: SIR in dB",
        {"unprocessed": (0.12, 0.12, 0.13), "masked_mvdr": (15.3, 16.1, 17.1), "mcwf": (16.0, 16.5, 16.5)},
    ),
    "stoi": (
        "Table 3: STOI in percent",
        {"unprocessed": (31.2, 57.1, 73.8), "masked_mvdr": (67.3, 83.3, 92.6), "mcwf": (78.2, 92.2, 95.1)},
    ),
}

Scores = Mapping[str, Mapping[int, list[float]]]  # by method and SNR


def tabulate_results(plan: Plan) -> str:
    """Return the three tables, with the published values for comparison."""
    scores: dict[str, dict[str, dict[int, list[float]]]] = {
        key: defaultdict(lambda: defaultdict(list)) for key in TABLES
    }
    with show_progress("Laufer and Gannot", len(SNRS_DB) * plan.trials) as advance:
        for snr_db in SNRS_DB:
            for trial in generate_line_trials(plan, snr_db, plan.trials):
                for method, metrics in _measure_trial(trial):
                    for metric, value in metrics.items():
                        scores[metric][method][snr_db].append(value)
                advance(1)
    return "\n\n".join(
        f"{title}\n\n{_format_scores(scores[metric], published)}" for metric, (title, published) in TABLES.items()
    )


def _measure_trial(trial: Experiment) -> Iterator[tuple[str, dict[str, float]]]:
    references = trial.simulation.images[:, :, 0]

    def score_voices(chunks: Iterator[np.ndarray] | list[np.ndarray]) -> dict[str, float]:
        metrics = compute_separation_metrics(references, np.hstack(list(chunks)))
        return metrics | {"stoi": 100 * metrics["stoi"]}

    yield "unprocessed", score_voices([np.tile(trial.simulation.mixture[:, 0], (len(references), 1))])
    for estimator in ESTIMATORS:
        directions = trial.localize_talkers(estimator)
        yield estimator, {"error_deg": trial.compute_errors_deg(directions).mean()}
        if separator := SEPARATOR_BY_ESTIMATOR.get(estimator):
            offline = trial.create_offline({"separator": separator})
            unrefined = trial.create_offline({"separator": separator, f"{estimator}.refinements": 0})
            yield separator, score_voices(offline.separate(directions))
            yield f"{separator}, g fixed", score_voices(unrefined.separate(directions))
            yield f"{separator}, live", score_voices(_separate_live(offline, directions))


def _separate_live(offline: Offline, directions: Sequence[Direction]) -> Iterator[np.ndarray]:
    """Run the online separator on fixed `directions`, so that tracking errors do not affect its score."""
    separator = offline.settings.make_separator(offline.model)
    tracks = [Track(n, direction.azimuth, math.nan, 0, 0, 1, 0, 0) for n, direction in enumerate(directions, 1)]
    sizes, contexts = (separator.frame_size, separator.frame_hop), [SeparatorContext(tracks)]
    return resynthesize_segments(
        offline.recording, *sizes, UPDATE_S, lambda spectra: separator.process(spectra, contexts)[0].spectra
    )


def _format_scores(scores: Scores, published: Mapping[str, tuple[float, ...]]) -> str:
    rows = [
        [
            method,
            *(f"{np.nanmean(by_snr[snr_db]):.2f}" for snr_db in SNRS_DB),
            " / ".join(map(str, published.get(method, ()))),
        ]
        for method, by_snr in scores.items()
    ]
    return format_table(["Method", *(f"{snr_db} dB" for snr_db in SNRS_DB), "Published"], rows)
