"""`doa evaluate`: score methods on recordings, compare them, and write a report."""

import argparse
import itertools
import json
import math
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from doa_ros.audio.inputs import is_file_argument
from doa_ros.cli import options
from doa_ros.cli.workers import create_worker_pool
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.estimators import ESTIMATORS
from doa_ros.core.separation import SEPARATORS
from doa_ros.evaluation.report.page import render_report
from doa_ros.evaluation.scoring.limits import SIDES, Limit
from doa_ros.evaluation.scoring.metrics import HIT_DEG
from doa_ros.evaluation.scoring.summary import ResultRow, list_metric_names, make_result_rows, make_total_rows
from doa_ros.evaluation.sidecar_files import get_references_directory, get_truth_path
from doa_ros.evaluation.trial import EXCERPT_S, Trial, TrialResult, run_trial
from doa_ros.optional import import_optional
from doa_ros.outputs import stage_file
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table

INPUT_FAILED, LIMIT_VIOLATED = 1, 3  # exit statuses; argparse has 2
MAX_EXCERPT_S = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_repeatable_option(group: Any, name: str, metavar: str, help_text: str, **kwargs: Any) -> None:
        group.add_argument(name, action="append", default=[], metavar=metavar, help=help_text, **kwargs)

    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="audio files or bags")
    parser.add_argument("--topic", default="", help="the bags' audio topic, if they have several")
    add_repeatable_option(parser, "--playback", "FILE|TOPIC", f"{options.PLAYBACK_HELP} (once, or once per INPUT)")
    options.add_selection_options(parser)
    options.add_configuration_options(parser)
    truth = parser.add_argument_group("truth (give each option once, or once per INPUT)")
    add_repeatable_option(
        truth, "--truth", "FILE|TOPIC", "a CSV table or a PoseArray topic; by default INPUT.truth.csv"
    )
    add_repeatable_option(truth, "--references", "DIR", "each talker alone, as TALKER.wav; by default INPUT.references")
    methods = parser.add_argument_group("methods to compare (repeat an option for more)")
    add_repeatable_option(methods, "--estimator", "NAME[,NAME]", f"from {', '.join(ESTIMATORS)}; or all")
    add_repeatable_option(methods, "--separator", "NAME[,NAME]", f"from {', '.join(SEPARATORS)}; or all")
    add_repeatable_option(methods, "--compare", "FILE", "a parameter file, scored against the same settings without it")
    methods.add_argument("--recorded", action="store_true", help="the tracks that are already in the bag")
    methods.add_argument("--tracks-topic", default="", metavar="TOPIC", help="their topic, if there are several")
    results = parser.add_argument_group("results")
    results.add_argument(
        "--report",
        type=Path,
        metavar="FILE",
        help="write one HTML page with plots and audio. It holds people's speech, unless --excerpt is 0",
    )
    results.add_argument("--force", action="store_true", help="replace an earlier report")
    for side in SIDES:
        add_repeatable_option(
            results, f"--fail-{side}", "NAME=VALUE", f"exit with {LIMIT_VIOLATED} if a metric is {side} this"
        )
    results.add_argument(
        "--within", type=float, default=HIT_DEG, metavar="DEG", help="the largest azimuth error of a hit (%(default)g)"
    )
    results.add_argument(
        "--excerpt",
        type=float,
        default=EXCERPT_S,
        metavar="SECONDS",
        help="the duration of audio to separate, from --start (%(default)g)",
    )
    results.add_argument(
        "--no-speakers", action="store_true", help="do not score speaker identity, which separates the whole input"
    )
    results.add_argument("--jobs", type=int, default=1, metavar="N", help="the number of worker processes")


def run(args: argparse.Namespace) -> int:
    """Return the exit status: 0, INPUT_FAILED or LIMIT_VIOLATED."""
    _validate_arguments(args)
    limits = [Limit.from_argument(text, side) for side in SIDES for text in getattr(args, f"fail_{side}")]
    trial_results, errors = [], []
    for result in _run_trials(_create_trials(args), args.jobs):
        if isinstance(result, TrialResult):
            trial_results.append(result)
        elif result not in errors:
            errors.append(result)
    rows = make_result_rows(trial_results)
    totals = make_total_rows(trial_results)
    violations = [line for row in rows for limit in limits if (line := limit.describe_violation(row))]
    if args.json:
        runs = [
            _row_to_json(row) | {"notes": trial_result.notes}
            for row, trial_result in zip(rows, trial_results, strict=True)
        ]
        print(
            json.dumps(
                {"runs": runs, "totals": list(map(_row_to_json, totals)), "errors": errors, "failed": violations}
            )
        )
    elif rows:
        print(_format_results(rows + (totals if len(rows) > len(totals) else [])))
    notes = [f"{trial_result.trial.input}: {note}" for trial_result in trial_results for note in trial_result.notes]
    notes += [
        f"{trial_result.trial.input}: no truth, so nothing is scored: give --truth"
        for trial_result in trial_results
        if not trial_result.score
    ]
    for line in dict.fromkeys(notes + errors + violations):
        print(f"doa evaluate: {line}", file=sys.stderr)
    if args.report and trial_results:
        page = render_report(trial_results, errors + violations, shlex.join(["doa", *sys.argv[1:]]))
        with stage_file(args.report) as staged_path:
            staged_path.write_text(page, "utf-8", "replace")
    return INPUT_FAILED if errors else LIMIT_VIOLATED if violations else 0


def _validate_arguments(args: argparse.Namespace) -> None:
    for name, low, high in (("within", 0.1, 180), ("excerpt", 0, MAX_EXCERPT_S), ("jobs", 1, 1024)):
        if not low <= getattr(args, name) <= high:
            raise InputError(f"--{name} is {getattr(args, name):g}: it must be from {low} to {high}")
    if len(set(args.inputs)) < len(args.inputs):
        raise InputError("an INPUT is named twice: name each once")
    if args.report:
        import_optional("matplotlib", "a report")
        if args.report.suffix.lower() not in (".html", ".htm") or args.report.is_dir():
            raise InputError(f"{args.report}: the report is one page: give --report a file that ends in .html")
        options.check_output(args.report, args.force)
        args.report.parent.mkdir(parents=True, exist_ok=True)


def _create_trials(args: argparse.Namespace) -> list[Trial]:
    """Return a trial for each combination of input and method."""
    common_fields = {
        "topic": args.topic,
        "tracks_topic": args.tracks_topic,
        "hit_deg": args.within,
        "excerpt_s": args.excerpt,
        "wants_media": bool(args.report),
        "commands": args.commands,
        "window": options.get_time_window(args),
        "wants_speakers": not args.no_speakers,
    }
    trials = []
    per_input = (_get_values_per_input(args, option) for option in ("truth", "references", "playback"))
    for path, truth_argument, reference_directory, playback in zip(args.inputs, *per_input, strict=True):
        truth = _resolve_truth(path, truth_argument)
        # References are matched by talker name, and the talkers of a truth topic have none.
        references = (
            get_references_directory(path)
            if isinstance(truth, Path) and get_references_directory(path).is_dir()
            else None
        )
        if reference_directory:
            if not (isinstance(truth, Path) and Path(reference_directory).is_dir()):
                raise InputError(
                    f"{reference_directory}: --references needs a directory, and --truth a table that names the talkers"
                )
            references = Path(reference_directory)
        trials += [
            Trial(path, configuration, label, truth, references, recorded, playback=playback, **common_fields)
            for label, configuration, recorded in _list_methods(args, path)
        ]
    return trials


def _get_values_per_input(args: argparse.Namespace, option: str) -> list[str]:
    """Return one value of `--<option>` per input. A single value applies to all, and the default is an empty string."""
    values = getattr(args, option) or [""]
    if len(values) not in (1, len(args.inputs)):
        raise InputError(
            f"--{option} is given {len(values)} times for {len(args.inputs)} input(s): give one, or one each"
        )
    return values * (len(args.inputs) // len(values))


def _resolve_truth(recording: Path, argument: str) -> Path | str | None:
    """Return the ground truth's CSV path or topic name. The default is the recording's sidecar file, or else None."""
    if not argument:
        return get_truth_path(recording) if get_truth_path(recording).is_file() else None
    return Path(argument) if is_file_argument(argument) else argument


def _list_methods(args: argparse.Namespace, recording: Path) -> list[tuple[str, Configuration, bool]]:
    """Return (label, configuration, recorded) per method. `recorded` selects the tracks that the bag already holds."""

    def load_variant(file: str, estimator: str, separator: str) -> Configuration:
        overrides = {"params": args.params + [file] * bool(file), "estimator": estimator, "separator": separator}
        return options.load_configuration_from_args(argparse.Namespace(input=recording, **vars(args) | overrides))

    methods = [("recorded", load_variant("", "", ""), True)] if args.recorded else []
    if args.recorded and not (args.estimator or args.separator or args.compare):
        return methods
    files = dict.fromkeys(["", *args.compare])
    for file, estimator, separator in itertools.product(
        files, _expand_names(args.estimator, ESTIMATORS), _expand_names(args.separator, SEPARATORS)
    ):
        configuration = load_variant(file, estimator, separator)
        label = " + ".join(filter(None, (configuration.pipeline.estimator, separator, file)))
        configuration.array.positions  # noqa: B018  # raises InputError for a missing geometry once, instead of per input
        methods.append((label, configuration, False))
    return methods


def _expand_names(arguments: list[str], choices: Any) -> list[str]:
    """Split comma-separated names, and expand "all" to `choices`. No name gives [""], which selects the default."""
    names = [name.strip() for text in arguments for name in text.split(",")]
    return list(choices if "all" in names else dict.fromkeys(names or [""]))


def _run_trials(trials: list[Trial], jobs: int) -> Iterator[TrialResult | str]:
    if jobs == 1:
        yield from (_try_trial(trial, with_progress=True) for trial in trials)
        return
    with create_worker_pool(min(jobs, len(trials))) as pool, show_progress("runs", len(trials)) as advance:
        for result in pool.map(_try_trial, trials):
            yield result
            advance(1)


def _try_trial(trial: Trial, with_progress: bool = False) -> TrialResult | str:
    """Run `trial`, and return its result or the message of the error that stopped it."""
    try:
        with options.prefix_errors(trial.input):
            return run_trial(trial, with_progress)
    except (InputError, OSError) as error:
        return str(error)


def _row_to_json(row: ResultRow) -> dict[str, Any]:
    metrics = {name: None if math.isnan(value) else round(value, 5) for name, value in row.metrics.items()}
    return {"input": row.input, "method": row.method, **metrics}


def _format_results(rows: Sequence[ResultRow]) -> str:
    """Format a row per metric for one input, which fits a terminal, or a column per metric for several inputs."""
    names = list_metric_names(rows)
    if len({row.input for row in rows}) == 1:
        return format_table(
            ["", *(row.method for row in rows)], [[name, *(row.format_value(name) for row in rows)] for name in names]
        )
    return format_table(
        ["input", "method", *names], [[row.input, row.method, *map(row.format_value, names)] for row in rows]
    )
