"""The `--plot` option."""

import argparse
from pathlib import Path
from types import ModuleType

from doa_ros.cli.options import check_output


def add_plot_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save a plot of ψ and the talkers, as out.png")


def load_plots_module(args: argparse.Namespace) -> ModuleType | None:
    """Validate --plot and import `evaluation.report.plots`, which is slow to import. Return None without --plot."""
    if not args.plot:
        return None
    from doa_ros.evaluation.report import plots

    plots.check_plot_path(args.plot)
    check_output(args.plot, args.force)
    return plots
