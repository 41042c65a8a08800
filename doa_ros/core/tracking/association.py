"""Which source each detection belongs to: greedy nearest neighbour, by likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.detection import Detection
from doa_ros.core.tracking.source import Source, State


@dataclass(frozen=True)
class AssociationParameters:
    birth_density: float = 0.22  # per radian: a detection must be likelier than this under a source to be its own
    unconfirmed_weight: float = 0.3  # of the likelihood under a source that has not spoken
    resolution_rad: float = math.radians(12)  # two talkers nearer together than this give one detection,
    max_error_ratio: float = 0.6  # which measures one of them only if it is so much nearer to that one


class Association(NamedTuple):
    resolved: list[tuple[Source, Detection]]  # the detection's azimuth is the mirror image that fits the source
    unresolved: list[tuple[Source, Detection]]  # talkers who share a detection that does not measure them
    unassigned: list[Detection]


def associate_detections(
    sources: Sequence[Source], detections: Sequence[Detection], parameters: AssociationParameters
) -> Association:
    """Pair each detection with at most one source, the likeliest pair first."""
    candidates = []
    for index, detection in enumerate(detections):
        images = [detection]
        if not math.isnan(detection.mirror_azimuth):
            images.append(detection._replace(azimuth=detection.mirror_azimuth))
        for image in images:
            for source in sources:
                if (likelihood := source.compute_likelihood(image.azimuth, image.variance)) > parameters.birth_density:
                    weight = 1.0 if source.speech_s else parameters.unconfirmed_weight
                    candidates.append((weight * likelihood, index, source, image))
    unassigned = dict(enumerate(detections))
    pairs: dict[Source, Detection] = {}
    for _, index, source, image in sorted(candidates, key=itemgetter(0), reverse=True):
        if index in unassigned and source not in pairs:
            del unassigned[index]
            pairs[source] = image

    # Talkers who cross keep their own courses, or the one detection between them would drag one along the other's.
    unresolved: dict[Source, Detection] = {}
    for source in sources:
        if source.state is State.TALKER and source not in pairs:
            for other, detection in pairs.items():
                if (
                    other.state is State.TALKER
                    and abs(wrap_angle(other.azimuth - source.azimuth)) < parameters.resolution_rad
                ):
                    unresolved[source] = detection
                    error, rival_error = (abs(wrap_angle(detection.azimuth - s.azimuth)) for s in (other, source))
                    if error > parameters.max_error_ratio * rival_error:
                        unresolved[other] = detection
    resolved = [pair for pair in pairs.items() if pair[0] not in unresolved]
    return Association(resolved, list(unresolved.items()), list(unassigned.values()))
