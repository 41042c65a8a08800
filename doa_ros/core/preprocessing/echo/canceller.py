"""The echo canceller's interface."""

import math
from collections.abc import Sequence

import numpy as np

from doa_ros.core.preprocessing.echo.loudspeaker import PPM
from doa_ros.core.preprocessing.echo.parameters import EchoParameters
from doa_ros.core.preprocessing.echo.playback import PlaybackQueue
from doa_ros.core.preprocessing.echo.result import EchoBlock, EchoStatus
from doa_ros.core.preprocessing.echo.tracker import DelayTracker
from doa_ros.core.stream.block import RATE, AudioBlock

ERLE_DECAY = 0.98  # per block


class EchoCanceller:
    """Subtracts the robot's own voice from each block, with no delay. With no playback, it passes the input on.

    Playback from software replaces a loopback channel from its first non-zero block on.
    """

    def __init__(self, n_mics: int, parameters: EchoParameters | None = None):
        self._n_mics, self._parameters = n_mics, parameters or EchoParameters()
        self._queue = PlaybackQueue()  # of the playback from software
        self._has_software_playback = False
        self._tracker: DelayTracker | None = None
        self._is_speaking = False
        self._input_energy = self._output_energy = 0.0
        self.select_microphones(range(n_mics))

    def get_status(self) -> EchoStatus:
        if (tracker := self._tracker) is None:
            return EchoStatus()
        problem, delay, wait_s = tracker.describe_problem(), tracker.delay, tracker.arrival_lag.wait_s
        problems = (problem,) if problem else ()
        if tracker.model is None or delay is None:
            return EchoStatus(True, problems=problems, wait_s=wait_s)
        has_energy = self._input_energy * self._output_energy > 0
        removed_db = 10 * math.log10(self._input_energy / self._output_energy) if has_energy else None
        drift_ppm = tracker.model.loudspeaker.drift / PPM
        return EchoStatus(True, self._is_speaking, delay / RATE, removed_db, drift_ppm, problems, wait_s)

    def restart_stream(self) -> None:
        """Begin another pass over the input: discard the queued playback and the delay, and keep the echo model."""
        self._queue.clear()
        if self._tracker:
            self._tracker.restart_stream()

    def select_microphones(self, mics: Sequence[int]) -> None:
        """Adapt on these microphones only. A faulty one would slow the adaptation of all."""
        self._mic_weights = np.zeros(self._n_mics, np.float32)
        self._mic_weights[list(mics)] = 1 / len(mics)

    def add_playback(self, block: AudioBlock, n_pending_blocks: int = 0) -> None:
        """Queue what the loudspeaker plays: mono or stereo, at any rate, stamped or not.

        `n_pending_blocks` microphone blocks have been captured, but not yet processed.
        Raises InputError, and changes nothing, if the block cannot be played.
        """
        start, tracker = self._queue.add_block(block), self._tracker
        if not self._has_software_playback and (tracker is None or block.samples.any()):
            self._has_software_playback = bool(block.samples.any())
            if tracker is None or tracker.playback is not self._queue:
                self._tracker = tracker = DelayTracker(self._queue, self._n_mics, True, self._parameters)
        if start is not None and tracker and tracker.playback is self._queue:
            tracker.note_arrival(start, n_pending_blocks)

    def should_wait(self, n_pending_blocks: int) -> bool:
        """Return whether the first of `n_pending_blocks` should wait for playback that has recently been as late."""
        return self._tracker is not None and self._tracker.should_wait(n_pending_blocks)

    def process(self, samples: np.ndarray, loopback: np.ndarray | None, stamp_ns: int) -> EchoBlock:
        """Cancel the echo in `samples`, (n_mics, 512), captured at `stamp_ns` with `loopback`, (1 or 2, 512)."""
        gap, tracker = self._queue.synchronize_clock(stamp_ns), self._tracker
        if gap and tracker and tracker.playback is self._queue:
            tracker.skip_samples(gap)
        if loopback is not None and len(loopback) and not self._has_software_playback:
            if tracker is None or tracker.playback is self._queue:
                self._tracker = tracker = DelayTracker(PlaybackQueue(), self._n_mics, False, self._parameters)
            tracker.playback.add_loopback(loopback)
        if tracker is None:
            self._queue.advance_block()
            return EchoBlock(samples)
        result = tracker.process(samples, self._mic_weights)
        self._queue.advance_block()
        if tracker.playback is not self._queue:
            tracker.playback.advance_block()
        self._is_speaking = result.is_robot_speaking
        if result.echo_estimate is not None:
            self._input_energy = ERLE_DECAY * self._input_energy + float(np.vdot(samples, samples))
            self._output_energy = ERLE_DECAY * self._output_energy + float(np.vdot(result.samples, result.samples))
        return result
