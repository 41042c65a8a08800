"""Run node processes on a private ROS domain, for the demos and the benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import rclpy
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions

from doa_ros.core.errors import InputError

DOMAIN_IDS = range(101, 60, -1)  # the highest ids that avoid Linux's ephemeral ports; robots tend to use low ones
DEFAULT_TIMEOUT_S = 30.0
STOP_TIMEOUT_S = 10.0
REMOTE_DISCOVERY_VARIABLES = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER")


class NodeProcess(subprocess.Popen):
    """A child process whose stdout and stderr go to the file `log_path`."""

    def __init__(self, command: Sequence[str], log_path: Path, environment: Mapping[str, str]):
        self._log_path = log_path
        with log_path.open("wb") as file:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.STDOUT, env=environment)

    @property
    def output(self) -> str:
        """Everything that the process has printed so far."""
        return self._log_path.read_text(errors="replace")

    def stop(self) -> int:
        """Send SIGINT, then SIGKILL after `STOP_TIMEOUT_S`. Return the exit status."""
        self.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            self.wait(STOP_TIMEOUT_S)
        self.kill()
        return self.wait()


class Session:
    """A context manager that reserves a ROS domain, limited to localhost, and stops its processes on exit.

    `node` is an observer node in this process, whose callbacks run during `spin_until` and `spin_for`.
    """

    def __enter__(self) -> "Session":
        with ExitStack() as stack:
            self._domain_id = stack.enter_context(_reserve_domain_id())
            self._log_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            context = rclpy.Context()
            with _override_native_environment(self._get_environment()):
                rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
                stack.callback(context.try_shutdown)
                self.node = rclpy.create_node("observer", context=context, start_parameter_services=False)
            stack.callback(self.node.destroy_node)
            self._executor = SingleThreadedExecutor(context=context)
            self._executor.add_node(self.node)
            stack.callback(self._executor.shutdown)
            self.processes: list[NodeProcess] = []
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start_node(self, module: str, parameters: Mapping[str, Any] | None = None) -> NodeProcess:
        """Start a node's process. See `make_node_command` for the arguments."""
        return self.start_process(make_node_command(module, parameters or {}))

    def start_process(self, command: Sequence[str]) -> NodeProcess:
        """Start any program on the session's domain."""
        process = NodeProcess(command, self._log_directory / f"{len(self.processes)}.log", self._get_environment())
        self.processes.append(process)
        self._stack.callback(process.stop)
        return process

    def collect_messages(self, message_type: Any, topic: str) -> list[Any]:
        """Subscribe to `topic`, and return a list to which each received message is appended."""
        messages: list[Any] = []
        self.node.create_subscription(message_type, topic, messages.append, 2000)
        return messages

    def spin_until(self, condition: Callable[[], object], timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        """Run callbacks until `condition()` is true.

        Raise TimeoutError after `timeout_s`, or ChildProcessError as soon as a process exits with an error status.
        Both include the output of the processes.
        """
        deadline = time.monotonic() + timeout_s
        while not condition():
            for process in self.processes:
                if (process.poll() or 0) > 0:
                    raise ChildProcessError(f"a node exited with status {process.returncode}:\n{process.output}")
            if time.monotonic() > deadline:
                outputs = "\n".join(process.output for process in self.processes)
                raise TimeoutError(f"timed out after {timeout_s:g} s\n{outputs}")
            self._executor.spin_once(timeout_sec=0.02)

    def spin_for(self, duration_s: float) -> None:
        """Run callbacks for `duration_s` of wall time."""
        deadline = time.monotonic() + duration_s
        while (remaining_s := deadline - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=remaining_s)

    def call_service(self, service_type: Any, name: str, request: Any) -> Any:
        """Wait for a service, call it, and return its response."""
        client: Any = self.node.create_client(service_type, name)
        self.spin_until(client.service_is_ready)
        future = client.call_async(request)
        self.spin_until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def set_parameters(self, node: str, values: Mapping[str, Any]) -> str:
        """Set the parameters of `node` atomically. Return the reason if they are rejected, or else ''."""
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        request = SetParametersAtomically.Request(parameters=parameters)
        return self.call_service(SetParametersAtomically, f"{node}/set_parameters_atomically", request).result.reason

    def _get_environment(self) -> dict[str, str]:
        """Return a copy of the environment that restricts discovery to this machine and the session's domain."""
        environment = {name: value for name, value in os.environ.items() if name not in REMOTE_DISCOVERY_VARIABLES}
        environment.update(ROS_DOMAIN_ID=str(self._domain_id), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
        if environment.get("ROS_DISTRO") == "humble":
            environment["ROS_LOCALHOST_ONLY"] = "1"
        return environment


def make_node_command(module: str, parameters: Mapping[str, Any]) -> list[str]:
    """Return the command line for a node. `module` is in doa_ros.ros, or in doa_ros if it contains a dot."""
    command = [sys.executable, "-m", f"doa_ros.{module}" if "." in module else f"doa_ros.ros.{module}", "--ros-args"]
    for name, value in parameters.items():
        command += ["-p", f"{name}:={json.dumps(value, default=str, ensure_ascii=False)}"]
    return command


@contextmanager
def _reserve_domain_id() -> Iterator[int]:
    """Yield a domain id that no other session uses. The lock is an abstract socket, which a crash releases too."""
    with socket.socket(socket.AF_UNIX) as lock:
        for domain_id in DOMAIN_IDS:
            with suppress(OSError):
                lock.bind(f"\0doa_ros.domain.{domain_id}")
                break
        else:
            raise InputError("every private ROS domain is in use: stop another demo, benchmark or test run")
        yield domain_id


@contextmanager
def _override_native_environment(environment: Mapping[str, str]) -> Iterator[None]:
    """Make C's getenv return `environment` inside the block. `os.environ` is not modified.

    rclpy has no argument for the discovery options, which rcl and DDS read with getenv when they initialise.
    """
    changed_names = {name for name, _ in os.environ.items() ^ environment.items()}

    def set_variables(values: Mapping[str, str]) -> None:
        for name in changed_names:
            if name in values:
                os.putenv(name, values[name])
            else:
                os.unsetenv(name)

    set_variables(environment)
    try:
        yield
    finally:
        set_variables(os.environ)
