"""`guided_mvdr` on a stream: the statistics of the talkers and the room, and the schedule of filter updates."""

import math
from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from doa_ros.core.array.acoustics import SOUND_SPEED, ArrayModel
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.results import Track
from doa_ros.core.separation.base import SeparatedSegment, SeparatorContext, SpectralFilter
from doa_ros.core.separation.guided.bands import Bands
from doa_ros.core.separation.guided.beams import BeamFilter, Beamformer, design_filter
from doa_ros.core.separation.guided.cacgmm import (
    Cacgmm,
    Component,
    compute_prior_covariance,
    get_spatial_covariances,
    refine_posteriors,
)
from doa_ros.core.separation.guided.hermitian import POWER_FLOOR
from doa_ros.core.separation.guided.mvdr import Mvdr
from doa_ros.core.separation.guided.wpe import FRAME_SIZE, FRAMES_PER_UPDATE, WPE_BINS, Wpe
from doa_ros.core.stream.block import UPDATE_S

LOADING = 3e-5  # diagonal loading, near the minimum that single precision allows
# See compute_prior_covariance and Mvdr. Larger than offline, since there is less data and more gain mismatch.
SENSOR_NOISE, PRIOR_POWER = 0.004, 0.25
MAX_FINE_HZ = 2500  # see Bands.from_frame_size
MIN_BATCH_UPDATES, MAX_BATCH_UPDATES = 6, 48  # per fit; batches are short while a talker is new or moves
# After this many observed updates, fits are this many updates apart.
CONVERGED_UPDATES, CONVERGED_FIT_INTERVAL = 200, 192
# At low frequencies, microphone mismatch outweighs direction. The background class has learned the mismatch and would
# win those bins, so a new talker starts with this many frames' weight of the background's spatial covariance.
BACKGROUND_PRIOR_FRAMES = 2.0
INITIAL_EM_ITERATIONS = 3  # on a new talker's first batch
NEW_SOUND_FIT_DELAY = 24  # updates; in an earlier fit, other classes could absorb a talker who is not yet listed
ACTIVITY_TIMEOUT_S = 0.5  # a talker with no detection for this long is treated as silent
# A smaller displacement, in radians, is left to the adaptation.
MIN_AZIMUTH_CHANGE, MIN_ELEVATION_CHANGE = math.radians(2.5), math.radians(10)
MOTION_DECAY_RATE = 2.5  # of the statistics, per radian of phase shift that a displacement causes across the array
WPE_MOTION_DECAY_RATIO = 0.3  # the rate for the WPE statistics, relative to MOTION_DECAY_RATE
MAX_STORED_TALKERS = 12  # listed or not


class TalkerComponent(Component):
    """A talker's mixture class, with the direction for which its statistics hold."""

    def __init__(self, track: Track, steering: np.ndarray, prior: np.ndarray):
        super().__init__(prior)
        self.steered_track, self.steering = track, steering
        self.n_observed_updates = 0.0  # decays when the talker moves

    @property
    def fit_interval(self) -> float:
        """The number of updates between two fits, which grows as the statistics converge."""
        if self.n_observed_updates >= CONVERGED_UPDATES:
            return CONVERGED_FIT_INTERVAL
        return min(MIN_BATCH_UPDATES + self.n_observed_updates / 2, MAX_BATCH_UPDATES)

    def get_displacement(self, track: Track) -> float:
        """Return the angle in radians from the steered direction to `track`, or 0 if it is below the thresholds."""
        azimuth_change = abs(wrap_angle(track.azimuth - self.steered_track.azimuth))
        elevation_change = abs(track.elevation - self.steered_track.elevation)
        if elevation_change > max(azimuth_change, MIN_ELEVATION_CHANGE):
            return elevation_change
        return azimuth_change if azimuth_change > MIN_AZIMUTH_CHANGE else 0.0


class LiveSeparation:
    """Filters every frame without delay, and adapts in batches, which is many times cheaper than per frame.

    `memory_s` is the time constant of the statistics, and `min_gain` the post-filter's floor.
    """

    def __init__(self, model: ArrayModel, memory_s: float, min_gain: float, dereverberate: bool):
        self._model, self._memory_s, self._min_gain = model, memory_s, min_gain
        self._centre_bins, self._freqs, self._band_indices = Bands.from_frame_size(FRAME_SIZE, MAX_FINE_HZ)
        self._coherence = model.coherence(self._freqs)
        radius = math.sqrt((model.positions**2).sum(1).mean())
        self._phase_per_radian = (1 + math.tau * radius / SOUND_SPEED * self._freqs).astype(np.float32)

        self._wpe = Wpe(model.n_mics) if dereverberate else None
        self._background = Component(compute_prior_covariance(self._coherence, SENSOR_NOISE))
        self._talkers: dict[int, TalkerComponent] = {}  # by track id, the least recently listed first
        self._track_ids: list[int] = []
        self._filter: BeamFilter | None = None
        self._apply_filters: SpectralFilter = partial(self._filter_past_frames, None)
        self._beamformer = Beamformer(min_gain)

        self._n_context_frames = self._wpe.n_context_frames if self._wpe else 0
        # The frames of the latest call, preceded by their context.
        self._frames = np.zeros((self._n_context_frames, model.n_mics, len(self._band_indices)), np.complex64)
        # The frames and context of each update since the last fit.
        self._batch: deque[np.ndarray] = deque(maxlen=MAX_BATCH_UPDATES)
        self._updates_since_fit = 0  # including those that have left `_batch`
        self._forced_fit_interval = 0  # overrides the talkers' intervals after a new sound; 0 for none
        self._rotation_rad = 0.0  # of the array, since the WPE statistics last decayed for it

    def process(self, spectra: np.ndarray, contexts: Sequence[SeparatorContext]) -> list[SeparatedSegment]:
        """Implement Separator.process. A new segment starts at each filter update."""
        self._buffer_frames(spectra)
        segments = []
        start, has_list_changed = 0, [track.id for track in contexts[0].tracks] != self._track_ids
        for index, (tracks, rotation_rad, has_new_sound) in enumerate(contexts):
            if has_new_sound:
                self._forced_fit_interval = self._forced_fit_interval or self._updates_since_fit + NEW_SOUND_FIT_DELAY
            self._add_to_batch(index)
            self._rotation_rad += rotation_rad
            if has_list_changed and not index:
                self._update_talker_list(tracks)
                active_talkers = [self._talkers[track.id] for track in self._get_active_tracks(tracks)]
                if any(talker.n_observed_updates < CONVERGED_UPDATES for talker in active_talkers):
                    self._fit_mixture(tracks)
                self._update_filter(tracks)
            elif self._is_fit_due(tracks):
                if start < index:
                    segments.append(self._filter_updates(start, index))
                start = index
                self._fit_mixture(tracks)
                self._update_filter(tracks)
        return [*segments, self._filter_updates(start, len(contexts))]

    def update_statistics(self, spectra: np.ndarray, tracks: Sequence[Track], rotation_rad: float) -> None:
        """Implement Separator.update_statistics, with one fit for all of `spectra`."""
        self._buffer_frames(spectra)
        for index in range(len(spectra) // FRAMES_PER_UPDATE):
            self._add_to_batch(index)
        self._rotation_rad += rotation_rad
        self._update_talker_list(tracks)
        self._fit_mixture(tracks)
        self._update_filter(tracks)

    def _filter_updates(self, start: int, end: int) -> SeparatedSegment:
        return SeparatedSegment(
            self._filter_frames(self._beamformer, self._filter, self._get_frames(start, end)), self._apply_filters
        )

    def _filter_past_frames(self, beam_filter: BeamFilter | None, spectra: np.ndarray) -> np.ndarray:
        frames = np.concatenate([np.zeros_like(self._frames[: self._n_context_frames]), spectra])
        return self._filter_frames(Beamformer(self._min_gain), beam_filter, frames)

    def _buffer_frames(self, spectra: np.ndarray) -> None:
        self._frames = np.concatenate([self._frames[len(self._frames) - self._n_context_frames :], spectra])

    def _get_frames(self, start: int, end: int) -> np.ndarray:
        """Return the frames of the buffered updates in [`start`, `end`), preceded by their context."""
        return self._frames[start * FRAMES_PER_UPDATE : end * FRAMES_PER_UPDATE + self._n_context_frames]

    def _add_to_batch(self, update: int) -> None:
        self._batch.append(self._get_frames(update, update + 1))
        self._updates_since_fit += 1

    def _filter_frames(self, beamformer: Beamformer, beam_filter: BeamFilter | None, frames: np.ndarray) -> np.ndarray:
        return (
            beamformer.apply_filter(beam_filter, frames, self._n_context_frames)
            if beam_filter
            else frames[self._n_context_frames :, :0]
        )

    def _is_fit_due(self, tracks: Sequence[Track]) -> bool:
        """Return whether an active talker has moved or has reached its fit interval."""
        if self._updates_since_fit < MIN_BATCH_UPDATES:
            return False
        for track in self._get_active_tracks(tracks):
            talker = self._talkers[track.id]
            if self._updates_since_fit >= (self._forced_fit_interval or talker.fit_interval) or talker.get_displacement(
                track
            ):
                return True
        return False

    def _get_active_tracks(self, tracks: Sequence[Track]) -> list[Track]:
        """Return the tracks that may have spoken during the current batch."""
        return [track for track in tracks if track.silent_s < len(self._batch) * UPDATE_S + ACTIVITY_TIMEOUT_S]

    def _update_talker_list(self, tracks: Sequence[Track]) -> None:
        """Create classes for new tracks. This precedes the fit, or the background would absorb their first words."""
        for track in tracks:
            if track.id not in self._talkers:
                self._talkers[track.id] = TalkerComponent(track, *self._compute_steering_and_prior(track))
            self._talkers[track.id] = self._talkers.pop(track.id)
        for track_id in list(self._talkers)[: -max(MAX_STORED_TALKERS, len(tracks))]:
            del self._talkers[track_id]
        self._compensate_motion([track for track in tracks if track.id not in self._track_ids])
        self._track_ids = [track.id for track in tracks]

    def _fit_mixture(self, tracks: Sequence[Track]) -> None:
        """Run one EM step on the batch. The statistics of silent talkers neither decay nor change."""
        talkers = [self._talkers[track.id] for track in self._get_active_tracks(tracks)]
        frames = self._pop_batch(should_adapt_wpe=bool(talkers))
        if not (n_updates := frames.shape[1]):
            return
        components = [self._background, *talkers]
        new_talkers = [talker for talker in talkers if not talker.n_observed_updates]
        for talker in new_talkers:
            talker.normalized_scatter += BACKGROUND_PRIOR_FRAMES * get_spatial_covariances([self._background])[0]
        posteriors = Cacgmm(get_spatial_covariances(components), LOADING).compute_posteriors(frames)
        # Iterate for a new talker: bins that another class wins in the first fit tend to stay with it.
        for _ in range(INITIAL_EM_ITERATIONS - 1 if new_talkers else 0):
            posteriors = refine_posteriors(posteriors, components, frames, LOADING)
        for component, masks, variances in zip(components, *posteriors, strict=True):
            component.scale_statistics(math.exp(-n_updates * UPDATE_S / self._memory_s))
            component.accumulate_statistics(frames, masks, variances)
        for talker in talkers:
            talker.n_observed_updates += n_updates

    def _pop_batch(self, should_adapt_wpe: bool) -> np.ndarray:
        """Empty the batch and return it dereverberated, without digital silence: (n_bands, n_updates, n_mics).

        Frames overlap so much that the mixture needs only the last frame of each update.
        """
        batch, self._batch = self._batch, deque(maxlen=MAX_BATCH_UPDATES)
        self._updates_since_fit = self._forced_fit_interval = 0
        latest = np.stack([frames[-1].take(self._centre_bins, axis=1) for frames in batch]).transpose(2, 0, 1).copy()
        is_nonzero = latest.any((0, 2))
        if self._wpe and is_nonzero.any():
            chunks = [batch[0][: self._n_context_frames], *(frames[self._n_context_frames :] for frames in batch)]
            wpe_frames = np.concatenate([piece[..., :WPE_BINS] for piece in chunks]).transpose(2, 0, 1)
            wpe_bins = self._centre_bins[self._centre_bins < WPE_BINS]
            latest[: len(wpe_bins)] = self._wpe.process(wpe_frames, should_adapt_wpe)[
                wpe_bins, FRAMES_PER_UPDATE - 1 :: FRAMES_PER_UPDATE
            ]
        return latest if is_nonzero.all() else latest.compress(is_nonzero, axis=1)

    def _update_filter(self, tracks: Sequence[Track]) -> None:
        self._compensate_motion(tracks)
        if self._wpe and abs(self._rotation_rad) > MIN_AZIMUTH_CHANGE:
            self._wpe.decay_statistics(
                self._compute_motion_decay(WPE_MOTION_DECAY_RATIO * abs(self._rotation_rad))[self._band_indices]
            )
            self._rotation_rad = 0.0
        self._filter = self._design_filter([self._talkers[track.id] for track in tracks]) if tracks else None
        self._apply_filters = partial(self._filter_past_frames, self._filter)

    def _compensate_motion(self, tracks: Sequence[Track]) -> None:
        """Rotate the statistics of each talker who has moved to the new direction, and decay them."""
        for track in tracks:
            talker = self._talkers[track.id]
            if displacement := talker.get_displacement(track):
                decay = self._compute_motion_decay(displacement)
                steering, talker.prior = self._compute_steering_and_prior(track)
                shift = steering * talker.steering.conj()
                shift *= np.sqrt(decay)[:, None] / (np.abs(shift) + POWER_FLOOR)
                talker.scale_statistics(shift[:, :, None] * shift[:, None].conj())
                talker.steered_track, talker.steering = track, steering
                talker.n_observed_updates *= float(decay[0])

    def _design_filter(self, talkers: Sequence[TalkerComponent]) -> BeamFilter:
        components = [self._background, *talkers]
        spatial_covariances = get_spatial_covariances(components)
        mvdr = Mvdr(components, spatial_covariances, PRIOR_POWER, LOADING)
        responses = mvdr.estimate_direct_responses(np.stack([talker.steering for talker in talkers]))
        prediction = self._wpe.prediction if self._wpe else None
        return design_filter(
            mvdr.compute_weights(responses), responses, spatial_covariances, prediction, self._band_indices
        )

    def _compute_steering_and_prior(self, track: Track) -> tuple[np.ndarray, np.ndarray]:
        """Return the steering vector and the prior spatial covariance for the direction of `track`."""
        steering = self._model.steering(self._freqs, np.array([track.azimuth]), np.array([track.elevation]))[:, 0]
        return steering, compute_prior_covariance(self._coherence, SENSOR_NOISE, steering)

    def _compute_motion_decay(self, angle: float) -> np.ndarray:
        """Return the factor on the statistics after a displacement of `angle` radians, shape (n_bands,)."""
        return np.exp(-MOTION_DECAY_RATE * angle * self._phase_per_radian)
