import fcntl
import os
import struct
import subprocess
import sys
import termios

from doa_ros.terminal.progress import show_progress

SCRIPT = """
import time
from doa_ros.terminal.progress import show_progress

with show_progress("{clip}.wav", 1.0) as advance:
    for _ in range(2):
        time.sleep(0.11)  # the redraw interval
        advance(0.6)
"""


def test_bar_on_terminal_stops_at_total_and_is_erased():
    reader, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with open(reader, "rb", buffering=0) as screen, open(terminal, "wb") as stderr:
        subprocess.run([sys.executable, "-c", SCRIPT], stderr=stderr, check=True)
        output = screen.read(4096).decode()
    assert "{clip}.wav:  60%" in output and "100%" in output
    assert "\n" not in output and output.endswith(" \r")


def test_nothing_is_printed_without_terminal(capsys):
    with show_progress("clip.wav", 1) as advance:
        advance(1)
    assert capsys.readouterr() == ("", "")
