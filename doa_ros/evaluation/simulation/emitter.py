"""Render the spatial image of one source, while it and the array move."""

import math
from itertools import pairwise

import numpy as np

from doa_ros.core.errors import InputError
from doa_ros.evaluation.simulation.responses import LEAD_SAMPLES, ImageSourceModel, convolve_mimo
from doa_ros.evaluation.simulation.scene import NOMINAL_RMS, Scene, Source, transform_to_fixed_frame
from doa_ros.evaluation.simulation.sounds import LoudspeakerSignal, Signal

MIN_DISTANCE_M, MIN_ON_ROBOT_DISTANCE_M = 0.1, 0.02  # between a source and a microphone


def compute_source_positions(source: Source, times: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Return the source's positions in the fixed frame in m, (n_times, 3). `poses` is `Scene.get_poses(times)`."""
    return transform_to_fixed_frame(source.get_offsets(times), poses) if source.on_robot else source.get_offsets(times)


def check_path(scene: Scene, source: Source, label: str, times: np.ndarray) -> float:
    """Raise InputError if `source` leaves the room or comes too close to the array at any of `times`.

    Return its maximum distance in m from the array or the origin.
    """
    poses, room = scene.get_poses(times), scene.room
    positions = compute_source_positions(source, times, poses)
    if room.rt60_s and not room.contains_points(room.origin + positions):
        raise InputError(f"{label} is outside the room: lower its distance_m, or raise room.size_m")
    distances = np.linalg.norm(positions - poses * [1, 1, 0], axis=1)
    if source.on_robot:
        offsets = np.unique(source.get_offsets(times), axis=0)
        is_too_close = np.linalg.norm(offsets[:, None] - scene.array.positions, axis=2).min() < MIN_ON_ROBOT_DISTANCE_M
    else:
        is_too_close = distances.min() < np.linalg.norm(scene.array.positions, axis=1).max() + MIN_DISTANCE_M
    if is_too_close:
        advice = ", or let the array pass elsewhere" if poses[:, :2].any() and not source.on_robot else ""
        raise InputError(f"{label} touches the array: raise its distance_m{advice}")
    return max(distances.max(), np.linalg.norm(positions, axis=1).max())


class Emitter:
    """Convolves a source's signal with a time-varying early response and a fixed late reverberation tail."""

    def __init__(
        self,
        source: Source,
        signal: Signal | LoudspeakerSignal,
        mics: np.ndarray,
        first_pose: np.ndarray,
        image_sources: ImageSourceModel,
        tail: np.ndarray,
    ):
        """`mics`, (n_mics, 3) in m, is in the array's frame. The gain gives `level_db` at `first_pose`, shape (3,)."""
        self._source, self._signal, self._mics, self._image_sources, self._tail = (
            source,
            signal,
            mics,
            image_sources,
            tail,
        )
        self._state, self._early = np.full(6, np.nan), np.zeros((0, 0), np.float32)
        early = self._get_early_response(self._compute_states(np.zeros(1), first_pose[None])[0])
        power = (np.sum(early**2) + np.sum(tail**2)) / len(mics)
        self._gain = NOMINAL_RMS * 10 ** (source.level_db / 20) / math.sqrt(power)

    def render_into(self, image: np.ndarray, edges: np.ndarray, poses: np.ndarray) -> None:
        """Render samples `edges[0]` to `edges[-1]` into the zeroed `image`, shape (n_mics, n_samples).

        `poses`, (n_edges, 3), is the array's pose at each edge. Early responses are cross-faded between edges.
        """
        states = self._compute_states(edges / self._signal.rate, poses)
        if (states == states[0]).all():
            image += self._convolve_range(self._get_early_response(states[0]), edges[0], edges[-1])
        else:
            for (start, stop), (before, after) in zip(pairwise(edges), pairwise(states), strict=True):
                if self._signal.get_samples(start - 2 * self._early.shape[1], stop + LEAD_SAMPLES).any():
                    old, new = (
                        self._convolve_range(self._get_early_response(state), start, stop) for state in (before, after)
                    )
                    image[:, start - edges[0] : stop - edges[0]] = old + (new - old) * np.linspace(0, 1, stop - start)
        image += self._convolve_range(self._tail, edges[0], edges[-1])
        image *= self._gain

    def _compute_states(self, times: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Return the source's position and the array's pose, concatenated to shape (n_times, 6)."""
        return np.column_stack([compute_source_positions(self._source, times, poses), poses])

    def _get_early_response(self, state: np.ndarray) -> np.ndarray:
        if (state != self._state).any():
            self._state, self._early = (
                state,
                self._image_sources.compute_early_response(state[:3], transform_to_fixed_frame(self._mics, state[3:])),
            )
        return self._early

    def _convolve_range(self, response: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Return samples `start` to `stop` of the signal convolved with `response`, shape (n_mics, stop - start)."""
        dry = self._signal.get_samples(start + LEAD_SAMPLES - response.shape[1] + 1, stop + LEAD_SAMPLES)
        return (
            convolve_mimo(response[:, None], dry[None])
            if dry.any()
            else np.zeros((len(response), stop - start), np.float32)
        )
