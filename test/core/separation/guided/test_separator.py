import math
import tracemalloc

import numpy as np
import pytest
import soundfile
from needs import CHECKOUT
from scipy.signal import butter, fftconvolve, resample_poly, sosfilt

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.geometry import MicArray, wrap_angle
from doa_ros.core.offline import Offline
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.results import Direction, Track
from doa_ros.core.separation import SEPARATORS
from doa_ros.core.separation.base import SeparatorContext
from doa_ros.core.separation.guided.separator import GuidedMvdr, GuidedMvdrSettings
from doa_ros.core.settings import Settings
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.core.stream.stft import InverseStft, Stft, get_bin_frequencies

N_SAMPLES = 5 * RATE
SPEECH = [soundfile.read(CHECKOUT / f"demo/voices/{name}.flac")[0][:N_SAMPLES] for name in ("ljspeech", "john")]
SPEECH = np.array([0.03 * voice / voice.std() for voice in SPEECH], np.float32)
AZIMUTHS = np.radians([30.0, -100.0])


def create_ring_array(n_mics):
    angles = 2 * np.pi * np.arange(n_mics) / n_mics + np.pi / 2
    return MicArray(x=tuple(0.08 * np.cos(angles)), y=tuple(0.08 * np.sin(angles)))


RING = create_ring_array(6)


def simulate_plane_wave(voice, azimuth, array=RING):
    """Return (n_mics, n_samples). `azimuth` is in radians: a scalar, or one value per 256 samples."""
    frames = Stft(1).push(np.pad(voice, (0, 512))[None])
    azimuths = np.resize(azimuth, len(frames))
    steering = ArrayModel(array).steering(get_bin_frequencies(512), azimuths).transpose(1, 2, 0)
    return InverseStft().push(frames * steering)[:, 256:][:, : len(voice)]


def mix_with_noise(images):
    return sum(images) + np.random.default_rng(0).normal(0, 3e-4, images[0].shape).astype(np.float32)


IMAGES = np.array([simulate_plane_wave(voice, azimuth) for voice, azimuth in zip(SPEECH, AZIMUTHS, strict=True)])
MIXTURE = mix_with_noise(IMAGES)


def compute_snr_db(estimate, reference):
    """Return the SNR with no compensation of gain or delay."""
    return 10 * np.log10(np.sum(reference**2, -1) / np.sum((estimate - reference) ** 2, -1))


def separate_live(audio, azimuths, array=RING, rotation_rad=0.0, listed_from_s=0.0, **options):
    """Return (n_talkers, n_samples), given the true `azimuths` and the array's `rotation_rad` per update."""
    separator = GuidedMvdr(ArrayModel(array), GuidedMvdrSettings(**options))
    sizes = separator.frame_size, separator.frame_hop
    frames = Stft(len(audio), *sizes).push(np.pad(audio, ((0, 0), (0, 1024 + -audio.shape[1] % 512))))
    separated = []
    for update, spectra in enumerate(np.split(frames, len(frames) // 2)):
        current_azimuths = wrap_angle(np.array(azimuths) - rotation_rad * update)
        tracks = [
            Track(index + 1, azimuth, math.nan, 0.0, 0.0, 1.0, 0.0, 0.0)
            for index, azimuth in enumerate(current_azimuths)
        ]
        if update * 512 < listed_from_s * RATE:
            separator.update_statistics(spectra, [], rotation_rad)
            separated.append(np.zeros_like(spectra[:, : len(tracks)]))
        else:
            separated += [
                segment.spectra for segment in separator.process(spectra, [SeparatorContext(tracks, rotation_rad)])
            ]
    inverse = InverseStft(*sizes)
    return inverse.push(np.concatenate(separated))[:, inverse.delay :][:, : audio.shape[1]]


def separate_offline(audio, azimuths, array=RING, **options):
    settings = Settings().with_values({f"guided_mvdr.{name}": value for name, value in options.items()})
    offline_pipeline = Offline(array, settings, lambda: [AudioBlock(audio.T, RATE)])
    return np.concatenate(list(offline_pipeline.separate([Direction(azimuth) for azimuth in azimuths])), axis=1)


live_and_offline = pytest.mark.parametrize("separate", [separate_live, separate_offline])


@live_and_offline
@pytest.mark.parametrize("gain", [1e-5, 1, 1e4])
def test_delay_and_level_are_preserved_despite_direction_errors(separate, gain):
    voices = separate(gain * MIXTURE, AZIMUTHS + np.radians([2, -2])) / gain
    # Only offline, in a dry room, is a voice timed as at the first microphone and not at the array's centre.
    assert (compute_snr_db(voices, IMAGES[:, 0] if separate is separate_offline else SPEECH) > 10).all()
    assert voices.std(1) == pytest.approx(IMAGES[:, 0].std(1), rel=0.2)


@live_and_offline
def test_late_reverberation_is_removed(separate):
    time = np.arange(RATE // 2) / RATE
    tails = np.random.default_rng(1).normal(0, 0.05, (6, len(time))) * np.exp(-12 * time) * (time > 0.04)
    audio = mix_with_noise([IMAGES[0], fftconvolve(SPEECH[:1], tails)[:, :N_SAMPLES].astype(np.float32)])
    reverberant, dereverberated = (
        separate(audio, AZIMUTHS[:1], dereverberate=on)[0, 3 * RATE :] for on in (False, True)
    )
    direct = SPEECH[0, 3 * RATE :]
    assert compute_snr_db(dereverberated, direct) > max(
        compute_snr_db(reverberant, direct) + 5, compute_snr_db(reverberant, IMAGES[0, 0, 3 * RATE :]) + 5, 15
    )


def test_a_small_gain_mismatch_does_not_suppress_low_frequencies():
    lead_in = ((0, 0), (2 * RATE, 0))
    sources = np.random.default_rng(2).normal(0, 0.002, (12, N_SAMPLES)).astype(np.float32)
    noise = sum(
        simulate_plane_wave(source, azimuth) for source, azimuth in zip(sources, np.arange(12) / 1.9, strict=True)
    )
    gains = 10 ** (np.float32([0.6, -0.6, 0.3, -0.4, 0.6, -0.5])[:, None] / 20)
    audio = gains * mix_with_noise([np.pad(IMAGES[0], lead_in)[:, :N_SAMPLES], noise])
    voice = separate_live(audio, AZIMUTHS[:1], listed_from_s=2)[0, 2 * RATE :]
    low = butter(4, 400, fs=RATE, output="sos")
    assert compute_snr_db(sosfilt(low, voice), sosfilt(low, SPEECH[0, : 3 * RATE])) > 8


def test_filters_are_updated_less_often_after_convergence_and_soon_after_a_new_sound():
    separator, filter_updates = (
        GuidedMvdr(ArrayModel(create_ring_array(2)), GuidedMvdrSettings(dereverberate=False)),
        [],
    )
    previous_filters = None
    spectra = Stft(2, separator.frame_size, separator.frame_hop).push(MIXTURE[:2, RATE:][:, :512].copy())
    for update in range(1200):
        tracks = [Track(1, 0.5, math.nan, 0.0, 0.0, 1.0, 0.0, 99.0 * (update > 800))]
        (segment,) = separator.process(spectra, [SeparatorContext(tracks, has_new_sound=update == 700)])
        if segment.apply_filters is not previous_filters:
            filter_updates.append(update)
        previous_filters = segment.apply_filters
    n_early, n_settled, n_after_sound, n_silent = np.histogram(filter_updates, [0, 100, 300, 700, 730, 1200])[0][
        [0, 2, 3, 4]
    ]
    assert n_early >= 5 and 1 <= n_settled <= 3 and n_after_sound == 1 and n_silent == 0


@pytest.mark.parametrize("name", SEPARATORS)
def test_the_filters_of_a_segment_do_not_change_with_later_input(name):
    separator = Settings(separator=name).make_separator(ArrayModel(RING))
    spectra = Stft(6, separator.frame_size, separator.frame_hop).push(MIXTURE[:, RATE:][:, : 32 * 512].copy())
    first_half, second_half = np.split(spectra, 2)
    tracks = [Track(index + 1, azimuth, math.nan, 0.0, 0.0, 1.0, 0.0, 0.0) for index, azimuth in enumerate(AZIMUTHS)]
    contexts = [SeparatorContext(tracks)] * 16
    segments = separator.process(first_half, contexts)
    assert sum(len(segment.spectra) for segment in segments) == len(first_half)
    expected = segments[-1].apply_filters(first_half)
    later_segment = separator.process(second_half, contexts)[-1]
    assert np.array_equal(segments[-1].apply_filters(first_half), expected)
    assert not np.array_equal(later_segment.apply_filters(first_half), expected)


def test_two_tracks_in_one_direction_do_not_silence_each_other():
    voices = separate_live(mix_with_noise([IMAGES[0, :, : 2 * RATE]]), [AZIMUTHS[0]] * 2)
    assert voices.std(1).max() > 0.25 * SPEECH[0, : 2 * RATE].std()


def test_the_beams_follow_a_turning_array():
    rotation_rad = math.radians(60) * 512 / RATE
    paths = AZIMUTHS[:, None] - rotation_rad * (np.arange(N_SAMPLES // 256 + 2) - 1) / 2
    images = np.array([simulate_plane_wave(voice, path) for voice, path in zip(SPEECH, paths, strict=True)])
    assert (
        compute_snr_db(separate_live(mix_with_noise(images), AZIMUTHS, rotation_rad=rotation_rad), SPEECH) > 9
    ).all()


@live_and_offline
@pytest.mark.parametrize(("n_mics", "n_talkers"), [(2, 4), (3, 1), (32, 2)])
def test_any_array_gives_bounded_audio_through_digital_silence(separate, n_mics, n_talkers):
    array = create_ring_array(n_mics)
    audio = np.pad(simulate_plane_wave(SPEECH[0, RATE:][:6000], 0.5, array), ((0, 0), (4000, 8000)))
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        voices = separate(audio, [0.5, 0.5, -0.5, 1.2][:n_talkers], array)
    assert voices.shape == (n_talkers, audio.shape[1]) and voices.dtype == np.float32
    assert 0.1 < np.abs(voices).max() / np.abs(audio).max() < 2
    assert not voices[:, -2000:].any()


@live_and_offline
@pytest.mark.parametrize("n_samples", [1, 700, 3 * RATE])
def test_silence_gives_silence(separate, n_samples):
    assert np.array_equal(separate(np.zeros((6, n_samples), np.float32), AZIMUTHS), np.zeros((2, n_samples)))


@pytest.mark.parametrize("rate", [8000, RATE])
def test_the_pipeline_keeps_a_new_talkers_first_word_and_adds_little_delay(rate):
    late = np.pad(IMAGES[1], ((0, 0), (2 * RATE, 0)))[:, :N_SAMPLES]
    audio = resample_poly(mix_with_noise([IMAGES[0], late]), rate, RATE, axis=1).astype(np.float32)
    updates = Pipeline(RING, wants_voices=True).push(AudioBlock(audio.T, rate))
    new_track_id = min(updates[-1].tracks, key=lambda track: abs(track.azimuth - AZIMUTHS[1])).id
    stream = np.zeros(N_SAMPLES)
    for update in updates:
        for voice in update.voices:
            end = voice.start_sample + len(voice.samples)
            assert update.time - end / RATE < 0.04
            if voice.track_id == new_track_id:
                stream[voice.start_sample : end] = voice.samples
    first_word = np.argmax(np.abs(late[0]) > 0.01) + np.arange(RATE // 4)
    assert compute_snr_db(stream[first_word], SPEECH[1, first_word - 2 * RATE]) > 4


def test_offline_memory_does_not_grow_with_the_recording():
    def measure_peak_memory(n_repeats):
        offline_pipeline = Offline(
            create_ring_array(2), settings, lambda: (AudioBlock(echoing.T, RATE) for _ in range(n_repeats))
        )
        tracemalloc.start()
        n_samples = sum(chunk.shape[1] for chunk in offline_pipeline.separate([Direction(0.5)]))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert n_samples == n_repeats * N_SAMPLES
        return peak_bytes

    echoing = MIXTURE[:2] + np.roll(MIXTURE[:2], 1024, axis=1) / 2
    settings = Settings().with_values({"guided_mvdr.iterations": 1})
    assert measure_peak_memory(12) < 1.1 * measure_peak_memory(6)
