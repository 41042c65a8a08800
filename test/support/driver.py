"""Drive a localizer process in lockstep, so that the results do not depend on the machine's speed."""

import math

import numpy as np
import pytest
import soundfile
from diagnostic_msgs.msg import DiagnosticArray
from needs import CHECKOUT
from sensor_msgs.msg import PointCloud2

from doa_ros import AudioBlock, Pipeline, load_configuration
from doa_ros.audio.backlog import split_into_updates
from doa_ros.messages.audio import CODECS
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.tracks import read_tracks
from doa_ros.ros.message_types import get_message_class, make_message

ARRAY = CHECKOUT / "demo" / "array.yaml"
CLIP, RATE = soundfile.read(CHECKOUT / "demo" / "clip.flac", dtype="float32")
SINGLE_TALKER_CLIP = CLIP[: 64 * 512]  # the first two seconds: one talker, at 30 degrees
FLOAT32 = "std_msgs/msg/Float32MultiArray"
LOCKSTEP_PERIOD_S = 0.003  # a short timer period, so that each step waits little
START_NS = 1_700_000_000 * 10**9


class LocalizerDriver:
    def __init__(self, ros, parameters=None, namespace="", reliable=True):
        self.ros, self.namespace, self.next_ns = ros, namespace, START_NS
        self.name = f"{namespace}/doa"
        self.clouds = ros.collect_messages(PointCloud2, f"{self.name}/tracks")
        self._reports = ros.collect_messages(DiagnosticArray, "/diagnostics")
        self.create_audio_publisher(FLOAT32)
        overrides = {"array.file": ARRAY, "source": "topic", "input.reliable": reliable, "period_s": LOCKSTEP_PERIOD_S}
        overrides |= parameters or {}
        self.process = ros.start_node("localizer", overrides, [f"__ns:={namespace or '/'}"])

    def create_audio_publisher(self, type_name, qos=500):
        self.codec = CODECS[type_name]
        self.audio = self.ros.node.create_publisher(get_message_class(type_name), f"{self.namespace}/audio", qos)

    def wait_for_discovery(self):
        """Wait for discovery in both directions. Create the test's other subscriptions before this call."""
        self.ros.spin_until(self.audio.get_subscription_count)
        self.wait_for_status()
        return self

    def publish_audio(self, samples):
        """Publish `samples`, shape (n_samples, n_channels), without waiting for results."""
        for block in split_into_updates(AudioBlock(samples, RATE, self.next_ns)):
            self.audio.publish(self.codec.encode(block, "", make_message))
            self.next_ns = block.stamp_ns + block.duration_ns

    def process_audio(self, samples, before_update=lambda end_ns: None):
        """Publish one update at a time and wait for its result. Return {id: azimuth in degrees} for each update.

        `before_update` is called with each update's end stamp in ns. A trailing partial update is dropped.
        """
        first_index = len(self.clouds)
        for count, start in enumerate(range(0, len(samples) - 511, 512), 1):
            before_update(self.next_ns + 32_000_000)
            self.publish_audio(samples[start : start + 512])
            self.ros.spin_until(lambda count=count: len(self.clouds) >= first_index + count)
        return [get_azimuths_by_id(read_tracks(cloud)) for cloud in self.clouds[first_index:]]

    def wait_for_status(self, text="", **expected_values):
        """Wait for a diagnostic status with `text` and `expected_values`. Return its values, `message` and `level`."""
        self._reports.clear()

        def find_matching_status():
            for status in (status for report in self._reports for status in report.status):
                values = {pair.key: pair.value for pair in status.values}
                matches = all(values.get(key) == str(value) for key, value in expected_values.items())
                if status.name == self.name and text in status.message and matches:
                    return values | {"message": status.message, "level": status.level}

        self.ros.spin_until(find_matching_status)
        return find_matching_status()

    @property
    def stamps(self):
        return [get_header_stamp_ns(cloud.header) for cloud in self.clouds]


def get_azimuths_by_id(tracks):
    return {int(track.id): round(math.degrees(np.float32(track.azimuth)), 1) for track in tracks}


def get_pipeline_azimuths(samples, values=None):
    """Return {id: azimuth in degrees} for each update of an in-process Pipeline, to within the last digit."""
    configuration = load_configuration(ARRAY, values=values)
    updates = Pipeline(configuration.array, configuration.pipeline).push(AudioBlock(samples, RATE))
    return [pytest.approx(get_azimuths_by_id(update.tracks), abs=0.11) for update in updates]


def get_azimuth_difference_deg(first, second):
    return abs((first - second + 180) % 360 - 180)
