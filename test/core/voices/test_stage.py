"""The voice stage, with a separator that gives track n the audio of microphone n - 1."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doa_ros.core.results import Track
from doa_ros.core.separation.base import SeparatedSegment, Separator
from doa_ros.core.stream.block import RATE, UPDATE_S, AudioBlock
from doa_ros.core.stream.timeline import Timeline
from doa_ros.core.voices.limiter import Limiter
from doa_ros.core.voices.stage import VoiceAudio, VoiceStage, VoiceStageInput

STAMP_NS = 1_700_000_000_000_000_000
TIME = np.arange(6 * RATE - 100) / RATE
TONES = (0.3 * np.cos(2 * np.pi * np.outer([101, 173], TIME))).astype(np.float32)
MAX_SAMPLE_STEP = 1.2 * np.abs(np.diff(TONES)).max()


class PassThroughSeparator(Separator):
    """Records every input. Its online output is scaled by `online_gain`, and its output for past audio is not."""

    def __init__(self, frame_size=768, frame_hop=256, online_gain=1):
        self.online_gain = online_gain
        self.frame_size, self.frame_hop, self.received_spectra, self.n_new_sounds = frame_size, frame_hop, [], 0

    def process(self, spectra, contexts):
        self.n_new_sounds += sum(context.has_new_sound for context in contexts)

        def apply_filters(frames):
            self.received_spectra.append(frames)
            return frames[:, [track.id - 1 for track in contexts[0].tracks]]

        return [SeparatedSegment(self.online_gain * apply_filters(spectra), apply_filters)]

    def update_statistics(self, spectra, tracks, rotation_rad):
        self.received_spectra.append(spectra)

    def separate(self, recording, directions):
        raise NotImplementedError


class StageResult(NamedTuple):
    voices: list
    focus_blocks: list  # by update
    utterances: list  # (the time at which it came, the utterance)
    last_focus_blocks: list


def run_stage(
    listed,
    get_focus_id=lambda time: 0,
    separator=None,
    audio=TONES,
    muted=(0, 0),
    change=None,
    sound_onset_s=9,
    azimuth_rate=0,
    activity=1.0,
):
    """`listed`: (id, onset_s, listed_from_s, silent_from_s, listed_until_s); `change`: (time_s, separator, mics)."""
    timeline, mics = Timeline(), [0, 1]
    timeline.add_block(AudioBlock(audio.T, RATE, STAMP_NS))
    stage, result = VoiceStage(separator or PassThroughSeparator(), mics, timeline), StageResult([], [], [], [])
    stage.wants_utterances = True
    padded = np.pad(audio, ((0, 0), (0, 512)))
    for start in range(0, audio.shape[1], 512):
        time = start / RATE + UPDATE_S
        tracks = {
            track_id: Track(
                track_id,
                track_id / 10 + azimuth_rate * time,
                0,
                0,
                0,
                activity,
                onset,
                max(time - silent_from_s, 0),
                track_id - 1,
            )
            for track_id, onset, first, silent_from_s, last in listed
            if first <= time < last
        }
        if change and time >= change[0]:
            stage.set_separator(*change[1:])
            mics, change = change[2], None
        block = VoiceAudio(start, padded[mics, start : start + 512])
        sounds = [Track(9, 0.0, 0.0, 0.0, 0.0, 1.0, sound_onset_s, 0.0)] * (time > sound_onset_s)
        is_muted = muted[0] < time <= muted[1]
        (output,) = stage.process(
            [VoiceStageInput(block, list(tracks.values()), sounds, tracks.get(get_focus_id(time)))], is_muted
        )
        result.voices.extend(output.voices)
        result.focus_blocks.append(output.focus_audio)
        result.utterances.extend((time, utterance) for utterance in output.utterances)
    last = stage.finish(audio.shape[1])
    result.voices.extend(last.voices)
    result.last_focus_blocks.extend(last.focus_audio)
    result.utterances.extend((time, utterance) for utterance in last.utterances)
    return result


def get_time_mask(*spans, time=TIME):
    return np.any([(time >= start) & (time < end) for start, end in spans], axis=0)


def assemble_audio(voices):
    audio, end = np.zeros(len(TIME), np.float32), 0
    for voice in voices:
        assert voice.start_sample >= end and voice.stamp_ns == STAMP_NS + voice.start_sample * 62_500
        end = voice.start_sample + len(voice.samples)
        audio[voice.start_sample : end] = voice.samples
    return audio


@pytest.mark.parametrize("sizes", [(768, 256), (512, 128), (1024, 512)])
@pytest.mark.parametrize("onset", [0.0, 1.0])
def test_a_stream_runs_from_the_onset_to_the_end_of_the_input(sizes, onset):
    voices = run_stage([(1, onset, onset + 0.4, 9, 9)], separator=PassThroughSeparator(*sizes)).voices
    first = round(onset * RATE)
    assert np.allclose(assemble_audio(voices)[first:], TONES[0, first:], atol=1e-5)
    assert {(voice.track_id, voice.slot) for voice in voices} == {(1, 0)}


@pytest.mark.parametrize("return_s", [2.1, 4.0])
def test_leaving_and_returning_makes_no_click_and_repeats_nothing(return_s):
    audio = assemble_audio(run_stage([(1, 1, 1.1, 9, 2), (1, return_s - 0.1, return_s, 9, 5)])[0])
    assert np.abs(np.diff(audio)).max() < MAX_SAMPLE_STEP
    assert np.allclose(audio[round(return_s * RATE) :][:8000], TONES[0, round(return_s * RATE) :][:8000], atol=1e-5)
    assert not audio[round(5.1 * RATE) :].any()


def test_the_focus_stream_outputs_each_whole_turn_and_is_silent_between_them():
    _, updates, *_ = run_stage(
        [(1, 0.5, 0.6, 2, 9), (2, 2, 2.1, 4, 9)], lambda time: 2 if time > 2.7 else int(time > 0.8)
    )
    assert all(1 <= len(blocks) <= 4 for blocks in updates)
    blocks = [block for blocks in updates for block in blocks]
    assert {len(block.samples) for block in blocks} == {512}
    order = [block.track_id for block in blocks]
    assert [now for now, before in zip(order, [None, *order], strict=False) if now != before] == [0, 1, 0, 2, 0]
    assert not any(block.samples.any() for block in blocks if block.track_id == 0)
    assert np.abs(np.diff(np.concatenate([block.samples for block in blocks]))).max() < MAX_SAMPLE_STEP
    for track_id, turn in ((1, slice(RATE // 2, 2 * RATE)), (2, slice(2 * RATE, 4 * RATE))):
        audio = assemble_audio([block for block in blocks if block.track_id == track_id])
        assert np.allclose(audio[turn], TONES[track_id - 1, turn], atol=1e-5)
    assert updates[110][-1].start_sample == 109 * 512


def test_the_focus_stream_flushes_its_backlog_at_the_end():
    result = run_stage([(1, 2, 2.1, 9, 9)], lambda time: int(time > 5.8))
    blocks = [
        block for blocks in (*result.focus_blocks, result.last_focus_blocks) for block in blocks if block.track_id
    ]
    audio = np.concatenate([block.samples for block in blocks])[2 * RATE - blocks[0].start_sample :]
    assert np.allclose(audio[: len(TIME) - 2 * RATE], TONES[0, 2 * RATE :], atol=1e-5)


def test_the_separator_is_idle_without_tracks_and_learns_the_background_on_resuming():
    idle, resumed = PassThroughSeparator(), PassThroughSeparator()
    assert not run_stage([], separator=idle).voices and not idle.received_spectra
    run_stage([(1, 4.0, 4.2, 9, 9)], separator=resumed)
    assert len(resumed.received_spectra[0]) * 256 / RATE == pytest.approx(1.5, abs=0.05)


def test_the_separator_is_notified_once_of_a_new_sound():
    separator = PassThroughSeparator()
    run_stage([(1, 0, 0, 9, 9)], separator=separator, sound_onset_s=2)
    assert separator.n_new_sounds == 1


@pytest.mark.parametrize("listed", [(1, 0.5, 0.6, 9, 9), (1, 2.0, 3.3, 9, 9), (1, 2.0, 2.5, 9, 9)])
def test_muted_audio_reaches_neither_the_separator_nor_any_output(listed):
    robot = get_time_mask((2.016, 3.008))
    results, separators = [], [PassThroughSeparator(), PassThroughSeparator()]
    for level, separator in zip((0, 2), separators, strict=True):
        audio = np.where(robot, level * TONES, TONES)
        results.append(run_stage([listed], lambda time: 1, separator, audio, muted=(2.02, 3.01)))
    assert np.array_equal(*(np.concatenate(separator.received_spectra) for separator in separators))
    output = assemble_audio(results[1].voices)
    assert np.abs(output[get_time_mask((2.02, 3.0))]).max() < 1e-5
    assert np.allclose(output[get_time_mask((3.1, 9))], TONES[0, get_time_mask((3.1, 9))], atol=1e-5)
    for before, after in itertools.pairwise(results[1].voices):
        assert before.start_sample + len(before.samples) == after.start_sample


@pytest.mark.parametrize("sizes", [(768, 256), (512, 128), (1024, 256)])
@pytest.mark.parametrize("mics", [[0, 1], [0]])
def test_streams_and_utterances_continue_without_a_gap_with_another_separator(sizes, mics):
    result = run_stage([(1, 1, 1.1, 9, 9)], lambda time: 1, change=(3, PassThroughSeparator(*sizes), mics))
    assert np.allclose(assemble_audio(result.voices)[RATE:], TONES[0, RATE:], atol=1e-5)
    focused = assemble_audio([block for blocks in result.focus_blocks for block in blocks if block.track_id])
    n_lost = (np.abs(focused - TONES[0])[RATE : 5 * RATE] > 1e-5).sum()
    assert n_lost <= (0 if sizes == (768, 256) else 1024)  # it carries only whole blocks, which other frames shift
    ((_, utterance),) = result.utterances
    assert np.allclose(assemble_audio([utterance])[RATE:], TONES[0, RATE:], atol=1e-5)


@settings(max_examples=10)
@given(st.floats(0, 2), st.floats(0, 1.9), st.floats(0.2, 1.5), st.floats(0.7, 1.5))
def test_each_turn_is_one_whole_and_timely_utterance_however_late_it_is_listed(start, wait, length, pause):
    first, second = (start, start + wait + length), (start + wait + length + pause, 5.9 + pause)
    audio = TONES * get_time_mask(first, second)
    listed = [(1, start, start + wait, first[1], second[0]), (1, start, second[0], 9, 9)]
    (time, utterance), *later = run_stage(listed, audio=audio).utterances
    assert time - first[1] < 0.6 and len(utterance.samples) / RATE < first[1] - first[0] + 0.7
    assert np.allclose(assemble_audio([utterance]), TONES[0] * get_time_mask(first), atol=1e-5)
    if second[0] < 5.7:
        assert np.allclose(assemble_audio([rest for _, rest in later]), TONES[0] * get_time_mask(second), atol=1e-5)


def test_overlapping_talkers_get_an_utterance_each_and_a_short_pause_does_not_split_one():
    audio = TONES * np.array([get_time_mask((1, 2), (2.3, 3.5)), get_time_mask((3, 4.5))])
    utterances = [u for _, u in run_stage([(1, 1, 1.2, 3.5, 9), (2, 3, 3.2, 4.5, 9)], audio=audio).utterances]
    assert [(utterance.track_id, utterance.azimuth) for utterance in utterances] == [(1, 0.1), (2, 0.2)]
    assert np.allclose([assemble_audio([utterance]) for utterance in utterances], audio, atol=1e-5)


@pytest.mark.parametrize(("azimuth_rate", "gain"), [(0, 1), (0.3, 0.5)])
def test_an_utterance_is_separated_again_with_the_final_filters_unless_the_talker_moved(azimuth_rate, gain):
    audio = TONES * get_time_mask((1, 3))
    ((_, utterance),) = run_stage(
        [(1, 0, 0, 3, 9)], separator=PassThroughSeparator(online_gain=0.5), audio=audio, azimuth_rate=azimuth_rate
    ).utterances
    assert np.allclose(assemble_audio([utterance]), gain * audio[0], atol=1e-5)


def test_one_block_of_speech_makes_no_utterance():
    assert not run_stage([(1, 0, 0, 0.04, 9)]).utterances


def test_doubtful_speech_is_an_utterance_only_under_another_talker():
    assert not run_stage([(1, 0, 0, 3, 9)], activity=0.7).utterances
    assert len(run_stage([(1, 0, 0, 3, 9), (2, 0, 0, 3, 9)], activity=0.7).utterances) == 2


def test_noise_before_the_first_word_is_left_out_of_an_utterance():
    audio = TONES * np.where(TIME < 2, 0.02, 1).astype(np.float32)
    ((_, utterance),) = run_stage([(1, 0, 2.2, 9, 9)], audio=audio).utterances
    assert 1.5 < utterance.start_sample / RATE < 2


def test_long_speech_is_cut_at_a_pause_and_nothing_is_lost():
    time = np.arange(33 * RATE) / RATE
    audio = (0.3 * np.cos(600 * time) * ~get_time_mask((24, 24.25), time=time)).astype(np.float32)
    first, second = (u for _, u in run_stage([(1, 0, 0, 99, 99)], audio=np.array([audio, audio])).utterances)
    assert 24 < len(first.samples) / RATE < 24.25 and second.start_sample == len(first.samples)
    assert np.allclose(np.concatenate([first.samples, second.samples]), audio, atol=1e-5)


def test_the_limiter_attenuates_loud_audio_without_clipping():
    loudness = np.interp(TIME, [1, 1.1, 2, 2.1], [1, 10, 10, 1]).astype(np.float32)
    limiter = Limiter()
    audio = np.concatenate([limiter.process(block) for block in np.array_split(loudness * TONES[1], 187)])
    assert np.abs(audio).max() < 1
    loud = slice(round(1.2 * RATE), 2 * RATE)
    assert np.corrcoef(audio[loud], TONES[1, loud])[0, 1] > 0.999
    assert np.array_equal(audio[3 * RATE :], TONES[1, 3 * RATE :])
