"""Queries of the ROS graph."""

from rclpy.node import Node
from rclpy.publisher import Publisher

UNKNOWN_NODE_NAME = "_NODE_NAME_UNKNOWN_"  # from rmw, between the discovery of an endpoint and that of its node


def find_other_publishers(node: Node, publisher: Publisher, ignored_node: str = "") -> list[str]:
    """Return the full names of the other nodes that publish on the topic of `publisher`.

    Nodes with the name `ignored_node`, in any namespace, are excluded.
    """
    if node.count_publishers(publisher.topic_name) < 2:  # much cheaper than the list
        return []
    names = [
        f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"
        for endpoint in node.get_publishers_info_by_topic(publisher.topic_name)
        if endpoint.node_name != ignored_node
    ]
    if (own_name := node.get_fully_qualified_name()) in names:
        names.remove(own_name)  # once only: a second process may have the same name
    return sorted(set(names))
