import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doa_ros.core.stream.resample import Resampler


def resample_signal(samples, rate):
    resampler = Resampler(rate, 1)
    return np.concatenate(
        [*resampler.push_samples(samples[:, None].astype(np.float32)), resampler.flush_samples()], axis=1
    )[0]


@settings(max_examples=15)
@given(st.sampled_from([8000, 11025, 16000, 44100, 48000, 96000]) | st.integers(8000, 96000), st.floats(0.02, 0.4))
def test_a_tone_keeps_its_level_and_its_time(rate, relative_frequency):
    frequency_hz = relative_frequency * min(rate, 16000)
    tone = resample_signal(np.sin(2 * np.pi * frequency_hz * np.arange(rate // 8) / rate), rate)
    assert len(tone) == pytest.approx(2000, abs=2)
    np.testing.assert_allclose(
        tone[64:-64], np.sin(2 * np.pi * frequency_hz * np.arange(len(tone)) / 16000)[64:-64], atol=0.01
    )


def test_aliasing_is_suppressed():
    assert np.abs(resample_signal(np.sin(2 * np.pi * 9500 * np.arange(9600) / 48000), 48000)[64:-64]).max() < 1e-3
