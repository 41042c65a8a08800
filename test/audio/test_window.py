import math

import numpy as np
import pytest

from doa_ros.audio.window import TimeWindow
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock

SAMPLES = np.arange(24_000, dtype=np.float32)[:, None]


@pytest.mark.parametrize("seed", range(5))
def test_cropped_samples_do_not_depend_on_block_sizes(seed):
    rng = np.random.default_rng(seed)
    blocks = [AudioBlock(part, 8000) for part in np.split(SAMPLES, np.sort(rng.integers(0, len(SAMPLES), 20)))]
    start, end = np.sort(rng.choice(len(SAMPLES), 2, replace=False))
    cropped = list(TimeWindow(start / 8000, end / 8000).crop_blocks(blocks))
    assert np.array_equal(np.concatenate([block.samples for block in cropped]), SAMPLES[start:end])
    assert cropped[0].stamp_ns == start * 125_000


@pytest.mark.parametrize("limits", [(-1, 2), (2, 2), (3, 1), (math.nan, 1), (0, math.nan), (math.inf, math.inf)])
def test_invalid_limits_are_rejected(limits):
    with pytest.raises(InputError, match="0 <= start < end"):
        TimeWindow(*limits)


def test_start_after_the_audio_is_rejected():
    with pytest.raises(InputError, match=r"--start is 4, but the audio ends at 3\.0 s"):
        list(TimeWindow(4).crop_blocks([AudioBlock(SAMPLES, 8000)]))
