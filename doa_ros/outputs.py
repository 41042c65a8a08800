"""Atomic output: write to a staging directory, and rename into the destination on success.

A run that fails or is interrupted leaves existing outputs unchanged, and leaves no partial file.
"""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from doa_ros.core.errors import InputError


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the file name of `path`. On exit without an exception, it replaces `path`."""
    if path.exists() and not path.is_file() and not path.is_dir():
        yield path  # write to a device or a FIFO directly: a rename would replace it with a regular file
        return
    target = path.resolve() if path.is_symlink() else path
    with stage_directory(target.parent, display_path=path) as staging_directory:
        yield staging_directory / target.name


@contextmanager
def stage_directory(
    directory: Path, previous_outputs: Iterable[Path] = (), display_path: Path | None = None
) -> Iterator[Path]:
    """Yield an empty staging directory. On exit without an exception, move its contents into `directory`.

    The files and directories in `previous_outputs` are removed in the same step. `directory` is created if missing. A
    failed write raises InputError, which names `display_path` or `directory` if the OSError names no file.
    """
    missing_directories = [
        created_directory for created_directory in (directory, *directory.parents) if not created_directory.exists()
    ]
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with _create_temporary_directory(directory) as temporary_directory:
            staging_directory = Path(temporary_directory, "new")
            staging_directory.mkdir()
            try:
                yield staging_directory
                _commit_outputs(staging_directory, directory, previous_outputs, Path(temporary_directory))
            except OSError as error:
                failed_path = Path(str(error.filename or staging_directory))
                if isinstance(error, BrokenPipeError) or not failed_path.is_relative_to(staging_directory):
                    raise
                target = (
                    directory / failed_path.relative_to(staging_directory)
                    if error.filename
                    else display_path or directory
                )
                raise _make_write_error(target, error) from None
    except BaseException:
        with suppress(OSError):
            for created_directory in missing_directories:
                created_directory.rmdir()
        raise


def _create_temporary_directory(directory: Path) -> TemporaryDirectory[str]:
    """Create it inside `directory`, because a rename is atomic only within one file system."""
    try:
        return TemporaryDirectory(prefix=".unfinished-", dir=directory)
    except OSError as error:
        raise _make_write_error(directory, error) from None


def _commit_outputs(
    staging_directory: Path, directory: Path, previous_outputs: Iterable[Path], trash_directory: Path
) -> None:
    """Move the staged files into `directory`. SIGINT and SIGTERM are blocked, so that old and new outputs never mix."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        for path in previous_outputs:
            if path.exists() and not (path.is_file() and (staging_directory / path.name).is_file()):
                path.rename(trash_directory / f"previous {path.name}")
        for staged_path in list(staging_directory.iterdir()):
            staged_path.replace(directory / staged_path.name)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _make_write_error(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot write there ({error.strerror or error}): any earlier results are kept")
