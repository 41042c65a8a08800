"""The `localizer` node: audio in; talkers' directions, the ψ map and their voices out."""

import gc
import sys
import time
from contextlib import suppress

from doa_ros.configuration.parameter_file import LOCALIZER_NODE_NAME
from doa_ros.configuration.schema import Configuration
from doa_ros.core.errors import InputError
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.results import Update
from doa_ros.core.settings import Settings
from doa_ros.core.stream.block import RATE, UPDATE_S, AudioBlock
from doa_ros.core.stream.commands import Mute
from doa_ros.ros.inputs.controls import Controls
from doa_ros.ros.inputs.live_audio import LiveAudio
from doa_ros.ros.inputs.poses import PoseInput, create_pose_input
from doa_ros.ros.managed_node import ManagedNode
from doa_ros.ros.monitor_status import StatusPublisher
from doa_ros.ros.node import run_node
from doa_ros.ros.outputs.diagnostics import Diagnostics
from doa_ros.ros.outputs.health import PipelineHealth
from doa_ros.ros.outputs.topics import ResultPublishers
from doa_ros.ros.recorder.service import FlightRecorder

FIXED_PARAMETERS = ("source", "device", "fixed_frame", "pan_joint", "array.", "input.", "playback.", "output.")
LIVE_PARAMETERS = (
    "period_s",
    "mute_timeout_s",
    "goal_standoff_m",
    "recorder.",
    *(
        parameter.name
        for parameter in Settings().iterate_parameters()
        if not parameter.name.startswith(FIXED_PARAMETERS)
    ),
)
MAX_CALLBACK_S = 0.05  # of processing per callback, so that services and diagnostics can run
MIN_WAIT_S = 0.0001  # between callbacks while audio is queued
FAST_REPLAY_S = 0.5  # more audio per callback indicates a fast replay, which could overrun the middleware's queue
IDLE_TIMEOUT_S = 1.0  # of audio with no talker and no new sound
RESAMPLER_LOOKAHEAD_S = 0.002  # an update at another rate than 16 kHz needs up to this much of the next one's audio
SHUTDOWN_TIMEOUT_S = 3.0  # to finish a replay's backlog; a launch waits 5 s before SIGTERM


class Localizer(ManagedNode):
    """All processing runs in one timer callback, which polls the subscriptions and sets its own next period.

    The audio and pose inputs exist only while the node is active, and each activation has a new pipeline.
    """

    def __init__(self) -> None:
        super().__init__(LOCALIZER_NODE_NAME, uses=FIXED_PARAMETERS + LIVE_PARAMETERS, live=LIVE_PARAMETERS)
        self._diagnostics = Diagnostics(self, self._get_diagnostics)
        self._controls = Controls(self, self._diagnostics)  # first, so that discovery overlaps the rest of the start-up
        self._is_muted = False  # by the last command from the controls
        self._pipeline: Pipeline | None = None
        self._create_missing_pipeline()
        self._outputs, self._status = ResultPublishers(self), StatusPublisher(self)
        self._recorder = FlightRecorder(self)
        self._updated_ns = 0  # the stamp of the last update
        self._input: LiveAudio | None = None
        self._poses: PoseInput | None = None
        self._timer = self.create_steady_timer(self.configuration.period_s, self._on_timer)
        self._timer.cancel()

    def start_processing(self) -> None:
        self._is_streaming = False  # audio has been pushed since the pipeline was last finished
        self._buffered_s = 0.0  # of audio in the pipeline that has not yet given an update
        self._idle_s = 0.0
        self._busy_s = 0.0
        self._sampled_values: dict[str, object] = {}  # from the first update after each diagnostics message
        self._diagnostics_time = time.monotonic()
        self._health = PipelineHealth(self._diagnostics)
        self._create_missing_pipeline()
        self._poses = create_pose_input(self)
        self._controls.mute.wait_for_latched_state()
        self._input = LiveAudio(self, self._diagnostics)
        self._timer.reset()
        # rclpy takes tens of milliseconds for its first log line, which would otherwise delay the first results.
        methods = self.configuration.pipeline
        self.get_logger().info(f"started with the estimator {methods.estimator} and the separator {methods.separator}")

    def stop_processing(self) -> None:
        """Discard all audio, including an utterance in progress, without publishing it."""
        self._timer.cancel()
        for source in (self._input, self._poses):
            if source:
                source.close()
        self._input = self._poses = self._pipeline = None
        self._updated_ns = 0
        self._recorder.clear_buffer(self._is_muted)
        self._diagnostics.clear_problems()
        with suppress(InputError):  # as for a deleted array.steering_file; the next activation reports it
            self._create_missing_pipeline()  # it validates the parameters that are set meanwhile
        gc.unfreeze()  # a reference cycle among the objects that `run_node` froze would keep the old audio buffers
        gc.collect()
        gc.freeze()

    def apply_configuration(self, configuration: Configuration) -> None:
        self._recorder.validate_configuration(configuration)
        if self._pipeline and configuration.pipeline != self._pipeline.settings:
            try:
                self._pipeline.configure(configuration.pipeline)
            except InputError:
                self._pipeline.configure(self.configuration.pipeline)
                raise
        self._recorder.apply_configuration(configuration, self._updated_ns)

    def close(self) -> None:
        if audio := self._input:
            try:
                self._collect_inputs(audio)
                self._drain_queue(audio, time.monotonic() + SHUTDOWN_TIMEOUT_S)
                self._finish_stream()
            finally:
                audio.close()
        self._recorder.close()

    def _create_missing_pipeline(self) -> None:
        """Create the pipeline if there is none, unless the geometry may yet come from a recognised USB array."""
        if self._pipeline is None and (self.configuration.array.x or self.configuration.source == "topic"):
            self._pipeline = Pipeline(self.configuration.array, self.configuration.pipeline)
            self._pipeline.muted = self._is_muted

    def _on_timer(self) -> None:
        if (audio := self._input) is None:
            return
        started = time.monotonic()
        received_s = self._collect_inputs(audio)
        self._drain_queue(audio, started + MAX_CALLBACK_S)
        if not received_s and self._is_streaming and audio.has_stopped:
            self._finish_stream()
        now = time.monotonic()
        wait_s = MIN_WAIT_S if audio.has_queued_blocks or received_s > FAST_REPLAY_S else self._get_wait_s(audio, now)
        if (wait_ns := round(wait_s * 1e9)) != self._timer.timer_period_ns:
            self._timer.timer_period_ns = wait_ns
            self._timer.reset()
        self._busy_s += now - started

    def _get_wait_s(self, audio: LiveAudio, now: float) -> float:
        """Return the next timer period in seconds. While idle, a `period_s` of 64 ms or more is replaced by 160 ms."""
        period_s = self.configuration.period_s
        is_idle = self._idle_s > IDLE_TIMEOUT_S and self._pipeline and not self._pipeline.echo.speaking
        if is_idle and period_s >= 2 * UPDATE_S:
            period_s = 5 * UPDATE_S
        return audio.wakeup_scheduler.get_wait_s(now, period_s, self._buffered_s)

    def _collect_inputs(self, audio: LiveAudio) -> float:
        """Poll every input, and return the duration of the new audio in seconds."""
        arrivals = audio.collect_blocks()
        if self._poses:
            self._poses.collect_messages(self._recorder)
        commands = self._controls.collect_commands(arrivals)
        self._create_missing_pipeline()
        if pipeline := self._pipeline:
            outputs = self._outputs
            outputs.count_subscribers()
            pipeline.wants_psi, pipeline.wants_voices = outputs.wants_psi, outputs.wants_voices
            pipeline.wants_utterances, pipeline.wants_sound_events = (
                outputs.wants_utterances,
                outputs.wants_sound_events,
            )
            for command, stamp_ns in commands:
                pipeline.submit(command, stamp_ns)
                self._recorder.add_command(command, stamp_ns)
                if isinstance(command, Mute):
                    self._is_muted = command.is_muted
        return sum(block.duration_ns for block, _ in arrivals) / 1e9

    def _drain_queue(self, audio: LiveAudio, deadline: float) -> None:
        while time.monotonic() < deadline and (entry := audio.dequeue_block()):
            if self._pipeline:
                try:
                    if entry.is_playback:
                        self._pipeline.play(entry.block)
                        self._recorder.add_playback(entry.block)
                    else:
                        self._process_block(self._pipeline, entry.block)
                except InputError as error:
                    if entry.is_playback:
                        audio.report_rejected_playback(error)
                    else:
                        audio.report_rejected_input(error)

    def _process_block(self, pipeline: Pipeline, block: AudioBlock) -> None:
        for orientation in self._poses.get_poses_during(block) if self._poses else ():
            pipeline.orient(orientation)
        self._is_streaming = True
        updates = pipeline.push(block)
        self._recorder.add_audio(block)
        for update in updates:
            self._publish_update(pipeline, update)
        self._status.publish(pipeline, block, updates)
        buffered_s = ((block.stamp_ns or 0) + block.duration_ns - self._updated_ns) / 1e9
        self._buffered_s = min(max(buffered_s, 0), UPDATE_S) - RESAMPLER_LOOKAHEAD_S * (block.sample_rate != RATE)

    def _finish_stream(self) -> None:
        """Flush the pipeline at the end of a stream, and publish its remaining output."""
        if self._is_streaming and (pipeline := self._pipeline):
            self._is_streaming, self._idle_s = False, 0.0
            updates, voices = pipeline.finish()
            for update in updates:
                self._publish_update(pipeline, update)
            self._outputs.publish_audio(voices, pipeline.final_focus_audio, pipeline.final_utterances)
            self._outputs.publish_sound_events(pipeline.final_sound_events)

    def _publish_update(self, pipeline: Pipeline, update: Update) -> None:
        array_xy = self._poses.get_position_at(update.stamp_ns) if self._poses and update.tracks else None
        self._outputs.publish(update, pipeline.azimuths, array_xy)
        self._recorder.add_result(update, array_xy)
        # A sound that has only just begun may yet prove to be a talker.
        is_active = update.tracks or any(update.time - sound.onset_time < IDLE_TIMEOUT_S for sound in update.sounds)
        self._updated_ns, self._idle_s = update.stamp_ns, 0.0 if is_active else self._idle_s + UPDATE_S
        if not self._sampled_values:
            latency_ms = round((self.now_ns() - update.stamp_ns) / 1e6, 1)
            self._sampled_values = {"latency_ms": latency_ms, "tracks": len(update.tracks)}

    def _get_diagnostics(self) -> dict[str, object]:
        is_recording = self._recorder.is_enabled and self.is_active
        self._diagnostics.on_status = self._recorder.add_message if is_recording else None
        self._recorder.advance_idle_time()
        if self._input is None:
            self._controls.mute.refresh_state()
            return {"muted": self._controls.mute.is_muted}
        now = time.monotonic()
        load, self._busy_s, self._diagnostics_time = self._busy_s / (now - self._diagnostics_time), 0.0, now
        sampled, self._sampled_values = self._sampled_values or {"latency_ms": "", "tracks": 0}, {}
        self._diagnostics.set_warning("orientation", self._poses.problem if self._poses else "")
        return {
            **self._input.get_diagnostics(),
            **(self._health.get_diagnostics(self._pipeline) if self._pipeline else {}),
            "load": round(load, 3),
            **sampled,
            "muted": self._controls.mute.is_muted,
            "recording": is_recording,
        }


def main() -> int:
    return run_node(Localizer)


if __name__ == "__main__":
    sys.exit(main())
