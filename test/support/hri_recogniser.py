"""A node with the audio input and the voice list of ros4hri/asr_vosk. It prints a JSON line for each message.

It also prints the lists that a ROS4HRI client gets, under the key "ids".
"""

import json

import rclpy
from audio_common_msgs.msg import AudioData
from hri_msgs.msg import IdsList

TRACKED_TOPIC = "/humans/voices/tracked"


def print_json(**fields):
    print(json.dumps(fields), flush=True)


rclpy.init()
recogniser = rclpy.create_node("asr_vosk")
recogniser.create_subscription(AudioData, "audio/channel0", lambda audio: print_json(audio=bytes(audio.data).hex()), 10)
publisher = recogniser.create_publisher(IdsList, TRACKED_TOPIC, 1)
recogniser.create_timer(1.0, lambda: publisher.publish(IdsList(ids=["anonymous_speaker"])))
client = rclpy.create_node("client", use_global_arguments=False)
client.create_subscription(IdsList, TRACKED_TOPIC, lambda message: print_json(ids=list(message.ids)), 10)
executor = rclpy.get_global_executor()
executor.add_node(recogniser)
executor.add_node(client)
executor.spin()
