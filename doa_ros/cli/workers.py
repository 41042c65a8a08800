"""A pool of worker processes that never outlive the command."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager

from doa_ros.core.errors import InputError


@contextmanager
def create_worker_pool(size: int) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool of `size` processes. On an exception, the workers are killed without waiting for their tasks."""
    existing_children = set(multiprocessing.active_children())
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ProcessPoolExecutor(size, initializer=_initialize_worker, initargs=(temporary_directory,)) as pool,
    ):
        try:
            yield pool
        except BrokenExecutor:
            raise InputError("a worker process was killed, possibly out of memory: lower --jobs") from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - existing_children:
                worker.kill()
            raise


def _initialize_worker(temporary_directory: str) -> None:
    tempfile.tempdir = temporary_directory  # the parent removes it, including a killed worker's files
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit when the parent process does, which covers a parent that SIGKILL ended before it could stop its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
