"""The localizer's audio: a topic or a device, and the robot's playback, behind one bounded queue."""

import math
import time
from heapq import merge
from operator import itemgetter

from doa_ros.audio.backlog import AudioQueue, QueuedBlock
from doa_ros.audio.device.capture import DeviceCapture
from doa_ros.audio.pacing import WakeupScheduler
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio.decoder import Decoder, PlaybackDecoder
from doa_ros.messages.topics import PLAYBACK_TOPIC
from doa_ros.ros.inputs.replay_commands import is_replay
from doa_ros.ros.inputs.topic_source import TopicSource
from doa_ros.ros.node import ConfiguredNode
from doa_ros.ros.outputs.diagnostics import EVENT_S, Diagnostics

STARTUP_TIMEOUT_S = 1.5  # without any audio, after which it is reported missing
DISCOVERY_TIMEOUT_S = 5.0  # until then it is only a warning: a busy computer may still be finding the publisher
PLAYBACK_SEARCH_PERIOD_S = 0.25
MISSING_AUDIO_TIMEOUT_S = 0.5  # of ROS time after the stream has stopped, before that is reported
REPLAY_STALL_S = 1.0

Arrivals = list[tuple[AudioBlock, float]]


class LiveAudio:
    """With `source: auto` it opens both the topic and the device, and keeps the first to deliver valid audio."""

    def __init__(self, node: ConfiguredNode, diagnostics: Diagnostics):
        self._node, self._diagnostics = node, diagnostics
        configuration = node.configuration
        # Nothing is shed from a replay: it must be complete, and its latency does not matter.
        self._is_replay = is_replay(node)
        self._queue = AudioQueue(math.inf) if self._is_replay else AudioQueue()
        self.wakeup_scheduler = WakeupScheduler()
        self._started_at = self._diagnostics_time = time.monotonic()
        self._missing_since_ns: int | None = None  # the ROS time at which the audio was first found missing
        self._active_source, self._format = "", (0, 0)
        self._n_rejected = self._n_samples = 0
        self._playback = TopicSource(
            node,
            PLAYBACK_TOPIC,
            PlaybackDecoder,
            self.report_rejected_playback,
            search_period_s=PLAYBACK_SEARCH_PERIOD_S,
        )
        self._topic: TopicSource | None = None
        self._device: DeviceCapture | None = None
        if configuration.source == "topic" or (configuration.source == "auto" and not configuration.device):
            self._topic = TopicSource(node, "audio", Decoder, self.report_rejected_input, configuration.input.reliable)
        if configuration.source != "topic":
            self._device = DeviceCapture(configuration, node.now_ns)

    def collect_blocks(self) -> Arrivals:
        """Queue all received blocks, and return the microphones' with their arrival times. Call it regularly."""
        received = self._read_source()
        entries = [(QueuedBlock(block), arrival) for block, arrival in received]
        if playback_blocks := [
            (QueuedBlock(block, is_playback=True), arrival) for block, arrival in self._playback.read()
        ]:
            entries = list(merge(playback_blocks, entries, key=itemgetter(1)))
        for entry, arrival in entries:
            self._queue.enqueue_block(entry, arrival)
        for block, arrival in received:
            self.wakeup_scheduler.record_arrival(arrival, len(block.samples) / block.sample_rate)
        return received

    def dequeue_block(self) -> QueuedBlock | None:
        """Return the oldest queued block, or None. Warn if audio was shed."""
        shed_s, entry = self._queue.shed_s, self._queue.dequeue_block(time.monotonic())
        if self._queue.shed_s > shed_s:
            advice = "choose a lighter estimator or separator, or play the bag more slowly"
            self._diagnostics.report_warning(
                "overload", f"the CPU cannot keep up, so old audio is shed: {advice}", EVENT_S
            )
        return entry

    @property
    def has_queued_blocks(self) -> bool:
        """True if the queue is not empty."""
        return bool(self._queue)

    @property
    def has_stopped(self) -> bool:
        """True if the queue is empty and the next block is overdue; in a replay, by more than REPLAY_STALL_S."""
        return (
            not self._queue and self.wakeup_scheduler.get_overdue_s(time.monotonic()) > REPLAY_STALL_S * self._is_replay
        )

    def report_rejected_input(self, error: InputError) -> None:
        self._n_rejected += 1
        self._diagnostics.report_error("refused", str(error), EVENT_S)

    def report_rejected_playback(self, error: InputError) -> None:
        self._diagnostics.report_error("refused playback", str(error), EVENT_S)

    def get_diagnostics(self) -> dict[str, object]:
        """Report the input's problems, and return its values for /diagnostics."""
        now = time.monotonic()
        self._report_problems(now)
        samples_per_s = self._n_samples / (now - self._diagnostics_time)
        self._n_samples, self._diagnostics_time = 0, now
        values = {
            "source": self._active_source or "none yet",
            "sample_rate_hz": self._format[0],
            "channels": self._format[1],
            "input_rate_hz": round(samples_per_s),
            "refused_messages": self._n_rejected,
            "shed_s": round(self._queue.shed_s, 3),
        }
        if self._device:
            values |= {"device_overflows": self._device.overflows, "device_interruptions": self._device.interruptions}
        return values

    def close(self) -> None:
        """Close the device and destroy the subscriptions."""
        for source in (self._device, self._topic, self._playback):
            if source:
                source.close()

    def _read_source(self) -> Arrivals:
        if self._topic and (blocks := self._filter_valid_blocks(self._topic.read())):
            self._select_source(f"topic {self._topic.name}", blocks[-1][0])
            if self._device:
                self._device.close()
                self._device = None
            return blocks
        if self._device and (blocks := self._device.read_timed()):
            if self._device.preset and not self._node.configuration.array.x:
                self._node.parameters.adopt_array(self._device.preset)
            if blocks := self._filter_valid_blocks(blocks):
                self._select_source(f"device {self._device.device_name}", blocks[-1][0])
                if self._topic:
                    self._topic.close()
                    self._topic = None
                return blocks
        return []

    def _filter_valid_blocks(self, blocks: Arrivals) -> Arrivals:
        array, valid_blocks = self._node.configuration.array, []
        for block, arrival in blocks:
            try:
                if not array.x:
                    raise InputError("audio comes, but its array is not known: start with array:=PRESET or array:=FILE")
                if block.samples.shape[1] != self._format[1] or not self._active_source:
                    array.select_mic_channels(block.samples[:0])
                valid_blocks.append((block, arrival))
                self._n_samples += len(block.samples)
            except InputError as error:
                self.report_rejected_input(error)
        return valid_blocks

    def _select_source(self, source: str, block: AudioBlock) -> None:
        rate, n_channels = block.sample_rate, block.samples.shape[1]
        if (source, (rate, n_channels)) != (self._active_source, self._format):
            self._active_source, self._format = source, (rate, n_channels)
            array = self._node.configuration.array
            received = f"{array.n_mics} microphones of {array.file or 'the array'}"
            self._node.get_logger().info(f"listening to {source}: {n_channels} channels at {rate} Hz, {received}")

    def _report_problems(self, now: float) -> None:
        # A device has a watchdog of its own.
        sources = (self._topic, self._device) if not self._topic or self._is_audio_missing(now) else ()
        problems = "; ".join(problem for source in sources if source and (problem := source.problem))
        is_early = not self._active_source and now - self._started_at < DISCOVERY_TIMEOUT_S
        report = self._diagnostics.set_warning if is_early else self._diagnostics.set_error
        report("input", problems and f"waiting for audio: {problems}")
        fault = self._playback.fault
        self._diagnostics.set_error("playback", fault and f"the playback cannot be read: {fault}")

    def _is_audio_missing(self, now: float) -> bool:
        if not self._active_source:
            return now - self._started_at > STARTUP_TIMEOUT_S
        if self._queue or self.wakeup_scheduler.get_overdue_s(now) < 0:
            self._missing_since_ns = None
            return False
        # No audio is due while simulated time stands still, as in a replay that is paused or has ended.
        now_ns = self._node.now_ns()
        self._missing_since_ns = self._missing_since_ns or now_ns
        return abs(now_ns - self._missing_since_ns) > MISSING_AUDIO_TIMEOUT_S * 1e9 or not now_ns
