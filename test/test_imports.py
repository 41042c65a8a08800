"""Each layer imports only the layers before it in LAYERS."""

import ast
import sys

import pytest
from needs import CHECKOUT

LAYERS = [
    *("core", "configuration", "messages", "speakers", "audio", "terminal", "evaluation", "monitor"),
    *("ros", "demo", "benchmarks", "cli"),
]
# The packages and modules of core/, likewise. The packages are in the order of docs/architecture.md.
CORE_LAYERS = [
    *("errors", "fields", "results", "detection"),
    *("stream", "array", "preprocessing", "estimators", "tracking", "attention", "separation", "voices", "head"),
    *("array_check", "calibration", "settings", "pipeline", "offline"),
]


def iterate_imports(layer):
    """Yield (file name, module) for every import in `layer`, including those inside functions."""
    root = CHECKOUT / "doa_ros" / layer
    for path in root.rglob("*.py") if root.is_dir() else [root.with_suffix(".py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_no_layer_imports_a_later_one(layer):
    later = tuple(f"doa_ros.{name}." for name in LAYERS[LAYERS.index(layer) + 1 :])
    assert not [(file, module) for file, module in iterate_imports(layer) if f"{module}.".startswith(later)]


def test_every_part_of_the_core_has_a_layer():
    core = CHECKOUT / "doa_ros/core"
    names = {path.relative_to(core).parts[0].removesuffix(".py") for path in core.rglob("*.py")}
    assert names - {"__init__"} == set(CORE_LAYERS)


@pytest.mark.parametrize("layer", CORE_LAYERS[:-1])
def test_no_core_layer_imports_a_later_one(layer):
    later = tuple(f"doa_ros.core.{name}." for name in CORE_LAYERS[CORE_LAYERS.index(layer) + 1 :])
    assert not [(file, module) for file, module in iterate_imports(f"core/{layer}") if f"{module}.".startswith(later)]


def test_the_core_needs_only_numpy_and_scipy():
    packages = {module.partition(".")[0] for _, module in iterate_imports("core")}
    assert packages - set(sys.stdlib_module_names) == {"doa_ros", "numpy", "scipy"}


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer not in ("ros", "demo", "benchmarks")])
def test_only_the_nodes_import_ros(layer):
    packages = {module.partition(".")[0] for _, module in iterate_imports(layer)}
    assert not [name for name in packages if name in ("rclpy", "tf2_ros") or name.endswith(("_msgs", "_srvs"))]
