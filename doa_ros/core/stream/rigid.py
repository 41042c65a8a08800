"""SE(3) transforms on plain floats.

A chain is composed at every update, and one call of numpy or of scipy's Rotation would cost more than the whole chain
does here. The tests compare the results with Rotation.
"""

import math
from typing import NamedTuple

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # x, y, z, w


class RigidTransform(NamedTuple):
    """Maps a point from a child frame to its parent frame: rotation, then translation."""

    translation: Vector = (0.0, 0.0, 0.0)  # m
    quaternion: Quaternion = (0.0, 0.0, 0.0, 1.0)  # of unit length

    def apply(self, point: Vector) -> Vector:
        (x, y, z, w), (px, py, pz), (tx, ty, tz) = self.quaternion, point, self.translation
        cx, cy, cz = 2 * (y * pz - z * py), 2 * (z * px - x * pz), 2 * (x * py - y * px)
        return (
            tx + px + w * cx + y * cz - z * cy,
            ty + py + w * cy + z * cx - x * cz,
            tz + pz + w * cz + x * cy - y * cx,
        )

    def __matmul__(self, inner: "RigidTransform") -> "RigidTransform":
        (ax, ay, az, aw), (bx, by, bz, bw) = self.quaternion, inner.quaternion
        quaternion = (
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by - ax * bz + ay * bw + az * bx,
            aw * bz + ax * by - ay * bx + az * bw,
            aw * bw - ax * bx - ay * by - az * bz,
        )
        return RigidTransform(self.apply(inner.translation), quaternion)

    def get_inverse(self) -> "RigidTransform":
        (x, y, z, w), (tx, ty, tz) = self.quaternion, self.translation
        conjugate = (-x, -y, -z, w)
        return RigidTransform(RigidTransform(quaternion=conjugate).apply((-tx, -ty, -tz)), conjugate)

    def angle_to(self, other: "RigidTransform") -> float:
        """Return the angle of the shortest rotation to `other`, in radians."""
        return 2 * math.acos(min(abs(self._dot_quaternions(other)), 1.0))

    def interpolate_to(self, other: "RigidTransform", fraction: float) -> "RigidTransform":
        """Interpolate to `other` (linear translation, slerp rotation). A `fraction` above 1 extrapolates."""
        self_weight, other_weight = 1 - fraction, fraction
        x, y, z = (self_weight * a + other_weight * b for a, b in zip(self.translation, other.translation, strict=True))
        if (half_angle := self.angle_to(other) / 2) > 1e-4:
            self_weight, other_weight = (
                math.sin(self_weight * half_angle) / math.sin(half_angle),
                math.sin(other_weight * half_angle) / math.sin(half_angle),
            )
        if self._dot_quaternions(other) < 0:  # q and -q are the same rotation
            other_weight = -other_weight
        qx, qy, qz, qw = (
            self_weight * a + other_weight * b for a, b in zip(self.quaternion, other.quaternion, strict=True)
        )
        return RigidTransform((x, y, z), (qx, qy, qz, qw))

    def _dot_quaternions(self, other: "RigidTransform") -> float:
        (ax, ay, az, aw), (bx, by, bz, bw) = self.quaternion, other.quaternion
        return ax * bx + ay * by + az * bz + aw * bw
