"""The registry of codecs for the supported audio message types."""

from doa_ros.core.errors import InputError
from doa_ros.messages.audio.audio_buffer import AudioBuffer
from doa_ros.messages.audio.audio_data import AudioData, AudioDataStamped
from doa_ros.messages.audio.audio_frame import AudioFrame
from doa_ros.messages.audio.audio_stamped import AudioStamped
from doa_ros.messages.audio.base import Codec
from doa_ros.messages.audio.multi_array import MultiArray

CODECS: dict[str, Codec] = {
    codec.type_name: codec
    for codec in (
        MultiArray("std_msgs/msg/Int16MultiArray", "S16LE"),
        MultiArray("std_msgs/msg/Float32MultiArray", "F32LE"),
        AudioDataStamped(),
        AudioData(),
        AudioStamped(),
        AudioFrame("audio_utils_msgs/msg/AudioFrame"),
        AudioFrame("audio_utils/msg/AudioFrame"),  # its name in ROS 1 bags and in early ROS 2 ports
        AudioBuffer(),
    )
}


def get_codec(type_name: str) -> Codec:
    """Return the codec for `type_name`, in which `/msg` is optional. Raise InputError if it is unsupported."""
    full_name = type_name if "/msg/" in type_name else type_name.replace("/", "/msg/")
    if full_name not in CODECS:
        raise InputError(f"{type_name} is not a supported audio type: use one of {', '.join(CODECS)}")
    return CODECS[full_name]
