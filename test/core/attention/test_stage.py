"""Attention in a crowd, commanded directions, people and pinned sounds, through the Python API."""

import functools
import math

import numpy as np
import pytest
from listening import SPEECH, get_angular_error_deg, make_talker, simulate_scene
from open_air import RING

from doa_ros import AudioBlock, InputError, Listen, Orientation, People, Pin, Pipeline, Settings
from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.attention.call_anchor import CallAnchor
from doa_ros.core.attention.pose_history import PoseHistory
from doa_ros.core.attention.stage import AttentionInput, AttentionStage
from doa_ros.core.results import FocusReason, Track
from doa_ros.core.stream.poses import EgoMotion
from doa_ros.evaluation.simulation import Noise, Talker


def run_commands(simulation, commands=(), values=None, **outputs):
    """Return the pipeline and its updates. `commands` holds (seconds from the start, command)."""
    pipeline = Pipeline(RING, Settings().with_values(values or {}), wants_psi=False, **outputs)
    for time_s, command in commands:
        pipeline.submit(command, round(time_s * 1e9))
    for orientation in simulation.orientations:
        pipeline.orient(orientation)
    return pipeline, pipeline.push(AudioBlock(simulation.mixture, 16000, 0))


def make_people(*azimuths_deg, **options):
    return People([(2 * math.cos(a), 2 * math.sin(a), 0.3) for a in np.radians(azimuths_deg)], **options)


def repeat_command(command, end_s):
    return [(time_s, command) for time_s in np.arange(0, end_s, 0.5)]


def is_near(source, azimuth_deg, tolerance_deg=10):
    return get_angular_error_deg(math.degrees(source.azimuth), azimuth_deg) < tolerance_deg


def make_track(track_id, azimuth_deg, silent_s=0.0, snr_db=10.0):
    return Track(track_id, math.radians(azimuth_deg), math.nan, 0.0, 0.0, 1.0, 0.0, silent_s, snr_db=snr_db)


@functools.cache
def simulate_two_talkers():
    return simulate_scene([make_talker(-60, end_s=4), make_talker(40, 1, start_s=1.5, end_s=4)])


def test_a_call_takes_the_focus_from_babble_and_has_its_own_utterance():
    tables = [
        Talker(speech=np.roll(SPEECH[index % 3], 23000 * index), azimuth_deg=60 * index, end_s=11, distance_m=2.5)
        for index in range(6)
    ]
    simulation = simulate_scene([*tables, make_talker(90, 1, 8.5, 9.5, level_db=17)], seconds=11, rt60_s=0.4)
    _, updates = run_commands(simulation, wants_utterances=True)
    assert len({update.focus.id for update in updates if update.focus and 5 < update.time < 8.5}) <= 1
    assert all(is_near(u.focus, 90) and u.focus_reason is FocusReason.CALL for u in updates if 9.5 < u.time < 10.5)
    call = max((item for update in updates[260:] for item in update.utterances), key=lambda item: item.snr_db)
    assert is_near(call, 90) and 7.5 < call.start_sample / 16000 < 8.7 and 1 < len(call.samples) / 16000 < 2.5


def test_a_caller_is_held_in_place_and_then_released_if_babble_takes_their_track():
    anchor, drifted = CallAnchor(PoseHistory(None)), make_track(1, 50, snr_db=-5)
    anchor.set_call(make_track(1, 30)._replace(person=3), 0.0)
    for talkers in ([], [drifted]):
        (held,), lost_id = anchor.process(talkers, 1.0, 0.5)
        assert is_near(held, 30, 0.01) and held.silent_s == 1.0 and held.person == -1 and not lost_id
    assert anchor.process([drifted], 2.0, 0.5) == ([drifted], 1)
    assert anchor.process([make_track(1, 50)], 2.0, 0.5)[1] == 0


def test_a_commanded_direction_has_one_track_from_before_its_talker_speaks_until_the_timeout():
    command = Listen([(math.radians(43), 0)])
    commands, values = [(0.5, command), (1, command)], {"listen_timeout_s": 2.5}
    _, updates = run_commands(simulate_two_talkers(), commands, values, wants_sound_events=True)
    assert not any(update.sound_events for update in updates)
    tracks = [[track for track in update.tracks if is_near(track, 40)] for update in updates]
    commanded = [track for (track,) in tracks[16:108]]
    assert not any(tracks[:15]) and tracks[-1][0].listen_index == -1
    assert len({(track.id, track.slot, track.listen_index) for track in commanded}) == 1 and commanded[0].slot >= 0
    assert all(track.silent_s for track in commanded[:25]) and not all(track.silent_s for track in commanded)
    assert all(update.focus is None or is_near(update.focus, -60) for update in updates[:45])


def test_a_commanded_direction_adopts_its_talker_s_id_and_an_empty_command_ends_it():
    commands = [(1, Listen([(math.radians(-60), 0), (3, 0)])), (2, Listen())]
    _, updates = run_commands(simulate_two_talkers(), commands)
    assert {update.focus.id for update in updates[25:80]} == {updates[25].focus.id}
    assert [updates[index].focus.listen_index for index in (25, 45, 70)] == [-1, 0, -1]
    assert [any(is_near(track, 172) for track in updates[index].tracks) for index in (25, 45, 70)] == [0, 1, 0]


def test_a_commanded_direction_is_heard_under_a_louder_sound():
    scene = {"talkers": [make_talker(40, start_s=1.5, end_s=5, level_db=-20)], "seconds": 5, "snr_db": 45}
    simulation = simulate_scene(noises=[Noise(sound="motor", azimuth_deg=-60)], **scene)
    _, updates = run_commands(simulation, [(0, Listen([(math.radians(40), 0)]))], wants_voices=True)
    (track_id,) = [track.id for track in updates[-1].tracks if track.listen_index == 0]
    output = np.concatenate([voice.samples for u in updates for voice in u.voices if voice.track_id == track_id])
    dry = simulate_scene(**scene).mixture[:, 0]

    def get_correlation(samples):
        lags = range(48000 - 8, 48000 + 8)
        return max(np.corrcoef(samples[48000:76000], dry[lag : lag + 28000])[0, 1] for lag in lags)

    assert get_correlation(simulation.mixture[:, 0]) < 0.2 and get_correlation(output) > 0.7


def test_people_are_preferred_or_required_and_sounds_are_still_listed():
    people = repeat_command(make_people(120, 42), 4)
    _, updates = run_commands(simulate_two_talkers(), people)
    assert is_near(updates[35].focus, -60) and updates[35].focus.person == -1 and updates[35].focus_person is None
    assert is_near(updates[-1].focus, 40) and updates[-1].focus_reason is FocusReason.PERSON
    assert updates[-1].focus.person == 1 and updates[-1].focus_person.position == people[0][1].positions[1]
    _, required = run_commands(simulate_two_talkers(), people, {"attention.require_person": True})
    assert {update.focus.person for update in required if update.focus} == {1}
    assert [[s.id for s in u.sounds + u.tracks] for u in required] == [
        [s.id for s in u.sounds + u.tracks] for u in updates
    ]


@pytest.mark.parametrize(
    ("commands", "expected_text"),
    [
        ([], "no list of people has arrived"),
        ([(0, make_people(120))], "4.0 s behind the audio"),
        ([(0, make_people(120, observed_ns=10**11))], "96.0 s ahead of the audio"),
        (repeat_command(make_people(120, math.nan), 4), "entry 1 of the people is at (nan, nan, 0.3)"),
    ],
)
def test_missing_stale_or_invalid_people_leave_the_focus_to_hearing(commands, expected_text):
    pipeline, updates = run_commands(simulate_two_talkers(), commands, {"attention.require_person": True})
    assert updates[-1].focus and [expected_text in fault.text for fault in pipeline.faults()] == [True]


def test_the_speaker_is_told_from_a_face_14_degrees_away():
    turns = [(30 + 14 * (index % 2), index % 2, 0.3 + 1.8 * index, 1.9 + 1.8 * index) for index in range(4)]
    simulation = simulate_scene([make_talker(*turn) for turn in turns], seconds=7.5, rt60_s=0.4)
    _, updates = run_commands(simulation, repeat_command(make_people(30, 44), 8))
    for _, person, _, end_s in turns:
        assert {update.focus.person for update in updates if end_s - 0.6 < update.time < end_s} == {person}


def test_observations_and_a_pinned_sound_stay_fixed_in_the_room_while_the_array_turns():
    stage, ego_motion = AttentionStage(ArrayModel(RING), lambda: 9, *Settings().get_attention_config()), EgoMotion()
    for index in range(41):  # 2° per block
        stamp_ns = index * 32_000_000
        ego_motion.add_pose(Orientation.from_yaw(stamp_ns, math.radians(2 * index)))
        if index == 30:  # observed 20 blocks earlier, at a yaw of 20°
            stage.execute_command(make_people(-10, 10, observed_ns=320_000_000))
            stage.execute_command(Listen([(math.radians(100), 0)], 320_000_000))
            stage.execute_command(Pin(0, math.radians(-150)))
        talkers, sounds = [make_track(1, 30 - 2 * index)], [make_track(2, -90 - 2 * index)] * (index < 5)
        motion_state = ego_motion.interpolate_state(stamp_ns)
        output = stage.process(AttentionInput(stamp_ns / 1e9, stamp_ns, talkers, sounds, (), None, motion_state, False))
    assert output.talkers[0].person == 1 and is_near(output.talkers[1], 40, 0.01)
    assert output.focus.id == 2 and is_near(output.focus, -170, 0.01) and not stage.get_faults()
    stage.execute_command(Pin(0))
    output = stage.process(AttentionInput(1.32, stamp_ns, [], [], (), None, motion_state, False))
    assert output.focus is None and output.focus_reason is FocusReason.UNPIN


@pytest.mark.parametrize(
    ("create_command", "expected_text"),
    [
        (lambda: Listen([(math.nan, 0)]), "direction 0 is"),
        (lambda: Listen([(0, 45)]), "radians"),
        (lambda: Listen([0.5]), "azimuth, elevation"),
        (lambda: Listen([(0, 0)] * 5), "at most 4"),
        (lambda: People([(1, 2)]), "x, y, z"),
        (lambda: People(np.ones((5000, 3))), "5000 people"),
    ],
)
def test_an_invalid_command_is_rejected_with_its_cause(create_command, expected_text):
    with pytest.raises(InputError, match=expected_text):
        create_command()
