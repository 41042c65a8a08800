"""The array's pose in a fixed frame, from a TF tree. The node and the bag reader share it; it needs no ROS.

Unlike tf2, it never rejects a query for being newer than the transforms, since that would delay the audio. Each link is
interpolated separately, and a late one is extrapolated.
"""

import difflib
import math
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple, TypeVar

from doa_ros.core.stream.block import UPDATE_S, AudioBlock
from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.timeline import RESTART_NS

Event = TypeVar("Event")

UPDATE_NS = round(UPDATE_S * 1e9)
MAX_EXTRAPOLATION_NS = 100_000_000  # a late link is assumed to keep its speed for this long
STALE_NS = 1_000_000_000  # a transform this far from the audio's time is not used
READ_AHEAD_NS = 500_000_000  # a recording's audio is buffered for the transforms that were recorded after it
MAX_SAMPLE_COUNT = 20_000  # per link that the audio has not yet reached: 20 s at 1 kHz
MAX_FRAME_COUNT = 2000
# A step is a discontinuity, not motion, if it exceeds a tolerance plus the maximum speed times the elapsed time.
JUMP_M, JUMP_RAD, MAX_SPEED_M_S, MAX_SPEED_RAD_S = 0.2, 0.3, 10.0, 15.0
# By REP-105, the link above the odometry's holds only the corrections of a localiser. Smaller ones do no harm.
CORRECTION_M, CORRECTION_RAD = 0.05, math.radians(1)
# The odometry's link leads to a frame with one of these suffixes, or keeps translating horizontally, unlike a joint.
BASE_FRAME_SUFFIXES = ("base_link", "base_footprint", "base")
ODOMETRY_STEP_M, MIN_ODOMETRY_STEP_COUNT = 0.005, 3


class Transform(NamedTuple):
    """The pose of a child frame in its parent frame: the content of one TransformStamped."""

    parent: str
    child: str
    stamp_ns: int
    pose: RigidTransform
    is_static: bool = False  # valid at all times


class _Sample(NamedTuple):
    stamp_ns: int
    pose: RigidTransform
    n_jumps: int  # the link's discontinuities up to this sample


_STAMP_KEY = attrgetter("stamp_ns")


class _Link:
    """One parent-to-child edge of the TF tree. `samples` holds its recent transforms, oldest first."""

    def __init__(self, first: Transform):
        self.parent, self.child, self.is_static = first.parent, first.child, first.is_static
        self.samples = [_Sample(first.stamp_ns, first.pose, 0)]
        self.last_used_sample: _Sample | None = None  # in the last returned pose
        self.is_correction = self.child.endswith("odom")
        self.is_odometry = not self.is_static and self.child.endswith(BASE_FRAME_SUFFIXES)
        self._step_xy, self._step_count = first.pose.translation[:2], 0

    def detect_odometry(self) -> bool:
        """Update `is_odometry` from the link's horizontal translation. Return True only when it becomes true."""
        if self.is_odometry or self.is_static or self.is_correction:
            return False
        if math.dist(xy := self.samples[-1].pose.translation[:2], self._step_xy) > ODOMETRY_STEP_M:
            self._step_xy, self._step_count = xy, self._step_count + 1
            self.is_odometry = self._step_count >= MIN_ODOMETRY_STEP_COUNT
        return self.is_odometry

    def add_sample(self, transform: Transform, max_samples: int) -> None:
        newest = self.samples[-1]
        elapsed_ns = transform.stamp_ns - newest.stamp_ns
        if self.is_static or elapsed_ns < -RESTART_NS:  # replaced, or a looping bag has started again
            self.samples = [
                _Sample(transform.stamp_ns, transform.pose, newest.n_jumps + (transform.pose != newest.pose))
            ]
        elif elapsed_ns > 0:
            jumped = self._is_jump(newest.pose, transform.pose, elapsed_ns / 1e9)
            self.samples.append(_Sample(transform.stamp_ns, transform.pose, newest.n_jumps + jumped))
            del self.samples[:-max_samples]

    def interpolate_sample(self, stamp_ns: int) -> _Sample:
        """Return the link's transform at `stamp_ns`. Queries must be in time order: older samples are discarded."""
        samples = self.samples
        if len(samples) == 1:
            return samples[0]
        retained_from_ns = min(stamp_ns, samples[-1].stamp_ns) - MAX_EXTRAPOLATION_NS
        del samples[: max(bisect_right(samples, retained_from_ns, key=_STAMP_KEY) - 1, 0)]
        n_before = bisect_right(samples, stamp_ns, key=_STAMP_KEY)
        if not n_before:
            return samples[0]
        latest = samples[n_before - 1]
        if n_before < len(samples):
            start, end = latest, samples[n_before]
        elif stamp_ns - latest.stamp_ns < STALE_NS:
            start, end = samples[0], latest  # a long baseline limits the noise of the velocity
            stamp_ns = min(stamp_ns, latest.stamp_ns + MAX_EXTRAPOLATION_NS)
        else:
            return latest
        if start is end or start.n_jumps != end.n_jumps:
            return latest
        fraction = (stamp_ns - start.stamp_ns) / (end.stamp_ns - start.stamp_ns)
        return _Sample(stamp_ns, start.pose.interpolate_to(end.pose, fraction), start.n_jumps)

    def _is_jump(self, before: RigidTransform, after: RigidTransform, elapsed_s: float) -> bool:
        if self.is_correction:
            max_m, max_rad = CORRECTION_M, CORRECTION_RAD
        else:
            max_m, max_rad = JUMP_M + MAX_SPEED_M_S * elapsed_s, JUMP_RAD + MAX_SPEED_RAD_S * elapsed_s
        return math.dist(before.translation, after.translation) > max_m or before.angle_to(after) > max_rad


class TransformTree:
    """Stores a robot's transforms, and returns the poses of `array_frame` in `fixed_frame`. It raises no errors.

    Where a link jumps, as `map` does at a localiser's correction, two poses 1 ns apart are returned. Their difference
    is the jump alone, without any motion.
    """

    def __init__(self, fixed_frame: str, array_frame: str):
        self.fixed_frame, self.array_frame = fixed_frame.lstrip("/"), array_frame.lstrip("/")
        self.n_poses = 0  # returned so far
        self.n_jumps = 0
        self._links: dict[str, _Link] = {}  # by child
        self._ancestry: set[str] = set()  # the children of all links above either frame
        self._path: tuple[list[_Link], list[_Link]] | None = None  # up from the fixed frame, and up from the array
        self._invalid: set[str] = set()  # the children whose last transform was invalid
        self._query_ns: int | None = None
        self._find_path()

    def add_transform(self, transform: Transform) -> None:
        child, link = transform.child, self._links.get(transform.child)
        if link is None and len(self._links) + len(self._invalid) >= MAX_FRAME_COUNT and child not in self._ancestry:
            self._discard_unused_links()
        translation, (x, y, z, w) = transform.pose
        length = math.hypot(x, y, z, w)
        if not (0.5 < length < 2 and math.isfinite(math.hypot(*translation))):
            self._invalid.add(child)
            return
        self._invalid.discard(child)
        if abs(length - 1) > 1e-9:
            transform = transform._replace(
                pose=RigidTransform(translation, (x / length, y / length, z / length, w / length))
            )
        if link and (link.parent, link.is_static) == (transform.parent, transform.is_static):
            link.add_sample(transform, MAX_SAMPLE_COUNT if child in self._ancestry else 1)
            if child in self._ancestry and link.detect_odometry():
                self._mark_correction_links()
        else:
            self._links[child] = _Link(transform)
            if child in self._ancestry:
                self._find_path()

    def set_fixed_frame(self, fixed_frame: str) -> None:
        """Return poses in `fixed_frame` from now on. The stored transforms are kept."""
        if fixed_frame != self.fixed_frame:
            self.fixed_frame = fixed_frame
            self._find_path()

    def get_frames(self) -> set[str]:
        return {frame for link in self._links.values() for frame in (link.parent, link.child)}

    def get_poses_during(self, block: AudioBlock) -> list[Orientation]:
        """Return the poses for `Pipeline.orient` before `block`: one per 32 ms, and one at the block's end."""
        start_ns = block.stamp_ns or 0
        end_ns = start_ns + block.duration_ns
        return [
            pose for ns in (*range(start_ns + UPDATE_NS, end_ns, UPDATE_NS), end_ns) for pose in self.get_poses_at(ns)
        ]

    def get_poses_at(self, stamp_ns: int) -> list[Orientation]:
        """Return the pose at `stamp_ns`: none if unknown, and two at a jump. Queries must be in time order."""
        self._query_ns = stamp_ns
        links = [link for side in self._path or () for link in side]
        if self._path is None or any(self._get_lead_ns(link) > STALE_NS for link in links):
            return []
        now, before = {}, {}
        for link in links:
            last_used_sample, link.last_used_sample = (
                link.last_used_sample,
                (sample := link.interpolate_sample(stamp_ns)),
            )
            now[link.child] = sample.pose
            if last_used_sample and last_used_sample.n_jumps != sample.n_jumps:
                before[link.child] = last_used_sample.pose
        self.n_poses += 1
        self.n_jumps += bool(before)
        stamped_poses = [(stamp_ns - 1, now | before), (stamp_ns, now)] if before else [(stamp_ns, now)]
        return [_compute_orientation(ns, self._path, poses) for ns, poses in stamped_poses]

    @property
    def problem(self) -> str:
        """Why the last queried pose was unknown or inexact, and the fix. Empty if there is no problem."""
        if invalid := sorted(self._invalid & self._ancestry):
            return f"the transform of '{invalid[0]}' holds NaN or no unit quaternion: check its publisher"
        if self._path is None:
            return self._describe_missing_path()
        for link in (*self._path[0], *self._path[1]):
            if abs(lead_ns := self._get_lead_ns(link)) > STALE_NS:
                time_offset = f"{abs(lead_ns) / 1e9:.0f} s {'ahead of' if lead_ns > 0 else 'behind'} the audio"
                fix = "check that it is still published, on the audio's clock"
                return f"TF from '{link.parent}' to '{link.child}' is {time_offset}: {fix}"
        return ""

    def _get_lead_ns(self, link: _Link) -> int:
        """Return how far the link's samples are after the last query time: negative if before, 0 if they span it."""
        if link.is_static or self._query_ns is None:
            return 0
        return max(link.samples[0].stamp_ns - self._query_ns, min(link.samples[-1].stamp_ns - self._query_ns, 0))

    def _get_ancestors(self, frame: str) -> list[str]:
        """Return `frame` and its ancestors up to the root, stopping at a cycle."""
        frames = [frame]
        while (link := self._links.get(frames[-1])) and link.parent not in frames:
            frames.append(link.parent)
        return frames

    def _find_path(self) -> None:
        fixed, array = self._get_ancestors(self.fixed_frame), self._get_ancestors(self.array_frame)
        self._ancestry, self._path = {*fixed, *array}, None
        if (common := next((frame for frame in fixed if frame in array), None)) is not None:
            up, down = ([self._links[frame] for frame in side[: side.index(common)]] for side in (fixed, array))
            self._path = up, down
            self._mark_correction_links()

    def _mark_correction_links(self) -> None:
        """Set `is_correction` on the ancestors of the odometry link, such as map -> odom, whatever their names.

        A link to a base frame is not marked, since its changes are real motion.
        """
        is_above_odometry = False
        for link in self._path[1] if self._path else ():
            link.is_correction |= is_above_odometry and "base" not in link.child
            is_above_odometry |= link.is_odometry

    def _discard_unused_links(self) -> None:
        """Delete unused links to bound memory use: some nodes create unlimited frames, such as one per object."""
        self._invalid &= self._ancestry
        unused_links = [link for link in self._links.values() if link.child not in self._ancestry]
        for link in sorted(unused_links, key=lambda link: (link.is_static, link.samples[-1].stamp_ns))[
            : MAX_FRAME_COUNT // 2
        ]:
            del self._links[link.child]

    def _describe_missing_path(self) -> str:
        frames = sorted(self.get_frames())
        if not frames:
            return "there is nothing on /tf or /tf_static: publish or record them, or empty fixed_frame"
        for frame, setting in ((self.fixed_frame, "fixed_frame"), (self.array_frame, "array.frame_id")):
            if frame not in frames:
                nearest = ", ".join(difflib.get_close_matches(frame, frames, n=4, cutoff=0.0))
                return f"TF has no frame '{frame}': publish it, or set {setting} to one such as {nearest}"
        roots = self._get_ancestors(self.fixed_frame)[-1], self._get_ancestors(self.array_frame)[-1]
        description = f"TF does not lead from '{self.fixed_frame}' to '{self.array_frame}'"
        return f"{description}: publish the transform that joins the trees of '{roots[0]}' and '{roots[1]}'"


def _compute_orientation(
    stamp_ns: int, path: tuple[list[_Link], list[_Link]], poses: dict[str, RigidTransform]
) -> Orientation:
    fixed = array = RigidTransform()
    for link in path[0]:
        fixed = poses[link.child] @ fixed
    for link in path[1]:
        array = poses[link.child] @ array
    pose = fixed.get_inverse() @ array if path[0] else array
    return Orientation(stamp_ns, pose.quaternion, pose.translation)


def interleave_poses(events: Iterable[Event | Transform], tree: TransformTree) -> Iterator[Event | Orientation]:
    """Yield `events` in order, replacing the transforms by the array's poses before each AudioBlock."""
    buffered: deque[Event] = deque()
    buffered_ns = 0  # of audio

    def pop_event() -> Iterator[Event | Orientation]:
        if isinstance(buffered[0], AudioBlock):
            yield from tree.get_poses_during(buffered[0])
        yield buffered.popleft()

    for event in events:
        if isinstance(event, Transform):
            tree.add_transform(event)
            continue
        buffered.append(event)
        buffered_ns += _get_duration_ns(event)
        while buffered_ns - _get_duration_ns(buffered[0]) >= READ_AHEAD_NS:
            buffered_ns -= _get_duration_ns(buffered[0])
            yield from pop_event()
    while buffered:
        yield from pop_event()


def _get_duration_ns(event: object) -> int:
    return event.duration_ns if isinstance(event, AudioBlock) else 0
