"""Count and locate the still talkers of a whole recording."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.array.grid import fold_to_front
from doa_ros.core.estimators.onset_mixture.batch.em import TALKER_WEIGHT, refine_points
from doa_ros.core.estimators.onset_mixture.batch.grid_search import GridSearch
from doa_ros.core.estimators.onset_mixture.batch.likelihood import compute_log_likelihood_gains, get_onset_likelihood
from doa_ros.core.estimators.onset_mixture.batch.recording_map import RecordingMap
from doa_ros.core.estimators.onset_mixture.batch.speech_history import SpeechHistory
from doa_ros.core.estimators.onset_mixture.scorer import CellScorer
from doa_ros.core.estimators.onsets import Onsets
from doa_ros.core.estimators.recording_blocks import concatenate_onsets, read_blocks_with_onsets
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.results import MAX_TALKERS, Direction
from doa_ros.core.stream.hop import AnalysisBlock


@dataclass(frozen=True)
class BatchParameters:
    """Evidence is in nats."""

    segment_blocks: int = 940  # 30 s; a talker who speaks only briefly stands out in their own segment
    max_onsets: int = 100_000  # of a segment
    # Sources are searched for, and roughly located, on a sample of the onsets. Only the final iteration uses all.
    sampled_onsets: int = 2000
    max_sample_stride: int = 4
    rough_iterations: int = 2
    min_separation_rad: float = math.radians(5)  # errors in a wide array's geometry split one talker this far
    min_separation_beams: float = 1.3
    chance_frame_evidence: float = 1.5
    max_frame_evidence: float = 10.0
    # Beside a talker the network hears speech whoever it is from. So a source needs evidence of its own, at moments
    # when the stronger ones have none: this fraction of theirs is taken off, decaying over some frames.
    masking_fraction: float = 0.8
    masking_decay: float = 0.7
    masking_frames: int = 6
    min_evidence: float = 6.0
    min_relative_evidence: float = 0.008  # of the first source's, on top of that
    min_speech_fraction: float = 0.2  # of a source's evidence, from segments with speech: an hour of music has a few


@dataclass
class Candidate:
    azimuth: float
    height: float  # as in DirectionSpace
    evidence: float  # in frames where no stronger candidate has any; 0 if it could be chance
    support: float  # the evidence in all frames
    speech_evidence: float = 0.0  # the part of `evidence` from segments in which the network heard speech there


class BatchLocalizer:
    """Adds the direction that explains most of what is left, refines all by EM, and repeats. Then asks who speaks."""

    def __init__(self, model: ArrayModel, scorer: CellScorer, parameters: BatchParameters | None = None):
        self._model, self._scorer, self._parameters = model, scorer, parameters or BatchParameters()
        self._likelihood = get_onset_likelihood(model)
        self._search = GridSearch(self._likelihood)
        beam_limit = self._parameters.min_separation_beams * self._likelihood.space.beam_width
        self._resolution = max(beam_limit, self._parameters.min_separation_rad)

    def find_talkers(
        self, recording: Recording, n_sources: int | None, recording_map: RecordingMap | None = None
    ) -> tuple[Direction, ...]:
        """Return the talkers, strongest first. If `n_sources` asks for more than there are, other sounds follow them.

        Each segment's onsets are also added to `recording_map`.
        """
        parameters, blocks = self._parameters, read_blocks_with_onsets(self._model, recording)
        found: list[Candidate] = []
        while segment := list(islice(blocks, parameters.segment_blocks)):
            onsets = concatenate_onsets((block_onsets for _, block_onsets in segment), parameters.max_onsets)
            if recording_map:
                recording_map.add_segment(onsets)
            for candidate in self._fit_segment(onsets, [block for block, _ in segment], n_sources):
                self._merge_candidate(found, candidate)
        found.sort(
            key=lambda source: (-self._is_talker(source) * source.speech_evidence, -source.evidence, -source.support)
        )
        if n_sources is None and found:  # over many segments, some reflection will have passed
            minimum = 0.1 * parameters.min_relative_evidence * found[0].speech_evidence
            found = [source for source in found if self._is_talker(source) and source.speech_evidence > minimum]
        return tuple(
            Direction(
                fold_to_front(source.azimuth, self._model.facing), self._likelihood.space.get_elevation(source.height)
            )
            for source in found[: n_sources or MAX_TALKERS]
        )

    def _is_talker(self, candidate: Candidate) -> bool:
        return candidate.speech_evidence > self._parameters.min_speech_fraction * candidate.evidence

    def _fit_segment(self, onsets: Onsets, blocks: Sequence[AnalysisBlock], n_sources: int | None) -> list[Candidate]:
        onsets = self._likelihood.whiten_onsets(onsets)
        found = self._find_sources(onsets, blocks, n_sources)
        if n_sources and not any(source.evidence for source in found):  # nothing begins, as with steady noise
            attempts = self._add_candidates(onsets._replace(novelty=np.ones_like(onsets.novelty)), len(blocks))
            found = next((sources for sources in attempts if len(self._get_reportable(sources)) == n_sources), found)
            found = [replace(source, evidence=0.0, support=1e-3 * source.support) for source in found]
        if found:
            self._refine_candidates(found, onsets, 1)
        return self._get_reportable(found)

    def _find_sources(self, onsets: Onsets, blocks: Sequence[AnalysisBlock], n_sources: int | None) -> list[Candidate]:
        """Return all that stand out, and at least `n_sources`; but no more than those, if all of them are talkers."""
        found: list[Candidate] = []
        history = SpeechHistory(self._scorer, blocks)
        for found in self._add_candidates(onsets, len(blocks)):
            count = len(self._get_reportable(found))
            if not found[-1].evidence and count >= (n_sources or 0):
                found = found if n_sources and count == n_sources else found[:-1]
                break
            if count == n_sources and self._classify_candidates(found, history) == n_sources:
                return found
        self._classify_candidates(found, history)
        return found

    def _classify_candidates(self, candidates: list[Candidate], history: SpeechHistory) -> int:
        """Mark those that are speech, and return their number."""
        reportable = self._get_reportable(candidates)
        for candidate in reportable:
            candidate.speech_evidence = candidate.evidence and candidate.evidence * history.has_speech(
                candidate.azimuth
            )
        return sum(map(self._is_talker, reportable))

    def _add_candidates(self, onsets: Onsets, block_count: int) -> Iterator[list[Candidate]]:
        """Yield the candidates so far, after each that is added."""
        parameters, search, novel_index = self._parameters, self._search, onsets.novelty.nonzero()[0]
        if not len(novel_index):
            return
        stride = min(-(-len(novel_index) // parameters.sampled_onsets), parameters.max_sample_stride)
        novel, sample = onsets.select_indices(novel_index), onsets.select_indices(novel_index[::stride])
        grid_ratios, background = search.compute_ratios(novel)
        frame_starts = np.flatnonzero(np.diff(sample.frames, prepend=-1))
        found: list[Candidate] = []
        density, masking = background, np.zeros(2 * block_count)
        while len(found) < 2 * MAX_TALKERS:
            gains = sample.novelty[:, None] * compute_log_likelihood_gains(
                grid_ratios[::stride], density[::stride, None]
            )
            frame_gains = np.clip(stride * np.add.reduceat(gains, frame_starts), 0, parameters.max_frame_evidence)
            support = frame_gains.sum(0) * search.prior**0.1
            for candidate in found:
                support[np.abs(wrap_angle(search.azimuths - candidate.azimuth)) < self._resolution] = 0
            best = support.argmax()
            found = [*found, Candidate(search.azimuths[best], search.heights[best], 0.0, support[best] + 1e-9)]
            self._refine_candidates(found, sample, parameters.rough_iterations)
            points = np.array([(candidate.azimuth, candidate.height) for candidate in found])
            ratios = self._likelihood.compute_ratios(novel, self._likelihood.compute_templates(*points.T))
            gains = novel.novelty * compute_log_likelihood_gains(ratios[:, -1], density)
            frame_evidence = np.bincount(novel.frames, gains, len(masking))
            unmasked = frame_evidence - parameters.masking_fraction * masking - parameters.chance_frame_evidence
            evidence = float(np.clip(unmasked, 0, parameters.max_frame_evidence).sum())
            if evidence > parameters.min_evidence + parameters.min_relative_evidence * found[0].evidence:
                found[-1].evidence = evidence
            yield found
            density = background + TALKER_WEIGHT * ratios.sum(1)
            for lag in range(min(parameters.masking_frames, len(masking))):
                decayed = parameters.masking_decay**lag * frame_evidence[: len(masking) - lag]
                masking[lag:] = np.maximum(masking[lag:], decayed)

    def _refine_candidates(self, candidates: list[Candidate], onsets: Onsets, iterations: int) -> None:
        points = [(candidate.azimuth, candidate.height) for candidate in candidates]
        for candidate, point in zip(
            candidates, refine_points(self._likelihood, points, onsets, iterations), strict=True
        ):
            candidate.azimuth, candidate.height = point

    def _get_reportable(self, candidates: list[Candidate]) -> list[Candidate]:
        """Leave out the excluded, and those at an earlier one's azimuth: they are its reflection off the floor."""
        return [
            candidate
            for index, candidate in enumerate(candidates)
            if all(
                abs(wrap_angle(candidate.azimuth - earlier.azimuth)) > self._resolution
                for earlier in candidates[:index]
            )
            and not self._model.prior.get_exclusion_mask(fold_to_front(candidate.azimuth, self._model.facing))
        ]

    def _merge_candidate(self, found: list[Candidate], new: Candidate) -> None:
        """Add a segment's candidate to those of the segments before."""
        old = min(found, key=lambda candidate: abs(wrap_angle(candidate.azimuth - new.azimuth)), default=None)
        if old is None or abs(wrap_angle(old.azimuth - new.azimuth)) > self._resolution:
            found.append(new)
            return
        fraction = new.support / (old.support + new.support)
        old.azimuth += fraction * wrap_angle(new.azimuth - old.azimuth)
        old.height += fraction * (new.height - old.height)
        old.evidence += new.evidence
        old.support += new.support
        old.speech_evidence += new.speech_evidence
