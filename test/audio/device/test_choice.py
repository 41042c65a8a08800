import pytest

from doa_ros.audio.device.choice import get_stable_name, select_device
from doa_ros.audio.device.portaudio import Device
from doa_ros.configuration.loader import load_configuration
from doa_ros.core.errors import InputError

LAPTOP = Device(0, "HDA Intel PCH: ALC269 Analog (hw:0,0)", 2, 44100)
RESPEAKER = Device(3, "ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:1,0)", 6, 16000)
SECOND_RESPEAKER = Device(4, "ReSpeaker 4 Mic Array (UAC1.0): USB Audio (hw:2,0)", 6, 16000)
SOUND_SERVER = Device(7, "pulse", 32, 44100)
TWO_MIC_ARRAY = {"array.x": [0, 0], "array.y": [-0.05, 0.05]}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, (RESPEAKER, 6, [16000], "respeaker_usb")),
        ({"device": "respeaker"}, (RESPEAKER, 6, [16000], "respeaker_usb")),
        ({"array.file": "respeaker_usb", "array.yaw_deg": 90}, (RESPEAKER, 6, [16000], "")),
        ({"device": "hw:0,0"} | TWO_MIC_ARRAY, (LAPTOP, 2, [16000, 44100], "")),
        (
            {"device": 7, "input.sample_rate": 48000, "array.channels": [1, 3]} | TWO_MIC_ARRAY,
            (SOUND_SERVER, 4, [48000], ""),
        ),
        (
            {"device": 7, "array.channels": [0, 1], "array.playback_channels": [5]} | TWO_MIC_ARRAY,
            (SOUND_SERVER, 6, [16000, 44100], ""),
        ),
    ],
)
def test_device_channel_count_and_rates_are_selected(values, expected):
    assert select_device([LAPTOP, RESPEAKER, SOUND_SERVER], load_configuration(values=values)) == expected


@pytest.mark.parametrize(
    ("devices", "values", "message"),
    [
        ([LAPTOP], {}, "no array is recognised.*ALC269"),
        ([RESPEAKER], {"array.file": "pepper"}, "no array is recognised"),
        ([RESPEAKER, SECOND_RESPEAKER], {}, "several arrays"),
        ([RESPEAKER, SECOND_RESPEAKER], {"device": "usb"}, "several devices"),
        ([LAPTOP], {"device": "usb"}, "no input device matches 'usb'.*ALC269"),
        ([RESPEAKER._replace(channels=1)], {}, "raw firmware"),
        ([SOUND_SERVER], {"device": "pulse"}, "array.stream_channels"),
    ],
)
def test_ambiguous_or_missing_device_is_rejected(devices, values, message):
    with pytest.raises(InputError, match=message):
        select_device(devices, load_configuration(values=values))


def test_stable_name_ignores_the_card_number_unless_two_devices_share_the_name():
    assert get_stable_name(RESPEAKER, [LAPTOP, RESPEAKER]) in SECOND_RESPEAKER.name
    assert get_stable_name(RESPEAKER, [RESPEAKER, SECOND_RESPEAKER]) not in SECOND_RESPEAKER.name
