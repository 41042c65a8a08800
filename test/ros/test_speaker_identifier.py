import math
import re
import shutil
import sys
import time

import numpy as np
import pytest
from demo_voices import VOICES_SAMPLE, read_phrase
from driver import CLIP, RATE
from needs import CHECKOUT, require_dependency
from std_msgs.msg import Int16MultiArray, String
from std_srvs.srv import Trigger

from doa_ros import AudioBlock, read_utterance
from doa_ros.messages.audio import get_codec
from doa_ros.ros.launch.localize import plan_localize
from doa_ros.ros.message_types import make_message

EXAMPLE = CHECKOUT / "examples" / "receptionist.py"


def encode_clip(samples, frame_id, start_s=1):
    block = AudioBlock(samples[:, None], RATE, start_s * 10**9)
    return get_codec("std_msgs/Int16MultiArray").encode(block, frame_id, make_message)


class IdentifierDriver:
    """Starts the node, and publishes utterances in place of the localizer."""

    def __init__(self, ros, parameters):
        self._ros = ros
        self.publisher = ros.node.create_publisher(Int16MultiArray, "doa/utterances", 10)
        self._outputs = ros.collect_messages(Int16MultiArray, "speaker_identifier/identified_utterances")
        self.process = ros.start_node("speaker_identifier", parameters)
        ros.spin_until(self.publisher.get_subscription_count)

    def identify_phrase(self, name, index, track_id):
        count = len(self._outputs)
        message = encode_clip(read_phrase(name, index), f"voice_{track_id};azimuth=0.5", 1 + 10 * count)
        self.publisher.publish(message)
        self._ros.spin_until(lambda: len(self._outputs) > count)
        output, expected = read_utterance(self._outputs[-1]), read_utterance(message)
        assert output[:3] == expected[:3] and output.azimuth == 0.5 and np.array_equal(output.samples, expected.samples)
        return output.speaker, output.speaker_name


def test_ids_follow_voices_and_only_a_stored_voice_survives_reset(speaker_model, ros, tmp_path):
    requests = ros.node.create_publisher(String, "speaker_identifier/store_voice", 10)
    driver = IdentifierDriver(ros, {"speakers.voices_file": tmp_path / "voices.json"})
    driver.publisher.publish(encode_clip(np.zeros(8), "mic_array"))
    turns = [("john", 0, 1), ("cori", 0, 2), ("john", 1, 2), ("cori", 1, 1), ("john", 2, 3)]
    assert [driver.identify_phrase(*turn)[0] for turn in turns] == [1, 2, 1, 2, 1]
    assert "is dropped: not an utterance" in driver.process.output and not list(tmp_path.iterdir())

    ros.spin_until(requests.get_subscription_count)
    for text in ("John", "1 John Smith"):
        requests.publish(String(data=text))
    ros.spin_until(lambda: "speaker 1 is stored" in driver.process.output)
    assert "send a speaker id and a name" in driver.process.output
    assert ros.call_service(Trigger, "speaker_identifier/reset", Trigger.Request()).success
    assert [driver.identify_phrase(name, 1, 1) for name in ("cori", "john")] == [(3, ""), (1, "John Smith")]


def test_without_the_model_utterances_pass_as_unknown_while_there_is_a_subscriber(ros, tmp_path):
    driver = IdentifierDriver(ros, {"speakers.model_directory": tmp_path})
    assert driver.identify_phrase("john", 0, 1) == (0, "")
    assert f"run `doa speakers install --directory {tmp_path}`" in driver.process.output
    for subscription in list(ros.node.subscriptions):
        ros.node.destroy_subscription(subscription)
    ros.spin_until(lambda: not driver.publisher.get_subscription_count())


def test_receptionist_example_logs_who_said_what_from_where(speaker_model, ros, localizer):
    require_dependency(shutil.which("pocketsphinx_continuous"), "pocketsphinx and pocketsphinx-en-us")
    assert len(EXAMPLE.read_text().splitlines()) < 40
    example = ros.start_process([sys.executable, EXAMPLE])
    ros.start_node("speaker_identifier", {"speakers.voices_file": VOICES_SAMPLE})
    driver = localizer()
    sounds = ros.node.create_publisher(Int16MultiArray, "doa/sound_events", 10)
    ros.spin_until(lambda: ros.node.count_subscribers("doa/utterances") and sounds.get_subscription_count())
    driver.wait_for_discovery()
    time.sleep(2)  # for the three other processes to discover one another, which this one cannot observe
    driver.process_audio(np.concatenate([CLIP[: int(2.2 * RATE)], CLIP[: RATE // 2], CLIP[: RATE // 2]]))
    sounds.publish(encode_clip(np.zeros(8), f"sound_9;azimuth={math.pi / 2};snr_db=12"))
    ros.spin_until(lambda: "guest" in example.output and "a sound at 90 degrees, 12 dB" in example.output)
    # PocketSphinx's words for a lone short utterance change with small differences in the audio, so any will do.
    turn = re.search(r"guest 2 at (\d+) degrees: \w+ \w+", example.output)
    assert turn and int(turn[1]) == pytest.approx(30, abs=3), example.output


def test_launch_argument_starts_the_node():
    assert [plan.executable for plan in plan_localize({"speakers": "true"})] == ["localizer", "speaker_identifier"]
