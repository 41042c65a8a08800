"""The audio codecs, on SimpleNamespace messages. The tests in test/ros use the compiled message types."""

import contextlib
from types import SimpleNamespace as Record

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from needs import CHECKOUT

from doa_ros import AudioBlock, InputError, load_configuration
from doa_ros.messages.audio import CODECS, audio_frame, audio_stamped, get_codec
from doa_ros.messages.audio.base import make_header
from doa_ros.messages.audio.decoder import Decoder, PlaybackDecoder, find_info_topic
from doa_ros.messages.audio.pcm import decode_pcm

TWO_MIC_ARRAY = {"array.x": [0, 0], "array.y": [-0.04, 0.04]}
INT16, DATA = "std_msgs/Int16MultiArray", "audio_common_msgs/AudioData"
SECOND = 10**9


def make_message(type_name, **fields):
    return Record(**fields)


def create_decoder(type_name, **values):
    return Decoder(
        type_name, load_configuration(values=TWO_MIC_ARRAY | {f"input.{name}": value for name, value in values.items()})
    )


def make_multi_array(data, *dims, offset=0):
    layout = Record(dim=[Record(label=label, size=size) for label, size in dims], data_offset=offset)
    return Record(layout=layout, data=np.int16(data))


@pytest.mark.parametrize("type_name", CODECS)
def test_block_round_trips_through_every_codec(type_name):
    codec, decoder = CODECS[type_name], create_decoder(type_name)
    block = AudioBlock(np.float32([[0.5, -0.25], [-1, 0], [0.125, 0.75]]), 48000, 5 * SECOND)
    if codec.info_type:
        decoder.update_format(codec.encode_info(block, make_message))
    decoded = decoder.decode(codec.encode(block, "voice_3", make_message), 5 * SECOND + block.duration_ns)
    assert np.array_equal(decoded.samples, block.samples)
    assert (decoded.sample_rate, decoded.stamp_ns, decoded.samples.dtype) == (48000, 5 * SECOND, np.float32)


@pytest.mark.parametrize(
    ("name", "minus_half_and_a_quarter"),
    [
        ("S8", "c0 20"),
        ("U8", "40 a0"),
        ("S16LE", "00c0 0020"),
        ("s16_le", "00c0 0020"),
        ("S16BE", "c000 2000"),
        ("U16LE", "0040 00a0"),
        ("S24LE", "0000c0 000020"),
        ("S24BE", "c00000 200000"),
        ("U24LE", "000040 0000a0"),
        ("S24_32LE", "0000c0ff 00002000"),
        ("S24_32LE", "0000c000 00002000"),
        ("S24_32BE", "ffc00000 00200000"),
        ("U24_32LE", "00004000 0000a000"),
        ("S32LE", "000000c0 00000020"),
        ("U32LE", "00000040 000000a0"),
        ("F32LE", "000000bf 0000803e"),
        ("F64LE", "000000000000e0bf 000000000000d03f"),
    ],
)
def test_every_pcm_format(name, minus_half_and_a_quarter):
    assert decode_pcm(bytes.fromhex(minus_half_and_a_quarter), name, 2, 16000, 0).samples.tolist() == [[-0.5, 0.25]]


@pytest.mark.parametrize(
    "message",
    [
        make_multi_array([1, 2, 3, 4, 5, 6]),
        make_multi_array([1, 2, 3, 4, 5, 6], ("samples", 6)),
        make_multi_array([1, 2, 3, 4, 5, 6], ("", 3), ("", 2)),
        make_multi_array([9, 1, 2, 3, 4, 5, 6], ("frames; rate = 16000.0", 3), ("channels", 2), offset=1),
        make_multi_array([1, 3, 5, 2, 4, 6], ("channels", 2), ("frames", 3)),
    ],
)
def test_common_multi_array_layouts_are_decoded(message):
    samples = create_decoder(INT16, sample_rate=16000).decode(message, 0).samples
    assert (samples * 32768).tolist() == [[1, 2], [3, 4], [5, 6]]


def test_an_audio_frame_is_stamped_at_its_end():
    fields = {"format": "signed_16", "channel_count": 2, "sampling_frequency": 16000, "data": bytes(6400)}
    message = Record(header=make_header(SECOND, "", make_message), **fields)
    assert create_decoder("audio_utils_msgs/AudioFrame").decode(message, 0).stamp_ns == 0.9 * SECOND


def test_decoding_errors_name_the_parameter_to_set():
    with pytest.raises(InputError, match=r"input\.sample_rate"):
        create_decoder(INT16).decode(make_multi_array([1, 2]), 0)
    with pytest.raises(InputError, match="whole frames"):
        create_decoder(INT16, sample_rate=16000).decode(make_multi_array([1, 2, 3]), 0)
    with pytest.raises(InputError, match=r"input\.sample_format"):
        create_decoder(DATA, sample_rate=16000).decode(Record(data=bytes(4)), 0)
    with pytest.raises(InputError, match="AudioStamped"):
        create_decoder(DATA).decode(Record(int16_data=[]), 0)
    decoder = create_decoder(DATA, sample_rate=16000, sample_format="S16LE")
    assert len(decoder.decode(Record(data=bytes(4)), 0).samples) == 1
    decoder.update_format(Record(channels=2, sample_rate=16000, sample_format="S16LE", coding_format="mp3"))
    with pytest.raises(InputError, match="format:=wave"):
        decoder.decode(Record(data=bytes(4)), 0)


def get_stamps_ns(arrivals_ns):
    decoder, message = create_decoder(INT16, sample_rate=16000), make_multi_array(np.zeros(3200))
    return np.array([decoder.decode(message, int(arrival)).stamp_ns for arrival in arrivals_ns])


def test_unstamped_audio_is_stamped_by_sample_count_and_resynchronised_after_a_gap():
    stamps = get_stamps_ns(np.array([10_000, 10_130, 10_180, 15_000, 15_110, 2_000]) * 10**6)
    assert (stamps // 10**6).tolist() == [9_900, 10_000, 10_100, 14_900, 15_000, 1_900]


@pytest.mark.parametrize("stall_s", [0.7, 1.0, 4.0])
def test_unstamped_audio_is_stamped_correctly_after_a_network_stall(stall_s):
    starts_ns = (10 + np.arange(100)) * 10**8
    ends_ns = starts_ns + 10**8
    arrivals_ns = np.where(ends_ns < 2 * SECOND, ends_ns, np.maximum(ends_ns, round((2 + stall_s) * SECOND))).tolist()
    stamps_ns = get_stamps_ns(arrivals_ns)
    assert (stamps_ns + 10**8 <= arrivals_ns).all() and np.diff(stamps_ns).min() >= 0
    assert (stamps_ns == starts_ns)[ends_ns >= (2 + stall_s) * SECOND].all()

    # If the burst is received in one batch, its own blocks get correct stamps too.
    decoder, message = create_decoder(INT16, sample_rate=16000), make_multi_array(np.zeros(3200))
    for index, arrival_ns in enumerate(arrivals_ns):
        assert decoder.decode(message, arrival_ns, arrivals_ns[index + 1 :]).stamp_ns == starts_ns[index]


@pytest.mark.parametrize("drift", [-5e-4, 5e-4])
def test_unstamped_audio_tracks_clock_drift_without_a_jump(drift):
    arrivals = (1 + np.arange(12_000)) * 1e8 * (1 + drift)
    stamps = get_stamps_ns(arrivals)
    assert np.abs(stamps + 1e8 - arrivals).max() < 0.11 * SECOND
    assert np.abs(np.diff(stamps) - 1e8).max() < 1e6


def test_info_topic_is_derived_from_the_audio_topic():
    assert find_info_topic("/audio/audio_stamped", ["/audio/audio_info"]) == "/audio/audio_info"
    assert find_info_topic("/doa/separated/slot_1", ["/doa/separated/slot_1_info"]) == "/doa/separated/slot_1_info"


@pytest.mark.parametrize(
    ("directory", "type_name"),
    [("ros_drivers", DATA), ("mgonzs13", audio_stamped.STAMPED), ("introlab", "audio_utils_msgs/AudioFrame")],
)
def test_bag_definitions_match_the_compiled_msg_files(directory, type_name):
    files = (CHECKOUT / "test" / "interfaces" / directory / "msg").iterdir()
    definitions = get_codec(type_name).definitions.items()
    compiled = {path.stem: path.read_text().strip() for path in files}
    assert {name.rpartition("/")[2]: text.replace("audio_common_msgs/", "") for name, text in definitions} == compiled


# Each fuzz test draws a valid message, which must decode exactly. It then overwrites any of the message's fields with
# arbitrary values, after which decoding must give a well-formed block or raise InputError.
INT16_FRAMES = hnp.arrays(np.int16, hnp.array_shapes(min_dims=2, max_dims=2, max_side=6))  # (n_samples, n_channels)
VALID_RATES = st.sampled_from([8000, 16000, 44100, 48000])
VALID_STAMPS_NS = st.integers(SECOND, 2**31 * SECOND - 1)
SIZES = st.integers(0, 4) | st.integers(0, 2**32 - 1)
RATES = VALID_RATES | SIZES
LABELS = st.text() | st.builds("frames;rate={};stamp_ns={}".format, RATES | st.text(), st.integers() | st.text())


def draw_overrides(data, /, **strategies):
    return data.draw(st.fixed_dictionaries({}, optional=strategies))


def assert_block_equals(block, frames, rate):
    assert (block.samples.dtype, block.sample_rate) == (np.float32, rate)
    assert np.array_equal(block.samples * 32768, frames)


def assert_well_formed_or_rejected(decoder, message):
    with contextlib.suppress(InputError):
        block = decoder.decode(message, SECOND)
        assert (block.samples.ndim, block.samples.dtype) == (2, np.float32)
        assert abs(block.stamp_ns) < 2**31 * SECOND


@given(INT16_FRAMES, VALID_RATES, VALID_STAMPS_NS, st.data())
def test_fuzz_multi_array(frames, rate, stamp_ns, data):
    def build_message(values, label, n_channels, offset=0):
        return make_multi_array(values, (label, len(frames)), ("channels", n_channels), offset=offset)

    fields = {
        "values": frames.ravel(),
        "label": f"frames;rate={rate};stamp_ns={stamp_ns}",
        "n_channels": frames.shape[1],
    }
    decoder = create_decoder(INT16, sample_rate=16000)
    block = decoder.decode(build_message(**fields), SECOND)
    assert_block_equals(block, frames, rate)
    assert block.stamp_ns == stamp_ns

    values, dims = hnp.arrays(np.int16, st.integers(0, 12)), st.lists(st.tuples(LABELS, SIZES), max_size=3)
    fields |= draw_overrides(data, values=values, label=LABELS, n_channels=SIZES, offset=SIZES)
    assert_well_formed_or_rejected(decoder, build_message(**fields))
    assert_well_formed_or_rejected(decoder, make_multi_array(fields["values"], *data.draw(dims)))


@given(INT16_FRAMES, VALID_RATES, VALID_STAMPS_NS, st.data())
def test_fuzz_audio_frame(frames, rate, end_ns, data):
    fields = {"format": "signed_16", "channel_count": frames.shape[1], "sampling_frequency": rate}
    fields |= {"header": make_header(end_ns, "", make_message), "data": frames.tobytes()}
    decoder = create_decoder("audio_utils_msgs/AudioFrame", sample_rate=16000)
    block = decoder.decode(Record(**fields), SECOND)
    assert_block_equals(block, frames, rate)
    assert block.stamp_ns + block.duration_ns == end_ns

    formats, header = st.sampled_from(sorted(audio_frame.FORMATS)) | st.text(), make_header(0, "", make_message)
    strategies = {"format": formats, "channel_count": SIZES, "sampling_frequency": RATES, "header": st.just(header)}
    fields |= draw_overrides(data, **strategies, data=st.binary(max_size=48))
    assert_well_formed_or_rejected(decoder, Record(**fields))


SAMPLE_BYTES = {
    f"{name}{byte_order}": n_bytes
    for names, n_bytes in [("S8 U8", 1), ("S16 U16", 2), ("S24 U24", 3), ("S24_32 U24_32 S32 U32 F32", 4), ("F64", 8)]
    for name in names.split()
    for byte_order in ("", "LE", "BE")
}


@given(st.sampled_from(sorted(SAMPLE_BYTES)), st.integers(1, 8), st.integers(1, 4), st.data())
def test_fuzz_pcm(sample_format, n_channels, n_frames, data):
    n_bytes = SAMPLE_BYTES[sample_format] * n_channels * n_frames
    fields = {"data": data.draw(st.binary(min_size=n_bytes, max_size=n_bytes))}
    fields |= {"sample_format": sample_format, "n_channels": n_channels, "sample_rate": 16000, "stamp_ns": 0}
    samples = decode_pcm(**fields).samples
    assert samples.shape == (n_frames, n_channels)
    assert sample_format.startswith("F") or np.abs(samples).max() <= 1

    formats = st.from_regex(r"[SUF]\d{1,2}(_32)?([LB]E)?", fullmatch=True) | st.text()
    fields |= draw_overrides(data, data=st.binary(max_size=48), sample_format=formats, n_channels=SIZES)
    with contextlib.suppress(InputError):
        assert decode_pcm(**fields).samples.shape[1] == fields["n_channels"]


def test_zero_stamp_in_the_label_means_unstamped():
    message = make_multi_array([0] * 32, ("frames;rate=16000;stamp_ns=0", 16), ("channels", 2))
    assert create_decoder(INT16).decode(message, 5 * SECOND).stamp_ns == 5 * SECOND - 1_000_000


def test_playback_decoder_ignores_the_microphone_format_and_the_arrival_time():
    values = TWO_MIC_ARRAY | {"input.sample_rate": 48000}
    with pytest.raises(InputError, match=r"playback cannot be read.*set playback\.sample_rate"):
        PlaybackDecoder(INT16, load_configuration(values=values)).decode(make_multi_array([1, 2]), SECOND)
    playback = PlaybackDecoder(INT16, load_configuration(values=values | {"playback.sample_rate": 22050}))
    block = playback.decode(make_multi_array([1, 2]), SECOND)
    assert (block.samples.shape, block.sample_rate, block.stamp_ns) == ((2, 1), 22050, None)
    assert playback.get_info_topic("/playback", ["/audio_info"]) == "/playback_info"
    assert playback.get_info_topic("/speaker/audio", []) == "/speaker/audio_info"
