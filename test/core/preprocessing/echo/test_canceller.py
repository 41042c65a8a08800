"""A loopback playback: the ERLE with each kind of loudspeaker, and the convergence after a change."""

import numpy as np
import pytest
from echoes import (
    BLOCK,
    N_MICS,
    RATE,
    make_responses,
    make_voice,
    render_echo,
    render_visitor,
    run_canceller,
    to_samples,
)
from scipy import signal

from doa_ros.core.preprocessing.echo.canceller import EchoCanceller
from doa_ros.core.preprocessing.echo.state import DelayState

ROBOT = make_voice(0, 9, 0.3)
RESPONSES = make_responses(0)
ECHO = render_echo(ROBOT, RESPONSES)
TIME = np.arange(len(ROBOT)) / RATE


@pytest.fixture(scope="module")
def double_talk():
    return run_canceller(ECHO, render_visitor(9, 5), ROBOT)


def test_the_filter_converges_within_seconds_and_stays_converged_in_double_talk(double_talk):
    assert double_talk.get_erle_db(1.3, 2) > 20
    assert double_talk.get_erle_db(4, 5) > 40
    assert double_talk.get_erle_db(5) > 40


def test_the_output_holds_the_subtracted_estimate_and_the_reference(double_talk):
    blocks, span = double_talk.get_blocks(2.048, 4.096), slice(64 * BLOCK, 128 * BLOCK)
    estimate = np.concatenate([block.echo_estimate for block in blocks], axis=1)
    assert np.allclose(estimate + double_talk.output[:, span], (ECHO + double_talk.near_end)[:, span], atol=1e-6)
    assert np.array_equal(np.concatenate([block.reference for block in blocks]), ROBOT[span])
    assert all(block.state.is_locked for block in blocks)


def test_the_status_reports_the_delay_and_the_erle(double_talk):
    before, during = double_talk.statuses[2], double_talk.statuses[to_samples(5) // BLOCK]
    assert (before.has_playback, before.speaking, before.delay_s) == (True, False, None)
    assert during.speaking
    assert 0.001 <= during.delay_s <= 0.0016
    assert during.removed_db > 15
    assert not any(status.problems for status in double_talk.statuses)


def test_the_filter_converges_in_continuous_double_talk():
    assert run_canceller(ECHO, render_visitor(9, 0, level_db=-5), ROBOT).get_erle_db(6) > 20


@pytest.mark.parametrize(
    "distort",
    [lambda x: np.tanh(3 * x) / 3, lambda x: x.clip(-0.25, 0.25), lambda x: x + 0.4 * x**2],
    ids=["soft", "clipping", "asymmetric"],
)
def test_a_distorting_loudspeaker_is_cancelled(distort):
    assert run_canceller(render_echo(distort(ROBOT), RESPONSES), loopback=ROBOT).get_erle_db(5) > 28


def compute_compressor_gain(samples):
    """3:1 above a threshold, on an envelope with a time constant of 20 ms."""
    envelope = np.sqrt(signal.lfilter([1 / 320], [1, 1 / 320 - 1], samples**2))
    return np.maximum(envelope / (0.2 * samples.std()), 1) ** (-2 / 3)


def test_a_compressing_loudspeaker_is_cancelled_in_double_talk():
    echo = render_echo(3 * ROBOT * compute_compressor_gain(ROBOT), RESPONSES)
    assert run_canceller(echo, render_visitor(9, 5), ROBOT).get_erle_db(5) > 22


def test_gain_control_in_the_microphones_is_tracked():
    gain = 3 * compute_compressor_gain(ECHO[0])
    assert run_canceller(gain * ECHO, gain * render_visitor(9, 5), ROBOT).get_erle_db(5) > 20


def test_clipped_samples_neither_reach_the_output_nor_misadjust_the_filter():
    echo = (3 * ECHO / np.abs(ECHO).max()).clip(-1, 1)
    assert np.mean(np.abs(echo) == 1) > 0.003
    assert run_canceller(echo, loopback=ROBOT).get_erle_db(4) > 38


def test_a_loudspeaker_that_is_heard_mostly_through_the_room():
    echo = render_echo(ROBOT, make_responses(0, reverberation_db=3))
    assert run_canceller(echo, loopback=ROBOT).get_erle_db(5) > 23


def render_path_change(weight):
    return ECHO + weight * (render_echo(ROBOT, make_responses(1)) - ECHO)


def render_reflection_change():
    return np.where(TIME < 4.5, ECHO, render_echo(ROBOT, np.c_[RESPONSES[:, :60], make_responses(1)[:, 60:]]))


CHANGES = {
    "gradual": lambda: render_path_change(((TIME - 4) / 0.5).clip(0, 1)),
    "abrupt": lambda: render_path_change(TIME > 4.5),
    "reflections": render_reflection_change,
    "louder": lambda: render_echo(ROBOT * np.where(TIME < 4.5, 1, 4), RESPONSES),
    "quieter": lambda: render_echo(ROBOT * np.where(TIME < 4.5, 1, 0.2), RESPONSES),
}


@pytest.mark.parametrize(
    ("change", "min_erle_db"), [("gradual", 20), ("abrupt", 20), ("reflections", 20), ("louder", 30), ("quieter", 30)]
)
def test_the_filter_reconverges_within_a_second_and_keeps_reporting_its_estimate(change, min_erle_db):
    run = run_canceller(CHANGES[change]()[:, : to_samples(6.016)], loopback=ROBOT)
    assert run.get_erle_db(5.5, 6) > min_erle_db
    assert all(block.echo_estimate is not None and block.state.is_locked for block in run.get_blocks(4))


def test_the_filter_is_kept_through_a_silence():
    robot = make_voice(0, 14, 0.3, 5) + make_voice(2, 14, 12)
    visitor = render_visitor(14, 6) * (np.arange(len(robot)) < to_samples(11))
    run = run_canceller(render_echo(robot, RESPONSES), visitor, robot)
    assert run.get_erle_db(12, 12.5) > 35
    assert all(block.reference is None and block.echo_estimate is None for block in run.get_blocks(6.4, 11.9))
    assert not any(block.is_robot_speaking for block in run.get_blocks(6, 11.9))


def test_a_filter_that_has_adapted_on_the_noise_before_the_first_word_converges_as_fast():
    robot = make_voice(0, 4.5, 1.5)
    robot += np.random.default_rng(1).normal(0, 3e-4, len(robot)) * (np.arange(len(robot)) < to_samples(1.5))
    assert run_canceller(render_echo(robot, RESPONSES), loopback=robot).get_erle_db(2.5, 3.2) > 20


def test_a_loudspeaker_that_is_switched_off_adds_nothing_and_is_found_again():
    is_on = (TIME < 4) | (TIME > 7.3)
    run = run_canceller(render_echo(ROBOT * is_on, RESPONSES), render_visitor(9, 4.5) * ~is_on, ROBOT)
    span = slice(to_samples(5), to_samples(7))
    assert np.allclose(run.output[:, span], run.near_end[:, span], atol=1e-6)
    assert all(block.state is DelayState.INAUDIBLE and block.reference is None for block in run.get_blocks(5, 7.2))
    assert run.get_erle_db(7.5, 8) > 27


def test_pre_ringing_before_the_loopback_is_cancelled():
    responses = np.sinc(np.arange(400) - 64 - np.array([[4.5], [5.3], [6.4], [5.7]])) * 0.3
    assert run_canceller(render_echo(np.r_[ROBOT[64:], np.zeros(64)], responses), loopback=ROBOT).get_erle_db(4) > 39


def test_two_loudspeakers_with_different_signals():
    right = make_voice(2, 9, 1)
    echo = ECHO + render_echo(right, make_responses(1))
    assert run_canceller(echo, loopback=np.stack([ROBOT, right])).get_erle_db(6) > 22


def test_a_faulty_microphone_does_not_slow_the_others():
    canceller, noise = EchoCanceller(N_MICS), np.zeros((N_MICS, to_samples(4)))
    canceller.select_microphones([0, 1, 3])
    noise[2] = np.random.default_rng(1).normal(0, 0.2, to_samples(4))
    run = run_canceller(ECHO[:, : to_samples(4)], noise, ROBOT, canceller=canceller)
    working = run._replace(**{name: getattr(run, name)[[0, 1, 3]] for name in ("echo", "near_end", "output")})
    assert working.get_erle_db(3) > 32


@pytest.mark.parametrize("gain", [0.02, 32768])
def test_the_playback_may_have_any_level(gain):
    assert run_canceller(ECHO[:, : to_samples(4)], loopback=gain * ROBOT).get_erle_db(3) > 32
