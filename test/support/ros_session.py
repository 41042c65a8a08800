"""The Session behind the `ros` fixture."""

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState

from doa_ros.ros.session import Session, make_node_command


class RosTestSession(Session):
    def start_node(self, module, parameters=None, remap=()):
        """Start a node's process. `remap` holds rules such as `__ns:=/left` or `audio:=raw`."""
        remap_arguments = [argument for rule in remap for argument in ("-r", rule)]
        return self.start_process([*make_node_command(module, parameters or {}), *remap_arguments])

    def change_state(self, node, transition):
        """Request a lifecycle transition by id, as Nav2 and `ros2 lifecycle` do. Return whether it succeeded."""
        request = ChangeState.Request(transition=Transition(id=getattr(Transition, f"TRANSITION_{transition.upper()}")))
        return self.call_service(ChangeState, f"{node}/change_state", request).success

    def get_state(self, node):
        """Return the label of a managed node's lifecycle state."""
        return self.call_service(GetState, f"{node}/get_state", GetState.Request()).current_state.label

    def stop_and_check_processes(self):
        """Stop every process, and assert that none has printed a traceback."""
        for process in self.processes:
            process.stop()
            assert "Traceback" not in process.output, process.output
