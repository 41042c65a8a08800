"""The default separator: WPE, direction-guided cACGMM masks, MVDR beamformers and a Wiener post-filter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.fields import Group, setting
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.results import Direction, Track
from doa_ros.core.separation.base import SeparatedSegment, Separator, SeparatorContext
from doa_ros.core.separation.guided.live import LiveSeparation
from doa_ros.core.separation.guided.wpe import FRAME_HOP, FRAME_SIZE


@dataclass(frozen=True)
class GuidedMvdrSettings(Group):
    PREFIX = "guided_mvdr."

    suppression_db: float = setting(24.0, "The most that the post-filter takes off; 0 leaves the beams", "dB", 0, 60)
    dereverberate: bool = setting(True, "Remove late reverberation")
    memory_s: float = setting(3.0, "How long live streams remember the sound of the room", "s", 0.5, 60)
    iterations: int = setting(5, "EM iterations with which a whole recording's talkers are learned", "", 1, 50)


class GuidedMvdr(Separator):
    """Delegates a stream to `live` and a whole recording to `offline`."""

    Options = GuidedMvdrSettings
    frame_size, frame_hop = FRAME_SIZE, FRAME_HOP

    def __init__(self, model: ArrayModel, options: GuidedMvdrSettings):
        self._model, self._options = model, options
        self._min_gain = 10 ** (-options.suppression_db / 20)
        self._live = LiveSeparation(model, options.memory_s, self._min_gain, options.dereverberate)

    def process(self, spectra: np.ndarray, contexts: Sequence[SeparatorContext]) -> list[SeparatedSegment]:
        return self._live.process(spectra, contexts)

    def update_statistics(self, spectra: np.ndarray, tracks: Sequence[Track], rotation_rad: float) -> None:
        self._live.update_statistics(spectra, tracks, rotation_rad)

    def separate(self, recording: Recording, directions: Sequence[Direction]) -> Iterator[np.ndarray]:
        from doa_ros.core.separation.guided import offline  # its scipy.ndimage would slow every start-up

        iterations, dereverberate = self._options.iterations, self._options.dereverberate
        return offline.separate_recording(self._model, recording, directions, iterations, self._min_gain, dereverberate)
