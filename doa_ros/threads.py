"""Limit BLAS to one thread: the matrices are small, and idle BLAS workers busy-wait on a robot's few cores."""

import os


def use_one_blas_thread() -> None:
    """Set the BLAS thread-count variables to 1, unless already set. Call this before numpy is first imported."""
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
