"""Aligned tables, which are also valid Markdown."""

from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return the table as text. Cells are converted with `str`, so format numbers beforehand."""
    from tabulate import tabulate  # imported here, to keep it out of the start-up time of --json runs

    return tabulate([list(map(str, row)) for row in rows], header, "github", disable_numparse=True)
