"""The metrics that an evaluation reports, and their rows for the table, the JSON output and the report."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from doa_ros.evaluation.trial import TrialResult, pool_metrics

ALL_INPUTS_LABEL = "all inputs"


class Metric(NamedTuple):
    format_spec: str
    sign: int  # -1 if lower is better, 1 if higher is, 0 if neither
    description: str


METRICS = {
    "audio_s": Metric(".1f", 0, "Seconds of audio scored"),
    "tracks": Metric("d", 0, "Ids that were listed as talkers"),
    "sounds": Metric("d", 0, "Ids that were listed as sounds, and never as talkers"),
    "error_deg": Metric(".1f", -1, "Mean azimuth error of the tracks on speaking talkers"),
    "missed": Metric(".3f", -1, "Fraction of speech with no track on its talker"),
    "ghosts": Metric(
        ".3f", -1, "Duration of tracks that match no talker active in the last 3 s, per duration of speech"
    ),
    "track_error": Metric(".3f", -1, "missed plus ghosts"),
    "id_changes": Metric("d", -1, "Identity switches: times that a talker's track id changed"),
    "misattributed": Metric(".3f", -1, "Fraction of speech under a track id that mostly belongs to another talker"),
    "identified": Metric(".3f", 1, "Fraction of speech in an utterance with its talker's speaker id"),
    "misidentified": Metric(".3f", -1, "Fraction of speech in an utterance with another speaker id, other than 0"),
    "onset_s": Metric(".2f", -1, "Median delay until a talker has a track, at the start or after a pause of 3 s"),
    "count_error": Metric(".3f", -1, "Fraction of the time with the wrong number of talkers"),
    "ospa_deg": Metric(".1f", -1, "OSPA distance, of order 1 with a cut-off of 30°: errors, misses and ghosts in one"),
    "sounds_found": Metric(".3f", 1, "Fraction of the duration of non-speech sounds in which they are listed at all"),
    "fooled": Metric(".3f", -1, "Fraction of the duration of non-speech sounds in which they are listed as talkers"),
    "placed": Metric(".3f", 1, "Fraction of the tracked speech in which the talker has a position"),
    "position_error_m": Metric(".2f", -1, "Mean distance of those positions from the truth"),
    "cpu_per_s": Metric(".4f", -1, "CPU seconds per second of audio, for tracks and ψ"),
    "sdr_db": Metric(".1f", 1, "Signal to distortion ratio of the separated voices (BSS Eval)"),
    "sir_db": Metric(".1f", 1, "Signal to interference ratio of the separated voices (BSS Eval)"),
    "stoi": Metric(".2f", 1, "Predicted intelligibility of the separated voices, from 0 to 1"),
}


class ResultRow(NamedTuple):
    """The metrics of one method on one input."""

    input: str
    method: str
    metrics: dict[str, float]

    def get_value(self, name: str) -> float:
        """Return the metric `name`, or NaN if it was not measured."""
        return self.metrics.get(name, math.nan)

    def format_value(self, name: str) -> str:
        return "-" if math.isnan(self.get_value(name)) else format(self.get_value(name), METRICS[name].format_spec)


def make_result_rows(results: Sequence[TrialResult]) -> list[ResultRow]:
    return [ResultRow(str(result.trial.input), result.trial.method, result.metrics) for result in results]


def make_total_rows(results: Sequence[TrialResult]) -> list[ResultRow]:
    """Return a row per method, pooled over the inputs on which every method succeeded."""
    methods = list(dict.fromkeys(result.trial.method for result in results))
    inputs = [result.trial.input for result in results]
    complete_results = [result for result in results if inputs.count(result.trial.input) == len(methods)]
    return [
        ResultRow(
            ALL_INPUTS_LABEL, name, pool_metrics([result for result in complete_results if result.trial.method == name])
        )
        for name in methods
    ]


def list_metric_names(rows: Sequence[ResultRow]) -> list[str]:
    """Return the names of the metrics that occur in `rows`, in the order of METRICS."""
    return [name for name in METRICS if any(name in row.metrics for row in rows)]
