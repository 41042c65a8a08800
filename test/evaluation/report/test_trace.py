import numpy as np
import pytest

from doa_ros.core.stream.block import UPDATE_S
from doa_ros.evaluation.frame import Frame
from doa_ros.evaluation.report.trace import MAX_COLUMNS, Trace


def test_downsampling_preserves_psi_sum_and_short_tracks():
    trace, psi, n_frames = Trace(np.array([-1.0, 1.0])), np.array([0.25, 0.75]), 10 * MAX_COLUMNS + 3
    for number in range(1, n_frames + 1):
        trace.add_frame(Frame(number * UPDATE_S, {7: 0.5} if number == 1001 else {}, psi))
    assert MAX_COLUMNS / 2 <= len(trace.columns) <= MAX_COLUMNS
    assert trace.get_edges_s()[[0, -1]] == pytest.approx([0, n_frames * UPDATE_S])
    assert sum(column.psi for column in trace.columns) == pytest.approx(n_frames * np.array([0.25, 0.75]))
    assert [column.tracks for column in trace.columns if column.tracks] == [{7: 0.5}]
