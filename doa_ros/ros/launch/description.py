"""Convert node plans to a LaunchDescription. This is the only module that imports `launch`."""

import os
import uuid
from collections.abc import Callable
from typing import Any

from ament_index_python import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, EmitEvent, OpaqueFunction, RegisterEventHandler, Shutdown
from launch.event_handlers import OnShutdown
from launch.events import matches_action
from launch.events.process import ProcessExited, ShutdownProcess
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch.logging import get_logger, launch_config
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from doa_ros.core.errors import InputError
from doa_ros.ros.launch.plan import (
    RESTART_DELAY_S,
    STATE_FILE_VARIABLE,
    Arguments,
    NodePlan,
    OnExit,
    Planner,
    plan_or_get_error,
)


def create_launch_description(
    arguments: Arguments, planner: Planner, may_end_parent: bool = False
) -> LaunchDescription:
    """Declare `arguments`, which must include `namespace`, and start the nodes that `planner` returns.

    With `may_end_parent`, an invalid argument shuts down the whole launch, including a parent launch file.
    """

    def create_nodes(context: LaunchContext) -> list[Any]:
        values = {name: context.launch_configurations[name] for name in arguments}
        plans = plan_or_get_error(planner, values, get_packages_with_prefixes())
        if isinstance(plans, str):
            if may_end_parent:
                raise InputError(plans)
            get_logger("doa_ros").error(plans)
            return [_make_failure_handler()]
        nodes: list[Node] = []
        nodes += [_create_node(plan, values["namespace"].strip(), _make_exit_handler(plan, nodes)) for plan in plans]
        return nodes

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=create_nodes)])


def _make_failure_handler() -> RegisterEventHandler:
    """Return a handler that sets exit status 1 if the launch ends as idle. Only an exception can set that status."""

    def raise_if_idle(event: Any, context: LaunchContext) -> None:
        if event.reason == "idle":
            raise InputError("doa_ros has stopped: see the error above")

    return RegisterEventHandler(OnShutdown(on_shutdown=raise_if_idle))


def _make_exit_handler(plan: NodePlan, nodes: list[Node]) -> Callable[[ProcessExited, LaunchContext], list[Any]]:
    """Return a node's exit handler.

    Restarts use the `respawn` of `launch`, which keeps a parent's namespace and remappings. ShutdownProcess cancels a
    pending respawn.
    """

    def handle_exit(event: ProcessExited, context: LaunchContext) -> list[Any]:
        exit_action = plan.get_exit_action(event.returncode)
        if context.is_shutdown or exit_action is OnExit.RESTART:
            return []
        if exit_action is OnExit.END_LAUNCH:
            return [Shutdown()]
        nodes_to_stop = nodes if exit_action is OnExit.END_PLAN else [event.action]
        stop_events = [ShutdownProcess(process_matcher=matches_action(node)) for node in nodes_to_stop]
        return [
            *(EmitEvent(event=stop_event) for stop_event in stop_events),
            *([_make_failure_handler()] if event.returncode else []),
        ]

    return handle_exit


def _create_node(plan: NodePlan, namespace: str, on_exit: Callable[..., list[Any]]) -> Node:
    # launch_ros parses an untyped string as YAML, which would convert device:=2 to an integer.
    parameters: dict[str, Any] = {
        name: ParameterValue(value, value_type=type(value)) for name, value in plan.parameters.items()
    }
    return Node(
        package=plan.package,
        executable=plan.executable,
        namespace=namespace or None,
        parameters=[parameters] if parameters else None,
        remappings=list(plan.remappings),
        arguments=list(plan.arguments),
        output="screen",
        additional_env={STATE_FILE_VARIABLE: os.path.join(launch_config.log_dir, f"{uuid.uuid4()}.memory")},
        respawn=plan.on_exit is OnExit.RESTART,
        respawn_delay=RESTART_DELAY_S,
        on_exit=on_exit,
    )
