"""The arguments and nodes of localize.launch.py."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from doa_ros.configuration.parameter_file import LOCALIZER_NODE_NAME
from doa_ros.core.errors import InputError
from doa_ros.resources import get_share_directory
from doa_ros.ros.launch.plan import (
    NodePlan,
    OnExit,
    apply_tf_namespace,
    load_node_configuration,
    parse_bool_argument,
    plan_rviz,
    read_arguments,
)

# An empty argument does not override the parameter files.
LOCALIZE_ARGUMENTS = {
    "array": ("", "A preset, an array file or an ODAS .cfg. Without one, a known USB array is used"),
    "source": ("", "auto, device or topic"),
    "device": ("", "The capture device: part of its name, or its number"),
    "audio_topic": ("", "Subscribe to this topic instead of `audio` or a device"),
    "playback_topic": ("", "The topic that carries what the robot's loudspeaker plays, instead of `playback`"),
    "estimator": ("", "The direction-of-arrival estimator"),
    "params": ("", "A parameter file"),
    "namespace": ("", "The namespace of all nodes"),
    "tf_namespace": ("false", "Remap /tf and /tf_static into the namespace, as Nav2 does"),
    "use_sim_time": ("", "true to follow /clock"),
    "autostart": ("", "false to leave the managed nodes unconfigured, for a lifecycle manager"),
    "demo": ("false", "Play a synthetic clip, and print true and found directions"),
    "rviz": ("false", "Open RViz"),
    "head": ("false", "Start head_follower too"),
    "hri": ("false", "Start hri_bridge too, which publishes the voices of REP-155"),
    "speakers": ("false", "Start speaker_identifier too, which gives each utterance its speaker"),
    "monitor": ("false", "Start monitor too, which serves the live page"),
}


def plan_localize(argument_values: Mapping[str, str]) -> list[NodePlan]:
    """Return the nodes of localize.launch.py. Raise InputError for an invalid argument, before any node starts."""
    arguments = read_arguments(LOCALIZE_ARGUMENTS, argument_values)
    common_parameters: dict[str, Any] = {"params": arguments["params"]} if arguments["params"] else {}
    values: dict[str, Any] = {name: arguments[name] for name in ("source", "device", "estimator") if arguments[name]}
    if array := arguments["array"]:
        values["array.file"] = array
    topics = {topic: arguments[f"{topic}_topic"] for topic in ("audio", "playback")}
    remappings = tuple((topic, name) for topic, name in topics.items() if name)
    if topics["audio"] or arguments["device"]:
        values.setdefault("source", "topic" if topics["audio"] else "device")
    if arguments["use_sim_time"]:
        common_parameters["use_sim_time"] = parse_bool_argument("use_sim_time", arguments)
    # Nav2's bringup has an argument of this name. Its `true` leaks in, and must not override a parameter file.
    is_managed = arguments["autostart"] and not parse_bool_argument("autostart", arguments)
    lifecycle_parameters = {"autostart": False} if is_managed else {}
    values |= lifecycle_parameters

    other_plans = []
    if parse_bool_argument("demo", arguments):
        if array or values.get("source") == "device":
            raise InputError("demo:=true brings its own audio and array: leave out array:=, device:= and source:=")
        localizer, player = get_demo_parameters(loop=True)
        values |= localizer
        common_parameters["use_sim_time"] = True
        other_plans += [NodePlan("player", player, remappings), NodePlan("demo_view")]

    configuration = load_node_configuration(LOCALIZER_NODE_NAME, arguments, values)
    if parse_bool_argument("head", arguments):
        if parse_bool_argument("demo", arguments):
            raise InputError("demo:=true must not move a real head: for a simulated one, run doa demo --head")
        head = load_node_configuration("head_follower", arguments, values).head
        if (pan_joint := replace(configuration, head=head).get_pan_joint()) != configuration.pan_joint:
            values["pan_joint"] = pan_joint  # so that track ids persist while the head turns
        head_parameters = common_parameters | lifecycle_parameters | {"array.file": configuration.array.file}
        other_plans.append(NodePlan("head_follower", head_parameters))
    if parse_bool_argument("hri", arguments):
        other_plans.append(NodePlan("hri_bridge", common_parameters))
    for argument, executable in (("speakers", "speaker_identifier"), ("monitor", "monitor")):
        if parse_bool_argument(argument, arguments):  # without use_sim_time: /clock would wake them while they are idle
            other_plans.append(NodePlan(executable, {"params": arguments["params"]} if arguments["params"] else {}))
    if parse_bool_argument("rviz", arguments):
        other_plans.append(plan_rviz(configuration.array.frame_id, common_parameters.get("use_sim_time", False)))
    plans = apply_tf_namespace([NodePlan("localizer", common_parameters | values, remappings), *other_plans], arguments)
    if parse_bool_argument("demo", arguments):  # the demo needs all its nodes, so it ends if one exits
        return [replace(plan, on_exit=OnExit.END_PLAN) if plan.on_exit is OnExit.RESTART else plan for plan in plans]
    return plans


def get_demo_parameters(loop: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the demo's (localizer, player) parameters. The localizer also needs `use_sim_time`."""
    demo = get_share_directory() / "demo"
    localizer = {"array.file": str(demo / "array.yaml"), "source": "topic", "input.reliable": True}
    return localizer, {"player.file": str(demo / "clip.flac"), "player.clock": True, "player.loop": loop}
