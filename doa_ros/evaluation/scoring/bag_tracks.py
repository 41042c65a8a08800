"""Read directions from a bag: ground truth from a PoseArray topic, and the tracks that a node published."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from doa_ros.audio.bag_reader import BagReader
from doa_ros.audio.commands.localizer_topics import LASER_SCAN, POINT_CLOUD, POSE_ARRAY, POSE_STAMPED
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.errors import InputError
from doa_ros.core.results import Position
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.evaluation.frame import Frame
from doa_ros.evaluation.scoring.speaker_metrics import SpeakerSegment
from doa_ros.evaluation.scoring.truth import GroundTruthSegment, Truth
from doa_ros.messages.audio import CODECS
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.tracks import is_track_cloud, read_positions, read_tracks
from doa_ros.messages.utterances import IDENTIFIED_UTTERANCES_TOPIC, read_utterance

ASSOCIATION_GATE_RAD = math.radians(20)  # poses have no ids, so they are associated with talkers within this gate
MIN_SEGMENT_S = 0.03  # faster messages, as from motion capture, are decimated
MAX_HOLD_FRAMES = 31  # a recorded message is held until the next, for at most 1 s
MAX_STAMP_GAP_S = 3600  # a larger gap between stamps indicates a different clock


def read_truth_topic(bag: BagReader, topic: str, frame_id: str, origin_ns: int, end_s: float) -> Truth:
    """Read ground truth from a PoseArray `topic` in the frame `frame_id`.

    Each message lists the talkers who speak until the next message, or until `end_s`. Time zero is `origin_ns`.
    """
    topic = bag.select_topic(topic, bag.get_topics_of_type(POSE_ARRAY), "PoseArray", "--truth")
    segments: list[GroundTruthSegment] = []
    last_azimuths: list[float] = []  # each talker's azimuth
    speaking: dict[int, float] = {}
    segment_start_s = -math.inf

    def close_segments(time: float) -> None:
        if time > segment_start_s:
            segments.extend(
                GroundTruthSegment(segment_start_s, time, str(talker + 1), azimuth, azimuth)
                for talker, azimuth in speaking.items()
            )

    for _, time_ns, message in bag.read_messages([topic]):
        if (frame := message.header.frame_id.lstrip("/")) not in ("", frame_id):
            raise InputError(
                f"{bag.path}: {topic} is in the frame '{frame}', not the array's '{frame_id}': "
                f"record it in that frame, or if they are the same, add --set array.frame_id={frame}"
            )
        time = ((get_header_stamp_ns(message.header) or time_ns) - origin_ns) / 1e9
        azimuths = [azimuth for azimuth in map(_get_pose_azimuth, message.poses) if math.isfinite(azimuth)]
        is_too_soon = time - segment_start_s < MIN_SEGMENT_S and len(azimuths) == len(speaking)
        if not is_too_soon and azimuths != list(speaking.values()):
            close_segments(time)
            segment_start_s, speaking = time, _associate_talkers(azimuths, last_azimuths)
    close_segments(end_s)
    return Truth(segments)


def _get_pose_azimuth(pose: Any) -> float:
    """Return the azimuth of the pose's position in radians, or that of its +x axis if the position is the origin."""
    if pose.position.x or pose.position.y:
        return math.atan2(pose.position.y, pose.position.x)
    x, y, z, w = pose.orientation.x, pose.orientation.y, pose.orientation.z, pose.orientation.w
    return math.atan2(2 * (x * y + z * w), w * w + x * x - y * y - z * z) if x or y or z or w else math.nan


def _associate_talkers(azimuths: list[float], last_azimuths: list[float]) -> dict[int, float]:
    """Return `azimuths` by talker index. Updates `last_azimuths` in place, and appends any new talker to it."""
    distances = np.abs(wrap_angle(np.subtract.outer(azimuths, last_azimuths)))
    nearest = dict(zip(*linear_sum_assignment(np.minimum(distances, ASSOCIATION_GATE_RAD)), strict=True))
    talkers = {}
    for index, azimuth in enumerate(azimuths):
        talker = (
            int(nearest[index])
            if index in nearest and distances[index, nearest[index]] < ASSOCIATION_GATE_RAD
            else len(last_azimuths)
        )
        last_azimuths[talker : talker + 1] = [azimuth]
        talkers[talker] = azimuth
    return talkers


class RecordedTracks:
    """Reads `~/tracks` from a bag, with the same node's ψ, sounds, positions and focus if they were recorded."""

    def __init__(self, bag: BagReader, topic: str = ""):
        clouds = bag.get_topics_of_type(POINT_CLOUD)
        candidates = [
            name
            for name in clouds
            if (topic or not name.endswith("/sounds")) and is_track_cloud(next(bag.read_messages([name]))[2])
        ]
        self._bag, self._topic = bag, bag.select_topic(topic, candidates, "tracks", "--tracks-topic")
        _, time_ns, first = next(bag.read_messages([self._topic]))
        self.start_ns = (get_header_stamp_ns(first.header) or time_ns) - round(UPDATE_S * 1e9)
        node, _, name = self._topic.rpartition("/")
        self.node_name, self.has_default_name = node, name == "tracks"
        kinds = {f"{node}/psi": LASER_SCAN, f"{node}/sounds": POINT_CLOUD, f"{node}/positions": POINT_CLOUD}
        self._extra_topics = [name for name, kind in kinds.items() if bag.topics.get(name) == kind]
        self.azimuths = np.array([-math.pi / 2, math.pi / 2])  # with no psi, two empty cells span the circle
        for _, _, scan in itertools.islice(bag.read_messages({f"{node}/psi"} & {*self._extra_topics}), 1):
            self.azimuths = scan.angle_min + scan.angle_increment * np.arange(len(scan.intensities))

    def iterate_frames(self, origin_ns: int, end_s: float) -> Iterator[Frame]:
        """Yield a frame every 32 ms from `origin_ns` to at least `end_s`, each with the latest messages by then."""
        focus_topics = {f"{self.node_name}/focus/direction"} & {*self._bag.get_topics_of_type(POSE_STAMPED)}
        focus_azimuths = {
            _get_frame_index(message, time_ns, origin_ns): _get_pose_azimuth(message.pose)
            for _, time_ns, message in self._bag.read_messages(focus_topics)
        }
        for index, frame in enumerate(self._hold_messages(origin_ns, end_s), 1):
            azimuths = frame.sounds | frame.tracks
            if index in focus_azimuths and azimuths:
                errors = np.abs(wrap_angle(np.array(list(azimuths.values())) - focus_azimuths[index]))
                frame = frame._replace(focus_id=list(azimuths)[errors.argmin()])
            yield frame

    def read_speaker_segments(self, origin_ns: int) -> list[SpeakerSegment] | None:
        """Return the recorded `identified_utterances` in the node's namespace, or None if the bag has none."""
        topic = f"{self.node_name.rpartition('/')[0]}/{IDENTIFIED_UTTERANCES_TOPIC}"
        topics = {topic} & {*self._bag.get_topics_of_type(*CODECS)}
        utterances = (read_utterance(message) for _, _, message in self._bag.read_messages(topics))
        segments = [
            SpeakerSegment((item.start_ns - origin_ns) / 1e9, (item.end_ns - origin_ns) / 1e9, item.id, item.speaker)
            for item in utterances
            if item.start_ns and item.end_ns
        ]
        return segments or None

    def _hold_messages(self, origin_ns: int, end_s: float) -> Iterator[Frame]:
        latest_frame, n_yielded, last_message_index = Frame(0.0, {}, None), 0, 0

        def yield_frames_until(last_index: int) -> Iterator[Frame]:
            for index in range(n_yielded + 1, last_index + 1):
                yield (latest_frame if index - last_message_index < MAX_HOLD_FRAMES else Frame(0.0, {}, None))._replace(
                    time=index * UPDATE_S
                )

        for topic, time_ns, message in self._bag.read_messages([self._topic, *self._extra_topics]):
            if topic != self._topic:
                latest_frame = self._apply_extra_message(latest_frame, topic.rpartition("/")[2], message)
                continue
            frame_index = _get_frame_index(message, time_ns, origin_ns)
            if abs(frame_index - n_yielded) * UPDATE_S > MAX_STAMP_GAP_S:
                raise InputError(
                    f"{self._bag.path}: {topic} is stamped by another clock than the audio: omit --recorded"
                )
            yield from yield_frames_until(frame_index - 1)
            n_yielded, last_message_index = max(n_yielded, frame_index - 1), frame_index
            latest_frame = latest_frame._replace(tracks=_read_azimuths(message))
        yield from yield_frames_until(max(last_message_index, round(end_s / UPDATE_S)))

    def _apply_extra_message(self, latest_frame: Frame, name: str, message: Any) -> Frame:
        if name == "psi":
            return latest_frame._replace(
                psi=message.intensities if len(message.intensities) == len(self.azimuths) else None
            )
        if name == "sounds":
            return latest_frame._replace(sounds=_read_azimuths(message))
        positions = read_positions(message)[["id", "x", "y", "cov_xx", "cov_xy", "cov_yy"]].tolist()
        return latest_frame._replace(positions={i: Position(x, y, (xx, xy, yy)) for i, x, y, xx, xy, yy in positions})


def _get_frame_index(message: Any, time_ns: int, origin_ns: int) -> int:
    return round(((get_header_stamp_ns(message.header) or time_ns) - origin_ns) / 1e9 / UPDATE_S)


def _read_azimuths(cloud: Any) -> dict[int, float]:
    points = read_tracks(cloud)
    return dict(zip(points["id"].tolist(), points["azimuth"].tolist(), strict=True))
