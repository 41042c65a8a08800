from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from open_air import RING

from doa_ros import InputError, MicArray
from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.steering_table import FREQS, SteeringTable
from doa_ros.core.calibration import Measurement, build_table

RELEASED_TABLE = Path(__file__).parent / "samples" / "table_0.1.npz"


def test_a_table_of_version_0_1_loads_completely():
    table = SteeringTable.load(MicArray(x=[0, 0], y=[-0.05, 0.05], yaw_deg=20, steering_file=str(RELEASED_TABLE)))
    expected = [np.exp(-2j * np.pi * 0.02), 0.5 * np.exp(2j * np.pi * 0.02)]
    assert table.get_correction(np.array([1000.0]), np.array([1.0]))[0, 0] == pytest.approx(expected)


def test_a_table_of_an_upright_array_follows_its_yaw_and_rejects_another_tilt(tmp_path):
    upright, azimuths = replace(RING, pitch_deg=90), np.radians([-90, -45, 0, 45, 90])
    responses = ArrayModel(upright).steering(FREQS, azimuths) * np.exp(np.outer(azimuths, np.linspace(-0.3, 0.3, 8)))
    products = responses[..., None] * responses[..., None, :].conj()
    measurements = [Measurement(azimuth, 0.0, products[:, index]) for index, azimuth in enumerate(azimuths)]
    build_table(upright, measurements).save(tmp_path / "table.npz")

    turned = replace(upright, yaw_deg=30, steering_file=str(tmp_path / "table.npz"))
    modelled, true = ArrayModel(turned).steering(FREQS, azimuths + np.radians(30))[64], responses[64]
    match = np.abs(np.sum(modelled.conj() * true, 1)) / np.linalg.norm(modelled, axis=1) / np.linalg.norm(true, axis=1)
    assert match.min() > 0.995
    with pytest.raises(InputError, match="measured at another"):
        SteeringTable.load(replace(turned, pitch_deg=45))
