import math
import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from bag_files import START_NS, BagBuilder
from needs import require_module

from doa_ros.audio.bag_reader import BagReader
from doa_ros.audio.commands.localizer_topics import LASER_SCAN, POSE_ARRAY, POSE_STAMPED
from doa_ros.audio.window import WHOLE_INPUT
from doa_ros.configuration.loader import load_configuration
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.evaluation.report.page import render_report
from doa_ros.evaluation.runs import RecordedRun
from doa_ros.evaluation.scoring.bag_tracks import RecordedTracks, read_truth_topic
from doa_ros.evaluation.trial import Trial, run_trial
from doa_ros.messages.tracks import POSITION_DTYPE

BAGS = BagBuilder()


def make_pose_array(seconds, *directions, frame_id="mic_array"):
    """Each direction is an azimuth in degrees, which sets the orientation, or an (x, y) position."""

    def make_pose(direction):
        (x, y), half = (direction, 1.0) if isinstance(direction, tuple) else ((0.0, 0.0), math.radians(direction) / 2)
        quaternion = BAGS.make_message("geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=math.sin(half), w=math.cos(half))
        point = BAGS.make_message("geometry_msgs/msg/Point", x=x, y=y, z=0.0)
        return BAGS.make_message("geometry_msgs/msg/Pose", position=point, orientation=quaternion)

    return BAGS.make_stamped_entry(seconds, "/truth", POSE_ARRAY, frame_id, poses=list(map(make_pose, directions)))


def test_poses_are_associated_by_azimuth_not_order(tmp_path):
    messages = [
        make_pose_array(1, 30),
        make_pose_array(2, (0.0, -2.0), 32),
        make_pose_array(3),
        make_pose_array(4, -90),
    ]
    truth = read_truth_topic(BagReader(BAGS.write_ros2(tmp_path / "bag", messages)), "truth", "mic_array", START_NS, 6)
    segments = [(*segment[:3], round(math.degrees(segment.azimuth))) for segment in truth.segments]
    assert sorted(segments) == [(1, 2, "1", 30), (2, 3, "1", 32), (2, 3, "2", -90), (4, 6, "2", -90)]


def test_truth_in_another_frame_is_rejected(tmp_path):
    bag = BagReader(BAGS.write_ros2(tmp_path / "bag", [make_pose_array(1, 30, frame_id="map")]))
    with pytest.raises(InputError, match="frame 'map'"):
        read_truth_topic(bag, "/truth", "mic_array", START_NS, 6)


def test_recorded_tracks_hold_until_the_next_message_or_for_a_second(tmp_path):
    numbers = dict.fromkeys(("angle_max", "time_increment", "scan_time", "range_min", "range_max"), 0.0)
    psi = np.float32([0.25, 0.75])
    scan = BAGS.make_stamped_entry(
        0.05, "/doa/psi", LASER_SCAN, angle_min=-1.0, angle_increment=2.0, ranges=psi, intensities=psi, **numbers
    )
    messages = [
        scan,
        BAGS.make_tracks_entry(0.064, {1: 0}),
        BAGS.make_tracks_entry(0.16, {2: 0}),
        BAGS.make_tracks_entry(0, {}, "/lidar", "xyz"),
    ]
    recorded = RecordedTracks(BagReader(BAGS.write_ros2(tmp_path / "bag", messages)))
    frames = list(recorded.iterate_frames(START_NS, 1.28))
    assert [list(frame.tracks) for frame in frames] == [[]] + [[1]] * 3 + [[2]] * 31 + [[]] * 5
    assert recorded.azimuths.tolist() == [-1, 1] and frames[1].psi.tolist() == [0.25, 0.75]


@pytest.mark.parametrize(("with_audio", "missed"), [(True, 10 / 50), (False, 0)])
def test_recorded_tracks_are_scored_over_all_the_audio(with_audio, missed, tmp_path):
    messages = [make_pose_array(0, 30)] + [BAGS.make_tracks_entry(0.032 * frame, {4: 33}) for frame in range(11, 51)]
    path = BAGS.write_ros2(tmp_path / "bag", messages + BAGS.make_audio_entries(np.zeros((50 * 512, 2))) * with_audio)
    metrics = run_trial(Trial(path, load_configuration(), truth="/truth", recorded=True)).metrics
    assert (metrics["error_deg"], metrics["missed"], metrics["tracks"]) == pytest.approx((3, missed, 1))


def test_moving_robot_is_scored_against_true_positions(tmp_path):
    """The robot drives along +x at 1 m/s, facing +y, past a talker at (1, 2)."""
    messages = [*BAGS.make_audio_entries(np.zeros((50 * 512, 2)))]
    position = np.zeros(1, POSITION_DTYPE)
    position[["x", "y", "cov_xx", "cov_yy", "id"]] = (1, 2.25, 0.01, 0.01, 4)
    for time in 0.032 * np.arange(52):
        _, _, position_message = message = BAGS.make_tracks_entry(time, {}, "/doa/positions", POSITION_DTYPE.names)
        position_message.data = position.view(np.uint8)
        messages += [BAGS.make_transform_entry(time, "odom", "mic_array", x=time, yaw=math.pi / 2), message]
        messages += [
            BAGS.make_tracks_entry(time, {7: 90}, "/doa/sounds"),
            BAGS.make_tracks_entry(time, {4: math.degrees(math.atan2(time - 1, 2))}),
        ]
    path, truth = BAGS.write_ros2(tmp_path / "bag", messages), tmp_path / "truth.csv"
    truth.write_text("start_s,end_s,talker,azimuth_deg,x_m,y_m,kind\n0,1.6,anna,,1,2,\n0,1.6,bell,90,,,sound")
    trial = Trial(path, load_configuration(values={"fixed_frame": "odom"}), truth=truth, recorded=True)
    expected = {"tracks": 1, "sounds": 1, "error_deg": 0, "sounds_found": 1, "fooled": 0, "position_error_m": 0.25}
    metrics = run_trial(trial).metrics
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=0.01)
    with pytest.raises(InputError, match="need a bag with TF, and fixed_frame"):
        run_trial(replace(trial, configuration=load_configuration()))

    require_module("matplotlib")
    page = render_report([run_trial(replace(trial, wants_media=True))], [], "")
    tracks, _, _, floor = (b64decode(svg).decode() for svg in re.findall(r'svg\+xml;base64,([^"]*)', page))
    assert "heard, not speech" in tracks and "bell" in tracks and "anna" in floor and "the array" in floor


def test_recorded_speaker_ids_are_scored(tmp_path):
    entries = [BAGS.make_tracks_entry(0.032 * number, {4: 30}) for number in range(1, 51)]
    for start_ns, speaker in ((START_NS, 2), (START_NS + 800_000_000, 0)):
        block = AudioBlock(np.zeros((12_800, 1), np.float32), 16000, start_ns)
        message = BAGS.codec.encode(block, "voice_4", BAGS.make_message)
        BAGS.codec.add_metadata(message, {"speaker": str(speaker)})
        entries.append((START_NS + 1_600_000_000, "/speaker_identifier/identified_utterances", message))
    path, truth = BAGS.write_ros2(tmp_path / "bag", entries), tmp_path / "truth.csv"
    truth.write_text("start_s,end_s,talker,azimuth_deg\n0,1.61,anna,30")
    metrics = run_trial(Trial(path, load_configuration(), truth=truth, recorded=True)).metrics
    assert (metrics["identified"], metrics["misidentified"]) == pytest.approx((0.5, 0), abs=0.03)


def test_recorded_run_has_the_focus_and_the_mute_of_the_node(tmp_path):
    entries = [BAGS.make_tracks_entry(0.032 * number, {4: 30, 5: -60}) for number in range(1, 21)]
    pose = make_pose_array(0, -60)[2].poses[0]
    entries += [BAGS.make_stamped_entry(0.064, "/doa/focus/direction", POSE_STAMPED, pose=pose)]
    entries += [BAGS.make_value_entry(0.33, "/doa/mute", True), *BAGS.make_audio_entries(np.zeros((20 * 512, 2)))]
    run = RecordedRun(BAGS.write_ros2(tmp_path / "bag", entries), load_configuration(), "", "")
    frames = list(run.iterate_frames(WHOLE_INPUT))
    assert [frame.focus_id for frame in frames[:3]] == [0, 5, 0]
    assert [frame.is_muted for frame in frames] == [False] * 10 + [True] * 10
