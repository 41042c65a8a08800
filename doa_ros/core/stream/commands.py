"""Commands to the pipeline, and the queue that holds each one until the audio reaches its capture time."""

import heapq
import itertools
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from doa_ros.core.errors import InputError
from doa_ros.core.stream.rigid import RigidTransform, Vector

MAX_LISTEN_COUNT = 4
MAX_PERSON_COUNT = 100


@dataclass(frozen=True)
class Command:
    """Base class of everything that `Pipeline.submit` accepts."""


@dataclass(frozen=True)
class Mute(Command):
    """Start or end a mute."""

    is_muted: bool = True


@dataclass(frozen=True)
class Pin(Command):
    """Fix the focus (the selection of one talker to attend to) on `track_id`; 0 restores automatic selection.

    With `azimuth` (rad, in the array's frame), the nearest talker or sound within 15° is pinned, if there is one.
    With `age_s` too, that is the azimuth at which it was last listed, about so many seconds ago.
    """

    track_id: int
    azimuth: float | None = None
    age_s: float | None = None


@dataclass(frozen=True)
class Configure(Command):
    """Change settings. `values` are pairs of a parameter's name and its value as text."""

    values: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Listen(Command):
    """Keep a track and a voice in each of `directions`, until the next Listen or `listen_timeout_s`.

    Each direction is (azimuth, elevation) in rad, in the array's frame at `observed_ns`, and then stays fixed in the
    room. An elevation may be NaN. Raise InputError for any other value that is not finite, or too many directions.
    """

    directions: tuple[tuple[float, float], ...] = ()
    observed_ns: int | None = None  # on the audio's clock; None for the time at which the command applies

    def __post_init__(self) -> None:
        check_entry_count(len(self.directions), MAX_LISTEN_COUNT, "directions")
        object.__setattr__(self, "directions", _to_float_rows(self.directions, 2, "(azimuth, elevation)"))
        for index, (azimuth, elevation) in enumerate(self.directions):
            if not math.isfinite(azimuth) or abs(elevation) > math.pi / 2:
                raise InputError(f"direction {index} is ({azimuth}, {elevation}), not finite angles in radians")


@dataclass(frozen=True)
class People(Command):
    """Replace the list of people whom a camera or a lidar sees.

    `positions` are (x, y, z) in m, in the array's frame at `observed_ns`. One that is not finite is ignored, and
    reported by `Pipeline.faults`. Raise InputError for more than MAX_PERSON_COUNT.
    """

    positions: tuple[Vector, ...] = ()
    observed_ns: int | None = None  # on the audio's clock; None for the time at which the command applies
    frame_id: str = ""  # of `poses`
    poses: tuple[RigidTransform, ...] = ()  # optional: the entries as they were received, for Update.focus_person

    def __post_init__(self) -> None:
        check_entry_count(len(self.positions), MAX_PERSON_COUNT, "people")
        object.__setattr__(self, "positions", _to_float_rows(self.positions, 3, "(x, y, z)"))
        if len(self.poses) not in (0, len(self.positions)):
            raise InputError(f"there are {len(self.poses)} poses for {len(self.positions)} positions")


@dataclass(frozen=True)
class Reset(Command):
    """Delete all tracks and all adaptive state. A mute stays in force."""


def check_entry_count(count: int, max_count: int, description: str) -> None:
    """Raise InputError if `count` exceeds `max_count`. `description` is the plural noun for the entries."""
    if count > max_count:
        raise InputError(f"{count} {description} were given: send at most {max_count}")


def _to_float_rows(rows: Iterable[Iterable[float]], row_length: int, description: str) -> tuple[tuple[float, ...], ...]:
    with suppress(TypeError, ValueError):
        float_rows = tuple(tuple(map(float, row)) for row in rows)
        if all(len(row) == row_length for row in float_rows):
            return float_rows
    raise InputError(f"each entry must be {description}, not as in {str(rows)[:80]}")


class CommandQueue:
    """A priority queue by capture time. Commands with equal stamps keep their order of submission."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Command]] = []
        self._sequence_numbers = itertools.count()

    @property
    def next_stamp_ns(self) -> float:
        """The earliest stamp; infinity if the queue is empty."""
        return self._heap[0][0] if self._heap else math.inf

    def add_command(self, command: Command, stamp_ns: int) -> None:
        heapq.heappush(self._heap, (stamp_ns, next(self._sequence_numbers), command))

    def pop_before(self, end_ns: int) -> list[Command]:
        """Remove and return the commands stamped before `end_ns`, earliest first."""
        commands = []
        while self.next_stamp_ns < end_ns:
            commands.append(heapq.heappop(self._heap)[2])
        return commands

    def pop_from(self, start_ns: int) -> list[Command]:
        """Remove and return the commands stamped at or after `start_ns`, earliest first."""
        entries = sorted(self._heap)
        self._heap = [entry for entry in entries if entry[0] < start_ns]
        return [command for _, _, command in entries[len(self._heap) :]]
