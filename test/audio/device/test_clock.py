import numpy as np
import pytest

from doa_ros.audio.device.clock import DeviceClock

BLOCK_SAMPLES, BLOCK_NS = 256, 16_000_000


def simulate_stamps(captured_ns, loss_indices=()):
    """Return (estimated, true) stamps in ns after start-up. Delays are up to 30 ms, with a rare one of 300 ms."""
    delays_ns = np.random.default_rng(0).exponential(4e6, len(captured_ns)).clip(0, 30e6)
    delays_ns[100::500] = 300e6
    arrivals = np.maximum.accumulate(captured_ns + BLOCK_NS + delays_ns)
    clock = DeviceClock(16000)
    stamps = [
        clock.get_stamp_ns(BLOCK_SAMPLES, int(arrival), index in loss_indices) for index, arrival in enumerate(arrivals)
    ]
    n_skipped = stamps.count(None)
    assert n_skipped < 20
    return np.array(stamps[n_skipped:]), captured_ns[n_skipped:]


@pytest.mark.parametrize("ppm", [-300, 0, 300])
def test_stamps_track_clock_drift_and_reject_jitter(ppm):
    stamps, expected = simulate_stamps(1e12 + np.arange(40_000) * BLOCK_NS * (1 + ppm * 1e-6))
    assert np.abs(stamps - expected).max() < 2e6
    assert np.abs(np.diff(stamps) - BLOCK_NS).max() < 50_000


@pytest.mark.parametrize(("jump_ns", "reported", "blocks_to_follow"), [(2e8, True, 10), (2e8, False, 130)])
def test_lost_audio_does_not_shift_later_stamps(jump_ns, reported, blocks_to_follow):
    captured = 1e12 + np.arange(600) * BLOCK_NS + np.where(np.arange(600) >= 300, jump_ns, 0)
    stamps, expected = simulate_stamps(captured, [300] if reported else [])
    assert np.abs(stamps - expected)[-300 + blocks_to_follow :].max() < 10e6
