"""The demo's voices around an array in a free field: quick scenes that need no optional package."""

import functools

import numpy as np
from needs import CHECKOUT

from doa_ros import AudioBlock, Settings, load_configuration
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.offline import Offline
from doa_ros.evaluation.simulation import Room, Scene, Talker, simulate

RING = load_configuration("ring8_20cm").array
LINE = load_configuration("line8_8cm").array
VOICES = sorted((CHECKOUT / "demo" / "voices").glob("*.flac"))


@functools.cache
def simulate_open_air(azimuths_deg, array=RING, seconds=2.0, levels_db=(0, 0, 0), distance_m=3.0, snr_db=20):
    talkers = [
        Talker(speech=voice, azimuth_deg=azimuth, level_db=level, distance_m=distance_m, end_s=seconds)
        for voice, azimuth, level in zip(VOICES, azimuths_deg, levels_db, strict=False)
    ]
    return simulate(Scene(array, talkers, room=Room(rt60_s=0), diffuse_snr_db=snr_db, duration_s=seconds))


def make_offline(samples, values, array=RING):
    return Offline(array, Settings().with_values(values), lambda: [AudioBlock(samples, 16000)])


def compute_nearest_errors_deg(azimuths, truth_deg):
    """Return the error in degrees from each of `truth_deg` to the nearest of `azimuths` (radians)."""
    return np.degrees(np.abs(wrap_angle(np.radians(truth_deg)[:, None] - np.array(azimuths)))).min(1, initial=180)


def get_azimuths(localization):
    return [direction.azimuth for direction in localization.directions]
