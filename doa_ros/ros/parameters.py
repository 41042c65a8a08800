"""A node's ROS parameters, derived from the fields of the Configuration."""

import difflib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter as RosParameter

from doa_ros.configuration.loader import load_configuration
from doa_ros.configuration.parameter_file import (
    LOCALIZER_NODE_NAME,
    PARAMETER_FILES_KEY,
    ROS_BUILTIN_PARAMETERS,
    read_entries,
)
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.fields import Parameter, format_unknown_name_error

SIM_TIME = "use_sim_time"
FILES_DESCRIPTION = (
    "Parameter files read by the package, also those that --params-file rejects; later files override earlier ones"
)


class NodeParameters:
    """Declares and validates a node's parameters. See `ConfiguredNode` for `uses` and `live`."""

    def __init__(
        self, node: Node, uses: tuple[str, ...], live: tuple[str, ...], on_change: Callable[[Configuration], None]
    ):
        self._node, self._live, self._on_change = node, live, on_change
        # rclpy has auto-declared every override. Each is redeclared below, with its type and description.
        overrides: Any = node.get_parameters_by_prefix("")
        override_values = _get_values(list(overrides.values()))
        for name in override_values:
            node.undeclare_parameter(name)
        self._overrides = {name: value for name, value in override_values.items() if value is not None}
        files = self._overrides.pop(PARAMETER_FILES_KEY, [])
        self._files = [str(path) for path in ([files] if isinstance(files, str | int | float) else files) if path]
        self._drop_unrelated_overrides()
        self.configuration = self._load_with_array("")
        declared = [
            (PARAMETER_FILES_KEY, self._files, ParameterDescriptor(description=FILES_DESCRIPTION, read_only=True))
        ] + [
            (known.name, list(known.value) if known.is_list else known.value, self._make_descriptor(known))
            for known in self.configuration.iterate_parameters()
            if known.name.startswith(uses)
        ]
        node.declare_parameters("", declared, ignore_override=True)
        if self._files_enable_sim_time():  # declared as a default, so that an override passed to ROS has priority
            node.undeclare_parameter(SIM_TIME)
            node.declare_parameter(SIM_TIME, True)
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def _load_with_array(self, array: str) -> Configuration:
        """Load the configuration with the preset `array` as its base. Parameter files and overrides have priority."""
        return load_configuration(array, self._files, self._overrides, self._node.get_fully_qualified_name())

    def adopt_array(self, preset: str) -> None:
        """Reload the configuration with the `preset` of an array that was detected after start-up."""
        self.configuration = self._load_with_array(preset)

    def _files_enable_sim_time(self) -> bool:
        """Return whether the parameter files set `use_sim_time`, which belongs to ROS and not to the Configuration."""
        entries = [entry for path in self._files for entry in read_entries(Path(path).expanduser())]
        node_entries = [
            entry for entry in entries if entry.section.endswith(("*", LOCALIZER_NODE_NAME, self._node.get_name()))
        ]
        values = [str(entry.value).lower() for entry in node_entries if entry.name == SIM_TIME]
        return bool(values) and values[-1] in ("true", "yes", "on")

    def _drop_unrelated_overrides(self) -> None:
        """Drop unknown overrides with a warning, since a robot-wide `/**` section may hold any name.

        A name that resembles one of this package's is kept, so that validation rejects it as a typo.
        """
        known_names = [parameter.name for parameter in Configuration().iterate_parameters()]
        groups = {name.split(".")[0] for name in known_names}
        for name in list(self._overrides):
            if name.split(".")[0] not in groups and not difflib.get_close_matches(name, known_names, cutoff=0.7):
                self._node.get_logger().warning(f"{format_unknown_name_error(name, known_names)} It is ignored.")
                del self._overrides[name]

    def _make_descriptor(self, known: Parameter) -> ParameterDescriptor:
        # Dynamic typing accepts 2 for 2.0. `_on_set_parameters` validates the type.
        descriptor = ParameterDescriptor(
            description=f"{known.meaning} ({known.unit})" if known.unit else known.meaning,
            additional_constraints=f"one of: {', '.join(map(str, known.choices))}" if known.choices else "",
            read_only=not known.name.startswith(self._live),
            dynamic_typing=True,
        )
        if not known.is_list and (known.low is not None or known.high is not None):
            limit = 2**63 - 1 if known.kind is int else math.inf
            low, high = -limit if known.low is None else known.low, limit if known.high is None else known.high
            if known.kind is int:
                descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
            else:
                descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
        return descriptor

    def _on_set_parameters(self, parameters: list[RosParameter]) -> SetParametersResult:
        if values := _get_values(parameters):
            try:
                configuration = self.configuration.with_values(values)
                if undeclared := [name for name in values if not self._node.has_parameter(name)]:
                    raise InputError(f"{undeclared[0]} belongs to another node: set it there")
                self._on_change(configuration)
            except InputError as error:
                return SetParametersResult(successful=False, reason=str(error))
            self.configuration = configuration
            self._overrides |= values
        return SetParametersResult(successful=True)


def _get_values(parameters: list[RosParameter]) -> dict[str, Any]:
    """Return the values by name, except for the parameters that ROS itself defines."""
    return {
        parameter.name: parameter.value
        for parameter in parameters
        if parameter.name.split(".")[0] not in ROS_BUILTIN_PARAMETERS
    }
