"""What the monitor keeps and erases, and its conversion of messages."""

import base64
import io
import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from doa_ros.core.errors import InputError
from doa_ros.messages.utterances import ReceivedUtterance
from doa_ros.monitor.readers import PSI_BIN_COUNT, read_problems, read_psi, read_status
from doa_ros.monitor.state import MAX_UTTERANCE_AGE_S, MAX_UTTERANCE_COUNT, TIMELINE_S, MonitorState, Results

SAMPLES = np.linspace(-0.5, 0.5, 8000, dtype=np.float32)
UTTERANCE = ReceivedUtterance(3, 10**9, 15 * 10**8, SAMPLES, math.radians(30), math.nan)
STATUS = {"muted": False, "focus_id": 3, "echo": {"robot_speaking": False}}


def make_diagnostics(name="/doa", level=0, message="OK", **values):
    pairs = [SimpleNamespace(key=key, value=str(value)) for key, value in values.items()]
    return SimpleNamespace(name=name, level=bytes([level]), message=message, values=pairs)


def get_state_name(snapshot):
    return snapshot.timeline[-1]["state"]


@pytest.fixture
def state():
    """A state that, at time 10, has a talker and an utterance."""
    state = MonitorState("/doa", 0)
    state.add_status(STATUS, 10)
    state.results = Results([{"id": 3}], [], "AA==")
    state.add_utterance(UTTERANCE, 10)
    assert state.update_snapshot(10).wav_files
    return state


def test_the_state_follows_the_localizer_from_start_to_exit():
    state = MonitorState("/doa", 0)
    assert get_state_name(state.update_snapshot(1)) == "searching"
    state.add_diagnostics(make_diagnostics("/capture"), 5)
    assert get_state_name(state.update_snapshot(5)) == "absent"
    for now, values, expected in [
        (6, {"state": "unconfigured"}, "inactive"),
        (7, {"state": "active", "muted": True}, "muted"),
        (8, {"state": "active", "muted": False}, "no_audio"),
    ]:
        state.add_diagnostics(make_diagnostics(**values), now)
        assert get_state_name(state.update_snapshot(now)) == expected
    state.add_status(STATUS, 8)
    assert [get_state_name(state.update_snapshot(now)) for now in (9, 11, 13)] == ["listening", "no_audio", "absent"]


def test_an_utterance_is_served_as_a_wav_file_with_its_speaker(state):
    state.add_speaker(UTTERANCE._replace(start_ns=5, speaker=7))
    assert state.update_snapshot(10.1).summary["utterances"][0]["speaker"] == ""
    state.add_speaker(UTTERANCE._replace(speaker=2))
    snapshot = state.update_snapshot(10.2)
    (description,) = snapshot.summary["utterances"]
    assert (description["speaker"], description["azimuth_deg"], description["duration_s"]) == ("Speaker 2", 30, 0.5)
    samples, rate = soundfile.read(io.BytesIO(snapshot.wav_files[description["key"]]))
    assert rate == 16000 and samples == pytest.approx(SAMPLES, abs=1e-4)


def test_mute_erases_speech_and_keeps_the_timeline(state):
    state.add_status(STATUS | {"muted": True}, 11)
    state.add_utterance(UTTERANCE, 11.1)  # one that the mute has ended
    snapshot = state.update_snapshot(11.1)
    assert not (snapshot.wav_files or snapshot.summary["utterances"])
    assert [(entry["tracks"], entry["psi"]) for entry in snapshot.timeline] == [([{"id": 3}], "AA=="), ([], "")]


def test_a_mute_between_two_snapshots_erases_speech(state):
    state.add_status(STATUS | {"muted": True}, 11)
    state.add_status(STATUS, 11)
    snapshot = state.update_snapshot(11)
    assert get_state_name(snapshot) == "listening" and not snapshot.wav_files


@pytest.mark.parametrize(("lifecycle_states", "now"), [(["inactive"], 10.1), (["inactive", "active"], 10.1), ([], 20)])
def test_deactivation_or_exit_erases_everything(state, lifecycle_states, now):
    for name in lifecycle_states:
        state.add_diagnostics(make_diagnostics(state=name), now)
    snapshot = state.update_snapshot(now)
    assert not snapshot.wav_files and [entry["tracks"] for entry in snapshot.timeline] == [[]]


def test_the_timeline_and_the_utterances_are_bounded(state):
    for now in range(11, 400):
        state.add_status(STATUS, now)
        if now < 50:
            state.add_utterance(UTTERANCE, now)
        snapshot = state.update_snapshot(now)
        assert len(snapshot.wav_files) <= MAX_UTTERANCE_COUNT
        assert bool(snapshot.wav_files) == (now < 49 + MAX_UTTERANCE_AGE_S)
    assert snapshot.timeline[0]["time"] == now - TIMELINE_S


@given(st.lists(st.floats(width=32), max_size=60), st.floats())
def test_any_utterance_gives_valid_json(values, angle):
    state = MonitorState("/doa", 0)
    state.add_utterance(UTTERANCE._replace(samples=np.float32(values), azimuth=angle, level_db=angle), 1)
    assert len(json.loads(json.dumps(state.update_snapshot(1).summary, allow_nan=False))["utterances"]) == bool(values)


def test_each_problem_is_listed_separately():
    problems = read_problems(make_diagnostics(level=2, message="no device; no TF"))
    assert [(problem["text"], problem["is_error"]) for problem in problems] == [("no device", True), ("no TF", False)]
    assert not read_problems(make_diagnostics())


@given(st.sampled_from([72, 180, 360]), st.integers(-180, 180), st.integers(0, 71))
def test_the_peak_of_psi_keeps_its_azimuth(direction_count, start_deg, peak_index):
    psi = np.eye(direction_count)[peak_index] * 0.05 + 0.95 / direction_count
    scan = SimpleNamespace(
        intensities=psi, angle_min=math.radians(start_deg), angle_increment=math.tau / direction_count
    )
    heights = np.frombuffer(base64.b64decode(read_psi(scan)), np.uint8)
    error_deg = heights.argmax() * 360 / PSI_BIN_COUNT - 180 - (start_deg + peak_index * 360 / direction_count)
    assert len(heights) == PSI_BIN_COUNT and abs((error_deg + 180) % 360 - 180) <= 1


@pytest.mark.parametrize(("intensities", "increment"), [([], 0.1), ([math.nan], 0.1), ([1.0], 0.0), ([1.0], math.nan)])
def test_an_invalid_scan_is_rejected(intensities, increment):
    with pytest.raises(InputError, match="does not hold ψ"):
        read_psi(SimpleNamespace(intensities=intensities, angle_min=0.0, angle_increment=increment))


@pytest.mark.parametrize("text", ["", "[]", "null", '{"echo": 1}', json.dumps(STATUS)])
def test_an_invalid_status_is_rejected(text):
    with pytest.raises(InputError, match="is not the status"):
        read_status(SimpleNamespace(data=text))
