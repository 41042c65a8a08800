"""Plot the results of a run. matplotlib is optional, and is imported on first use."""

import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.core.results import Localization, Position
from doa_ros.evaluation.activity import Activity, ActivityKind
from doa_ros.evaluation.report.trace import Trace
from doa_ros.evaluation.scoring.metrics import HIT_DEG, Score
from doa_ros.evaluation.scoring.truth import Truth
from doa_ros.optional import import_optional
from doa_ros.outputs import stage_file

FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
AXIS_LEFT, AXIS_WIDTH = 0.09, 0.88  # of the time axis, as fractions of the figure's width
MAX_LABELS = 24
MAX_ERROR_POINTS = 600
TRUTH_POINTS = 2000
TEXT_COLOR, GRID_COLOR, TRUTH_COLOR = "#1f2933", "#d9dee4", "#e0a000"
MISS_COLOR, GHOST_COLOR, SOUND_COLOR = "#d1495b", "#6c5ba7", "#3e8e9b"
TRACK_COLORS = ("#0072b2", "#d1342f", "#00875f", "#9b3fb5", "#c75b00", "#0097b8", "#c2327f", "#5d7a00")
ACTIVITY_COLORS = {
    ActivityKind.FOCUS: TEXT_COLOR,
    ActivityKind.COMMAND: TEXT_COLOR,
    ActivityKind.ROBOT_SPEECH: GHOST_COLOR,
    ActivityKind.MUTE: "#7b8794",
    ActivityKind.FAULT: MISS_COLOR,
}


def check_plot_path(path: Path) -> None:
    """Raise InputError if a plot cannot be saved to `path`, so that a long run fails before it starts."""
    import_optional("matplotlib", "plotting")
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: unsupported plot format: the suffix must be one of {', '.join(FORMATS)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the directory {path.parent} does not exist: create it")


def save_localization(path: Path, localization: Localization, title: str) -> None:
    """Save a polar plot of ψ and the talkers' azimuths."""
    figure = _create_figure(5.5, 5.8)
    axes = figure.add_axes((0.1, 0.07, 0.8, 0.78), projection="polar")
    axes.set_theta_zero_location("N")  # forward is up, and left is left
    azimuths, radii = localization.azimuths, np.sqrt(localization.psi / (localization.psi.max() or 1))
    axes.bar(azimuths, radii, azimuths[1] - azimuths[0], color="#7b8794", linewidth=0)
    for number, direction in enumerate(localization.directions, 1):
        color = get_track_color(number)
        axes.plot([direction.azimuth] * 2, [0, 1.05], color=color, linewidth=1.5)
        _add_label(axes, f"{number}: {math.degrees(direction.azimuth):.0f}°", direction.azimuth, 1.15, color, "center")
    degrees = range(0, 360, 30)
    axes.set_thetagrids(degrees, [f"{angle - 360 * (angle > 180)}°" for angle in degrees])
    axes.set(ylim=(0, 1.35), yticks=[])
    axes.grid(color=GRID_COLOR)
    figure.suptitle(f"{_escape_text(title)}\n√ψ from above, with forward at the top", fontsize=10)
    save_figure(figure, path)


def save_trace(path: Path, trace: Trace, title: str) -> None:
    """Save a plot of ψ and the tracks over time."""
    figure = plot_trace(trace, None)
    figure.axes[0].set_title(_escape_text(title), loc="left", fontsize=10)
    save_figure(figure, path)


def save_figure(figure: Any, path: Path) -> None:
    """Save `figure` atomically, in the format given by the suffix of `path`."""
    with stage_file(path) as staged_path:
        _write_figure(figure, staged_path, path.suffix[1:])


def render_svg(figure: Any) -> bytes:
    file = io.BytesIO()
    _write_figure(figure, file, "svg")
    return file.getvalue()


def get_track_color(number: int) -> str:
    """Return the colour for a track id, or for any other 1-based index."""
    return TRACK_COLORS[(number - 1) % len(TRACK_COLORS)]


def get_activity_color(activity: Activity) -> str:
    return get_track_color(activity.track_id) if activity.track_id else ACTIVITY_COLORS[activity.kind]


def plot_trace(trace: Trace, truth: Truth | None, hit_deg: float = HIT_DEG, activities: Sequence[Activity] = ()) -> Any:
    """Return a figure of ψ over time, overlaid with the tracks and a band of ±`hit_deg` around each true source.

    It is in the fixed frame if `trace` has poses. The muted intervals among `activities` are hatched.
    """
    figure = _create_figure(11, 4.2)
    label = "azimuth in the room's frame (°)" if trace.path else "azimuth (°)"
    axes = _add_time_axes(figure, (0.12, 0.8), trace.get_edges_s(), label)
    grid, psi = trace.get_psi()
    min_deg = math.degrees(grid.mean()) - 180  # a linear array's half circle may pass 180°
    _draw_psi(axes, trace.get_edges_s(), grid, psi)
    if mutes := _get_spans([activity for activity in activities if activity.kind is ActivityKind.MUTE]):
        style = {"facecolor": "#eef1f4", "edgecolor": "#b8c2cc", "hatch": "//", "linewidth": 0}
        axes.broken_barh(mutes, (min_deg - 10, 380), label="muted", **style)
    if truth is not None:
        _draw_truth(axes, trace, truth, hit_deg, min_deg, TRUTH_COLOR, f"a talker speaks (±{hit_deg:g}°)")
        if (sounds := truth.select_sounds()).talkers:
            _draw_truth(axes, trace, sounds, hit_deg, min_deg, SOUND_COLOR, "another sound plays")
    _draw_sounds(axes, trace, min_deg)
    _draw_tracks(axes, trace, min_deg)
    _draw_focus(axes, trace, min_deg)
    if trace.path:
        times = trace.get_edges_s()
        x, y = _split_at_wraparound(times, trace.to_plot_frame(np.zeros(len(times)), times), min_deg)
        axes.plot(x, y, "--", color=TEXT_COLOR, linewidth=1.2, label="head direction")
    _add_legend(axes)
    return figure


def plot_activities(trace: Trace, activities: Sequence[Activity]) -> Any:
    """Return a figure with a row of bars per kind of activity."""
    figure, kinds, edges_s = _create_figure(11, 1.7), list(ActivityKind), trace.get_edges_s()
    axes = _add_time_axes(figure, (0.26, 0.72), edges_s, "")
    axes.set(yticks=range(len(kinds)), yticklabels=[kind.value for kind in kinds], ylim=(len(kinds) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", color=GRID_COLOR, linewidth=0.5)
    axes.set_axisbelow(True)
    groups: dict[tuple[int, str], list[Activity]] = {}
    for activity in activities:
        row = kinds.index(activity.kind)
        groups.setdefault((row, get_activity_color(activity)), []).append(activity)
        if activity.track_id and activity.end_s - activity.start_s > (edges_s[-1] - edges_s[0]) / 60:
            style = {"color": "white", "fontsize": 8, "fontweight": "bold", "ha": "center", "va": "center_baseline"}
            axes.text((activity.start_s + activity.end_s) / 2, row, str(activity.track_id), **style)
    for (row, color), group in groups.items():
        if kinds[row] is ActivityKind.COMMAND:
            axes.plot([activity.start_s for activity in group], [row] * len(group), "D", color=color, clip_on=False)
        else:
            axes.broken_barh(_get_spans(group), (row - 0.36, 0.72), color=color, linewidth=0.5)
    return figure


def plot_errors(trace: Trace, score: Score) -> Any:
    """Return a figure of the azimuth error, the misses and the ghost tracks over time."""
    figure = _create_figure(11, 2.5)
    columns = np.arange(0, len(score.times), math.ceil(len(score.times) / MAX_ERROR_POINTS))

    def average_columns(values: np.ndarray) -> np.ndarray:
        """Average the finite values in each column: (n_series, n_frames) -> (n_columns,)."""
        counts = np.add.reduceat(np.isfinite(values).sum(0), columns)
        return np.add.reduceat(np.nansum(values, 0), columns) / np.where(counts, counts, np.nan)

    upper = _add_time_axes(figure, (0.56, 0.4), trace.get_edges_s(), "error (°)")
    upper.plot(score.times[columns], average_columns(score.errors_deg), color=TEXT_COLOR, linewidth=1.2)
    upper.set(ylim=(0, max(upper.get_ylim()[1], 2)), xlabel="", xticklabels=[])
    lower = _add_time_axes(figure, (0.2, 0.22), trace.get_edges_s(), "count")
    counts = average_columns(score.misses[None]), average_columns(score.ghosts[None])
    labels = ("missed talkers", "ghost tracks")
    lower.stackplot(
        score.times[columns], *counts, labels=labels, colors=(MISS_COLOR, GHOST_COLOR), step="post", linewidth=0
    )
    lower.set(ylim=(0, max(lower.get_ylim()[1], 1.05)))
    _add_legend(lower)
    return figure


def plot_floor_plan(path: np.ndarray, positions: dict[int, Position], truth: Truth | None) -> Any:
    """Return a top view of the array's `path`, (n_poses,) x + iy in m, the true talkers and the tracks' `positions`."""
    figure = _create_figure(7, 5.5)
    axes = figure.add_axes((0.1, 0.1, 0.86, 0.82), xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", "datalim")
    axes.grid(color=GRID_COLOR)
    axes.margins(0.12)
    path = np.append(path[:: math.ceil(len(path) / TRUTH_POINTS)], path[-1])
    axes.plot(path.real, path.imag, "o-", color=TEXT_COLOR, markevery=[0], label="the array, from its start")
    talker_positions = (
        {segment.talker: segment.position for segment in truth.segments if segment.position} if truth else {}
    )
    if truth and talker_positions:
        true_positions = np.transpose(list({segment.position for segment in truth.segments if segment.position}))
        axes.plot(*true_positions, "*", color=TRUTH_COLOR, markersize=13, label="true talker")
    for talker, (x, y) in list(talker_positions.items())[:MAX_LABELS]:
        _add_label(axes, talker[:30], x, y, TEXT_COLOR, "center", (0, 14))
    angles = np.linspace(0, 2 * np.pi, 60)
    for track_id, (x, y, (xx, xy, yy)) in positions.items():
        variances, directions = np.linalg.eigh([[xx, xy], [xy, yy]])
        outline = directions * 2 * np.sqrt(variances.clip(0)) @ [np.cos(angles), np.sin(angles)]
        axes.fill(x + outline[0], y + outline[1], color=get_track_color(track_id), alpha=0.2)
        axes.plot(x, y, "+", color=get_track_color(track_id))
        if len(positions) <= MAX_LABELS:
            _add_label(axes, str(track_id), x, y, get_track_color(track_id), "center", (0, -14))
    axes.plot([], [], "+", color=TRACK_COLORS[0], label="last position found, within 2σ")
    _add_legend(axes)
    return figure


def _get_spans(activities: Sequence[Activity]) -> list[tuple[float, float]]:
    return [(activity.start_s, activity.end_s - activity.start_s) for activity in activities]


def _draw_psi(axes: Any, edges_s: np.ndarray, grid: np.ndarray, psi: np.ndarray) -> None:
    step = grid[1] - grid[0]
    rows = np.degrees(np.append(grid, grid[-1] + step) - step / 2)
    ticks = 45 * np.arange(math.ceil(rows[0] / 45), math.floor((rows[-1] + 5) / 45) + 1)
    axes.set(yticks=ticks, yticklabels=ticks - 360 * (ticks > 180) + 360 * (ticks < -180))
    axes.set_ylim(min(rows[0], ticks[0]), max(rows[-1], ticks[-1]))
    shades = np.sqrt(psi)
    white, dark = np.percentile(shades[psi > 0] if psi.any() else shades, [20, 99.5])
    if dark > white:
        axes.pcolormesh(edges_s, rows, shades, cmap="Greys", vmin=white, vmax=1.4 * dark - 0.4 * white, rasterized=True)
        axes.plot([], [], color="#888888", linewidth=8, label="ψ")


def _draw_truth(axes: Any, trace: Trace, truth: Truth, hit_deg: float, min_deg: float, color: str, label: str) -> None:
    start_s, end_s = axes.get_xlim()
    times = np.linspace(start_s, end_s, TRUTH_POINTS)
    style = {"facecolor": f"{color}30", "edgecolor": color, "linewidth": 0.9}
    for talker, azimuths, speaking in zip(truth.talkers, *truth.interpolate_at(times), strict=True):
        x, y = _split_at_wraparound(times, np.where(speaking, trace.to_plot_frame(azimuths, times), np.nan), min_deg)
        for offset_deg in (-360, 0, 360):  # a band wraps around the azimuth axis
            if (np.abs(y + offset_deg - min_deg - 180) < 180 + hit_deg).any():
                axes.fill_between(x, y + offset_deg - hit_deg, y + offset_deg + hit_deg, **style)
        if speaking.any() and len(truth.talkers) <= MAX_LABELS:
            first_index = np.isfinite(y).argmax()
            side = 1 if y[first_index] + hit_deg + 20 < axes.get_ylim()[1] else -1
            _add_label(
                axes, talker[:30], x[first_index], y[first_index] + side * hit_deg, TEXT_COLOR, "left", (0, 8 * side)
            )
    axes.fill_between([], [], [], label=label, **style)


def _draw_sounds(axes: Any, trace: Trace, min_deg: float) -> None:
    points = [(column.end_s, azimuth) for column in trace.columns for azimuth in column.sounds.values()]
    if points:
        times, azimuths = np.transpose(points)
        x, y = _split_at_wraparound(times, trace.to_plot_frame(azimuths, times), min_deg)
        axes.plot(x, y, ".", color=SOUND_COLOR, markersize=2.5, label="heard, not speech", rasterized=True)


def _draw_tracks(axes: Any, trace: Trace, min_deg: float) -> None:
    paths: dict[int, dict[int, float]] = {}  # azimuths by track id and column
    for index, column in enumerate(trace.columns):
        for track_id, azimuth in column.tracks.items():
            paths.setdefault(track_id, {})[index] = azimuth
    ends_s = trace.get_edges_s()[1:]
    for track_id, path in paths.items():
        columns = np.arange(min(path), max(path) + 1)
        azimuths = np.array([path.get(index, np.nan) for index in columns.tolist()])
        x, y = _split_at_wraparound(ends_s[columns], trace.to_plot_frame(azimuths, ends_s[columns]), min_deg)
        is_finite = np.isfinite(np.pad(y, 1, constant_values=np.nan))
        is_isolated = is_finite[1:-1] & ~is_finite[:-2] & ~is_finite[2:]  # single points, which a line would not show
        axes.plot(
            x, y, ".-", color=get_track_color(track_id), linewidth=1.8, markersize=3, markevery=is_isolated.tolist()
        )
        if len(paths) <= MAX_LABELS:
            _add_label(axes, str(track_id), x[0], y[0], get_track_color(track_id), "right", (-5, 0))
    axes.plot([], [], color=TRACK_COLORS[0], linewidth=1.8, label="talker, with its id")


def _draw_focus(axes: Any, trace: Trace, min_deg: float) -> None:
    """Draw a wide, translucent line behind whichever track has the focus."""
    times, focus_ids = trace.get_edges_s()[1:], np.array([column.focus_id for column in trace.columns])
    azimuths = np.array([(column.sounds | column.tracks).get(column.focus_id, np.nan) for column in trace.columns])
    azimuths, style = trace.to_plot_frame(azimuths, times), {"linewidth": 8, "alpha": 0.3, "solid_capstyle": "butt"}
    for track_id in set(focus_ids.tolist()) - {0}:
        x, y = _split_at_wraparound(times, np.where(focus_ids == track_id, azimuths, np.nan), min_deg)
        axes.plot(x, y, color=get_track_color(track_id), zorder=1.9, **style)
    if focus_ids.any():
        axes.plot([], [], color=TRACK_COLORS[0], label="focus", **style)


def _create_figure(width: float, height: float) -> Any:
    return import_optional("matplotlib.figure", "plotting").Figure((width, height), dpi=130)


def _add_time_axes(figure: Any, extent: tuple[float, float], edges_s: np.ndarray, label: str) -> Any:
    """Add axes that span the time range of `edges_s`. `extent` is (bottom, height) as fractions of the figure."""
    axes = figure.add_axes(
        (AXIS_LEFT, extent[0], AXIS_WIDTH, extent[1]), xlim=edges_s[[0, -1]], xlabel="time (s)", ylabel=label
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    return axes


def _add_legend(axes: Any) -> None:
    spacing = {"columnspacing": 1.0, "handlelength": 1.4, "handletextpad": 0.5}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncol=8, frameon=False, fontsize=9, borderaxespad=0, **spacing)


def _add_label(
    axes: Any, text: str, x: float, y: float, color: str, alignment: str, offset: tuple[int, int] = (0, 0)
) -> None:
    background = {"boxstyle": "round,pad=0.1", "facecolor": "#ffffffc0", "linewidth": 0}
    style = {"color": color, "fontsize": 9, "fontweight": "bold", "ha": alignment, "va": "center", "bbox": background}
    axes.annotate(_escape_text(text), (x, y), offset, textcoords="offset points", **style)


@np.errstate(invalid="ignore")  # numpy 1.21 warns of the remainder of NaN
def _split_at_wraparound(times: np.ndarray, azimuths: np.ndarray, min_deg: float) -> np.ndarray:
    """Return times and azimuths in [`min_deg`, `min_deg` + 360), shape (2, n), with a NaN at each wraparound."""
    degrees = (np.degrees(azimuths) - min_deg) % 360 + min_deg
    return np.insert([times, degrees], 1 + np.flatnonzero(np.abs(np.diff(degrees)) > 180), np.nan, axis=1)


def _escape_text(text: str) -> str:
    """Escape dollar signs, which start mathtext, and drop control characters, which are invalid in SVG."""
    return "".join(filter(str.isprintable, text)).replace("$", r"\$")


def _write_figure(figure: Any, target: Path | BinaryIO, file_format: str) -> None:
    style = {"svg.fonttype": "none", "svg.hashsalt": "doa"}  # text stays text, for the viewer's fonts
    with import_optional("matplotlib", "plotting").rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(target, format=file_format.lower())
