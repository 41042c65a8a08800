"""Write an audio file, and detect incomplete writes."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import soundfile


class AudioWriter:
    """A context manager that writes an audio file in the format of the suffix of `path`.

    Any failure raises an OSError with the file's name. With `append`, it extends an existing WAV file.
    """

    def __init__(
        self, path: Path, sample_rate: int, n_channels: int = 1, subtype: str | None = None, append: bool = False
    ):
        self.path = path
        with self._translate_errors():
            arguments = ("r+",) if append else ("w", sample_rate, n_channels, subtype)
            self._file = soundfile.SoundFile(str(path), *arguments)
            self.n_samples: int = self._file.seek(0, soundfile.SEEK_END) if append else 0

    def write(self, samples: np.ndarray) -> None:
        """Append `samples`, shape (n_samples,) or (n_samples, n_channels), full scale ±1."""
        with self._translate_errors():
            self._file.write(samples)
        self.n_samples += len(samples)

    def __enter__(self) -> "AudioWriter":
        return self

    def __exit__(self, exception_type: type | None, *_: object) -> None:
        with suppress(OSError) if exception_type else self._translate_errors():
            with self._translate_errors():
                self._file.close()
            if not exception_type and self.n_samples:  # libsndfile does not report a failure to write FLAC's last frame
                with soundfile.SoundFile(str(self.path)) as written:
                    written.seek(self.n_samples - 1)
                    if not len(written.read(1)):
                        raise RuntimeError

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, AssertionError):  # soundfile reports a short write by an assertion, with no errno
            raise OSError(errno.EIO, "the disk is full, or a limit was reached", str(self.path)) from None
