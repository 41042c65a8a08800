"""Dispatch to a command, and print a user error as one line without a traceback."""

import argparse
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from doa_ros.core.errors import InputError

# Each has a module here with add_arguments(parser) and run(args), imported only when it is chosen.
COMMANDS = {
    "localize": "find the talkers of a whole recording",
    "separate": "write each talker of a whole recording to a file",
    "track": "track the talkers 32 ms at a time, as the node does",
    "utterances": "write each utterance to a file, as the node publishes it",
    "speakers": "install the speaker model, and store or remove named voices",
    "evaluate": "score estimators on bags or files, and write a report",
    "simulate": "make a recording and its truth from a scene file",
    "devices": "list the capture devices and the presets that fit them",
    "check-array": "find and repair faults of wiring and geometry",
    "calibrate": "build a steering table from measurements",
    "benchmark": "measure speed and accuracy",
    "monitor": "serve the live page of a running localizer",
    "demo": "play a synthetic clip through the real node",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: `sys.argv[1:]`), and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file name may not fit the terminal's encoding
    parser = argparse.ArgumentParser(
        prog="doa", description="Find, follow and separate talkers with a microphone array."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if argv and argv[0] == name:
            module = importlib.import_module(f"doa_ros.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        with _raise_exit_on_sigterm():
            status = args.run(args) or 0
            sys.stdout.flush()  # so that a full disk is reported here, and not by Python as it exits
        return status
    except BrokenPipeError:
        _drop_unwritable_output()
        return 141
    except (InputError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        print(f"doa {args.command}: {cause}", file=sys.stderr)
        _drop_unwritable_output()
        return 1
    except KeyboardInterrupt:
        return 130


@contextmanager
def _raise_exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into SystemExit, so that context managers remove staged files and stop child processes."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


def _drop_unwritable_output() -> None:
    """Redirect stdout to /dev/null if it cannot be flushed. Otherwise Python prints a second error at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
