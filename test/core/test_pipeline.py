import functools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listening import (
    assert_equal_updates,
    get_angular_error_deg,
    get_final_azimuths_deg,
    get_trajectories,
    make_talker,
    run_pipeline,
    simulate_scene,
)
from open_air import RING, VOICES

from doa_ros import AudioBlock, InputError, MicArray, Pipeline, Settings
from doa_ros.core.offline import Offline
from doa_ros.evaluation.simulation import Talker


@functools.cache
def simulate_one_talker(rate=16000):
    return simulate_scene([Talker(speech=VOICES[0], azimuth_deg=110, start_s=0.2)], seconds=1.5, sample_rate=rate)


def process_in_blocks(samples, rate, split_indices):
    pipeline = Pipeline(RING, wants_voices=True)
    updates = [
        update for block in np.split(samples, split_indices) for update in pipeline.push(AudioBlock(block, rate))
    ]
    return updates


@settings(max_examples=8)
@given(st.sampled_from([16000, 44100]), st.lists(st.integers(0, 24000), max_size=30).map(sorted))
def test_the_sizes_of_the_blocks_change_nothing(rate, split_indices):
    samples = simulate_one_talker(rate).mixture
    assert_equal_updates(process_in_blocks(samples, rate, split_indices), process_in_blocks(samples, rate, []))


def test_the_sizes_of_the_blocks_change_no_voice_of_a_conversation():
    samples = simulate_scene(
        [make_talker(40, end_s=1.5), make_talker(-60, 1, 1.2, 2.5)], seconds=3.5, rt60_s=0.3
    ).mixture

    def collect_audio(size):
        pipeline = Pipeline(RING, wants_voices=True, wants_utterances=True)
        blocks = [AudioBlock(samples[index : index + size], 16000) for index in range(0, len(samples), size)]
        updates = [update for block in blocks for update in pipeline.push(block)]
        assert sum(len(update.utterances) for update in updates) == 2
        return np.concatenate([item.samples for u in updates for item in u.voices + u.focus_audio + u.utterances])

    np.testing.assert_allclose(collect_audio(512), collect_audio(len(samples)), atol=1e-4)


@pytest.mark.parametrize("rate", [8000, 22050, 48000, 96000])
def test_any_usual_rate_gives_the_direction(rate):
    updates = run_pipeline(simulate_one_talker(rate))
    assert get_final_azimuths_deg(updates) == pytest.approx([110], abs=1)
    assert len(updates) == 46


def test_psi_sums_to_one_and_peaks_at_the_talker():
    updates = run_pipeline(simulate_one_talker())
    assert [update.psi.sum() for update in updates] == pytest.approx([1] * len(updates))
    assert math.degrees(Pipeline(RING).azimuths[updates[-1].psi.argmax()]) == pytest.approx(110, abs=2)


@pytest.mark.parametrize("level", [0, 1e-30, 0.1])
def test_silence_and_noise_give_no_talker_and_no_nan(level):
    noise = np.random.default_rng(0).normal(0, 1, (48000, 8)).astype(np.float32)
    noise[16000:24000] = 0
    updates = Pipeline(RING, wants_voices=True).push(AudioBlock(level * noise, 16000))
    assert not get_trajectories(updates)
    assert all(np.isfinite(update.psi).all() for update in updates)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_corrupt_block_is_counted_and_later_audio_keeps_its_time(value):
    samples, pipeline = simulate_one_talker().mixture.copy(), Pipeline(RING)
    samples[9000, 3] = value
    updates = pipeline.push(AudioBlock(samples, 16000))
    assert [(fault.kind, fault.n_events) for fault in pipeline.faults()] == [("dropped_blocks", 1)]
    assert updates[-1].time == pytest.approx(46 * 0.032)
    assert get_final_azimuths_deg(updates) == pytest.approx([110], abs=1)


@pytest.mark.parametrize(
    ("shape", "rate", "cause"), [((512, 6), 16000, "6 channel"), ((512,), 16000, "shape"), ((512, 8), 0, "sample rate")]
)
def test_a_block_with_an_invalid_format_is_rejected_and_changes_nothing(shape, rate, cause):
    samples, pipeline = simulate_one_talker().mixture, Pipeline(RING)
    pipeline.push(AudioBlock(samples[:10000], 16000))
    with pytest.raises(InputError, match=cause):
        pipeline.push(AudioBlock(np.zeros(shape, np.float32), rate))
    assert_equal_updates(
        pipeline.push(AudioBlock(samples[10000:], 16000))[-1:], run_pipeline(simulate_one_talker())[-1:]
    )


def test_a_gap_shifts_no_later_stamp_and_a_jump_back_resets_the_pipeline():
    samples, pipeline = simulate_one_talker().mixture[:16384], Pipeline(RING)
    ends = [pipeline.push(AudioBlock(samples, 16000, start * 10**9))[-1] for start in (100, 102, 50)]
    assert [update.stamp_ns for update in ends] == [start * 10**9 + 1_024_000_000 for start in (100, 102, 50)]
    assert [update.tracks[0].id for update in ends] == [1, 1, 2]
    assert {fault.kind: fault.n_events for fault in pipeline.faults()} == {"gaps": 1, "restarts": 1}


def test_tracks_keep_their_ids_when_the_methods_change():
    samples, pipeline = simulate_one_talker().mixture, Pipeline(RING, wants_voices=True)
    pipeline.push(AudioBlock(samples, 16000))
    pipeline.configure(Settings().with_values({"estimator": "srp_phat", "prior.favour_deg": [0, 90]}))
    updates = pipeline.push(AudioBlock(samples, 16000))
    assert list(get_trajectories(updates)) == [1]
    assert get_final_azimuths_deg(updates) == pytest.approx([110], abs=2)


def test_a_track_survives_microphones_that_fail_and_recover():
    samples = simulate_scene([make_talker(150, end_s=6)], seconds=6).mixture
    samples[24000:64000, [2, 5]] = 0.01
    ((_, azimuths),) = get_trajectories(Pipeline(RING).push(AudioBlock(samples, 16000))).values()
    assert get_angular_error_deg(azimuths, 150).max() < 3


def test_a_new_prior_leaves_the_voices_as_they_were():
    samples, voices = simulate_one_talker().mixture, []
    for values in ({}, {"prior.exclude_deg": [-90, -60]}):
        pipeline = Pipeline(RING, wants_voices=True)
        pipeline.push(AudioBlock(samples, 16000))
        pipeline.configure(Settings().with_values(values))
        updates = pipeline.push(AudioBlock(samples[4000:], 16000))
        voices.append(np.concatenate([voice.samples for update in updates for voice in update.voices]))
    assert np.std(voices[1] - voices[0]) < 0.05 * np.std(voices[0])


def test_memory_does_not_grow_with_the_stream():
    block, pipeline, memory_bytes = (
        AudioBlock(simulate_one_talker().mixture, 16000),
        Pipeline(RING, wants_voices=True),
        [],
    )
    tracemalloc.start()
    for _ in range(20):
        pipeline.push(block)
        memory_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert (
        max(memory_bytes[10:]) - max(memory_bytes[:10]) < 1_000_000
    )  # the audio of those blocks is eight times as much


@settings(max_examples=40)
@given(
    st.integers(2, 32), st.sampled_from([0.01, 0.05, 0.3, 1.4]), st.tuples(*[st.booleans()] * 3), st.integers(0, 999)
)
def test_any_geometry_gives_finite_results_or_a_clear_error(n_mics, size_m, axes, seed):
    rng = np.random.default_rng(seed)
    x, y, z = (rng.uniform(-size_m, size_m, (n_mics, 3)) * axes).T
    try:
        array = MicArray(x=x, y=y, z=z, yaw_deg=rng.uniform(-180, 180), upside_down=bool(seed % 2))
    except InputError as error:
        assert "array." in str(error) or "microphones" in str(error) or "metres" in str(error)
        return
    speech = simulate_one_talker().mixture[:12000, 0]
    samples = np.column_stack([np.roll(speech, lag) for lag in rng.integers(0, 3, n_mics)])
    samples += rng.normal(0, 3e-4, samples.shape)  # without it, equal lags give copies, which are refused
    updates = Pipeline(array, wants_voices=True).push(AudioBlock(samples, 16000))
    assert all(np.isfinite([t.azimuth, t.sigma, t.velocity]).all() for update in updates for t in update.tracks)
    assert all(np.isfinite(voice.samples).all() for update in updates for voice in update.voices)
    localization = Offline(array, Settings(), lambda: [AudioBlock(samples, 16000)]).localize(2)
    assert np.isfinite([direction.azimuth for direction in localization.directions]).all()
    assert localization.psi.sum() == pytest.approx(1)
