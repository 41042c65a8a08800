"""A playback from software, and playbacks that are not what the loudspeaker plays."""

import numpy as np
import pytest
from echoes import (
    BLOCK,
    RATE,
    START_NS,
    apply_delay,
    make_messages,
    make_responses,
    make_voice,
    render_echo,
    render_visitor,
    run_canceller,
    to_samples,
)
from listening import make_talker, simulate_scene

from doa_ros import AudioBlock
from doa_ros.core.preprocessing.echo import tracker
from doa_ros.core.preprocessing.echo.state import TRANSITIONS, DelayEvent, DelayState

ROBOT = make_voice(0, 9, 0.3)
RESPONSES = make_responses(0)
DELAYED_ECHO = render_echo(apply_delay(ROBOT, 0.2), RESPONSES)
TIME = np.arange(len(ROBOT)) / RATE


def test_every_state_is_reachable_and_leads_to_a_lock():
    assert set(TRANSITIONS) == {state for row in TRANSITIONS.values() for state in row.values()} == set(DelayState)
    for state in DelayState:
        for event in (DelayEvent.PLAYBACK_ON_TIME, DelayEvent.MATCH):
            state = TRANSITIONS[state].get(event, state)
        assert state is DelayState.LOCKED


@pytest.mark.parametrize(
    ("delay_s", "drift_ppm", "rate", "stamped"),
    [(0.99, 200, 48000, False), (0.01, -200, 22050, True), (0.0, 0, 16000, False)],
)
def test_the_delay_is_found_and_the_drift_tracked(delay_s, drift_ppm, rate, stamped):
    echo = render_echo(apply_delay(ROBOT, delay_s, drift_ppm), RESPONSES)
    messages = make_messages(ROBOT, rate=rate, lead_s=0.01, stamped=stamped)
    run = run_canceller(echo, render_visitor(9, 5), messages=messages)
    assert run.get_erle_db(5) > 38
    assert all(block.reference is not None for block in run.get_blocks(0.4))
    assert all(block.state.is_locked for block in run.get_blocks(delay_s + 0.6))
    assert run.statuses[-1].delay_s == pytest.approx(delay_s, abs=0.004)
    assert run.statuses[-1].drift_ppm == pytest.approx(drift_ppm, abs=3)
    assert not any(status.problems for status in run.statuses)


@pytest.mark.parametrize("delay_s", [1.2, 2.7])
def test_a_delay_above_one_second_is_cancelled_and_reported(delay_s):
    run = run_canceller(render_echo(apply_delay(ROBOT, delay_s), RESPONSES), messages=make_messages(ROBOT))
    assert run.get_erle_db(7) > 30
    assert f"the echo comes {delay_s} s after the playback" in run.statuses[-1].problems[0]


def test_the_sizes_of_the_messages_change_nothing():
    small, large = (
        run_canceller(DELAYED_ECHO[:, : to_samples(4)], messages=make_messages(ROBOT, size, 44100, 0.01))
        for size in (333, 30_000)
    )
    assert np.array_equal(small.output, large.output)


@pytest.mark.parametrize("step_s", [0.00013, 0.007, -0.02, 0.3])
def test_a_delay_step_in_double_talk_is_followed_within_150_ms(step_s):
    echo = render_echo(apply_delay(ROBOT, 0.1 + step_s * (TIME > 3.5)), RESPONSES)[:, : to_samples(4.48)]
    run = run_canceller(echo, render_visitor(4.48, 3), messages=make_messages(ROBOT))
    assert run.get_erle_db(3.65) > 25
    assert all(block.state.is_locked for block in run.get_blocks(1))


def make_sentence(arrival_s, samples, stamped=False):
    return arrival_s, AudioBlock(samples[:, None], RATE, START_NS + round(arrival_s * 1e9) if stamped else None)


def schedule_sentence(samples, start_s):
    return apply_delay(np.pad(samples, (0, len(ROBOT) - len(samples))), start_s)


def cut_robot(start_s, end_s):
    return ROBOT[to_samples(start_s) : to_samples(end_s)]


@pytest.mark.parametrize("stamped", [False, True])
def test_each_sentence_may_have_another_delay_and_reuses_the_filter(stamped):
    sentences = cut_robot(0, 4.5), cut_robot(1, 2.5), cut_robot(3, 4.5)
    echo = render_echo(sum(map(schedule_sentence, sentences, (0.15, 5.2113, 6.9271))), RESPONSES)
    run = run_canceller(echo, messages=list(map(make_sentence, (0, 5, 6.8), sentences, [stamped] * 3)))
    assert min(run.get_erle_db(5.3, 6), run.get_erle_db(7.0, 7.7)) > 27
    assert all(block.state.is_locked for block in run.get_blocks(1))


@pytest.mark.parametrize("is_audible", [True, False])
def test_short_words_do_not_restart_the_search(is_audible):
    word, starts_s = cut_robot(1, 1.3), (1, 3, 5, 7)
    playback = sum(schedule_sentence(word, start_s + 0.1) for start_s in starts_s)
    messages = [make_sentence(start_s, word) for start_s in starts_s]
    run = run_canceller(render_echo(playback, RESPONSES) * is_audible, render_visitor(9, 0, -6), messages=messages)
    assert all(block.reference is None or block.state.is_locked for block in run.get_blocks(2.5))
    assert run.get_erle_db(5) > 10 if is_audible else run.is_unchanged
    assert not any(status.problems for status in run.statuses)


@pytest.mark.parametrize(("frequency_hz", "delay_s"), [(880, 0.05), (1370, 0.31)])
def test_beeps_are_found_and_cancelled(frequency_hz, delay_s):
    envelope = np.convolve((TIME % 0.5 < 0.3) * (TIME > 0.5), np.full(80, 1 / 80))[: len(TIME)]
    beeps = 0.7 * np.sin(2 * np.pi * frequency_hz * TIME) * envelope
    echo = render_echo(apply_delay(beeps, delay_s), RESPONSES)
    run = run_canceller(echo, render_visitor(9, 5), messages=make_messages(beeps))
    assert run.get_erle_db(5) > 25
    assert all(block.is_robot_speaking for block in run.get_blocks(1.1))
    assert not any(status.problems for status in run.statuses)


def test_a_sentence_that_was_cut_short_does_not_delay_the_next():
    long, reply = make_voice(0, 20), make_voice(2, 3.5)
    echo = render_echo(schedule_sentence(long[: to_samples(4)], 0.1) + schedule_sentence(reply, 5.6), RESPONSES)
    messages = [make_sentence(0, long), make_sentence(5.5, reply)]
    run = run_canceller(echo, render_visitor(9, 3.5) * (TIME < 5.4), messages=messages)
    span = slice(to_samples(4.9), to_samples(5.4))
    assert np.allclose(run.output[:, span], run.near_end[:, span], atol=1e-6)
    assert run.get_erle_db(6.2, 7) > 28


@pytest.mark.parametrize("fault", ["lost message", "stall", "underrun", "lost audio", "stamps restart"])
def test_the_delay_is_recovered_after_a_fault(fault):
    echo, messages, stamps = DELAYED_ECHO, make_messages(ROBOT), np.arange(len(ROBOT))
    if fault == "lost message":
        del messages[225]
    elif fault == "stall":
        messages = [(4.9 if 4.5 < time < 4.9 else time, block) for time, block in messages]
    elif fault == "underrun":
        echo = render_echo(apply_delay(ROBOT, np.where(TIME < 5, 0.2, 0.2513)), RESPONSES)
    elif fault == "lost audio":
        is_retained = (stamps < 140 * BLOCK) | (stamps >= 155 * BLOCK)
        echo, stamps = echo[:, is_retained], stamps[is_retained]
        messages = [(time if time < 4.48 else max(time - 0.48, 4.48), block) for time, block in messages]
    else:
        stamps[140 * BLOCK :] -= to_samples(100)
    assert run_canceller(echo[:, : to_samples(6.528)], messages=messages, stamps=stamps).get_erle_db(5.7, 6.5) > 35


def test_the_delay_is_recovered_after_the_clocks_have_drifted_through_a_long_silence():
    before, after, silence = cut_robot(0, 4), cut_robot(4.64, 6.4), np.zeros(to_samples(32))
    echo = render_echo(np.r_[apply_delay(before, 0.1), silence, apply_delay(after, 0.1004)], RESPONSES)
    assert run_canceller(echo, messages=make_messages(np.r_[before, silence, after], 8000)).get_erle_db(36.3) > 30


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("arrival_lag_s", [0.064, 0.4])
def test_the_microphones_wait_for_a_late_playback(arrival_lag_s, stamped):
    echo = render_echo(apply_delay(ROBOT, 0.02), RESPONSES)[:, : to_samples(6.016)]
    run = run_canceller(echo, messages=make_messages(ROBOT, 1024, lead_s=-arrival_lag_s, stamped=stamped))
    assert run.get_erle_db(4, 5.4) > 33
    assert run.statuses[150].wait_s == pytest.approx(arrival_lag_s, abs=0.05)
    assert not any(status.problems for status in run.statuses)


@pytest.mark.parametrize("stamped", [False, True])
def test_a_playback_that_is_later_than_the_longest_wait_is_reported(stamped):
    run = run_canceller(DELAYED_ECHO, messages=make_messages(ROBOT, 1024, lead_s=-0.9, stamped=stamped))
    assert all(
        block.state is DelayState.LATE and not block.reference.any() for block in run.get_blocks(1 if stamped else 3.5)
    )
    assert "the playback arrives over 0.5 s" in run.statuses[-1].problems[0]
    assert run.statuses[-1].wait_s == 0


def test_a_playback_whose_stamps_are_early_is_not_late():
    echo = render_echo(apply_delay(ROBOT, 0.8), RESPONSES)[:, : to_samples(5.12)]
    run = run_canceller(echo, messages=make_messages(ROBOT, lead_s=-0.7, stamped=True))
    assert run.get_erle_db(4) > 30
    assert (run.statuses[-1].wait_s, run.statuses[-1].problems) == (0, ())


def test_the_wait_ends_when_the_playback_is_on_time_again():
    messages = [(time + 0.9 * max(1 - time / 2, 0), block) for time, block in make_messages(ROBOT, stamped=True)]
    run = run_canceller(DELAYED_ECHO, messages=messages)
    assert run.get_erle_db(7) > 30
    assert (run.statuses[-1].wait_s, run.statuses[-1].problems) == (0, ())


def test_audible_playback_from_software_replaces_a_loopback_that_is_not_wired():
    run = run_canceller(DELAYED_ECHO[:, : to_samples(4)], loopback=0 * ROBOT, messages=make_messages(ROBOT))
    assert run.get_erle_db(3) > 30


def test_silent_playback_from_software_leaves_the_loopback_in_use():
    run = run_canceller(render_echo(cut_robot(0, 4), RESPONSES), loopback=ROBOT, messages=make_messages(0 * ROBOT))
    assert run.get_erle_db(3) > 30


@pytest.fixture
def searches(monkeypatch):
    calls, estimate_delay = [], tracker.estimate_delay
    monkeypatch.setattr(tracker, "estimate_delay", lambda *arguments: calls.append(1) or estimate_delay(*arguments))
    return calls


@pytest.mark.parametrize("source", [{}, {"loopback": 0 * ROBOT}, {"messages": make_messages(0 * ROBOT)}])
def test_no_playback_or_a_silent_one_is_not_processed(source, searches):
    run = run_canceller(0 * DELAYED_ECHO, render_visitor(9, 1), **source)
    assert run.is_unchanged
    assert not searches
    assert all(block.reference is None and block.echo_estimate is None for block in run.blocks)
    assert not any(status.problems or status.speaking for status in run.statuses)


@pytest.mark.parametrize("source", [{"loopback": ROBOT}, {"messages": make_messages(ROBOT)}])
def test_an_unrelated_playback_is_reported_and_searched_at_intervals(source, searches):
    run = run_canceller(0 * DELAYED_ECHO, render_visitor(9, 2), **source)
    assert run.is_unchanged
    assert all(block.reference is None for block in run.get_blocks(1.8))
    assert run.statuses[-1].problems == (tracker.INAUDIBLE,)
    assert len(searches) < 0.7 * len(run.blocks)
    assert not any(status.speaking for status in run.statuses)


@pytest.mark.parametrize("from_software", [False, True])
def test_a_microphone_that_is_configured_as_the_playback_cancels_nobody(from_software):
    channels = simulate_scene([make_talker(0, start_s=0.5)], rt60_s=0.3, seconds=3.2).mixture.T
    source = {"messages": make_messages(channels[0])} if from_software else {"loopback": channels[0]}
    run = run_canceller(0 * channels[1:5], channels[1:5], **source)
    assert run.is_unchanged
    assert all(block.reference is None for block in run.blocks[10:])
    assert run.statuses[-1].problems == (tracker.MICROPHONE,)


def test_an_echo_with_neither_delay_nor_filter_is_distinguished_from_a_microphone_by_its_pauses():
    assert run_canceller(np.outer([0.3, 0.2, 0.25, 0.3], cut_robot(0, 4)), loopback=ROBOT).get_erle_db(3) > 30


def test_a_loopback_channel_that_lags_the_microphones_is_reported():
    """Such as the processed output of an array's firmware."""
    speech = render_visitor(9, 0.5, level_db=0)
    run = run_canceller(0 * speech, speech, apply_delay(speech[0], 0.015))
    assert run.is_unchanged
    assert all(block.reference is None for block in run.get_blocks(1))
    assert run.statuses[-1].problems == (tracker.NONCAUSAL,)
