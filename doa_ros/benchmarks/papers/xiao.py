"""The simulated table and the two plots of Xiao and others."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from doa_ros.benchmarks.papers.scenes import RING_ROOMS, Experiment, Plan, generate_ring_trials, simulate_ring_trial
from doa_ros.core.estimators.xiao.estimator import EigenEm, EigenEmSettings
from doa_ros.evaluation.report.plots import TEXT_COLOR, TRUTH_COLOR, check_plot_path, get_track_color
from doa_ros.evaluation.simulation import Room
from doa_ros.optional import import_optional
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table

SNRS_DB = (20, 10, 0)
METHODS = {
    "music": {"estimator": "music"},
    "bin_kmeans": {"estimator": "bin_kmeans"},
    "eigen_em": {"estimator": "eigen_em"},
    "eigen_em, winner takes all": {"estimator": "eigen_em", "eigen_em.membership": "winner"},
}
PUBLISHED = {
    "small": {"music": (15.51, 18.30, 23.76), "bin_kmeans": (14.26, 18.41, 20.50), "eigen_em": (2.78, 2.84, 6.75)},
    "medium": {"music": (13.67, 9.41, 12.37), "bin_kmeans": (18.19, 10.97, 14.12), "eigen_em": (3.76, 5.15, 3.07)},
    "large": {"music": (7.87, 4.99, 14.94), "bin_kmeans": (11.70, 10.10, 11.49), "eigen_em": (1.17, 2.04, 9.47)},
}


class Plot(NamedTuple):
    file: str
    room: Room
    azimuths_deg: tuple[int, ...]
    x_limits_deg: tuple[int, int]


PLOTS = (
    Plot("seven-degrees.png", RING_ROOMS["small"], (65, 72), (40, 100)),
    Plot("eight-talkers.png", Room(RING_ROOMS["large"].size_m, 1.0), (13, 50, 74, 118, 186, 254, 306, 349), (0, 360)),
)
PLOT_SNR_DB = 20


def tabulate_results(plan: Plan, rooms: Mapping[str, Room] = RING_ROOMS) -> str:
    """Return the table of RMS azimuth errors in `rooms`, with the published values for comparison."""
    rows = []
    with show_progress("Xiao and others", len(rooms) * len(SNRS_DB) * plan.trials) as advance:
        for name, room in rooms.items():
            cells: dict[str, list[str]] = {method: [] for method in METHODS}
            for snr_db in SNRS_DB:
                errors = []
                for trial in generate_ring_trials(plan, room, snr_db):
                    estimates = (trial.create_offline(values).directions(2) for values in METHODS.values())
                    errors.append(
                        [trial.compute_errors_deg(trial.match_directions(directions)) for directions in estimates]
                    )
                    advance(1)
                for row, error in zip(cells.values(), np.sqrt(np.square(errors).mean((0, 2))), strict=True):
                    row.append(f"{error:.2f}")
            rows += [
                [name, method, *row, " / ".join(map(str, PUBLISHED[name].get(method, ())))]
                for method, row in cells.items()
            ]
    header = ["Room", "Method", *(f"{snr_db} dB" for snr_db in SNRS_DB), "Published"]
    return f"Simulated rooms: root mean square error in degrees\n\n{format_table(header, rows)}"


def prepare_plots(plan: Plan) -> None:
    """Create the output directory and validate the plot path, so that a long run fails before it starts."""
    plan.out.mkdir(parents=True, exist_ok=True)
    check_plot_path(plan.out / PLOTS[0].file)


def save_plots(plan: Plan) -> str:
    """Save both plots, and return a table of their true and estimated azimuths."""
    rng, rows = np.random.default_rng(plan.seed), []
    for plot in PLOTS:
        trial = simulate_ring_trial(plan, rng, plot.room, plot.azimuths_deg, PLOT_SNR_DB)
        _plot_spectra(trial, plot).savefig(plan.out / plot.file)
        estimates = [f"{np.degrees(direction.azimuth) % 360:.1f}" for direction in trial.localize_talkers("eigen_em")]
        rows.append([plan.out / plot.file, ", ".join(map(str, plot.azimuths_deg)), ", ".join(estimates)])
    return format_table(["Plot", "Talkers (degrees)", "eigen_em"], rows)


def _plot_spectra(trial: Experiment, plot: Plot) -> Any:
    offline = trial.create_offline({"estimator": "music"})
    music = offline.localize(len(trial.azimuths))
    clusters = EigenEm(offline.model, EigenEmSettings()).cluster(offline.recording, len(trial.azimuths))
    degrees = np.degrees(music.azimuths) % 360
    order = np.argsort(degrees)
    figure = import_optional("matplotlib.figure", "plotting").Figure((8, 3), dpi=100, layout="constrained")
    axes = figure.add_subplot(xlim=plot.x_limits_deg, ylim=(0, 1.05), xlabel="azimuth (°)", ylabel="normalised")
    axes.vlines(plot.azimuths_deg, 0, 1.05, TRUTH_COLOR, label="talkers")
    axes.plot(degrees[order], _normalize_range(music.psi)[order], ":", color=TEXT_COLOR, label="MUSIC")
    for number, auxiliary in enumerate(clusters.auxiliary[: len(trial.azimuths)], 1):
        label = "auxiliary functions of the clusters" if number == 1 else None
        axes.plot(degrees[order], _normalize_range(auxiliary)[order], color=get_track_color(number), label=label)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncol=3, frameon=False)
    return figure


def _normalize_range(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / np.ptp(values)
