"""The default estimator, for streams and for whole recordings."""

from collections.abc import Sequence
from dataclasses import dataclass

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.base import Estimate, Estimator
from doa_ros.core.estimators.onset_mixture.batch.localizer import BatchLocalizer
from doa_ros.core.estimators.onset_mixture.batch.recording_map import RecordingMap
from doa_ros.core.estimators.onset_mixture.live_map import LiveMap
from doa_ros.core.estimators.onset_mixture.peaks import PeakPicker
from doa_ros.core.estimators.onset_mixture.scorer import CellScorer
from doa_ros.core.fields import Group, setting
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.results import Direction, Localization
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.hop import AnalysisBlock


@dataclass(frozen=True)
class OnsetMixtureSettings(Group):
    PREFIX = "onset_mixture."

    step_deg: float = setting(2.0, "Between the azimuths of ψ; directions are found more finely", "deg", 0.5, 10)
    memory_s: float = setting(0.3, "The time constant with which the live ψ forgets", "s", UPDATE_S, 60)


class OnsetMixture(Estimator):
    Options = OnsetMixtureSettings

    def __init__(self, model: ArrayModel, options: OnsetMixtureSettings):
        self.grid = model.make_azimuth_grid(options.step_deg)
        self._model, self._memory_s = model, options.memory_s
        self._scorer = CellScorer(model)
        self._peak_picker = PeakPicker(model, self._scorer.likelihood)
        self._live_map: LiveMap | None = None

    def process(self, blocks: Sequence[AnalysisBlock], wants_psi: bool) -> list[Estimate]:
        scores = self._scorer.process(blocks)
        detections = self._peak_picker.process(scores, len(blocks)) if scores else [[] for _ in blocks]
        if not wants_psi:
            self._live_map = None
            return [Estimate(found, None) for found in detections]
        self._live_map = live_map = self._live_map or LiveMap(self._model, self.grid, self._memory_s)
        return [
            Estimate(found, live_map.process(found, block.turn))
            for found, block in zip(detections, blocks, strict=True)
        ]

    def localize(self, recording: Recording, n_sources: int | None) -> Localization:
        recording_map = RecordingMap(self._model, self.grid)
        directions = BatchLocalizer(self._model, self._scorer).find_talkers(recording, n_sources, recording_map)
        return Localization(directions, self.grid.azimuths, recording_map.compute_psi())

    def find_directions(self, recording: Recording, n_sources: int | None) -> tuple[Direction, ...]:
        return BatchLocalizer(self._model, self._scorer).find_talkers(recording, n_sources)
