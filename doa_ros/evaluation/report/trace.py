"""Collect the data to plot of a run, in bounded memory."""

from dataclasses import dataclass

import numpy as np

from doa_ros.core.results import Position
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.evaluation.frame import Frame
from doa_ros.evaluation.scoring.array_path import ArrayPath

MAX_COLUMNS = 2048


@dataclass
class Column:
    """One or more consecutive frames."""

    end_s: float
    tracks: dict[int, float]  # the last azimuth of each track in these frames, by id
    sounds: dict[int, float]
    psi: np.ndarray  # summed over the frames
    n_frames: int
    focus_id: int = 0  # the last in these frames

    def merge_with(self, later: "Column") -> "Column":
        """Merge the following column into this one, and return this one."""
        self.end_s = later.end_s
        self.tracks = self.tracks | later.tracks
        self.sounds = self.sounds | later.sounds
        self.psi = self.psi + later.psi
        self.n_frames += later.n_frames
        self.focus_id = later.focus_id or self.focus_id
        return self


class Trace:
    """ψ and the tracks over time. On reaching MAX_COLUMNS, adjacent columns are merged in pairs.

    Azimuths are stored in the array's frame. If the array's `path` has poses, the plots are in its fixed frame.
    """

    def __init__(self, azimuths: np.ndarray, path: ArrayPath | None = None):
        self.azimuths, self.path = azimuths, ArrayPath() if path is None else path
        self.columns: list[Column] = []
        self.positions: dict[int, Position] = {}  # the last position of each track, by id
        self._frames_per_column = 1

    def add_frame(self, frame: Frame) -> None:
        if frame.is_muted:  # its tracks and ψ are frozen, not measured
            frame = Frame(frame.time, {}, None)
        psi = np.zeros(len(self.azimuths)) if frame.psi is None else frame.psi
        if len(psi) != len(self.azimuths):  # a recorded parameter change has resized the grid
            psi = np.interp(np.linspace(0, 1, len(self.azimuths)), np.linspace(0, 1, len(psi)), psi)
        column = Column(frame.time, frame.tracks, frame.sounds, psi, 1, frame.focus_id)
        self.positions.update(frame.positions)
        if self.columns and self.columns[-1].n_frames < self._frames_per_column:
            self.columns[-1].merge_with(column)
            return
        if len(self.columns) == MAX_COLUMNS:
            self.columns = [a.merge_with(b) for a, b in zip(self.columns[::2], self.columns[1::2], strict=True)]
            self._frames_per_column *= 2
        self.columns.append(column)

    def to_plot_frame(self, azimuths: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Convert `azimuths` (..., n_times), in radians in the array's frame, to the frame of the plots."""
        return self.path.rotate_to_fixed_frame(azimuths, times) if self.path else azimuths

    def get_psi(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a grid (n_azimuths,) in radians in the frame of the plots, and ψ on it, (n_azimuths, n_columns)."""
        psi = np.array([column.psi / column.n_frames for column in self.columns]).T
        if not self.path:
            return self.azimuths, psi
        n_cells = round(2 * np.pi / (self.azimuths[1] - self.azimuths[0]))
        step = 2 * np.pi / n_cells
        grid = step * np.arange(0.5, n_cells) - np.pi
        array_azimuths = self.path.rotate_to_array_frame(grid[:, None], self.get_edges_s()[1:])
        rows = np.round((array_azimuths - self.azimuths[0]) / step).astype(int) % n_cells
        full_circle = np.pad(psi, ((0, max(n_cells - len(psi), 0)), (0, 0)))  # a linear array covers only half
        return grid, np.take_along_axis(full_circle, rows, axis=0)

    def get_edges_s(self) -> np.ndarray:
        """Return the column boundaries in seconds, shape (n_columns + 1,)."""
        ends = [column.end_s for column in self.columns]
        return np.array([ends[0] - self.columns[0].n_frames * UPDATE_S, *ends])
