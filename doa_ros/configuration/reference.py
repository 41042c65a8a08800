"""Write docs/parameters.md from the settings. `make docs` runs it."""

import dataclasses
import json

from doa_ros.configuration.schema import Configuration
from doa_ros.core.fields import Parameter

INTRODUCTION = """\
<!-- Generated from the settings by `make docs`. -->
# Parameters

One set of names serves the nodes, the command line and the Python API. The defaults need no tuning: most robots
set only `array.*`.

| Where | How |
|---|---|
| Launch | `params:=FILE`, starting from a copy of `config/localize.yaml` |
| `ros2 run` | `--ros-args -p estimator:=vem`, `-p params:=FILE` or `--params-file FILE` |
| A running localizer | `ros2 param set /doa estimator vem`. `autostart`, `source`, `device`, `fixed_frame`, \
`pan_joint`, `array.*`, `input.*`, `playback.*` and `output.*` need a restart |
| Command line | `--params FILE`, `--set estimator=vem` |
| Python | `load_configuration(array, params, {"estimator": "vem"})` |

In increasing precedence: the defaults, the array file, parameter files, single values. An unknown name is an error that
suggests the closest one. Unlike `--params-file`, `params` accepts `[0, 0.08]` or a missing `ros__parameters`.

Parameters that share a row are set independently.
"""


def render_reference() -> str:
    """Return the Markdown text of docs/parameters.md."""
    # Parameters that differ only in their group and default share a row. Rows of the same groups share a section.
    rows: dict[Parameter, dict[str, Parameter]] = {}
    for parameter in Configuration().iterate_parameters():
        group, _, field_name = parameter.name.rpartition(".")
        definition = dataclasses.replace(parameter, name=field_name, value=None)
        rows.setdefault(definition, {})[group or "General"] = parameter
    sections: dict[str, list[str]] = {}
    for parameters_by_group in rows.values():
        sections.setdefault(", ".join(parameters_by_group), []).append(_format_row(parameters_by_group))
    header = "| Name | Default | Unit | Allowed | Meaning |\n|---|---|---|---|---|\n"
    return INTRODUCTION + "".join(f"\n## {title}\n\n{header}{''.join(lines)}" for title, lines in sections.items())


def _format_row(parameters_by_group: dict[str, Parameter]) -> str:
    first = next(iter(parameters_by_group.values()))
    names = ", ".join(f"`{parameter.name}`" for parameter in parameters_by_group.values())
    cells = names, _format_defaults(parameters_by_group), first.unit, _format_allowed_values(first), first.meaning
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _format_defaults(parameters_by_group: dict[str, Parameter]) -> str:
    groups_by_default: dict[str, list[str]] = {}
    for group, parameter in parameters_by_group.items():
        groups_by_default.setdefault(f"`{json.dumps(parameter.value)}`", []).append(group)
    if len(groups_by_default) == 1:
        return next(iter(groups_by_default))
    return "; ".join(f"{default} ({', '.join(groups)})" for default, groups in groups_by_default.items())


def _format_allowed_values(parameter: Parameter) -> str:
    low, high = parameter.low, parameter.high
    if parameter.choices:
        return ", ".join(f"`{choice}`" if choice != "" else "empty" for choice in parameter.choices)
    if low is None:
        return "" if high is None else f"up to {high:g}"
    return f"from {low:g}" if high is None else f"{low:g} to {high:g}"


if __name__ == "__main__":
    print(render_reference(), end="")
