"""What the page shows: the localizer's state, the last minute of its results, and the latest utterances.

All times are seconds on time.monotonic().
"""

import io
import math
import secrets
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import soundfile

from doa_ros.core.stream.block import RATE
from doa_ros.messages.audio.pcm import to_int16
from doa_ros.messages.utterances import ReceivedUtterance
from doa_ros.monitor.readers import JsonObject, read_problems, to_json_number

TIMELINE_S = 60.0
AUDIO_TIMEOUT_S = 1.5  # without a status, after which no audio is arriving
NODE_TIMEOUT_S = 4.0  # without diagnostics, after which a node has gone
MAX_UTTERANCE_COUNT, MAX_UTTERANCE_AGE_S = 12, 300.0
WAVEFORM_BAR_COUNT = 48
DIAGNOSTIC_KEYS = ("source", "sample_rate_hz", "channels", "latency_ms", "load")


class LocalizerState(str, Enum):
    SEARCHING = "searching"  # during discovery
    ABSENT = "absent"
    INACTIVE = "inactive"  # any lifecycle state but active
    NO_AUDIO = "no_audio"
    MUTED = "muted"
    LISTENING = "listening"


class Snapshot(NamedTuple):
    """The state at one time. It is never modified, so the server's thread can read it."""

    summary: JsonObject
    timeline: tuple[JsonObject, ...]  # oldest first, and never empty; the last entry is the present
    wav_files: Mapping[str, bytes]  # by utterance key


class _StoredUtterance(NamedTuple):
    identity: tuple[int, int | None]  # the track id and start_ns
    received_at: float
    description: JsonObject
    wav_file: bytes


class _NodeReport(NamedTuple):
    received_at: float
    values: dict[str, str]
    problems: list[JsonObject]

    @property
    def is_active(self) -> bool:
        return self.values.get("state", "active") == "active"


@dataclass
class Results:
    """The latest message of each result topic, as `readers` returns it."""

    tracks: list[JsonObject] = field(default_factory=list)
    sounds: list[JsonObject] = field(default_factory=list)
    psi: str = ""


class MonitorState:
    """Add the messages that have arrived, then call `update_snapshot`."""

    def __init__(self, localizer_name: str, now: float):
        """`localizer_name` is the node's fully qualified name."""
        self.results = Results()
        self._localizer_name, self._created_at = localizer_name, now
        self._status: JsonObject = {}
        self._status_at = self._muted_at = -math.inf
        self._reports: dict[str, _NodeReport] = {}  # by node name
        self._input_errors: dict[str, tuple[float, str]] = {}  # by topic: the time and the text
        self._timeline: deque[JsonObject] = deque()
        self._utterances: dict[str, _StoredUtterance] = {}  # by key, oldest first

    def add_status(self, status: JsonObject, now: float) -> None:
        self._status, self._status_at = status, now
        if status["muted"]:
            self._muted_at = now

    def add_diagnostics(self, status: Any, now: float) -> None:
        """Store the DiagnosticStatus of one node."""
        values = {pair.key: pair.value for pair in status.values}
        self._reports[status.name] = report = _NodeReport(now, values, read_problems(status))
        if status.name == self._localizer_name and not report.is_active:
            self._erase_all()

    def add_input_error(self, topic: str, text: str, now: float) -> None:
        self._input_errors[topic] = now, text

    def add_utterance(self, utterance: ReceivedUtterance, now: float) -> None:
        """Store a message of `~/utterances`."""
        if not len(utterance.samples):
            return
        samples = np.clip(np.nan_to_num(utterance.samples), -1, 1)
        key = secrets.token_hex(8)
        description = {
            "key": key,
            "id": utterance.id,
            "time": now,
            "duration_s": round(len(samples) / RATE, 2),
            "azimuth_deg": to_json_number(math.degrees(utterance.azimuth)),
            "level_db": to_json_number(utterance.level_db),
            "speaker": "",
            "waveform": compute_waveform(samples),
        }
        identity = utterance.id, utterance.start_ns
        self._utterances[key] = _StoredUtterance(identity, now, description, encode_wav(samples))

    def add_speaker(self, utterance: ReceivedUtterance) -> None:
        """Copy the speaker of a message of `~/identified_utterances` to the stored utterance."""
        for key, stored in self._utterances.items():
            if stored.identity == (utterance.id, utterance.start_ns) and utterance.speaker:
                speaker = utterance.speaker_name or f"Speaker {utterance.speaker}"
                self._utterances[key] = stored._replace(description=stored.description | {"speaker": speaker})

    def update_snapshot(self, now: float) -> Snapshot:
        """Erase what has expired or must not be kept in the present state, and append an entry to the timeline."""
        self._reports = {
            name: report for name, report in self._reports.items() if now - report.received_at < NODE_TIMEOUT_S
        }
        state = self._get_state(now)
        self._erase_stale_data(state, now)
        has_audio = self._has_audio(now)
        status = self._status if has_audio else {}
        self._timeline.append(
            {
                "time": now,
                "state": state.value,
                **vars(self.results),
                "focus_id": status.get("focus_id", 0),
                "robot_speaking": has_audio and status["echo"]["robot_speaking"],
            }
        )
        report = self._reports.get(self._localizer_name)
        summary = {
            "node": self._localizer_name,
            "diagnostics": {key: report.values.get(key, "") for key in DIAGNOSTIC_KEYS} if report else {},
            "microphones": status.get("microphones", []),
            "echo": status.get("echo"),
            "pinned_id": status.get("pinned_id", 0),
            "focus_reason": status.get("focus_reason", ""),
            "problems": self._get_problems(now),
            "utterances": [stored.description for stored in reversed(self._utterances.values())],
        }
        wav_files = {key: stored.wav_file for key, stored in self._utterances.items()}
        return Snapshot(summary, tuple(self._timeline), wav_files)

    def _has_audio(self, now: float) -> bool:
        return now - self._status_at < AUDIO_TIMEOUT_S

    def _get_state(self, now: float) -> LocalizerState:
        report = self._reports.get(self._localizer_name)
        if report and not report.is_active:
            return LocalizerState.INACTIVE
        if self._has_audio(now):
            return LocalizerState.MUTED if self._status["muted"] else LocalizerState.LISTENING
        if report:
            return LocalizerState.MUTED if report.values.get("muted") == "True" else LocalizerState.NO_AUDIO
        return LocalizerState.SEARCHING if now - self._created_at < NODE_TIMEOUT_S else LocalizerState.ABSENT

    def _erase_all(self) -> None:
        self._status_at = -math.inf
        self._timeline.clear()
        self._utterances.clear()

    def _erase_stale_data(self, state: LocalizerState, now: float) -> None:
        if state in (LocalizerState.INACTIVE, LocalizerState.ABSENT):
            self._erase_all()
        if state is not LocalizerState.LISTENING:
            self.results = Results()
        if state is LocalizerState.MUTED:
            self._utterances.clear()
        while self._timeline and now - self._timeline[0]["time"] > TIMELINE_S:
            self._timeline.popleft()
        # `_muted_at` covers a mute that began and ended between two snapshots.
        oldest_time = max(now - MAX_UTTERANCE_AGE_S, self._muted_at)
        latest = list(self._utterances.items())[-MAX_UTTERANCE_COUNT:]
        self._utterances = {key: stored for key, stored in latest if stored.received_at > oldest_time}

    def _get_problems(self, now: float) -> list[JsonObject]:
        """Return the problems of all nodes, errors first."""
        problems = [problem for report in self._reports.values() for problem in report.problems]
        problems += [
            {"node": topic, "is_error": False, "text": text}
            for topic, (received_at, text) in self._input_errors.items()
            if now - received_at < NODE_TIMEOUT_S
        ]
        return sorted(problems, key=lambda problem: not problem["is_error"])


def compute_waveform(samples: np.ndarray) -> list[int]:
    """Return the peak of each of WAVEFORM_BAR_COUNT segments of `samples` (n_samples,), in percent of the largest."""
    peaks = np.array([part.max(initial=0) for part in np.array_split(np.abs(samples), WAVEFORM_BAR_COUNT)])
    return np.rint(100 * peaks / (peaks.max() or 1)).astype(int).tolist()


def encode_wav(samples: np.ndarray) -> bytes:
    """Return `samples` (n_samples,) at 16 kHz as a 16-bit WAV file."""
    file = io.BytesIO()
    soundfile.write(file, to_int16(samples), RATE, "PCM_16", format="WAV")
    return file.getvalue()
