import math
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform, TransformTree, interleave_poses

SECOND_NS = 1_000_000_000


def make_planar_pose(x=0.0, y=0.0, yaw=0.0):
    return RigidTransform((x, y, 0.0), tuple(Orientation.from_yaw(0, yaw).quaternion))


def get_xy_yaw(pose):
    return [*pose.position[:2], Rotation.from_quat(pose.quaternion).as_euler("zyx")[0]]


def to_matrix(translation, quaternion):
    return np.block([[Rotation.from_quat(quaternion).as_matrix(), np.c_[list(translation)]], [np.eye(4)[3]]])


def make_robot_tree(fixed_frame="odom"):
    tree = TransformTree(fixed_frame, "/mic")
    tree.add_transform(Transform("base", "mic", 0, make_planar_pose(), is_static=True))
    return tree


def add_odometry(tree, start_s, end_s, pose=lambda t: make_planar_pose(t, 0, 0.5 * t)):
    for step in range(round(start_s * 50), round(end_s * 50) + 1):
        tree.add_transform(Transform("odom", "base", step * SECOND_NS // 50, pose(step / 50)))


@pytest.mark.parametrize("seed", range(20))
def test_any_two_frames_of_a_random_tree_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    fixed, array = rng.integers(8, size=2)
    tree, in_root, links = TransformTree(f"f{fixed}", f"f{array}"), [np.eye(4)], []
    for child in range(1, 8):
        parent, is_static = rng.integers(child), rng.random() < 0.3
        ends = [
            RigidTransform(tuple(rng.normal(size=3)), tuple(q / np.linalg.norm(q))) for q in rng.normal(size=(2, 4))
        ]
        links.append([Transform(f"f{parent}", f"f{child}", (1 + n) * SECOND_NS, ends[n], is_static) for n in (0, 1)])
        fraction = 1.0 if is_static else 0.3
        turn = Slerp([0, 1], Rotation.from_quat([end.quaternion for end in ends]))(fraction).as_quat()
        offset = np.average([end.translation for end in ends], 0, [1 - fraction, fraction])
        in_root.append(in_root[parent] @ to_matrix(offset, turn))
    for sample_index in (0, 1):
        for index in rng.permutation(7):
            tree.add_transform(links[index][sample_index])
    (pose,) = tree.get_poses_at(SECOND_NS + 3 * SECOND_NS // 10)
    assert np.allclose(to_matrix(pose.position, pose.quaternion), np.linalg.inv(in_root[fixed]) @ in_root[array])
    assert not tree.problem


def test_a_late_link_is_extrapolated_then_held_and_reported():
    tree = make_robot_tree()
    add_odometry(tree, 0, 1)
    assert get_xy_yaw(*tree.get_poses_at(SECOND_NS + SECOND_NS // 20)) == pytest.approx([1.05, 0, 0.525])
    assert (
        get_xy_yaw(*tree.get_poses_at(SECOND_NS + SECOND_NS // 2)) == pytest.approx([1.1, 0, 0.55]) and not tree.problem
    )
    assert get_xy_yaw(*tree.get_poses_at(4 * SECOND_NS)) == pytest.approx([1, 0, 0.5])
    assert "'odom' to 'base' is 3 s behind the audio" in tree.problem
    add_odometry(tree, 4, 5)
    assert get_xy_yaw(*tree.get_poses_at(5 * SECOND_NS)) == pytest.approx([5, 0, 2.5]) and not tree.problem


def test_transforms_on_a_later_clock_give_no_pose():
    tree = make_robot_tree()
    add_odometry(tree, 100, 101)
    assert tree.get_poses_at(SECOND_NS) == [] and "99 s ahead of the audio" in tree.problem


def test_each_disconnection_in_the_tree_is_reported():
    tree = TransformTree("odom", "mic")
    assert tree.get_poses_at(SECOND_NS) == [] and "nothing on /tf" in tree.problem
    tree.add_transform(Transform("odom", "base", SECOND_NS, make_planar_pose()))
    tree.add_transform(Transform("head", "mic_link", SECOND_NS, make_planar_pose()))
    assert "no frame 'mic'" in tree.problem and "array.frame_id to one such as mic_link" in tree.problem
    tree.add_transform(Transform("head", "mic", SECOND_NS, make_planar_pose()))
    assert tree.get_poses_at(SECOND_NS) == [] and "joins the trees of 'odom' and 'head'" in tree.problem
    tree.add_transform(Transform("mic", "head", SECOND_NS, make_planar_pose()))
    assert tree.get_poses_at(SECOND_NS) == []  # a loop
    for bad in (RigidTransform(quaternion=(0, 0, 0, 0)), make_planar_pose(math.nan), make_planar_pose(yaw=math.nan)):
        tree.add_transform(Transform("base", "head", SECOND_NS, bad))
        assert "'head' holds NaN or no unit quaternion" in tree.problem
    tree.add_transform(Transform("base", "head", SECOND_NS, RigidTransform(quaternion=(0, 0, 0.7, 0.7))))
    assert get_xy_yaw(*tree.get_poses_at(SECOND_NS)) == pytest.approx([0, 0, math.pi / 2]) and not tree.problem


@pytest.mark.parametrize("corrected_at_s", [0.4, 0.9])  # before the last pose that was given out, and after it
def test_a_correction_of_the_map_is_a_step_of_its_own(corrected_at_s):
    tree = make_robot_tree("map")
    tree.add_transform(Transform("map", "odom", 0, make_planar_pose()))
    add_odometry(tree, 0, 1, make_planar_pose)
    assert get_xy_yaw(*tree.get_poses_at(SECOND_NS // 2)) == pytest.approx([0.5, 0, 0])
    tree.add_transform(Transform("map", "odom", round(corrected_at_s * SECOND_NS), make_planar_pose(0, 0.3, 0.1)))
    before, after = tree.get_poses_at(SECOND_NS)
    assert (before.stamp_ns, after.stamp_ns, tree.n_jumps) == (SECOND_NS - 1, SECOND_NS, 1)
    assert get_xy_yaw(before) == pytest.approx([1, 0, 0])
    assert get_xy_yaw(after) == pytest.approx([math.cos(0.1), 0.3 + math.sin(0.1), 0.1])
    assert len(tree.get_poses_at(SECOND_NS + 1000)) == 1


@pytest.mark.parametrize(
    ("odometry_frame", "base_frame", "speed"),
    [("odom_combined", "base_footprint", 0), ("vision", "body", 1), ("r1/odometry", "r1/base_link", 1)],
)
def test_a_correction_is_recognised_under_any_frame_name(odometry_frame, base_frame, speed):
    """The base and the head turn by 3 degrees per sample, which is motion. Only the map's step is a jump."""
    tree = TransformTree("world", "mic")
    for step in range(20):
        stamp_ns = step * SECOND_NS // 10
        tree.add_transform(
            Transform(
                "world", odometry_frame, stamp_ns, make_planar_pose(0, 0.3, 0.1) if step >= 10 else make_planar_pose()
            )
        )
        tree.add_transform(
            Transform(odometry_frame, base_frame, stamp_ns, make_planar_pose(speed * step / 10, 0, step / 20))
        )
        tree.add_transform(Transform(base_frame, "mic", stamp_ns, make_planar_pose(0.1, 0, step / 20)))
        assert len(tree.get_poses_at(stamp_ns)) == 1 + (step == 10)


def test_odometry_that_is_reset_jumps_and_a_quick_turn_does_not():
    tree = make_robot_tree()
    add_odometry(tree, 0, 1, lambda t: make_planar_pose(3 if t < 0.5 else 0, 0, 10 * t))
    poses = [pose for step in range(1, 100) for pose in tree.get_poses_at(step * SECOND_NS // 100)]
    assert tree.n_jumps == 1 and {round(pose.position[0], 6) for pose in poses} == {0, 3}


def test_a_looping_bag_starts_again_and_keeps_its_static_links():
    tree = make_robot_tree()
    add_odometry(tree, 10, 15)
    tree.get_poses_at(15 * SECOND_NS)
    add_odometry(tree, 10, 11)
    assert tree.get_poses_at(10 * SECOND_NS + SECOND_NS // 2)[-1].position[0] == pytest.approx(10.5)


def test_memory_does_not_grow_with_time_or_with_made_up_frames():
    tree, used = make_robot_tree(), []
    tracemalloc.start()
    for step in range(6000):
        for parent, child in (("odom", "base"), ("base", "wheel"), ("base", f"object_{step}")):
            tree.add_transform(Transform(parent, child, step * SECOND_NS // 50, make_planar_pose(step / 50)))
        if step % 20 == 0:
            assert tree.get_poses_at(step * SECOND_NS // 50)[0].position[0] == pytest.approx(step / 50)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    # At first the interpreter hands out objects that it had kept, and those are not traced.
    assert max(used[4000:]) < 1.2 * max(used[2000:4000])


def test_a_recording_waits_for_transforms_that_were_recorded_late():
    def get_swing_pose(t):
        return make_planar_pose(yaw=math.sin(3 * t))

    blocks = [AudioBlock(np.zeros((1600, 2), np.float32), 16000, step * SECOND_NS // 10) for step in range(20)]
    recorded = [(block.stamp_ns + block.duration_ns, block) for block in blocks]
    recorded += [
        (
            n * SECOND_NS // 100 + SECOND_NS // 3,
            Transform("odom", "base", n * SECOND_NS // 100, get_swing_pose(n / 100)),
        )
        for n in range(201)
    ]
    events = list(
        interleave_poses((event for _, event in sorted(recorded, key=lambda pair: pair[0])), make_robot_tree())
    )
    assert all(event is block for event, block in zip(events[4::5], blocks, strict=True))
    poses = [event for event in events if isinstance(event, Orientation)]
    assert max(abs(get_xy_yaw(pose)[2] - math.sin(3 * pose.stamp_ns / SECOND_NS)) for pose in poses) < 1e-3
