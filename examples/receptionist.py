"""Log who said what from where. It needs `speakers:=true`, and `apt install pocketsphinx pocketsphinx-en-us`."""

import math
import subprocess

import rclpy
from rclpy.executors import ExternalShutdownException
from std_msgs.msg import Int16MultiArray

from doa_ros import read_utterance

# Any program that reads 16-bit mono PCM at 16 kHz from its standard input, and prints the words.
RECOGNISER = ["pocketsphinx_continuous", "-infile", "/dev/stdin", "-logfn", "/dev/null", "-maxhmmpf", "3000"]


def log_utterance(message):
    speech = read_utterance(message)
    words = subprocess.run(RECOGNISER, input=message.data.tobytes(), stdout=subprocess.PIPE).stdout.decode().split()
    name = speech.speaker_name or (f"guest {speech.speaker}" if speech.speaker else "someone")
    print(f"{name} at {math.degrees(speech.azimuth):.0f} degrees:", *words, flush=True)


def log_sound(message):
    sound = read_utterance(message)
    print(f"a sound at {math.degrees(sound.azimuth):.0f} degrees, {sound.snr_db:.0f} dB above the room", flush=True)


rclpy.init()
node = rclpy.create_node("receptionist")
node.create_subscription(Int16MultiArray, "speaker_identifier/identified_utterances", log_utterance, 20)
node.create_subscription(Int16MultiArray, "doa/sound_events", log_sound, 20)
try:
    rclpy.spin(node)
except (KeyboardInterrupt, ExternalShutdownException):
    rclpy.try_shutdown()
