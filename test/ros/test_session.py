import os
import subprocess

from diagnostic_msgs.msg import DiagnosticArray

from doa_ros.ros.session import Session


def test_session_overrides_discovery_for_its_nodes_and_leaves_the_environment_unchanged(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "OFF")  # a node that used this would receive nothing
    monkeypatch.setenv("ROS_STATIC_PEERS", "127.0.0.1")
    monkeypatch.delenv("ROS_DOMAIN_ID", raising=False)
    print_variables = ["sh", "-c", "echo $ROS_DOMAIN_ID,$ROS_AUTOMATIC_DISCOVERY_RANGE,$ROS_STATIC_PEERS"]
    environment = dict(os.environ)
    with Session() as session, Session() as other_session:
        assert dict(os.environ) == environment
        assert subprocess.check_output(print_variables, text=True) == ",OFF,127.0.0.1\n"

        domain_id = session.node.context.get_domain_id()
        assert domain_id not in (0, other_session.node.context.get_domain_id())
        shell = session.start_process(print_variables)
        assert (shell.wait(30), shell.output) == (0, f"{domain_id},LOCALHOST,\n")

        reports = session.collect_messages(DiagnosticArray, "/diagnostics")
        session.start_node("head_follower")
        session.spin_until(lambda: reports)
