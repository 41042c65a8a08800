"""The nodes on a PortAudio device."""

import json

import numpy as np
import pytest
import soundfile
from diagnostic_msgs.msg import DiagnosticArray
from needs import get_shared_file
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Int16MultiArray
from virtual_microphone import VirtualMicrophone

from doa_ros.cli.main import main
from doa_ros.messages.audio.multi_array import parse_label_fields
from doa_ros.messages.tracks import read_tracks


def get_median_directions(updates):
    """Return a phasor at the median azimuth of each track with over 40 updates, given a list of {id: degrees}."""
    ids = [
        track_id
        for track_id in {key for update in updates for key in update}
        if sum(track_id in update for update in updates) > 40
    ]
    phasors = [
        np.exp(1j * np.radians([update[track_id] for update in updates if track_id in update])) for track_id in ids
    ]
    return np.array([np.median(phasor.real) + 1j * np.median(phasor.imag) for phasor in phasors])


def check_device_is_closed_while_inactive(ros, microphone, node):
    assert microphone.count_capture_streams() == 1
    assert ros.change_state(node, "deactivate")
    ros.spin_until(lambda: microphone.count_capture_streams() == 0)
    assert ros.change_state(node, "activate")
    ros.spin_until(lambda: microphone.count_capture_streams() == 1)


def test_localizer_matches_the_file_results_and_recovers_from_device_failures(ros, tmp_path, monkeypatch, capsys):
    raw, _ = soundfile.read(get_shared_file("data/recordings/respeaker_a0e45_a-135e5.flac"), 5 * 16000)
    stream = np.pad(raw, ((8000, 0), (1, 1)))
    soundfile.write(tmp_path / "stream.wav", stream, 16000)
    assert main(["track", str(tmp_path / "stream.wav"), "--array", "respeaker_usb", "--json"]) == 0
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    from_file = get_median_directions(
        [{track["id"]: track["azimuth_deg"] for track in line["tracks"]} for line in lines]
    )

    with VirtualMicrophone(tmp_path, monkeypatch, "ReSpeaker 4 Mic Array") as microphone:
        clouds, reports = (
            ros.collect_messages(PointCloud2, "doa/tracks"),
            ros.collect_messages(DiagnosticArray, "/diagnostics"),
        )
        localizer = ros.start_node("localizer")

        def wait_for_status(text):
            reports.clear()
            ros.spin_until(lambda: any(text in report.status[0].message for report in reports))

        def wait_for_tracks():
            clouds.clear()
            ros.spin_until(lambda: clouds)

        wait_for_status("no array is recognised")
        microphone.plug_in()
        wait_for_tracks()
        player = microphone.play_audio(stream)
        ros.spin_until(lambda: player.poll() is not None)
        live = get_median_directions(
            [{track.id: np.degrees(track.azimuth) for track in read_tracks(cloud)} for cloud in clouds]
        )
        assert len(live) == len(from_file) > 0
        assert np.degrees(np.abs(np.angle(live[:, None] / from_file))).min(0).max() < 8

        for fail, recover in [
            (microphone.stall_server, microphone.resume_server),
            (microphone.unplug_device, microphone.plug_in),
        ]:
            fail()
            wait_for_status("waiting for audio")
            recover()
            wait_for_tracks()
        check_device_is_closed_while_inactive(ros, microphone, "doa")
        wait_for_tracks()
        assert localizer.stop() == 0


def test_capture_node_publishes_every_sample_with_uniform_stamps(ros, tmp_path, monkeypatch):
    clip = np.random.default_rng(0).integers(1, 20000, (12000, 8))
    with VirtualMicrophone(tmp_path, monkeypatch, n_channels=8, rate=48000) as microphone:
        microphone.plug_in()
        messages = ros.collect_messages(Int16MultiArray, "audio")
        ros.start_node("capture", {"device": "virtual", "array.file": "minidsp_uma8"})
        ros.spin_until(lambda: messages)
        microphone.play_audio(clip / 32768)
        ros.spin_until(lambda: sum(np.count_nonzero(message.data) for message in messages) >= clip.size)
        check_device_is_closed_while_inactive(ros, microphone, "capture")
        message_count = len(messages)
        ros.spin_until(lambda: len(messages) > message_count + 10)
    samples = np.concatenate([message.data for message in messages]).reshape(-1, 8)
    assert np.array_equal(samples[samples.any(axis=1)], clip)
    labels = list(map(parse_label_fields, messages))
    assert labels[0]["rate"] == "48000"
    assert np.median(np.diff([int(label["stamp_ns"]) for label in labels])) == pytest.approx(16e6, abs=5e4)
