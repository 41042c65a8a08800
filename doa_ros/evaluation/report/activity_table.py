"""Render a run's activities as an HTML table, in order of time."""

import math
from collections.abc import Sequence
from html import escape

from doa_ros.evaluation.activity import Activity, ActivityKind
from doa_ros.evaluation.report.plots import get_activity_color

MAX_ROWS = 500


def render_activity_table(activities: Sequence[Activity]) -> str:
    """Return the table with its heading, or '' if there are no activities."""
    if not activities:
        return ""
    rows = "".join(map(_render_row, activities[:MAX_ROWS]))
    omitted = f"{len(activities) - MAX_ROWS} later rows are omitted: select an interval with --start and --end"
    footer = f"<p><small>{omitted}</small></p>" if len(activities) > MAX_ROWS else ""
    return f'<h3>Events</h3><div class="events"><table>{rows}</table></div>{footer}'


def _render_row(activity: Activity) -> str:
    interval = f"{activity.start_s:.1f} s"
    if activity.end_s > activity.start_s:
        interval = f"{activity.start_s:.1f} to {activity.end_s:.1f} s"
    label = activity.kind.value
    if activity.kind is ActivityKind.FOCUS:
        direction = "" if math.isnan(activity.azimuth) else f" at {round(math.degrees(activity.azimuth))}°"
        label = f"focus on {activity.track_id}{direction}" if activity.track_id else "no focus"
    return (
        f'<tr data-time="{activity.start_s:.3f}"><td>{interval}</td>'
        f'<td><b style="color:{get_activity_color(activity)}">{label}</b></td><td>{escape(activity.text)}</td></tr>'
    )
