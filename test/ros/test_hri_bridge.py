import json
import math
import re
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile
from driver import CLIP, RATE
from interfaces.build import get_session_with_interfaces
from needs import CHECKOUT
from std_msgs.msg import Int16MultiArray

from doa_ros.ros import EXIT_MISCONFIGURED
from doa_ros.ros.hri_voices import (
    EXTERNAL_VOICE_TIMEOUT_S,
    MAX_BUFFERED_S,
    SPEECH_HANGOVER_S,
    SUBSCRIBER_DELAY_S,
    VOICE_TIMEOUT_S,
    ExternalVoices,
    HriVoice,
    HriVoices,
)
from doa_ros.ros.launch.localize import get_demo_parameters


def read_json_values(process, key):
    lines = (json.loads(line) for line in process.output.split("\n")[:-1] if line.startswith("{"))
    return [line[key] for line in lines if key in line]


def test_late_subscriber_gets_the_whole_voice_in_the_compiled_types_until_it_times_out(
    speaker_model, request, monkeypatch, tmp_path
):
    ros = get_session_with_interfaces(request, monkeypatch, "hri", "ros_drivers", "tf2")
    soundfile.write(tmp_path / "one.wav", CLIP[: 3 * RATE], RATE)
    localizer, player = get_demo_parameters(loop=False)
    slot = ros.collect_messages(Int16MultiArray, "doa/separated/slot_0")
    ros.start_node("localizer", localizer | {"use_sim_time": True})
    ros.start_node("hri_bridge", {"use_sim_time": True})
    ros.start_node("speaker_identifier")
    listener = ros.start_process([sys.executable, CHECKOUT / "test" / "support" / "hri_listener.py"])

    def get_received(key):
        return read_json_values(listener, key)

    ros.spin_until(lambda: get_received("ids") and ros.node.count_publishers("doa/separated/slot_0"))
    ros.spin_until(lambda: ros.node.count_subscribers("doa/utterances"))
    ros.start_node("player", player | {"player.file": tmp_path / "one.wav", "player.rate": 3})
    ros.spin_until(lambda: '"gone"' in listener.output, 60)
    listener.kill()

    ((voice,),) = {tuple(ids) for ids in get_received("ids") if ids}
    assert voice.startswith("t1_") and get_received("ids")[-1] == [] and get_received("gone")[0] == voice
    separated = np.concatenate([message.data for message in slot])
    assert len(separated) > 2 * RATE
    assert np.array_equal(np.frombuffer(bytes.fromhex("".join(get_received("audio"))), "<i2"), separated)
    assert any(get_received("is_speaking")) and not get_received("is_speaking")[-1]
    ((voice_id, voice_type, person_id, person_type),) = {tuple(match[:4]) for match in get_received("match")}
    assert (voice_id, voice_type, person_type) == (voice, 4, 1) and re.fullmatch(r"s\w{10}", person_id)
    assert get_received("match")[-1][4] > 0.5
    parent, child, x, y, z = get_received("frame")[-1]
    assert (parent, child) == ("mic_array", f"voice_{voice}")
    assert (math.degrees(math.atan2(y, x)), math.hypot(x, y, z)) == (pytest.approx(30, abs=5), pytest.approx(1.5))


def test_documented_recogniser_setup_in_the_compiled_types(request, monkeypatch, tmp_path):
    ros = get_session_with_interfaces(request, monkeypatch, "hri", "ros_drivers", "tf2")
    soundfile.write(tmp_path / "one.wav", CLIP[: 2 * RATE], RATE)
    localizer, player = get_demo_parameters(loop=False)
    focus = ros.collect_messages(Int16MultiArray, "doa/focus/audio")
    ros.start_node("localizer", localizer | {"use_sim_time": True})
    bridge = ros.start_node("hri_bridge", {"use_sim_time": True})
    command = [sys.executable, CHECKOUT / "test" / "support" / "hri_recogniser.py", "--ros-args"]
    conflicting = ros.start_process(command)
    ros.spin_until(lambda: "tracked is also published by /asr_vosk" in bridge.output)
    assert "remap that node's topic to /hri_bridge/other_voices" in bridge.output
    conflicting.kill()

    recogniser = ros.start_process(
        command + re.findall(r"(?<= )-r(?= )|(?<=-r )\S+", (CHECKOUT / "docs" / "hri.md").read_text())
    )
    ros.spin_until(lambda: ["anonymous_speaker"] in read_json_values(recogniser, "ids"))
    ros.spin_until(lambda: ros.node.count_subscribers("hri_bridge/focus/audio"))
    process = ros.start_node("player", player | {"player.file": tmp_path / "one.wav", "player.rate": 2})
    ros.spin_until(lambda: process.poll() == 0)

    def has_received_focus_stream():
        received = np.frombuffer(bytes.fromhex("".join(read_json_values(recogniser, "audio"))), "<i2")
        return received.any() and np.array_equal(received, np.concatenate([message.data for message in focus]))

    ros.spin_until(has_received_focus_stream)
    recogniser.kill()
    lists = read_json_values(recogniser, "ids")
    assert all("anonymous_speaker" in ids for ids in lists[lists.index(["anonymous_speaker"]) :])
    assert any(len(ids) == 2 and ids[0].startswith("t1_") for ids in lists)


def test_outdated_matches_are_withdrawn_when_people_swap_seats_or_are_in_doubt():
    voices = HriVoices()
    left, right = (voices.refresh_voice(track_id, 0.0).id for track_id in (1, 2))
    assert voices.match_person(1, "a", 0.9) == voices.match_person(1, "a", 0.9) == [(left, "a", 0.9)]
    assert voices.match_person(2, "b", 0.8) == [(right, "b", 0.8)]
    assert voices.match_person(1, "b", 0.7) == [(left, "a", 0), (right, "b", 0), (left, "b", 0.7)]
    assert voices.match_person(1, "", 0.0) == [(left, "b", 0)]
    assert voices.match_person(1, "", 0.0) == voices.match_person(3, "a", 0.9) == []


def test_an_external_voice_expires_unless_it_is_listed_again():
    voices = ExternalVoices()
    voices.add_ids(["first", "second"], 0.0)
    voices.add_ids(["second"], 1.0)
    assert voices.get_ids(1.0) == ["first", "second"]
    assert voices.get_ids(EXTERNAL_VOICE_TIMEOUT_S) == ["second"]


def test_missing_hri_msgs_error_gives_the_package_to_install(ros):
    if find_spec("hri_msgs"):
        pytest.skip("hri_msgs is installed")
    bridge = ros.start_node("hri_bridge")
    assert bridge.wait(30) == EXIT_MISCONFIGURED and "ros-$ROS_DISTRO-hri-msgs" in bridge.output


def test_audio_is_buffered_until_subscribers_have_connected():
    voice = HriVoice("t1", 0.0)
    voice.add_audio(np.arange(3.0))
    voice.add_audio(np.arange(3.0, 5.0))
    assert voice.pop_audio(False, 1.0) is None and voice.pop_audio(True, 2.0) is None
    assert voice.pop_audio(True, 2.01 + SUBSCRIBER_DELAY_S).tolist() == [0, 1, 2, 3, 4]
    assert voice.is_speaking(2.01 + SUBSCRIBER_DELAY_S) and not voice.is_speaking(
        2.02 + SUBSCRIBER_DELAY_S + SPEECH_HANGOVER_S
    )
    voice.add_audio(np.ones(1))
    assert voice.pop_audio(True, 2.02 + SUBSCRIBER_DELAY_S).tolist() == [1]


def test_audio_buffer_is_bounded_without_a_subscriber():
    voice = HriVoice("t1", 0.0)
    for second in range(30):
        voice.add_audio(np.full(RATE, second))
    voice.pop_audio(True, 0.0)
    samples = voice.pop_audio(True, 1.0)
    assert len(samples) == MAX_BUFFERED_S * RATE and samples[-1] == 29


def test_voice_id_is_stable_until_the_localizer_restarts():
    voices = HriVoices()
    voices.detect_restart(10**9)
    first = voices.refresh_voice(1, 0.0).id
    voices.detect_restart(10**9 + 32_000_000)
    assert len(voices.get_active_voices(VOICE_TIMEOUT_S - 0.1)) == 1 and not voices.get_active_voices(VOICE_TIMEOUT_S)
    assert voices.refresh_voice(1, 9.0).id == first
    voices.detect_restart(4 * 10**9)
    assert not voices.get_active_voices(9.0) and voices.refresh_voice(1, 9.0).id != first
