"""Render the report as one self-contained HTML page: the table of metrics, the plots and the audio."""

import math
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template

from doa_ros.evaluation.report.activity_table import render_activity_table
from doa_ros.evaluation.report.media import AudioClip, Media
from doa_ros.evaluation.report.plots import AXIS_LEFT, AXIS_WIDTH, get_track_color
from doa_ros.evaluation.scoring.summary import METRICS, ResultRow, list_metric_names, make_result_rows, make_total_rows
from doa_ros.evaluation.trial import TrialResult

TEMPLATE_PATH = Path(__file__).with_name("page.html")
MAX_EXPANDED_RUNS = 4  # further runs start collapsed
HEADLINE_METRICS = ("error_deg", "missed", "ghosts", "id_changes", "misattributed")
SPEECH_NOTICE = (
    '<p class="note"><b>This page holds people\'s speech.</b> Share it only as you would the recording. '
    "<code>--excerpt 0</code> gives a report without audio.</p>"
)


def render_report(results: Sequence[TrialResult], failures: Sequence[str], command: str) -> str:
    """Return the HTML page.

    `failures` has a message per failed input or violated limit. `command` is the command line.
    """
    rows = make_result_rows(results)
    inputs = list(dict.fromkeys(row.input for row in rows))
    groups = [[row for row in rows if row.input == name] for name in inputs]
    if len(inputs) > 1:
        groups.insert(0, make_total_rows(results))
    meanings = [f"<dt>{name}</dt><dd>{escape(METRICS[name].description)}</dd>" for name in list_metric_names(rows)]
    return Template(TEMPLATE_PATH.read_text("utf-8")).substitute(
        title=escape(Path(inputs[0]).name if len(inputs) == 1 else f"{len(inputs)} recordings"),
        command=escape(command),
        notice=SPEECH_NOTICE if any(result.media and result.media.voices for result in results) else "",
        failures="".join(f'<p class="failure">{escape(line)}</p>' for line in failures),
        table=_render_table(groups, list_metric_names(rows), rows),
        meanings="".join(meanings),
        runs="\n".join(_render_run(number, *pair) for number, pair in enumerate(zip(rows, results, strict=True))),
        left=AXIS_LEFT,
        width=AXIS_WIDTH,
    )


def _render_table(groups: list[list[ResultRow]], names: list[str], runs: list[ResultRow]) -> str:
    names = [name for name in names if name != "audio_s"]
    header = "".join(f'<th title="{escape(METRICS[name].description)}">{name}</th>' for name in names)
    lines = [f"<thead><tr><th>method</th>{header}</tr></thead>"]
    for group in groups:
        heading = f"{escape(group[0].input)} <small>{group[0].format_value('audio_s')} s</small>"
        lines.append(f'<tbody><tr class="input"><th colspan="{1 + len(names)}">{heading}</th></tr>')
        for row in group:
            method = f'<a href="#run{runs.index(row)}">{escape(row.method)}</a>' if row in runs else escape(row.method)
            lines.append(f"<tr><th>{method}</th>{''.join(_render_cell(row, name, group) for name in names)}</tr>")
        lines.append("</tbody>")
    return "\n".join(lines)


def _render_cell(row: ResultRow, name: str, group: list[ResultRow]) -> str:
    """Render a table cell. If the methods in `group` differ, add a bar for the value and highlight the best."""
    measured_rows, sign = [other for other in group if not math.isnan(other.get_value(name))], METRICS[name].sign
    if row not in measured_rows or not sign or len({other.format_value(name) for other in measured_rows}) < 2:
        return f"<td>{row.format_value(name)}</td>"
    is_best = row.format_value(name) == max(measured_rows, key=lambda other: sign * other.get_value(name)).format_value(
        name
    )
    bar_fraction = max(row.get_value(name), 0) / max(abs(other.get_value(name)) for other in measured_rows)
    return f'<td class="{"best" * is_best}">{row.format_value(name)}<i style="width:{bar_fraction:.0%}"></i></td>'


def _render_run(number: int, row: ResultRow, result: TrialResult) -> str:
    headline = (
        " · ".join(f"{name} {row.format_value(name)}" for name in HEADLINE_METRICS if name in row.metrics) or "no truth"
    )
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in result.notes)
    return (
        f'<details class="card run" id="run{number}"{" open" * (number < MAX_EXPANDED_RUNS)}>'
        f"<summary><b>{escape(row.method)}</b> on {escape(row.input)}<small>{headline}</small></summary>"
        f"{notes}{_render_media(result.media) if result.media else ''}</details>"
    )


def _render_media(media: Media) -> str:
    images = "".join(
        f'<img alt="{escape(caption)}" src="{_to_data_uri("image/svg+xml", svg)}">'
        for caption, svg in media.plots.items()
    )
    span = f'data-from="{media.time_range_s[0]}" data-to="{media.time_range_s[1]}"'
    html = f'<div class="pictures" {span}>{images}<div class="cursor" hidden></div></div>'
    html += render_activity_table(media.activities)
    if media.voices:
        html += f"<h3>Voices</h3>{_render_players(media.voices)}"
    if media.utterances:
        html += f"<h3>Utterances</h3>{_render_players(media.utterances)}"
    if media.floor_plan:
        source = _to_data_uri("image/svg+xml", media.floor_plan)
        html += f'<h3>From above</h3><img class="floor" alt="The array\'s path and the talkers" src="{source}">'
    return html


def _render_players(clips: list[AudioClip]) -> str:
    return f'<div class="players">{"".join(map(_render_player, clips))}</div>'


def _render_player(clip: AudioClip) -> str:
    name = f'<b style="color:{get_track_color(clip.track_id)}">track {clip.track_id}</b>'
    direction = "" if math.isnan(clip.azimuth) else f", at {math.degrees(clip.azimuth):.0f}°"
    speaker = f", speaker {clip.speaker}" if clip.speaker else ""
    interval = f"{clip.start_s:.1f} to {clip.start_s + clip.duration_s:.1f} s"
    about = f"{escape(clip.talker)} <small>{interval}{direction}{speaker}</small>"
    caption = f"{name} {about}" if clip.track_id else "<b>first microphone</b> <small>unprocessed</small>"
    audio = f'<audio controls data-start="{clip.start_s}" src="{_to_data_uri("audio/ogg", clip.ogg)}"></audio>'
    return f"<figure><figcaption>{caption}</figcaption>{audio}</figure>"


def _to_data_uri(mime_type: str, content: bytes) -> str:
    return f"data:{mime_type};base64,{b64encode(content).decode()}"
