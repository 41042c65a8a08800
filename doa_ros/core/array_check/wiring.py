"""Match the channels that carry microphones with the channels that the array names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.array_check.channels import INVERTED, PROCESSED, classify_channels
from doa_ros.core.array_check.clip import Clip
from doa_ros.core.array_check.finding import Finding
from doa_ros.core.errors import InputError
from doa_ros.core.preprocessing.channel_faults import DEAD, NOISY
from doa_ros.core.preprocessing.duplicates import DUPLICATE
from doa_ros.core.preprocessing.faults import EVENTS, format_list

MAX_CLIPPED_FRACTION = 0.001
FAULTS = {
    DEAD: "is dead",
    PROCESSED: "is no raw microphone, but processed audio or a playback loopback",
    NOISY: "gives only noise, or a sound that the microphones do not hear",
    INVERTED: "has its polarity inverted",
}


@dataclass(frozen=True)
class Wiring:
    """The channel of each microphone, with the faults found."""

    channels: np.ndarray  # (n_mics,) as stated, with unlisted microphones in place of faulty channels
    is_usable: np.ndarray  # (n_mics,)
    copies: dict[int, int]  # as in ChannelClassification
    is_shifted: bool  # unlisted channels replaced faulty ones, so the whole stream may be offset
    findings: list[Finding]


def check_wiring(array: MicArray, clips: Sequence[Clip]) -> Wiring:
    """Compare the channels of `clips` with those of `array`. Raise InputError if their counts cannot match."""
    n_channels, *others = sorted({clip.n_channels for clip in clips})
    if others:
        raise InputError(f"the recordings have {n_channels} and {others[0]} channels: make them all with one device")
    must_find_mics = n_channels > array.n_mics and not array.channels
    if not must_find_mics:
        array.select_mic_channels(np.empty((0, n_channels)))
    classification = classify_channels(clips, array.channels or range(n_channels))
    channels, findings = list(array.mic_channels), []
    if must_find_mics:
        if len(classification.raw) != array.n_mics:
            raise InputError(
                f"{len(classification.raw)} of the {n_channels} channels are microphones "
                f"({format_list(classification.raw)}) but the array has {array.n_mics}: "
                "check the array file, or set array.channels"
            )
        channels = list(classification.raw)
        text = f"only channels {format_list(channels)} are microphones: the others are silent, processed or playback"
        findings.append(Finding("channels", text, tuple(channels)))

    stated, spare = list(channels), [channel for channel in classification.raw if channel not in channels]
    for mic_index, channel in enumerate(stated):
        if fault := classification.unusable.get(channel):
            channels[mic_index] = spare.pop(0) if spare else channel
            instead = (
                "" if channels[mic_index] == channel else f", while the unlisted {channels[mic_index]} is a microphone"
            )
            findings.append(Finding(fault, f"channel {channel} {FAULTS[fault]}{instead}", (channel,)))
    copies = {copy: twin for copy, twin in classification.copies.items() if copy in channels}
    for copy, twin in copies.items():
        findings.append(Finding(DUPLICATE, f"channels {twin} and {copy} carry the same signal", (twin, copy)))
    usable = [channel for channel in channels if channel in classification.raw]
    if clipped := tuple(c for c in usable if max(clip.clipped[c] for clip in clips) > MAX_CLIPPED_FRACTION):
        text = f"clipping on channel(s) {format_list(clipped)}: lower the capture gain"
        findings.append(Finding("clipped", text, clipped, repaired=False))
    if wrapped := tuple(c for c in channels if any(c in clip.wrapped_channels for clip in clips)):
        findings.append(
            Finding("wrapped", EVENTS["wrapped"].format(wrapped=format_list(wrapped)), wrapped, repaired=False)
        )
    return Wiring(np.array(channels), np.isin(channels, usable), copies, channels != stated, findings)
