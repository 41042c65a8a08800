"""NAO's and Pepper's audio, as naoqi_driver2 sends it."""

import contextlib
from types import SimpleNamespace as Record

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from needs import CHECKOUT

from doa_ros import AudioBlock, InputError, load_configuration
from doa_ros.audio.inputs import open_input
from doa_ros.messages.audio import CODECS
from doa_ros.messages.audio.audio_buffer import AUDIO_BUFFER, DEFINITION
from doa_ros.messages.audio.decoder import Decoder

SQUARE_MAP, CROSS_MAP = [3, 5, 0, 2], [0, 2, 1, 4]  # the driver's two channel maps
N_FRAMES = 4096


def decode_buffer(preset, channel_map, data, frequency=48000):
    header = Record(stamp=Record(sec=5, nanosec=0))
    message = Record(header=header, frequency=frequency, channel_map=channel_map, data=np.int16(data))
    return Decoder(AUDIO_BUFFER, load_configuration(preset)).decode(message, 0)


@pytest.mark.parametrize(("preset", "channel_map"), [("pepper", SQUARE_MAP), ("nao_v4", CROSS_MAP)])
@given(order=st.permutations(range(4)))
def test_channels_are_reordered_to_match_the_preset(preset, channel_map, order):
    block = decode_buffer(preset, [channel_map[index] for index in order], order * 2)
    assert (block.samples * 32768).tolist() == [[0, 1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("preset", "channel_map", "advice"), [("nao_v4", SQUARE_MAP, "pepper"), ("pepper", CROSS_MAP, "nao_v4")]
)
def test_preset_with_another_layout_is_rejected(preset, channel_map, advice):
    with pytest.raises(InputError, match=f"use the preset {advice}"):
        decode_buffer(preset, channel_map, np.zeros(8))


@given(st.lists(st.integers(6, 255), min_size=1, max_size=8), st.integers(1, 8), st.data())
def test_buffer_with_unknown_position_codes_is_decoded_only_if_it_has_whole_frames(channel_map, n_frames, data):
    n_channels = len(channel_map)
    block = decode_buffer("pepper", channel_map, np.arange(n_frames * n_channels))
    assert np.array_equal(block.samples * 32768, np.arange(n_frames * n_channels).reshape(n_frames, n_channels))
    if n_channels > 1:
        with pytest.raises(InputError, match="whole frames"):
            decode_buffer(
                "pepper", channel_map, np.zeros(block.samples.size + data.draw(st.integers(1, n_channels - 1)))
            )


@given(st.lists(st.integers(0, 255), max_size=70), st.integers(0, 70), st.sampled_from([0, 1, 48000]))
def test_arbitrary_buffer_is_decoded_completely_or_raises_input_error(channel_map, n_values, frequency):
    with contextlib.suppress(InputError):
        assert decode_buffer("pepper", channel_map, np.zeros(n_values), frequency).samples.size == n_values


def test_sample_rate_above_uint16_is_rejected():
    with pytest.raises(InputError, match="96000 Hz"):
        CODECS[AUDIO_BUFFER].encode(AudioBlock(np.zeros((4, 1)), 96000), "", Record)


def test_bag_definition_matches_the_compiled_msg_file():
    assert (CHECKOUT / "test/interfaces/naoqi/msg/AudioBuffer.msg").read_text().strip() == DEFINITION


def test_humble_bag_with_jittered_driver_stamps_gives_contiguous_blocks(tmp_path):
    from bag_files import START_NS, BagBuilder

    bags, block_s, delays_s = BagBuilder(AUDIO_BUFFER), N_FRAMES / 48000, [0, 0.04, 0.01, 0.06, 0.02]
    fields = {
        "frequency": 48000,
        "channel_map": np.uint8(SQUARE_MAP),
        "data": np.tile(np.int16([1, 2, 3, 4]), N_FRAMES),
    }
    entries = [
        bags.make_stamped_entry(n * block_s + delay_s, "/audio", AUDIO_BUFFER, **fields)
        for n, delay_s in enumerate(delays_s, 1)
    ]
    recorded = [(time_ns + 10**10, topic, message) for time_ns, topic, message in entries]
    blocks = list(open_input(bags.write_humble(tmp_path / "bag", recorded), load_configuration("pepper")).read_blocks())
    assert [block.stamp_ns - START_NS for block in blocks] == pytest.approx(np.arange(5) * block_s * 1e9, abs=1e6)
    assert (blocks[-1].samples[-1] * 32768).tolist() == [1, 2, 3, 4]
