"""The arguments and nodes of replay.launch.py."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from doa_ros.audio.inputs import open_input
from doa_ros.configuration.parameter_file import LOCALIZER_NODE_NAME
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.evaluation.sidecar_files import add_saved_parameters
from doa_ros.ros.launch.localize import LOCALIZE_ARGUMENTS
from doa_ros.ros.launch.plan import (
    Arguments,
    NodePlan,
    OnExit,
    apply_tf_namespace,
    load_node_configuration,
    parse_bool_argument,
    plan_rviz,
    read_arguments,
)

REPLAY_ARGUMENTS: Arguments = {
    "bag": (None, "The bag or audio file to play"),
    "array": ("", "A preset, an array file or an ODAS .cfg, unless params or a saved recording gives it"),
    "topic": ("", "The bag's audio topic, if it has several"),
    "playback": ("", "What the robot played: a file, a topic of the bag if that is not `playback`, or none"),
    "fixed_frame": ("", "The frame in the bag's TF that is fixed to the world, such as odom"),
    "rate": ("1", "Seconds of audio per second"),
    "pan_joint": ("", "The joint in the bag's joint states that turns the array"),
    **{name: LOCALIZE_ARGUMENTS[name] for name in ("estimator", "params", "namespace", "tf_namespace", "rviz")},
}


def plan_replay(argument_values: Mapping[str, str]) -> list[NodePlan]:
    """Return the nodes of replay.launch.py. Raise InputError for an invalid argument, before any node starts."""
    arguments = read_arguments(REPLAY_ARGUMENTS, argument_values)
    if not arguments["bag"]:
        raise InputError("there is nothing to play: give bag:=PATH")
    if not arguments["array"] and not arguments["params"]:
        arguments["params"] = "".join(add_saved_parameters(Path(arguments["bag"]).expanduser(), []))

    def get_overrides(parameters: Mapping[str, str]) -> dict[str, Any]:
        return {name: arguments[argument] for name, argument in parameters.items() if arguments[argument]}

    common = get_overrides({"array.file": "array", "pan_joint": "pan_joint"})
    player = get_overrides({f"player.{name}": name for name in ("topic", "playback", "rate")} | {"player.file": "bag"})
    player["player.clock"] = True
    localizer = get_overrides({"estimator": "estimator", "fixed_frame": "fixed_frame"})
    localizer |= {"source": "topic", "input.reliable": True, "autostart": True}
    files = get_overrides({"params": "params"})
    configuration = load_node_configuration(LOCALIZER_NODE_NAME, arguments, common | player | localizer)
    array = configuration.array
    if not array.n_mics:
        raise InputError("no array geometry: give array:=PRESET|FILE, or a params:= file that has one")
    options = configuration.player
    recording = open_input(Path(options.file).expanduser(), configuration, options.topic, options.playback)
    if first_block := next((event for event in recording.read_raw_events() if isinstance(event, AudioBlock)), None):
        array.select_mic_channels(first_block.samples)
    if pan_joint := recording.find_pan_joint():
        common["pan_joint"] = pan_joint
    if not recording.has_tf:
        if arguments["fixed_frame"]:
            raise InputError(f"{options.file}: it holds no TF for fixed_frame:=, so record /tf and /tf_static")
        localizer["fixed_frame"] = ""  # override the parameter file: the localizer would wait for TF indefinitely

    plans = [
        NodePlan("localizer", files | common | localizer | {"use_sim_time": True}, on_exit=OnExit.END_LAUNCH),
        NodePlan("player", files | common | player | {"player.rate": options.rate}, on_exit=OnExit.END_LAUNCH),
    ]
    if parse_bool_argument("rviz", arguments):
        plans.append(plan_rviz(array.frame_id, use_sim_time=True))
    return apply_tf_namespace(plans, arguments)
