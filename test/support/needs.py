"""External test dependencies. A missing one skips the test, except in CI, where it fails."""

import importlib.util
import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"


def require_dependency(available, description):
    """Skip the test, or the module being imported, unless `available`. In CI, fail instead."""
    if available:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {description}", pytrace=False)
    pytest.skip(f"needs {description}", allow_module_level=True)


def require_module(name):
    require_dependency(importlib.util.find_spec(name), f"the Python package {name}")


def get_shared_file(name):
    """Return the path of a file under ../shared, such as data/recordings/index.json, which a clone does not include."""
    require_dependency((SHARED / name).exists(), f"../shared/{name}")
    return SHARED / name
