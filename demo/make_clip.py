"""Regenerate the demo's voices, clip and ground truth: `python demo/make_clip.py`.

Requires doa_ros, pyroomacoustics, piper-tts and huggingface_hub. Downloads three voices from Hugging Face.
"""

from pathlib import Path

import soundfile

from doa_ros.benchmarks.synthetic_speech import synthesize_speech
from doa_ros.core.stream.block import RATE
from doa_ros.evaluation.scoring.truth_csv import write_truth
from doa_ros.evaluation.simulation import simulate
from doa_ros.evaluation.simulation.scene_file import read_scene

DEMO_DIRECTORY = Path(__file__).parent
TEXT_BY_VOICE = {
    "ljspeech": "Good morning, robot. Could you bring the blue box from the kitchen, and put it on the table "
    "next to the window?",
    "john": "Before you do that, please check whether the front door is closed. I think I left it open when I "
    "came in with the shopping.",
    "cori": "And when you have a moment, come over here and tell me what the weather will be like tomorrow "
    "afternoon, because we are planning a long walk.",
}


def main() -> None:
    for voice, text in TEXT_BY_VOICE.items():
        soundfile.write(DEMO_DIRECTORY / "voices" / f"{voice}.flac", synthesize_speech(text, voice), RATE)
    simulation = simulate(read_scene(DEMO_DIRECTORY / "scene.yaml"))
    soundfile.write(DEMO_DIRECTORY / "clip.flac", simulation.mixture, simulation.scene.sample_rate)
    write_truth(DEMO_DIRECTORY / "truth.csv", simulation.truth)


if __name__ == "__main__":
    main()
