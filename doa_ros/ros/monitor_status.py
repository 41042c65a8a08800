"""The localizer's `~/status`: what the monitor shows and no other topic carries, as JSON in a std_msgs/String."""

import json
from collections.abc import Sequence

import numpy as np
from std_msgs.msg import String

from doa_ros.core.pipeline import Pipeline
from doa_ros.core.results import Update
from doa_ros.core.stream.block import AudioBlock
from doa_ros.ros.node import ConfiguredNode

INTERVAL_UPDATES = 3  # about 10 Hz
MIN_LEVEL_DB, MAX_LEVEL_DB = -120.0, 20.0


class StatusPublisher:
    """Publishes every INTERVAL_UPDATES updates, and only while the topic has a subscriber."""

    def __init__(self, node: ConfiguredNode):
        self._publisher = node.add_publisher(String, "~/status")
        self._update_count = 0

    def publish(self, pipeline: Pipeline, block: AudioBlock, updates: Sequence[Update]) -> None:
        """Call this after each `pipeline.push(block)`, with the `updates` that it returned."""
        self._update_count += len(updates)
        if self._update_count >= INTERVAL_UPDATES:
            self._update_count = 0
            if self._publisher.get_subscription_count():
                self._publisher.publish(String(data=json.dumps(get_status(pipeline, block, updates[-1]))))


def get_status(pipeline: Pipeline, block: AudioBlock, update: Update) -> dict[str, object]:
    """Return the state after `update`, with each microphone's level in `block`. Levels are None while muted."""
    array, equalizer, echo = pipeline.array, pipeline.equalizer, pipeline.echo
    levels_db = compute_levels_db(array.select_mic_channels(block.samples))
    positions, faults = array.positions.round(4).tolist(), equalizer.faults
    return {
        "stamp_ns": update.stamp_ns,
        "muted": update.is_muted,
        "focus_id": update.focus.id if update.focus else 0,
        "pinned_id": pipeline.pinned_id,
        "focus_reason": update.focus_reason.description,
        "echo": {
            "has_playback": bool(echo.has_playback),
            "robot_speaking": bool(echo.speaking),
            "delay_ms": None if echo.delay_s is None else round(float(echo.delay_s) * 1e3, 1),
            "removed_db": None if echo.removed_db is None else round(float(echo.removed_db), 1),
        },
        "microphones": [
            {
                "channel": channel,
                "position": positions[index],
                "level_db": None if update.is_muted else round(float(levels_db[index]), 1),
                "gain_db": round(float(equalizer.gains_db[index]), 1),
                "fault": faults.get(index, ""),
            }
            for index, channel in enumerate(array.mic_channels)
        ],
    }


def compute_levels_db(samples: np.ndarray) -> np.ndarray:
    """Return the RMS level in dBFS, without DC, of each column of `samples` (n_samples, n_mics). It is finite."""
    with np.errstate(all="ignore"):
        return np.clip(np.nan_to_num(10 * np.log10(samples.var(0)), nan=MIN_LEVEL_DB), MIN_LEVEL_DB, MAX_LEVEL_DB)
