from xml.etree import ElementTree

import numpy as np
import pytest
from needs import require_module

from doa_ros.core.array.grid import AzimuthGrid
from doa_ros.core.errors import InputError
from doa_ros.core.results import Direction, Localization
from doa_ros.core.stream.poses import Orientation
from doa_ros.evaluation.frame import Frame
from doa_ros.evaluation.report.plots import check_plot_path, plot_trace, save_localization, save_trace
from doa_ros.evaluation.report.trace import Trace

require_module("matplotlib")


def make_trace(grid, degrees):
    trace = Trace(grid.azimuths)
    for number, azimuth in enumerate(np.radians(degrees), 1):
        trace.add_frame(Frame(0.032 * number, {5: azimuth}, np.ones(len(grid)) / len(grid)))
    return trace


def get_plotted_azimuths(trace):
    return next(line.get_ydata() for line in plot_trace(trace, None).axes[0].lines if len(line.get_ydata()))


def test_track_line_is_split_at_wraparound():
    assert get_plotted_azimuths(make_trace(AzimuthGrid(2, None), [170, -170])) == pytest.approx(
        [170, np.nan, -170], nan_ok=True
    )


def test_backward_facing_linear_array_has_contiguous_axis():
    assert get_plotted_azimuths(make_trace(AzimuthGrid(2, np.pi), [170, -170])) == pytest.approx([170, 190])


@pytest.mark.parametrize("is_upside_down", [False, True])
def test_still_talker_is_drawn_still_while_the_array_turns(is_upside_down):
    grid, yaws = AzimuthGrid(2, None), np.linspace(0, 4, 30)
    trace = Trace(grid.azimuths)
    for number, yaw in enumerate(yaws, 1):
        cosine, sine = np.cos(yaw / 2), np.sin(yaw / 2)
        trace.path.add_pose(
            0.032 * number, Orientation(0, (cosine, sine, 0, 0) if is_upside_down else (0, 0, sine, cosine))
        )
        azimuth = (np.radians(50) - yaw) * (-1 if is_upside_down else 1)
        trace.add_frame(Frame(0.032 * number, {5: azimuth}, np.exp(50 * np.cos(grid.azimuths - azimuth) - 50)))
    assert get_plotted_azimuths(trace) == pytest.approx(np.full(30, 50))
    plot_grid, psi = trace.get_psi()
    assert np.degrees(plot_grid[psi.argmax(0)]) == pytest.approx(np.full(30, 50), abs=3)
    (head,) = (line for line in plot_trace(trace, None).axes[0].lines if line.get_label() == "head direction")
    assert head.get_ydata()[-1] == pytest.approx(np.degrees(4) - 360)


def test_plot_format_follows_file_suffix(tmp_path):
    grid = AzimuthGrid(5, None)
    save_trace(tmp_path / "a.PNG", make_trace(grid, [0]), "one frame")
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    save_localization(tmp_path / "b.svg", Localization((Direction(-1.0),), grid.azimuths, np.zeros(72)), "$a^$.wav")
    text = "".join(ElementTree.parse(tmp_path / "b.svg").getroot().itertext())
    assert "1: -57°" in text and "$a^$.wav" in text


@pytest.mark.parametrize(
    ("name", "message"), [("a.wav", "unsupported plot format"), ("nowhere/a.png", "does not exist")]
)
def test_invalid_plot_path_is_rejected(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_plot_path(tmp_path / name)
