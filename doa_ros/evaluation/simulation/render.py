"""Render a scene, in chunks or whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.errors import InputError
from doa_ros.core.stream.poses import Orientation
from doa_ros.evaluation.scoring.truth import GroundTruthSegment, Truth
from doa_ros.evaluation.simulation.emitter import Emitter, check_path, compute_source_positions
from doa_ros.evaluation.simulation.responses import ImageSourceModel, convolve_mimo, design_diffuse_filters
from doa_ros.evaluation.simulation.scene import NOMINAL_RMS, Scene, Source, Talker, evaluate_curve
from doa_ros.evaluation.simulation.sounds import (
    FRAME_S,
    LoudspeakerSignal,
    Signal,
    create_noise_signal,
    create_speech_signal,
    get_pink_spectrum,
)

STEP_S = 0.016  # during motion, impulse responses are updated at this interval and cross-faded
CHUNK_S = 1.024
TRAILING_SILENCE_S = 0.5
SEGMENT_FRAMES = 5  # the length of a moving source's ground-truth segments, in units of FRAME_S
POSE_PERIOD_S = 0.02


@dataclass(frozen=True)
class Simulation:
    """A whole scene, in float32 at `scene.sample_rate`."""

    scene: Scene
    mixture: np.ndarray  # (n_samples, n_channels): all channels of the array's stream
    images: np.ndarray  # (n_talkers, n_samples, n_mics): each talker's spatial image
    dry: np.ndarray  # (n_talkers, n_samples): the anechoic speech at the nominal level
    truth: Truth
    orientations: list[Orientation]  # stamped from 0
    playback: np.ndarray | None = None  # (n_samples,): as it is sent to the loudspeaker, if there is one


def simulate(scene: Scene) -> Simulation:
    """Render the whole of `scene` in memory."""
    renderer = Renderer(scene)
    mixtures, images = zip(*renderer.iterate_chunks(), strict=True)
    mixture, image = np.concatenate(mixtures), np.concatenate(images, axis=1)
    dry = np.array([NOMINAL_RMS * signal.get_samples(0, len(mixture)) for signal in renderer.speech], np.float32)
    playback = renderer.loudspeaker.get_playback(0, len(mixture)) if renderer.loudspeaker else None
    dry = dry.reshape(image.shape[:2])
    return Simulation(scene, mixture, image, dry, renderer.get_truth(), renderer.get_orientations(), playback)


class Renderer:
    """Renders a scene incrementally from its start. Only the dry signals are held in memory."""

    def __init__(self, scene: Scene):
        self.scene, array, rate = scene, scene.array, scene.sample_rate
        self.names = [talker.name or str(number) for number, talker in enumerate(scene.talkers, 1)]
        if len(set(self.names)) < len(self.names):
            raise InputError("two talkers have the same name: give each their own, and all their turns under speech")
        self.speech = [create_speech_signal(talker, rate) for talker in scene.talkers]
        self.loudspeaker = LoudspeakerSignal(scene.loudspeaker, rate) if scene.loudspeaker else None
        ends = [signal.end for signal in (*self.speech, self.loudspeaker) if signal]
        self.duration_s = scene.duration_s or max(ends, default=0) / rate + TRAILING_SILENCE_S
        self.is_looped_back = bool(scene.loudspeaker and scene.loudspeaker.looped_back and array.playback_channels)
        self.n_channels = array.stream_channels or max(array.mic_channels + array.playback_channels) + 1
        if self.is_looped_back:
            array.select_playback_channels(np.empty((0, self.n_channels)))
        self._n_rendered = 0
        self._yaw: float | None = None

        self._times = np.arange(0, self.duration_s, 0.1)
        path = scene.get_poses(self._times) * [1, 1, 0]
        self.has_translation = bool(path.any())
        if scene.room.rt60_s and not scene.room.contains_points(scene.room.origin + path):
            raise InputError("the array leaves the room: x_m and y_m count from room.array_m")
        # Separate generators keep the noise identical with and without microphone mismatch or a loudspeaker.
        rng, mismatch_rng, loudspeaker_rng = (
            np.random.default_rng(s) for s in (scene.seed, [scene.seed, 1], [scene.seed, 2])
        )
        self._mics, self._gains = _sample_mic_mismatch(scene, mismatch_rng)
        self._diffuse = design_diffuse_filters(array, rate)
        self._signals = self.speech + [create_noise_signal(noise, rate, self.duration_s, rng) for noise in scene.noises]
        noise_names = [noise.name or str(number) for number, noise in enumerate(scene.noises, 1)]
        noise_labels = [f"noise {name}" for name in noise_names]
        # The truth has one case-insensitive namespace for talkers and noises, and a bare number suggests a talker.
        all_names = [name.casefold() for name in self.names + noise_names]
        self._noise_names = [
            name if all_names.count(name.casefold()) == 1 and not name.isdigit() else label
            for name, label in zip(noise_names, noise_labels, strict=True)
        ]
        labels = [f"talker {name}" for name in self.names] + noise_labels
        self._emitters = [
            self._create_emitter(source, signal, label, rng)
            for source, signal, label in zip([*scene.talkers, *scene.noises], self._signals, labels, strict=True)
        ]
        if scene.loudspeaker and self.loudspeaker:
            self._emitters.append(
                self._create_emitter(scene.loudspeaker, self.loudspeaker, "the loudspeaker", loudspeaker_rng)
            )
        self._background = _BackgroundNoise(scene, self._diffuse, rng)

    def render(self, n_samples: int, yaw_deg: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Render the next `n_samples`: the mixture (n_samples, n_channels) and the images (n_talkers, n_samples,
        n_mics).

        `yaw_deg` overrides the scene's yaw: the array rotates at a constant rate to reach it at the end of this chunk.
        """
        array, rate = self.scene.array, self.scene.sample_rate
        edges = self._n_rendered + np.append(np.arange(0, n_samples, round(STEP_S * rate)), n_samples)
        poses = self.scene.get_poses(edges / rate)
        if yaw_deg is not None:
            yaw = math.radians(yaw_deg)
            poses[:, 2] = np.interp(edges, edges[[0, -1]], [yaw if self._yaw is None else self._yaw, yaw])
        self._n_rendered, self._yaw = edges[-1], poses[-1, 2]
        images = np.zeros((len(self._emitters), array.n_mics, n_samples), np.float32)
        for image, emitter in zip(images, self._emitters, strict=True):
            emitter.render_into(image, edges, poses)
        images *= self._gains
        mixture = np.zeros((n_samples, self.n_channels), np.float32)
        mixture[:, array.mic_channels] = (images.sum(0) + self._gains * self._background.render_noise(n_samples)).T
        if self.loudspeaker and self.is_looped_back:
            mixture[:, array.playback_channels] = self.loudspeaker.get_playback(edges[0], edges[-1])[:, None]
        return mixture, images[: len(self.speech)].swapaxes(1, 2)

    def iterate_chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the results of `render` for consecutive chunks, until the scene ends."""
        rate = self.scene.sample_rate
        while (n_remaining := round(self.duration_s * rate) - self._n_rendered) > 0:
            yield self.render(min(n_remaining, round(CHUNK_S * rate)))

    def get_truth(self) -> Truth:
        """Return the ground truth of the talkers and noises, with azimuths relative to the scene's array poses."""
        sources = zip(
            [*self.scene.talkers, *self.scene.noises], self.names + self._noise_names, self._signals, strict=True
        )
        return Truth(
            segment for source, name, signal in sources for segment in self._generate_segments(source, name, signal)
        )

    def get_poses(self) -> tuple[np.ndarray, np.ndarray]:
        """Return times in s (n,) and `Scene.get_poses` (n, 3), sampled like odometry.

        Both are empty for a static array.
        """
        times = np.arange(math.ceil(self.duration_s / POSE_PERIOD_S) + 1) * POSE_PERIOD_S
        poses = self.scene.get_poses(times)
        return (times, poses) if self.has_translation or np.ptp(poses[:, 2]) else (times[:0], poses[:0])

    def get_orientations(self) -> list[Orientation]:
        """Return the poses as `Orientation`s stamped from 0. They include positions if the array translates."""
        times, poses = self.get_poses()
        return [
            Orientation.from_yaw(round(time * 1e9), yaw)._replace(
                position=(x, y, 0.0) if self.has_translation else None
            )
            for time, (x, y, yaw) in zip(times.tolist(), poses.tolist(), strict=True)
        ]

    def _generate_segments(self, source: Source, name: str, signal: Signal) -> Iterator[GroundTruthSegment]:
        """Yield the ground-truth segments of `source`. They include positions if the array translates."""
        times = np.arange(math.ceil(self.duration_s / FRAME_S) + 1) * FRAME_S
        poses, is_speech = self.scene.get_poses(times), isinstance(source, Talker)
        positions = compute_source_positions(source, times, poses)[:, :2]
        if self.has_translation and not source.on_robot:
            azimuths = wrap_angle(np.arctan2(*(positions - poses[:, :2]).T[::-1]) - poses[:, 2])
        else:
            azimuths = wrap_angle(
                np.radians(evaluate_curve(source.azimuth_deg, times)) - poses[:, 2] * (not source.on_robot)
            )
        is_active = signal.get_activity(times[:-1] + FRAME_S / 2)
        is_moving = (np.diff(azimuths) != 0) | (self.has_translation & np.diff(positions, axis=0).any(1))
        needs_split = is_moving & (np.arange(len(is_moving)) % SEGMENT_FRAMES == 0)
        boundaries = 1 + np.flatnonzero(np.diff(is_active) | np.diff(is_moving) | needs_split[1:])
        for first, last in pairwise([0, *boundaries, len(is_moving)]):
            if is_active[first] or (is_moving[first] and is_speech):
                x, y = positions[(first + last) // 2].tolist()
                ends, position = (azimuths[first], azimuths[last]), (x, y) if self.has_translation else None
                yield GroundTruthSegment(
                    times[first], times[last], name, *ends, bool(is_active[first]), position, is_speech
                )

    def _create_emitter(
        self, source: Source, signal: Signal | LoudspeakerSignal, label: str, rng: np.random.Generator
    ) -> Emitter:
        scene, start = self.scene, self._times[:1]
        first_pose = scene.get_poses(start) * [1, 1, 0]
        max_distance_m = check_path(scene, source, label, self._times)
        image_sources = ImageSourceModel(
            scene.room, scene.sample_rate, compute_source_positions(source, start, first_pose)[0], max_distance_m
        )
        return Emitter(
            source, signal, self._mics, first_pose[0], image_sources, image_sources.generate_tail(self._diffuse, rng)
        )


def _sample_mic_mismatch(scene: Scene, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the microphones' actual positions in m, (n_mics, 3), and linear gains, (n_mics, 1), with random errors."""
    n_mics = scene.array.n_mics
    if len(scene.gains_db) not in (0, n_mics):
        raise InputError(f"gains_db has {len(scene.gains_db)} values for {n_mics} microphones: give one for each")
    gains_db = scene.gain_error_db * rng.uniform(-1, 1, n_mics) + (scene.gains_db if len(scene.gains_db) else 0)
    positions = scene.array.positions + scene.position_error_m * rng.standard_normal((n_mics, 3))
    return positions, (10 ** (gains_db[:, None] / 20)).astype(np.float32)


class _BackgroundNoise:
    """Generates diffuse pink noise and white sensor noise."""

    def __init__(self, scene: Scene, diffuse: np.ndarray, rng: np.random.Generator):
        self._rng = rng
        self._sensor_rms, self._diffuse_rms = (
            0.0 if snr_db is None else NOMINAL_RMS * 10 ** (-snr_db / 20)
            for snr_db in (scene.sensor_snr_db, scene.diffuse_snr_db)
        )
        filters = fft.irfft(
            fft.rfft(diffuse) * get_pink_spectrum(fft.rfftfreq(diffuse.shape[-1], 1 / scene.sample_rate))
        )
        self._filters = (filters / np.sqrt(np.sum(filters**2) / len(filters))).astype(np.float32)
        self._noise_history = rng.standard_normal((len(filters), filters.shape[-1] - 1), np.float32)

    def render_noise(self, n_samples: int) -> np.ndarray:
        """Return the next samples, (n_mics, n_samples).

        They are drawn in time order, so chunk sizes do not affect them.
        """
        sensor_noise, diffuse_noise = self._rng.standard_normal(
            (n_samples, 2, len(self._noise_history)), np.float32
        ).transpose(1, 2, 0)
        if not self._diffuse_rms:
            return self._sensor_rms * sensor_noise
        diffuse_noise = np.concatenate([self._noise_history, diffuse_noise], axis=1)
        self._noise_history = diffuse_noise[:, n_samples:]
        return self._sensor_rms * sensor_noise + self._diffuse_rms * convolve_mimo(self._filters, diffuse_noise)
