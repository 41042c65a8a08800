"""The base class of the lifecycle (managed) nodes."""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNodeMixin, LifecycleState, TransitionCallbackReturn

from doa_ros.core.errors import InputError
from doa_ros.ros.bond import create_bond_heartbeat
from doa_ros.ros.node import ConfiguredNode
from doa_ros.ros.state_file import StateFile


class State(Enum):
    """The primary lifecycle states, with ROS's labels."""

    UNCONFIGURED = "unconfigured"
    INACTIVE = "inactive"
    ACTIVE = "active"
    FINALIZED = "finalized"


class ManagedNode(LifecycleNodeMixin, ConfiguredNode):
    """A ConfiguredNode that works only while it is active.

    A subclass validates its parameters and creates its publishers and services in its constructor. It overrides
    `start_processing` and `stop_processing`, which run on entering and on leaving the active state.
    """

    def __init__(self, name: str, uses: Sequence[str], live: Sequence[str] = ()):
        ConfiguredNode.__init__(self, name, (*uses, "autostart"), live)
        LifecycleNodeMixin.__init__(self)
        self.state = State.UNCONFIGURED
        self.transition_callbacks: list[Callable[[], None]] = []  # called after each requested transition
        self._is_starting = False
        self._transition_error: Exception | None = None  # rclpy would discard it
        self._lifecycle_file = StateFile(".lifecycle")  # exists while the node is switched off
        self._bond = None if self.configuration.autostart else create_bond_heartbeat(self)
        change_state = next(service for service in self.services if service.srv_type is ChangeState)
        change_state.callback = partial(self._handle_change_state, change_state.callback)

    @property
    def is_active(self) -> bool:
        return self.state is State.ACTIVE

    def start_processing(self) -> None:
        """Open the inputs. Raise InputError to stay inactive."""

    def stop_processing(self) -> None:
        """Close the inputs and discard their data. It also follows a failed `start_processing`, and must not raise."""

    def start(self) -> None:
        """With `autostart`, configure and activate the node, unless it was switched off before a respawn."""
        if not self.configuration.autostart:
            self.get_logger().info("autostart is false: waiting for the transitions configure and activate")
            return
        saved_state, self._is_starting = self._lifecycle_file.read_value(), True
        if saved_state not in (State.UNCONFIGURED.value, State.FINALIZED.value):
            self.trigger_configure()
        if saved_state is None:
            self.trigger_activate()
        else:
            self.get_logger().warning(f"switched off before it restarted, so it stays {self.state.value}")
        self._is_starting = False
        if self._transition_error:
            raise self._transition_error

    def destroy_node(self) -> None:
        if self._bond:
            self._bond.set_active(False)
        super().destroy_node()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter_state(State.INACTIVE)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter_state(State.ACTIVE)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter_state(State.INACTIVE)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter_state(State.UNCONFIGURED)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter_state(State.FINALIZED)

    def _enter_state(self, state: State) -> TransitionCallbackReturn:
        was_active = self.is_active
        try:
            if state is State.ACTIVE:
                try:
                    self.start_processing()
                except InputError:
                    self.stop_processing()
                    raise
            self.state = state
            if not self._is_starting:
                self._save_state()  # before stop_processing, so that a crash in it cannot switch the node on again
            if was_active:
                self.stop_processing()
        except Exception as error:
            self._transition_error = error
            return TransitionCallbackReturn.FAILURE
        # The heartbeat continues while inactive. A broken bond would make the manager restart all of its nodes.
        if self._bond and state is not State.INACTIVE:
            self._bond.set_active(self.is_active)
        return TransitionCallbackReturn.SUCCESS

    def _save_state(self) -> None:
        try:
            self._lifecycle_file.write_value(None if self.is_active else self.state.value)
        except OSError as error:
            self.get_logger().error(f"the lifecycle state cannot be saved for a restart: {error}")

    def _handle_change_state(self, callback: Any, request: Any, response: Any) -> Any:
        try:
            response = callback(request, response)
        except RuntimeError:  # Humble's and Jazzy's rclpy raise RCLError for an unavailable transition id
            self.get_logger().error(f"transition {request.transition.id} is not available while {self.state.value}")
            response.success = False
        error, self._transition_error = self._transition_error, None
        if isinstance(error, InputError):
            self.get_logger().error(str(error))
        elif error:
            raise error
        if response.success:
            self.get_logger().info(f"the lifecycle state is {self.state.value}")
            for transition_callback in self.transition_callbacks:
                transition_callback()
        return response
