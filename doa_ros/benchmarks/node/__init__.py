"""`doa benchmark node`: the CPU, latency, memory and endurance of the localizer process. Linux only."""

import argparse
import itertools
import json

from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.estimators import ESTIMATORS
from doa_ros.core.separation import SEPARATORS
from doa_ros.ros import require_rclpy
from doa_ros.terminal.table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mics", type=int, nargs="+", default=[8], help="on a ring 10 cm across")
    parser.add_argument("--rate", type=int, nargs="+", default=[16000], metavar="HZ")
    parser.add_argument("--estimator", nargs="+", choices=ESTIMATORS, default=[next(iter(ESTIMATORS))])
    parser.add_argument("--separator", nargs="+", choices=SEPARATORS, default=[""], help="subscribe to the voices too")
    period_s = Configuration().period_s
    parser.add_argument("--period", type=float, nargs="+", default=[period_s], metavar="S", help="the node's period_s")
    parser.add_argument("--psi", action="store_true", help="subscribe to the ψ map too")
    parser.add_argument("--seconds", type=float, default=24, help="of audio for each measurement (%(default)g)")
    parser.add_argument("--endurance", type=float, metavar="MINUTES", help="instead, one long run with faults")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run(args: argparse.Namespace) -> None:
    require_rclpy()
    from doa_ros.benchmarks.node.cost import measure_costs
    from doa_ros.benchmarks.node.endurance import run_node_soak_test

    if not args.seconds >= 2 or not (args.endurance is None or 0 < args.endurance < 1e5):
        raise InputError("--seconds must be at least 2, and --endurance a positive number of minutes")
    if args.endurance:
        columns = run_node_soak_test(args.endurance * 60)
    else:
        cases = [
            {"estimator": estimator, **({"separator": separator} if separator else {}), "period_s": period_s}
            for estimator, separator, period_s in itertools.product(args.estimator, args.separator, args.period)
        ]
        for case in cases:
            Configuration().with_values(case)  # validates the case before any measurement
        columns = measure_costs(args.mics, args.rate, cases, args.seconds, args.psi)
    if args.json:
        print(json.dumps(columns))
    elif len(columns) > 3:
        print(format_table(list(columns[0]), [list(column.values()) for column in columns]))
    else:
        heading, *rows = ([name, *(column[name] for column in columns)] for name in columns[0])
        print(format_table(list(map(str, heading)), rows))
