import numpy as np
import pytest
from listening import get_final_azimuths_deg, make_talker, simulate_scene
from open_air import LINE, simulate_open_air
from scipy import signal

from doa_ros import AudioBlock, InputError, Pipeline, load_configuration
from doa_ros.core.preprocessing.recording import Recording, inspect_recording

RESPEAKER = load_configuration("respeaker_usb").array


def simulate_speech(array=RESPEAKER):
    return simulate_open_air((-100,), array).mixture.copy()


def inspect_blocks(*blocks, array=RESPEAKER):
    return inspect_recording(array, lambda: blocks)


def get_faults(*blocks, array=RESPEAKER):
    return {fault.kind: fault for fault in inspect_blocks(*blocks, array=array).faults}


def read_samples(recording, seconds):
    return np.concatenate(list(recording.read_chunks(seconds)), axis=1)


def test_sound_input_has_no_fault_even_past_full_scale():
    assert not get_faults(AudioBlock(simulate_speech(), 16000, 0), AudioBlock(simulate_speech(), 16000, 2 * 10**9))
    assert not get_faults(AudioBlock(100 * simulate_speech(), 16000))


@pytest.mark.parametrize(("second_s", "kind"), [(2.1, "gaps"), (1.9, "overlaps"), (0, "restarts")])
def test_stamps_that_jump_are_counted(second_s, kind):
    faults = get_faults(
        AudioBlock(simulate_speech(), 16000, 0), AudioBlock(simulate_speech(), 16000, int(second_s * 1e9))
    )
    assert [(fault.kind, fault.n_events) for fault in faults.values()] == [(kind, 1)]


def test_nan_clipping_silence_and_gain_are_named():
    damaged, loud = simulate_speech(), simulate_speech() * [1, 1, 10, 1, 1, 1]
    damaged[:20480] = np.nan
    assert "1.28 s of audio with NaN" in str(get_faults(AudioBlock(damaged, 16000))["dropped_blocks"])
    assert "channel 2 by +20 dB" in str(get_faults(AudioBlock(loud / 10, 16000))["gain"])
    clipped = np.clip(3 * loud / np.abs(loud).max(), -1, 1)
    assert "channel(s) 2 clipped" in str(get_faults(AudioBlock(clipped, 16000))["clipped"])
    assert list(get_faults(AudioBlock(0 * simulate_speech(), 16000))) == ["silent"]


def test_a_dead_channel_is_named_as_in_the_stream():
    inspection = inspect_blocks(AudioBlock(simulate_speech() * [1, 1, 1, 0, 1, 1], 16000))
    assert [(fault.kind, fault.channels, fault.is_standing) for fault in inspection.faults] == [("dead", (3,), True)]
    assert inspection.recording.mics == [0, 1, 3]


def test_a_short_fault_is_reported_and_the_microphone_kept():
    samples = np.tile(simulate_speech(), (5, 1))
    samples[16000:24000, 1] = 0
    inspection = inspect_blocks(AudioBlock(samples, 16000))
    assert "channel 1 was dead for" in str(inspection.faults[0]) and inspection.recording.mics == [0, 1, 2, 3]


def test_microphones_that_cannot_tell_two_sides_apart_are_an_error_unless_the_whole_array_cannot():
    with pytest.raises(InputError, match=r"channel\(s\) 2, 3.*two sides"):
        inspect_blocks(AudioBlock(simulate_speech() * [1, 1, 0, 0, 1, 1], 16000))
    assert list(get_faults(AudioBlock(simulate_speech(LINE) * [1, 1, 0, 0, 1, 0, 1, 1], 16000), array=LINE)) == ["dead"]


def test_a_recording_follows_a_change_of_rate():
    low = signal.sosfiltfilt(signal.butter(8, 5000, fs=16000, output="sos"), simulate_speech(), axis=0)
    blocks = AudioBlock(low[:10001], 16000), AudioBlock(signal.resample_poly(low[10001:], 3, 1), 48000)
    assert "to 48000 Hz" in str(get_faults(*blocks)["rate_changes"])
    recording = Recording(lambda: blocks, RESPEAKER, [0, 1, 2, 3])
    assert {chunk.shape[1] for chunk in recording.read_chunks(0.32)} == {5120, 32000 % 5120}
    assert (read_samples(recording, 0.32) - low[:, 1:5].T).std() < 0.02 * low.std()


def test_equalization_has_no_delay_and_is_independent_of_chunk_size():
    true, distorted = simulate_speech()[:31750], simulate_speech()[:31750]
    distorted[:, 2] = np.convolve(distorted[:, 2], [-0.3, 2.6, -0.3], "same")
    recording = inspect_blocks(AudioBlock(distorted, 16000)).recording
    assert read_samples(recording, 0.1) == pytest.approx(read_samples(recording, 9), abs=1e-6)
    assert (read_samples(recording, 9) - true[:, 1:5].T).std(1).max() < 0.05 * true[:, 1].std()


@pytest.mark.parametrize(("dead", "expected_deg"), [([2], [-100]), ([2, 3], []), ([1, 2, 3], [])])
def test_tracking_continues_or_reports_an_error_until_dead_microphones_recover(dead, expected_deg):
    samples, pipeline = (
        simulate_scene([make_talker(-100, end_s=6)], array=RESPEAKER, seconds=6).mixture,
        Pipeline(RESPEAKER),
    )
    samples[24000:56000, dead] = 0.01
    assert get_final_azimuths_deg(pipeline.push(AudioBlock(samples[:56000], 16000))) == pytest.approx(
        expected_deg, abs=4
    )
    worst = pipeline.faults()[0]
    assert (worst.channels, worst.is_standing, worst.is_error) == (tuple(dead), True, not expected_deg)
    assert get_final_azimuths_deg(pipeline.push(AudioBlock(samples[56000:], 16000))) == pytest.approx([-100], abs=3)
    assert not any(fault.is_standing or fault.is_error for fault in pipeline.faults())
