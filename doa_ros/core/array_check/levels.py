"""The microphones' gains and intermittent faults, as the pipeline would estimate them."""

import math
from collections.abc import Sequence

import numpy as np

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.array_check.clip import Clip
from doa_ros.core.array_check.finding import Finding
from doa_ros.core.preprocessing.equalizer import GainEqualizer
from doa_ros.core.preprocessing.faults import InputMonitor
from doa_ros.core.stream.block import UPDATE_SAMPLES


def check_levels(
    array: MicArray, clips: Sequence[Clip], usable: Sequence[int]
) -> tuple[dict[int, float], list[Finding]]:
    """Return the gain in dB of each `usable` channel relative to the median, and the faults of those channels."""
    equalizer = GainEqualizer(array, memory_cells=math.inf)
    for clip in clips:
        samples = clip.samples[list(array.mic_channels)] * np.isin(array.mic_channels, usable)[:, None]
        for start in range(0, samples.shape[1] - UPDATE_SAMPLES + 1, UPDATE_SAMPLES):
            equalizer.update(samples[:, start : start + UPDATE_SAMPLES])
    equalizer.finalize_gains()
    findings = [
        Finding(fault.kind, fault.text, fault.channels, repaired=False)
        for fault in InputMonitor(array).get_faults(equalizer)
        if fault.channels and set(fault.channels) <= set(usable)
    ]
    measured = [mic for mic in equalizer.mics if equalizer.can_locate and array.mic_channels[mic] in usable]
    return {array.mic_channels[mic]: round(float(equalizer.gains_db[mic]), 1) + 0 for mic in measured}, findings
