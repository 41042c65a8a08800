import numpy as np
import pytest

from doa_ros.audio.pacing import WakeupScheduler

PROCESSING_S = 0.002


def simulate_timer(block_s, period_s, phase_s=0.0, speed=1.0):
    """Simulate 20 s of blocks with jitter. Return each update's latency in seconds, and the wake-ups per second."""
    n_blocks = round(20 / block_s)
    arrivals = phase_s + np.arange(1, n_blocks + 1) * block_s / speed
    arrivals += np.random.default_rng(0).exponential(3e-4, n_blocks)
    scheduler, now, n_received, latencies, n_wakeups = WakeupScheduler(), 0.0, 0, [], 0
    while n_received < n_blocks:
        while n_received < n_blocks and arrivals[n_received] <= now:
            scheduler.record_arrival(arrivals[n_received], block_s)
            n_received += 1
            latencies += [now - arrivals[n_received - 1]] * (int(n_received * block_s / 0.032 + 1e-6) - len(latencies))
        wait_s = scheduler.get_wait_s(now + PROCESSING_S, period_s, n_received * block_s - len(latencies) * 0.032)
        now += period_s if wait_s == period_s else PROCESSING_S + wait_s  # without a reset, the timer keeps its period
        n_wakeups += 1
    return np.array(latencies), n_wakeups / now


@pytest.mark.parametrize("phase_s", [0.003, 0.014, 0.027])
@pytest.mark.parametrize(("block_s", "speed"), [(0.032, 1), (0.032, 1.0003), (0.016, 0.9997), (0.008, 1)])
def test_timer_fires_just_after_every_second_update(block_s, speed, phase_s):
    latencies, wakeups_per_s = simulate_timer(block_s, 0.064, phase_s, speed)
    assert wakeups_per_s < 16.5
    assert np.percentile(latencies, 35) < 0.002 and np.percentile(latencies, 90) < 0.035


@pytest.mark.parametrize("block_s", [0.01, 0.02, 0.05, 0.064, 0.1, 0.5])
def test_latency_and_wakeup_rate_are_bounded_for_any_block_size(block_s):
    latencies, wakeups_per_s = simulate_timer(block_s, 0.064, 0.011)
    assert wakeups_per_s < 23 and np.median(latencies) < 0.035 and latencies.max() < 0.082


@pytest.mark.parametrize("period_s", [0.002, 0.032])
def test_short_period_gives_low_latency(period_s):
    assert np.median(simulate_timer(0.032, period_s, 0.02)[0]) < 0.003


@pytest.mark.parametrize("speed", [0.3, 3])
def test_audio_faster_or_slower_than_real_time_is_polled_at_the_period(speed):
    latencies, wakeups_per_s = simulate_timer(0.032, 0.064, speed=speed)
    assert latencies.max() < 0.083 and wakeups_per_s < 25


@pytest.mark.parametrize(("block_s", "interval_s"), [(0.032, 0.032), (2.0, 2.0), (0.032, 3.2)])
def test_stream_times_out_half_a_second_after_its_next_block_was_due(block_s, interval_s):
    scheduler = WakeupScheduler()
    assert scheduler.get_overdue_s(100) < 0
    for count in range(4):
        scheduler.record_arrival(count * interval_s, block_s)
    assert scheduler.get_overdue_s(4 * interval_s + 0.4) < 0 < scheduler.get_overdue_s(4 * interval_s + 0.6)
