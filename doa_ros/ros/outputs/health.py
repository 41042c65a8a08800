"""The pipeline's input faults and echo state, for /diagnostics."""

from doa_ros.audio.inputs import drop_silence_fault
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.preprocessing.channel_faults import DEAD, NOISY
from doa_ros.core.preprocessing.faults import EVENTS
from doa_ros.ros.outputs.diagnostics import EVENT_S, Diagnostics


class PipelineHealth:
    """Reports a fault while it is active, and an event for EVENT_S after each occurrence."""

    def __init__(self, diagnostics: Diagnostics):
        self._diagnostics = diagnostics
        self._counts = dict.fromkeys(EVENTS, 0)
        self._active_kinds: set[str] = set()

    def get_diagnostics(self, pipeline: Pipeline) -> dict[str, object]:
        """Raise or clear a diagnostic for each fault of `pipeline`, and return key-value pairs for /diagnostics."""
        faults = drop_silence_fault(pipeline.faults(), pipeline.muted)
        active_faults = {fault.kind: fault for fault in faults if fault.is_standing}
        for kind in self._active_kinds - active_faults.keys():
            self._diagnostics.clear_problem(kind)
        self._active_kinds = set(active_faults)
        for fault in faults:
            if fault.is_standing:
                (self._diagnostics.report_error if fault.is_error else self._diagnostics.report_warning)(
                    fault.kind, fault.text
                )
            elif fault.n_events > self._counts.get(fault.kind, 0):
                self._counts[fault.kind] = fault.n_events
                self._diagnostics.report_warning(fault.kind, fault.text, EVENT_S)

        echo, equalizer, channels = pipeline.echo, pipeline.equalizer, pipeline.array.mic_channels
        self._diagnostics.set_warning("echo", "; ".join(echo.problems))
        excluded = sorted((channels[mic], kind) for mic, kind in equalizer.faults.items())
        return {
            **self._counts,
            "dead_channels": ", ".join(str(channel) for channel, kind in excluded if kind == DEAD),
            "noisy_channels": ", ".join(str(channel) for channel, kind in excluded if kind == NOISY),
            "gains_db": ", ".join(f"{gain_db:+.1f}" for gain_db in equalizer.gains_db),
            "robot_speaking": echo.speaking,
            "echo_delay_ms": "" if echo.delay_s is None else round(echo.delay_s * 1e3, 1),
            "echo_removed_db": "" if echo.removed_db is None else round(echo.removed_db, 1),
            "playback_wait_ms": round(echo.wait_s * 1e3),
        }
