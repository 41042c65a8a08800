"""What a check reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    """One fault of the array or of its description."""

    kind: str  # a one-word identifier for programs
    text: str
    channels: tuple[int, ...] = ()
    repaired: bool = True  # whether the corrected description fixes it


class InconclusiveCheck(Exception):
    """The recording does not determine a corrected description. `finding` gives the reason."""

    def __init__(self, kind: str, text: str):
        self.finding = Finding(kind, text, repaired=False)
