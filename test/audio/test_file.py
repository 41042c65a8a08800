import numpy as np
import pytest
import soundfile

from doa_ros.audio.file import AudioFile
from doa_ros.core.errors import InputError

SAMPLES = np.random.default_rng(0).integers(-128, 128, (20000, 6)) / 128
WAV_FORMATS = [("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")]


def read_samples(path):
    return np.concatenate([block.samples for block in AudioFile(path).read_blocks()])


@pytest.mark.parametrize(
    ("file_format", "subtype"), [*WAV_FORMATS, ("WAVEX", "PCM_24"), ("RF64", "PCM_16"), ("FLAC", "PCM_24")]
)
def test_every_bit_depth_gives_the_same_samples(tmp_path, file_format, subtype):
    soundfile.write(tmp_path / "café 1.WAV", SAMPLES, 44100, subtype, format=file_format)
    assert np.array_equal(read_samples(tmp_path / "café 1.WAV"), SAMPLES)


def write_wav_with_data_size(path, size, file_format="WAV", subtype="PCM_16"):
    soundfile.write(path, SAMPLES, 16000, subtype, format=file_format)
    content = path.read_bytes()
    offset = content.index(b"data") + 4
    path.write_bytes(content[:offset] + size.to_bytes(4, "little") + content[offset + 4 :])
    return path


@pytest.mark.parametrize(("file_format", "subtype"), [*WAV_FORMATS, ("WAVEX", "PCM_24")])
@pytest.mark.parametrize("size", [0, 4800, 4801])
def test_wav_with_too_small_a_data_size_is_read_completely_with_a_warning(tmp_path, file_format, subtype, size):
    path = write_wav_with_data_size(tmp_path / "cut.wav", size, file_format, subtype)
    assert np.array_equal(read_samples(path), SAMPLES)
    assert "holds 1.2 s, all of which is read" in AudioFile(path).notes[0]


def test_unknown_data_size_gives_no_warning_but_truncation_does(tmp_path):
    path = write_wav_with_data_size(tmp_path / "piped.wav", 2**31 - 1)
    assert np.array_equal(read_samples(path), SAMPLES) and not AudioFile(path).notes
    assert "its end is missing" in AudioFile(write_wav_with_data_size(path, 10**6)).notes[0]


@pytest.mark.parametrize("tail", [b"LIST\x40\0\0\0INFO" + bytes(60), b"TAG" + b"a" * 125, b"\0"])
def test_trailing_metadata_is_not_decoded_as_audio(tmp_path, tail):
    soundfile.write(path := tmp_path / "tagged.wav", SAMPLES, 16000)
    path.write_bytes(path.read_bytes() + tail)
    assert np.array_equal(read_samples(path), SAMPLES) and not AudioFile(path).notes


def test_ogg_with_ambiguous_channel_order_is_rejected(tmp_path):
    for n_channels in (4, 6):
        soundfile.write(tmp_path / f"{n_channels}.ogg", SAMPLES[:4000, :n_channels] / 2, 16000)
    assert read_samples(tmp_path / "4.ogg").shape == (4000, 4)
    with pytest.raises(InputError, match="order 6 channels"):
        read_samples(tmp_path / "6.ogg")


@pytest.mark.parametrize(("name", "message"), [("a.raw", "convert them"), ("a.wav", "WAV or FLAC"), ("b", "no such")])
def test_error_for_a_non_audio_file_gives_its_name(tmp_path, name, message):
    for written in ("a.raw", "a.wav"):
        (tmp_path / written).write_text("hello")
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_samples(tmp_path / name)
