"""Every setting of the package: one parameter file serves the nodes and the command line alike."""

from dataclasses import dataclass, field

from doa_ros.core.array.geometry import MicArray
from doa_ros.core.fields import Group, setting
from doa_ros.core.head.settings import HeadSettings
from doa_ros.core.settings import Settings
from doa_ros.core.stream.block import MAX_SAMPLE_RATE


@dataclass(frozen=True)
class InputSettings(Group):
    PREFIX = "input."

    sample_rate: int = setting(
        0, "Of a device, and of messages that do not state it; 0 if not known", "Hz", 0, MAX_SAMPLE_RATE
    )
    sample_format: str = setting("", "Of messages that hold bare bytes, such as S16LE")
    reliable: bool = setting(False, "Insist on reliable audio; without it, audio is reliable if its publishers are")


@dataclass(frozen=True)
class PlaybackSettings(Group):
    PREFIX = "playback."

    sample_rate: int = setting(0, "Of playback messages that do not state it; 0 if not known", "Hz", 0, MAX_SAMPLE_RATE)
    sample_format: str = setting("", "Of playback messages that hold bare bytes, such as S16LE")
    channels: int = setting(1, "Of playback messages that do not state it", "", 1, 2)


@dataclass(frozen=True)
class OutputSettings(Group):
    PREFIX = "output."

    audio_type: str = setting("std_msgs/msg/Int16MultiArray", "The message type of published audio")


@dataclass(frozen=True)
class PlayerSettings(Group):
    PREFIX = "player."

    file: str = setting("", "The audio file or bag to play")
    topic: str = setting("", "The bag's audio topic, if it has several")
    playback: str = setting("", "What the robot played: an audio file, a topic of the bag, or none; empty to find it")
    rate: float = setting(1.0, "Seconds of audio per second", "", 0.01, 1000)
    loop: bool = setting(False, "Start again at the end, instead of exiting")
    clock: bool = setting(False, "Keep the recording's own stamps, and publish them on /clock")
    audio_type: str = setting("std_msgs/msg/Float32MultiArray", "The message type that the player publishes")
    discovery_s: float = setting(4.0, "The wait for other publishers of /clock, TF and joint_states", "s", 0, 60)


@dataclass(frozen=True)
class SpeakerSettings(Group):
    PREFIX = "speakers."

    model_directory: str = setting("", "Where the speaker model is installed; empty for ~/.local/share/doa_ros")
    voices_file: str = setting("", "The file of voices that are stored under a name; empty for none")
    min_probability: float = setting(0.65, "An utterance whose speaker is less probable gets speaker 0", "", 0.5, 1)
    max_count: int = setting(50, "The most unnamed voices in memory; the least recent is forgotten", "", 1, 1000)
    retention_s: float = setting(3600.0, "An unnamed voice is forgotten this long after it last spoke", "s", 1)


@dataclass(frozen=True)
class MonitorSettings(Group):
    PREFIX = "monitor."

    host: str = setting("127.0.0.1", "The address on which the page is served; any but a loopback one needs a token")
    port: int = setting(8360, "The page's TCP port; 0 for any free one", "", 0, 65535)
    idle_timeout_s: float = setting(
        60.0, "Without a browser, after which the monitor unsubscribes and erases its data", "s", 1
    )


@dataclass(frozen=True)
class RecorderSettings(Group):
    PREFIX = "recorder."

    duration_s: float = setting(0.0, "The audio that is kept in memory for ~/save_recording; 0 for none", "s", 0, 600)
    directory: str = setting("", "Where ~/save_recording writes its bags; empty for ~/.ros/doa_recordings")


@dataclass(frozen=True)
class Configuration(Group):
    autostart: bool = setting(True, "The managed nodes configure and activate themselves; false leaves it to a manager")
    source: str = setting("auto", "Where the node's audio comes from", choices=("auto", "device", "topic"))
    device: str = setting("", "The capture device: part of its name, or its number")
    fixed_frame: str = setting("", "A TF frame that stays in the room, for ego-motion and positions; empty for none")
    pan_joint: str = setting("", "The joint in joint_states that turns the array, for ego-motion without TF")
    period_s: float = setting(
        0.096, "Between two runs of the localizer; shorter costs CPU and gives results sooner", "s", 0.001, 0.128
    )
    goal_standoff_m: float = setting(1.0, "The distance from the talker to the pose on ~/focus/goal", "m", 0.1, 10)
    mute_timeout_s: float = setting(0.0, "Mute ends this long after the last true on ~/mute; 0 for never", "s", 0)
    array: MicArray = field(default_factory=MicArray)
    input: InputSettings = field(default_factory=InputSettings)
    playback: PlaybackSettings = field(default_factory=PlaybackSettings)
    output: OutputSettings = field(default_factory=OutputSettings)
    player: PlayerSettings = field(default_factory=PlayerSettings)
    speakers: SpeakerSettings = field(default_factory=SpeakerSettings)
    monitor: MonitorSettings = field(default_factory=MonitorSettings)
    recorder: RecorderSettings = field(default_factory=RecorderSettings)
    head: HeadSettings = field(default_factory=HeadSettings)
    pipeline: Settings = field(default_factory=Settings)

    def get_pan_joint(self) -> str:
        """Return the name of the joint that rotates the array, or an empty string.

        This is `pan_joint`. If that and `fixed_frame` are unset, it is `head.pan_joint`, provided that the array pans
        with the head and `head.pan_clockwise` is false.
        """
        head = self.head
        is_head_joint = head.is_array_panned and not (head.pan_clockwise or self.pan_joint or self.fixed_frame)
        return head.pan_joint if is_head_joint else self.pan_joint
