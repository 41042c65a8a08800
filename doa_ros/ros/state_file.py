"""State that a node restores after a respawn."""

import os
from pathlib import Path

from doa_ros.ros.launch.plan import STATE_FILE_VARIABLE


class StateFile:
    """One value, in the file that STATE_FILE_VARIABLE names plus `suffix`. Without that variable nothing is stored."""

    def __init__(self, suffix: str = ""):
        prefix = os.environ.get(STATE_FILE_VARIABLE)
        self._path = Path(prefix + suffix) if prefix else None

    def read_value(self) -> str | None:
        """Return the stored text, or None if there is no file. A write to a full disk leaves an empty text."""
        try:
            return self._path.read_text(errors="replace") if self._path else None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return ""

    def write_value(self, text: str | None) -> None:
        """Store `text`, or remove the file if it is None. Raise OSError if that fails."""
        if self._path and text is None:
            self._path.unlink(missing_ok=True)
        elif self._path and text is not None:
            self._path.write_text(text)
