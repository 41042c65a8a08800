"""Node plans, which say what to launch and what to do on each exit, and the parsing of launch arguments."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from doa_ros.configuration.loader import load_configuration
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.messages.tf import STATIC_TF_TOPIC, TF_TOPIC
from doa_ros.resources import get_share_directory
from doa_ros.ros import EXIT_MISCONFIGURED

Arguments = Mapping[str, tuple[str | None, str]]  # name -> (default, or None if required; description)

RESTART_DELAY_S = 1.0
# The path of a file, new for each launch, in which a node keeps state across respawns.
STATE_FILE_VARIABLE = "DOA_ROS_MEMORY"
_ROS_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


class OnExit(Enum):
    RESTART = auto()
    STAY_DOWN = auto()
    END_PLAN = auto()  # stop only the other nodes of this launch file
    END_LAUNCH = auto()  # also shut down any parent launch file


@dataclass(frozen=True)
class NodePlan:
    executable: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    remappings: tuple[tuple[str, str], ...] = ()
    arguments: tuple[str, ...] = ()
    package: str = "doa_ros"
    on_exit: OnExit = OnExit.RESTART

    def get_exit_action(self, exit_status: int) -> OnExit:
        """Return the action for `exit_status`. A node is not restarted after a configuration error."""
        is_misconfigured = self.on_exit is OnExit.RESTART and exit_status == EXIT_MISCONFIGURED
        return OnExit.STAY_DOWN if is_misconfigured else self.on_exit


Planner = Callable[[Mapping[str, str]], list[NodePlan]]


def plan_or_get_error(
    planner: Planner, argument_values: Mapping[str, str], installed: Mapping[str, str]
) -> list[NodePlan] | str:
    """Return the plans, or an error message. An exception would make `launch` shut down the parent launch too.

    `installed` has the names of the installed ROS packages as its keys.
    """
    try:
        plans = planner(argument_values)
    except (InputError, OSError) as error:
        return str(error)
    for package in (plan.package for plan in plans if plan.package not in installed):
        return f"{package} is not installed: install and source ros-$ROS_DISTRO-{package.replace('_', '-')}"
    return plans


def read_arguments(declared: Arguments, argument_values: Mapping[str, str]) -> dict[str, str]:
    """Return the value of every declared argument. Raise InputError for an invalid topic name or namespace."""
    arguments = {name: argument_values.get(name, default or "").strip() for name, (default, _) in declared.items()}
    for name, value in arguments.items():
        ros_name = (
            value.strip("/") if name == "namespace" else value.removeprefix("~") if name.endswith("_topic") else ""
        )
        if ros_name and not _ROS_NAME.fullmatch(ros_name):
            raise InputError(f"{name}:={value} is not a ROS name: use letters, digits, _ and /, with no leading digit")
    return arguments


def parse_bool_argument(name: str, arguments: Mapping[str, str]) -> bool:
    """Return the launch argument `name` as a bool. Raise InputError unless it is true, false, 1 or 0."""
    try:
        return {"true": True, "1": True, "false": False, "0": False}[arguments[name].lower()]
    except KeyError:
        raise InputError(f"{name}:={arguments[name]} must be true or false") from None


def load_node_configuration(node: str, arguments: Mapping[str, str], values: Mapping[str, Any]) -> Configuration:
    """Load the configuration that `node` will have, given the launch arguments `namespace` and `params`."""
    full_name = "/".join(filter(None, [arguments["namespace"].strip("/"), node]))
    return load_configuration("", [arguments["params"]] if arguments["params"] else [], values, full_name)


def apply_tf_namespace(plans: list[NodePlan], arguments: Mapping[str, str]) -> list[NodePlan]:
    """With `tf_namespace:=true`, remap every node's /tf and /tf_static into its namespace, as Nav2 does."""
    if not parse_bool_argument("tf_namespace", arguments):
        return plans
    remappings = tuple((topic, topic.lstrip("/")) for topic in (TF_TOPIC, STATIC_TF_TOPIC))
    return [replace(plan, remappings=plan.remappings + remappings) for plan in plans]


def plan_rviz(frame_id: str, use_sim_time: bool) -> NodePlan:
    arguments = ("-d", str(get_share_directory() / "config" / "doa.rviz"), "-f", frame_id)
    return NodePlan(
        "rviz2", {"use_sim_time": use_sim_time}, arguments=arguments, package="rviz2", on_exit=OnExit.STAY_DOWN
    )
