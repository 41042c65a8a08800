"""The published separators, offline and live."""

import numpy as np
import pytest
from open_air import LINE, RING, make_offline, simulate_open_air

from doa_ros import AudioBlock, MicArray, Pipeline, Settings
from doa_ros.core.results import Direction

both_separators = pytest.mark.parametrize("name", ["mcwf", "masked_mvdr"])
PAIR = (-50, 40)
DIRECTIONS = [Direction(np.radians(azimuth)) for azimuth in PAIR]


def separate_offline(samples, values, directions=DIRECTIONS, array=RING):
    return np.hstack(list(make_offline(samples, values, array).separate(directions)))


def compute_snr_db(estimates, references):
    """Return the SNR with no compensation of filtering, gain or delay."""
    return 10 * np.log10(np.sum(references**2, -1) / np.sum((estimates - references) ** 2, -1))


@both_separators
@pytest.mark.parametrize("segment_s", [1, 8])
def test_each_talker_matches_their_image_at_the_first_microphone(name, segment_s):
    scene = simulate_open_air(PAIR)
    voices = separate_offline(scene.mixture, {"separator": name, "vem.segment_s": segment_s, "em.segment_s": segment_s})
    assert voices.dtype == np.float32
    assert compute_snr_db(voices, scene.images[:, :, 0]).min() > 8


def test_refining_the_steering_helps_with_near_talkers():
    scene = simulate_open_air(PAIR, LINE, distance_m=1.0)
    fixed, refined = (
        compute_snr_db(
            separate_offline(scene.mixture, {"separator": "mcwf", "vem.refinements": n}, array=LINE),
            scene.images[:, :, 0],
        )
        for n in (0, 1)
    )
    assert (refined > fixed + 1).all()


@both_separators
def test_directions_from_eigen_em_suffice(name):
    scene = simulate_open_air(PAIR)
    source = make_offline(scene.mixture, {"estimator": "eigen_em", "separator": name})
    voices = np.hstack(list(source.separate(sorted(source.localize().directions))))
    assert compute_snr_db(voices, scene.images[:, :, 0]).min() > 8


@both_separators
@pytest.mark.parametrize("n_talkers", [0, 1, 3])
@pytest.mark.parametrize("n_samples", [1, 9001])
def test_silence_stays_silent_and_the_length_is_kept(name, n_talkers, n_samples):
    array = MicArray(x=(0, 0), y=(-0.03, 0.03))
    samples = np.pad(simulate_open_air(PAIR).mixture[8000 : 8000 + n_samples, :2], ((0, 4000), (0, 0)))
    directions = [Direction(0.5 * talker) for talker in range(n_talkers)]
    voices = separate_offline(samples, {"separator": name}, directions, array)
    assert voices.shape == (n_talkers, len(samples))
    assert np.isfinite(voices).all()
    assert not voices[:, -2000:].any()
    assert not separate_offline(0 * samples, {"separator": name}, directions, array).any()


@both_separators
def test_a_stream_is_separated_independently_of_the_block_size(name):
    scene = simulate_open_air(PAIR)
    samples = np.pad(scene.mixture, ((0, 8000), (0, 0)))

    def separate_stream(block_size):
        pipeline, result = Pipeline(RING, Settings(separator=name), wants_voices=True), np.zeros((2, len(samples)))
        for start in range(0, len(samples), block_size):
            for update in pipeline.push(AudioBlock(samples[start : start + block_size], 16000)):
                rows = {track.id: int(track.azimuth > 0) for track in update.tracks}
                for voice in (voice for voice in update.voices if voice.track_id in rows):
                    result[rows[voice.track_id], voice.start_sample :][: len(voice.samples)] = voice.samples
        return result

    result = separate_stream(512)
    assert np.isfinite(result).all()
    assert compute_snr_db(result[:, 16000:32000], scene.images[:, 16000:, 0]).min() > 6
    np.testing.assert_allclose(result, separate_stream(3001), atol=1e-5)
