"""Publish audio to a node in real time, and measure its latency, CPU time and memory."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from doa_ros.audio.backlog import split_into_updates
from doa_ros.core.stream.block import AudioBlock
from doa_ros.messages.audio import CODECS
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.ros.message_types import get_message_class, make_message
from doa_ros.ros.session import Session

INT16, FLOAT32 = "std_msgs/msg/Int16MultiArray", "std_msgs/msg/Float32MultiArray"


class AudioFeeder:
    """Publishes `audio` in 32 ms messages stamped by the wall clock, each at the time of its last sample."""

    def __init__(self, session: Session):
        self.next_ns = 0  # the stamp of the next sample
        self.sent_at: dict[int, int] = {}  # publish time in ns, by the message's end stamp in ms
        self._session = session
        self._publisher: Any = None

    def connect_publisher(self, type_name: str = INT16) -> None:
        """Create or recreate the publisher, and wait for a subscriber."""
        if self._publisher:
            self._session.node.destroy_publisher(self._publisher)
            self._session.spin_for(0.2)
        self._codec = CODECS[type_name]
        self._publisher = self._session.node.create_publisher(get_message_class(type_name), "audio", 100)
        self._session.spin_until(self._publisher.get_subscription_count)
        self.next_ns = time.time_ns()

    def publish_samples(
        self, samples: np.ndarray, rate: int, before_each: Callable[[AudioBlock], None] | None = None
    ) -> None:
        """Publish `samples`, (n_samples, n_channels) at `rate` Hz. `before_each` is called before each message."""
        for block in split_into_updates(AudioBlock(samples, rate, self.next_ns)):
            message = self._codec.encode(block, "", make_message)
            self.next_ns = (block.stamp_ns or 0) + block.duration_ns
            self._session.spin_for((self.next_ns - time.time_ns()) / 1e9)
            if before_each:
                before_each(block)
            self.sent_at[self.next_ns // 10**6] = time.time_ns()
            self._publisher.publish(message)

    def insert_gap(self, seconds: float) -> None:
        self.next_ns += round(seconds * 1e9)


class ArrivalRecorder:
    """Records the messages of a stamped topic, with their arrival times."""

    def __init__(self, session: Session, message_type: Any, topic: str):
        self.received: list[tuple[int, int, Any]] = []  # arrival, stamp, message
        session.node.create_subscription(message_type, topic, self._record_message, 100)

    def _record_message(self, message: Any) -> None:
        self.received.append((time.time_ns(), get_header_stamp_ns(message.header) or 0, message))

    def compute_latencies_ms(self, feeder: AudioFeeder) -> list[float]:
        """Return each result's delay after the audio message that ends at its stamp.

        Results without one are skipped.
        """
        sent = ((arrival_ns, feeder.sent_at.get(stamp_ns // 10**6)) for arrival_ns, stamp_ns, _ in self.received)
        return [(arrival_ns - sent_at) / 1e6 for arrival_ns, sent_at in sent if sent_at]


def get_process_cpu_s(pid: int) -> float:
    """Return the CPU time of all threads of process `pid`. The clock id is that of Linux's clock_getcpuclockid(pid)."""
    return time.clock_gettime(~pid << 3 | 2)


def get_process_memory_mb(pid: int, field: str = "VmRSS") -> float:
    """Return a memory `field` of /proc/<pid>/status in MB."""
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return round(int(kilobytes) / 1024, 1)
