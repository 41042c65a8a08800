import numpy as np
import pytest

from doa_ros.core.errors import InputError
from doa_ros.core.stream.commands import Configure, Listen, Mute, People, Pin, Reset
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.messages.commands import decode_command, encode_command

STAMP_NS = 1_700_000_000_123_456_789


@pytest.mark.parametrize(
    "command",
    [
        Mute(True),
        Mute(False),
        Pin(7),
        Pin(np.uint32(3)),
        Pin(2, 0.5),
        Reset(),
        Configure((("estimator", "vem"),)),
        Listen(((0.5, 0.0),), 12),
        People(((1, 2, 3),), None, "map", (RigidTransform((4.0, 5.0, 6.0)),)),
    ],
)
def test_command_and_stamp_survive_a_round_trip(command):
    assert decode_command(encode_command(command, STAMP_NS)) == (command, STAMP_NS)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "go to the kitchen",
        "[1]",
        '{"type": "Mute"}',
        '{"stamp_ns": 1.5, "type": "Mute"}',
        '{"stamp_ns": 1, "type": "Dance"}',
        '{"stamp_ns": 1, "type": "Mute", "is_muted": "no"}',
        '{"stamp_ns": 1, "type": "Mute", "is_muted": []}',
        '{"stamp_ns": 1, "type": "Pin"}',
    ],
)
def test_invalid_text_is_rejected(text):
    with pytest.raises(InputError, match="is not a command"):
        decode_command(text)
