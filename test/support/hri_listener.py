"""A ROS4HRI client that subscribes late. It prints a JSON line for each message, and when a topic disappears.

It runs as a separate process because its message packages are compiled during the tests.
"""

import json
import time

import rclpy
from audio_common_msgs.msg import AudioData
from hri_msgs.msg import IdsList, IdsMatch
from std_msgs.msg import Bool
from tf2_msgs.msg import TFMessage

SUBSCRIPTION_DELAY_S = 1.0


def print_json(**fields):
    print(json.dumps(fields), flush=True)


def on_tracked(message):
    print_json(ids=list(message.ids))
    for voice in message.ids:
        first_listed_s.setdefault(voice, time.monotonic())
        if voice not in subscribed and time.monotonic() - first_listed_s[voice] > SUBSCRIPTION_DELAY_S:
            subscribed.add(voice)
            topic = f"/humans/voices/{voice}"
            node.create_subscription(Bool, f"{topic}/is_speaking", lambda flag: print_json(is_speaking=flag.data), 100)
            node.create_subscription(
                AudioData, f"{topic}/audio", lambda audio: print_json(audio=bytes(audio.data).hex()), 100
            )
    for voice in subscribed - set(message.ids):
        if not any(node.count_publishers(f"/humans/voices/{voice}/{name}") for name in ("audio", "is_speaking")):
            print_json(gone=voice)


def on_tf(message):
    for frame in message.transforms:
        translation = frame.transform.translation
        print_json(frame=[frame.header.frame_id, frame.child_frame_id, translation.x, translation.y, translation.z])


def on_match(message):
    print_json(match=[message.id1, message.id1_type, message.id2, message.id2_type, message.confidence])


first_listed_s, subscribed = {}, set()
rclpy.init()
node = rclpy.create_node("recogniser")
node.create_subscription(TFMessage, "/tf", on_tf, 100)
node.create_subscription(IdsList, "/humans/voices/tracked", on_tracked, 1)
node.create_subscription(IdsMatch, "/humans/candidate_matches", on_match, 10)
rclpy.spin(node)
