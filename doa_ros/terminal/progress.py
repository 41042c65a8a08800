"""A progress bar on stderr, shown only on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

BAR_FORMAT = "{l_bar}{bar}| {remaining} left"


@contextmanager
def show_progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar by an amount in the unit of `total`. The bar is erased on exit."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from tqdm import tqdm  # imported here, to keep it out of the start-up time of scripts

    tqdm.set_lock(threading.RLock())  # the default, a multiprocessing lock, can start a resource-tracker process
    with tqdm(desc=label, total=total, bar_format=BAR_FORMAT, leave=False, miniters=0) as bar:

        def advance(amount: float) -> None:
            bar.n = min(bar.n + amount, total)  # `total` may be an estimate, and tqdm warns above 100%
            bar.update(0)

        yield advance
