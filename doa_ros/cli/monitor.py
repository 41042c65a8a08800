"""`doa monitor`: run the `monitor` node, which serves the live page of a running localizer."""

import argparse
import sys

from doa_ros.configuration.schema import MonitorSettings
from doa_ros.ros import require_rclpy
from doa_ros.ros.launch.plan import load_node_configuration, read_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    defaults = MonitorSettings()
    parser.add_argument("--host", help=f"the address to listen on (default {defaults.host}); others need a token")
    parser.add_argument("--port", type=int, help=f"the TCP port (default {defaults.port}); 0 for any free one")
    parser.add_argument("--namespace", default="", help="the localizer's namespace")
    parser.add_argument("--params", default="", metavar="FILE", help="a parameter file")


def run(args: argparse.Namespace) -> int:
    """Validate the arguments, run the node in this process, and return its exit status."""
    arguments = read_arguments({"namespace": ("", ""), "params": ("", "")}, vars(args))
    values = {f"monitor.{name}": value for name in ("host", "port") if (value := getattr(args, name)) is not None}
    load_node_configuration("monitor", arguments, values)
    require_rclpy()
    from doa_ros.ros import monitor
    from doa_ros.ros.session import make_node_command

    command = make_node_command("monitor", values | ({"params": args.params} if args.params else {}))
    sys.argv = [*command, "-r", f"__ns:=/{arguments['namespace'].strip('/')}"]  # which rclpy.init reads
    return monitor.main()
