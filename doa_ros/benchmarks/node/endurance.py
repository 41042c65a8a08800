"""Run the soak test on a localizer process, in real time."""

import importlib.util
from collections.abc import Mapping
from typing import Any

from sensor_msgs.msg import JointState, LaserScan, PointCloud2
from std_msgs.msg import Int16MultiArray

from doa_ros.benchmarks.endurance.script import (
    InputSegment,
    SegmentResults,
    SystemUnderTest,
    run_soak_test,
    simulate_soak_scene,
)
from doa_ros.benchmarks.node.harness import FLOAT32, INT16, ArrivalRecorder, AudioFeeder, get_process_memory_mb
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.messages.audio import CODECS
from doa_ros.messages.joint_state import make_pan_joint_state
from doa_ros.messages.tf import TF_MESSAGE, TF_TOPIC, make_tf_message
from doa_ros.messages.topics import PLAYBACK_TOPIC
from doa_ros.messages.tracks import read_tracks
from doa_ros.resources import get_share_directory
from doa_ros.ros.message_types import get_message_class, make_message
from doa_ros.ros.session import Session

PAUSE_S = 3.0
FIXED_FRAME, ARRAY_FRAME, PAN_JOINT = "odom", "mic_array", "pan"


def run_node_soak_test(duration_s: float) -> list[dict[str, Any]]:
    """Return the soak test's rows of metrics for `duration_s` of audio."""
    simulation = simulate_soak_scene()
    with Session() as session:
        system = NodeUnderTest(session)
        return [row | {"motion": system.motion} for row in run_soak_test(system, simulation, duration_s)]


class NodeUnderTest(SystemUnderTest):
    """A localizer process. It receives ego-motion by TF or, if tf2_msgs is not installed, yaw only by a pan joint."""

    def __init__(self, session: Session):
        self._session, self._feeder, node = session, AudioFeeder(session), session.node
        self._has_tf = bool(importlib.util.find_spec("tf2_msgs"))
        self.motion = "TF" if self._has_tf else "pan joint"
        message_type, topic = (
            (get_message_class(TF_MESSAGE), TF_TOPIC) if self._has_tf else (JointState, "joint_states")
        )
        self._poses = node.create_publisher(message_type, topic, 100)
        self._playback = node.create_publisher(get_message_class(INT16), PLAYBACK_TOPIC, 100)
        self._tracks = ArrivalRecorder(session, PointCloud2, "doa/tracks")
        self._utterances = session.collect_messages(Int16MultiArray, "doa/utterances")
        other_topics = {"psi": LaserScan, "sounds": PointCloud2, "positions": PointCloud2}
        for topic, message_type in (
            other_topics | dict.fromkeys(("focus/audio", "separated/slot_0"), Int16MultiArray)
        ).items():
            node.create_subscription(message_type, f"doa/{topic}", lambda message: None, 100)
        values = {
            "array.file": get_share_directory() / "demo" / "array.yaml",
            "array.frame_id": ARRAY_FRAME,
            "source": "topic",
        }
        values |= {"fixed_frame": FIXED_FRAME} if self._has_tf else {"pan_joint": PAN_JOINT}
        self._process = session.start_node("localizer", values)
        self._feeder.connect_publisher(FLOAT32)

    def feed_segment(self, segment: InputSegment) -> SegmentResults:
        results = SegmentResults(self._feeder.next_ns)

        def publish_side_inputs(block: AudioBlock) -> None:
            pose, playback = segment.get_side_inputs(block, results.start_ns)
            self._poses.publish(self._make_pose_message(pose))
            if playback:
                self._playback.publish(CODECS[INT16].encode(playback, "", make_message))

        self._feeder.sent_at.clear()
        self._feeder.publish_samples(segment.samples, RATE, publish_side_inputs)
        for _, stamp_ns, cloud in self._tracks.received:
            talkers = read_tracks(cloud)
            results.tracks.append((stamp_ns, dict(zip(talkers.id.tolist(), talkers.azimuth.tolist(), strict=True))))
        results.n_utterances, results.latencies_ms = (
            len(self._utterances),
            self._tracks.compute_latencies_ms(self._feeder),
        )
        self._tracks.received.clear()
        self._utterances.clear()
        return results

    def pause_stream(self) -> None:
        self._feeder.insert_gap(PAUSE_S)

    def restart_stream(self) -> None:
        for type_name in (INT16, FLOAT32):
            self._feeder.connect_publisher(type_name)

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        self._session.set_parameters("doa", values)

    def get_memory_mb(self) -> float:
        return get_process_memory_mb(self._process.pid)

    def _make_pose_message(self, pose: Orientation) -> Any:
        if not self._has_tf:
            return make_pan_joint_state(pose, PAN_JOINT, make_message)
        (x, y, z), (qx, qy, qz, qw) = pose.position or (0.0, 0.0, 0.0), pose.quaternion
        return make_tf_message(
            [Transform(FIXED_FRAME, ARRAY_FRAME, pose.stamp_ns, RigidTransform((x, y, z), (qx, qy, qz, qw)))],
            make_message,
        )
