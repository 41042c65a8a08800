"""One source that the tracker follows: its direction, and when it was last heard."""

import enum
import math
from dataclasses import dataclass, field

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.detection import MIN_INFORMATION, Detection
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.poses import EgoMotionState
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.tracking.motion import ImmFilter, MotionParameters, compute_student_t_pdf
from doa_ros.core.tracking.position import Bearing, PositionParameters, Triangulator


class State(enum.Enum):
    TENTATIVE = enum.auto()  # detected, but not yet listed
    SOUND = enum.auto()
    TALKER = enum.auto()
    LOST = enum.auto()  # out of the lists, but its id is kept for a while
    DELETED = enum.auto()


@dataclass(frozen=True)
class SourceParameters:
    motion: MotionParameters = field(default_factory=MotionParameters)
    position: PositionParameters = field(default_factory=PositionParameters)
    spread_rad: float = math.radians(5)  # how far a person's sound strays from their track as they lean and turn
    stop_probability: float = 0.5  # that a walker stopped where they fell silent
    coast_s: float = 3.0  # for which a silent walker is assumed to walk on
    velocity_confirmation_s: float = 0.7  # of a walk's detections, before its velocity moves a silent track in full
    detection_lag_blocks: float = 0.65  # by which a detection's sound precedes the end of its block
    strength_time_constant_s: float = 1.5
    elevation_decay: float = 0.95  # of the weighted average, per detection
    # The filter takes a detection's standard deviation times `sigma_ratio`, since the errors of consecutive ones are
    # alike, and divided by its information relative to the source's recent mean. `min_sigma` is added.
    sigma_ratio: float = 2.0
    information_rate: float = 0.05  # of that mean, per detection
    min_sigma: float = math.radians(0.3)


class Source:
    """`filter.azimuth` may lie behind a line of microphones that has turned away, though it is heard in front."""

    def __init__(self, detection: Detection, parameters: SourceParameters):
        self._parameters = parameters
        self.id = 0  # until first reported
        self.state = State.TENTATIVE
        self.filter = ImmFilter(detection.azimuth, detection.variance, parameters.motion)
        self._mean_information = detection.information + MIN_INFORMATION
        self._correct_filter(detection.azimuth, detection)
        self.triangulator = Triangulator(parameters.position)
        self.elevation, self.bias = detection.elevation, detection.bias
        self.talker_probability = self.presence_probability = 0.0  # in the latest block
        self.score = 0.0  # the evidence that it is a talker; see LifecycleParameters
        self.strength = 0.0  # seconds of recent detections, weighted by their precision
        self.undetected_s = 0.0  # since the latest detection
        self.speech_s = 0.0  # in all
        self.speechless_s = math.inf  # since the latest speech
        self.listed_s = 0.0  # since the onset of the sound that brought it into its list
        self.onset_time: float | None = None  # of that sound; set when it is first reported
        self._elevation_weight = 0.0  # of the detections in `elevation`
        self._walking_s = 0.0  # of detections, since the filter last took it for standing
        self._coasted = 0.0  # radians that it is assumed to have walked since the latest detection
        self._ego_shift = 0.0  # radians that the array's motion has moved it in this block
        self._baseline_m = 0.0  # the array's travel across the line of sight since the latest detection

    @property
    def azimuth(self) -> float:
        """The best estimate, not wrapped. A velocity that was seen only briefly moves a silent source only in part."""
        confidence = min(self._walking_s / self._parameters.velocity_confirmation_s, 1.0) ** 2
        return self.filter.azimuth - (1 - confidence) * self._coasted

    @property
    def talker_logit(self) -> float:
        """ln of the odds of a talker against anything else, in the latest block."""
        return math.log((self.talker_probability + 1e-9) / (1 - self.talker_probability + 1e-9))

    @property
    def spread(self) -> float:
        """`spread_rad` in azimuth: towards the zenith, azimuths lie ever closer together."""
        spread = self._parameters.spread_rad
        return spread if math.isnan(self.elevation) else spread / max(math.cos(self.elevation), 0.3)

    def advance_time(self, duration_s: float) -> None:
        self.undetected_s += duration_s
        self.speechless_s += duration_s
        self.listed_s += duration_s
        self.strength *= math.exp(-duration_s / self._parameters.strength_time_constant_s)
        self.triangulator.advance_time(duration_s, is_detected=self.presence_probability > 0)
        self.talker_probability = self.presence_probability = 0.0

    def predict(self) -> None:
        """Advance by one block."""
        self.advance_time(UPDATE_S)
        self._ego_shift = 0.0
        if self.undetected_s < self._parameters.coast_s:
            previous = self.filter.azimuth
            self.filter.predict()
            self._coasted += self.filter.azimuth - previous
        elif self.filter.velocity:  # a walker could be anywhere by now, so only this azimuth leads back to them
            variance = min(self.filter.variance, self._parameters.spread_rad**2)
            self.filter, self._coasted = ImmFilter(self.azimuth, variance, self._parameters.motion), 0.0

    def compensate_ego_motion(self, motion_state: EgoMotionState) -> None:
        """Undo the array's motion. What its travel does to the azimuth depends on the range, which is uncertain."""
        if motion_state.moved is None:
            return
        azimuth, (shift_x, shift_y, shift_z) = self.filter.azimuth, motion_state.moved.translation
        inverse_range, sigma = self.triangulator.get_inverse_range(complex(*motion_state.in_room.translation[:2]))
        x, y, z = RigidTransform(quaternion=motion_state.moved.quaternion).apply(self._get_direction(azimuth))
        x, y, z = x + inverse_range * shift_x, y + inverse_range * shift_y, z + inverse_range * shift_z
        # A wrong range errs the same way at each step, so the errors add up before they are squared.
        previous_m = self._baseline_m
        self._baseline_m += shift_y * math.cos(azimuth) - shift_x * math.sin(azimuth)
        self._ego_shift = wrap_angle(math.atan2(y, x) - azimuth)
        self.filter.shift_azimuth(self._ego_shift, sigma**2 * max(self._baseline_m**2 - previous_m**2, 0.0))
        if not math.isnan(self.elevation):
            self.elevation = math.atan2(z, math.hypot(x, y))

    def compute_likelihood(self, azimuth: float, variance: float) -> float:
        """Return the density per radian of a detection at `azimuth`, whether the source has walked on or stopped."""
        error = wrap_angle(azimuth - self.filter.azimuth)
        if abs(error) > math.pi / 2 + abs(self._coasted):
            return 0.0  # near enough, and it saves the work for most pairs
        variance += self.spread**2
        stopped = self._parameters.stop_probability * compute_student_t_pdf(error + self._coasted, variance)
        return max(self.filter.compute_likelihood(self.filter.azimuth + error, variance), stopped)

    def update_direction(self, detection: Detection, motion_state: EgoMotionState) -> None:
        parameters = self._parameters
        lag = parameters.detection_lag_blocks * (self._ego_shift + self.filter.velocity * UPDATE_S)
        azimuth = self.filter.azimuth + wrap_angle(detection.azimuth - self.filter.azimuth) + lag
        self._correct_filter(azimuth, detection)
        self._walking_s = self._walking_s + UPDATE_S if self.filter.walking_probability > 0.5 else 0.0
        weight = (detection.information + MIN_INFORMATION) ** 2
        self._elevation_weight = parameters.elevation_decay * self._elevation_weight + weight
        self.elevation += weight / self._elevation_weight * (detection.elevation - self.elevation)
        if math.isnan(self.elevation):
            self.elevation = detection.elevation
        self.bias = detection.bias
        self._coasted = self._baseline_m = 0.0
        if motion_state.has_position:
            origin, angle = self.get_bearing(azimuth, motion_state.in_room)
            self.triangulator.add_bearing(Bearing(origin, angle, detection.variance), detection.bias)

    def update_presence(self, detection: Detection) -> None:
        self.talker_probability, self.presence_probability = detection.probabilities
        self.undetected_s = 0.0
        self.strength += UPDATE_S * self.presence_probability / math.sqrt(detection.variance)

    def get_bearing(self, azimuth: float, pose: RigidTransform) -> tuple[complex, float]:
        """Return the array's position as x + iy, and `azimuth`, in the frame in which the array has this `pose`."""
        x, y, _ = RigidTransform(quaternion=pose.quaternion).apply(self._get_direction(azimuth))
        return complex(*pose.translation[:2]), math.atan2(y, x)

    def _correct_filter(self, azimuth: float, detection: Detection) -> None:
        parameters, information = self._parameters, detection.information + MIN_INFORMATION
        self._mean_information += parameters.information_rate * (information - self._mean_information)
        variance = detection.variance * (parameters.sigma_ratio * self._mean_information / information) ** 2
        self.filter.correct(azimuth, variance + parameters.min_sigma**2)

    def _get_direction(self, azimuth: float) -> tuple[float, float, float]:
        """Return a vector of unit length as seen from above."""
        return math.cos(azimuth), math.sin(azimuth), 0.0 if math.isnan(self.elevation) else math.tan(self.elevation)
