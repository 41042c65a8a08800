"""The head follower's settings. By default nothing moves."""

from dataclasses import dataclass

from doa_ros.core.errors import InputError
from doa_ros.core.fields import Group, setting

_LIMITS = "The lowest and the highest position to command, in the joint's own sense"


@dataclass(frozen=True)
class HeadSettings(Group):
    PREFIX = "head."

    enabled: bool = setting(True, "Allow motion from the start; the service ~/enable changes it")
    array_on: str = setting(
        "",
        "Where the array is: on the head, on the neck (it pans but does not tilt) or on the body",
        choices=("", "head", "neck", "body"),
    )
    trajectory_topic: str = setting("head_controller/joint_trajectory", "The joint trajectory controller's input")
    pan_joint: str = setting("", "The joint that turns the head; empty for none")
    pan_limits_deg: tuple[float, ...] = setting((), _LIMITS, "deg", -360, 360)
    pan_clockwise: bool = setting(False, "A positive pan position turns the head to the right")
    tilt_joint: str = setting("", "The joint that raises and lowers the head; empty for none")
    tilt_limits_deg: tuple[float, ...] = setting((), _LIMITS, "deg", -180, 180)
    tilt_upward: bool = setting(False, "A positive tilt position looks up, not down")
    speed_deg_s: float = setting(90.0, "Each joint's speed limit", "deg/s", 1, 720)
    dead_band_deg: float = setting(2.0, "A talker who moves by less does not move the head", "deg", 0, 90)
    stale_s: float = setting(0.5, "The age at which a direction or a joint state brings a hold", "s", 0.1, 2)
    look_distance_m: float = setting(1.5, "The distance assumed of a talker who has no position", "m", 0.1, 100)
    base: str = setting("none", "The message type that turns the base", choices=("none", "twist", "twist_stamped"))
    base_topic: str = setting("cmd_vel", "The base controller's input")
    base_speed_deg_s: float = setting(30.0, "The base's speed limit", "deg/s", 1, 180)
    base_start_deg: float = setting(45.0, "The base turns to a talker who is further round than this", "deg", 10, 180)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, limits in (("pan", self.pan_limits_deg), ("tilt", self.tilt_limits_deg)):
            if limits and (len(limits) != 2 or limits[0] > limits[1]):
                raise InputError(f"head.{name}_limits_deg needs the lowest and the highest position, such as [-90, 90]")
        if self.tilt_joint and self.tilt_joint == self.pan_joint:
            raise InputError("head.tilt_joint is the same as head.pan_joint: leave it empty if the head cannot tilt")

    @property
    def is_array_panned(self) -> bool:
        return self.array_on in ("head", "neck")

    @property
    def missing(self) -> list[str]:
        """The names of the required settings that are not set. Nothing moves while there are any."""
        needed = {
            "array_on": True,
            "pan_joint": self.base == "none" or self.is_array_panned or self.tilt_joint,
            "pan_limits_deg": self.pan_joint or self.base == "none",
            "tilt_limits_deg": self.tilt_joint,
        }
        return [self.PREFIX + name for name, is_needed in needed.items() if is_needed and not getattr(self, name)]
