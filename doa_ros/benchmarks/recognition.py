"""`doa benchmark recognition`: Whisper's word errors on the utterances of a conversation, and on overlapping voices."""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from doa_ros.audio.inputs import process_events
from doa_ros.benchmarks.conversation import N_TALKERS, build_conversation_scene, match_utterances_to_turns, sample_turns
from doa_ros.benchmarks.separation import separate_with_each_method
from doa_ros.benchmarks.speech import add_speech_option, find_speech_files
from doa_ros.benchmarks.synthetic_speech import VOICES, synthesize_speech
from doa_ros.configuration.loader import load_configuration
from doa_ros.core.pipeline import Pipeline
from doa_ros.core.stream.block import RATE, AudioBlock
from doa_ros.evaluation.simulation import Room, Scene, Simulation, Talker, simulate
from doa_ros.optional import import_optional
from doa_ros.terminal.progress import show_progress
from doa_ros.terminal.table import format_table

RECOGNISER = "openai/whisper-base"
CONVERSATION_ARRAYS = "ring8_20cm", "respeaker_usb"
CASES = {  # of the overlap table: the preset, and the first talker's speed in degrees per second
    "ring of 8": ("ring8_20cm", 0.0),
    "ReSpeaker, 4 microphones": ("respeaker_usb", 0.0),
    "ring of 8, one talker walks": ("ring8_20cm", 15.0),
}
SENTENCES = (
    "Please bring the blue cup from the kitchen and put it on the table.",
    "My sister left her keys under the newspaper again this morning.",
    "Could you open the window before the visitors come back from lunch?",
    "The train to the coast was late because of heavy snow in the hills.",
    "Follow me to the end of the hall and wait beside the green door.",
    "We should water the plants more often when the weather is warm.",
    "Tell the doctor that the patient in the corner room is awake now.",
    "There is a small box of letters on the shelf behind the piano.",
    "Turn off the lights in the garage when you have finished cleaning.",
    "Nobody remembered to buy bread, so we had soup and apples instead.",
    "Show me the shortest way from the library to the main entrance.",
    "The children built a wooden boat and sailed it across the pond.",
)
SENTENCES_PER_TALKER = 3

Transcribe = Callable[[np.ndarray], str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_speech_option(parser)
    parser.add_argument("--scenes", type=int, default=6, choices=range(1, 101), metavar="N", help="per case; default 6")
    parser.add_argument("--only", choices=("conversation", "overlap"), help="one of the two tables")


def run(args: argparse.Namespace) -> None:
    files, transcribe_audio = find_speech_files(args.speech, N_TALKERS), _load_recognizer()
    if args.only != "overlap":
        print(_benchmark_conversation(files, args.scenes, transcribe_audio))
        print("Word errors are against Whisper's own transcript of the dry speech, so they are model-labelled.")
    if args.only != "conversation":
        print(_benchmark_overlap(args.scenes, transcribe_audio))


def _benchmark_conversation(files: Sequence[Path], n_scenes: int, transcribe_audio: Transcribe) -> str:
    """Tabulate word error rates on a conversation: of the utterances, and of the first microphone cut at the true
    turns.
    """
    arrays = [load_configuration(preset).array for preset in CONVERSATION_ARRAYS]
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    with show_progress("conversation", n_scenes * len(arrays)) as advance:
        for seed in range(n_scenes):
            turns = sample_turns(files, seed)
            references = [split_words(transcribe_audio(turn.samples)) for turn in turns]
            for preset, array in zip(CONVERSATION_ARRAYS, arrays, strict=True):
                mixture = simulate(build_conversation_scene(turns, array, seed)).mixture
                pipeline = Pipeline(array, wants_psi=False, wants_utterances=True)
                utterances = [
                    utterance
                    for update in process_events(pipeline, [AudioBlock(mixture, RATE)])
                    for utterance in update.utterances
                ]
                utterances_by_turn, unmatched = match_utterances_to_turns(turns, utterances)
                total, microphone = totals[preset], array.select_mic_channels(mixture)[:, 0]
                for turn, reference, turn_utterances in zip(turns, references, utterances_by_turn, strict=True):
                    raw_samples = microphone[turn.start - RATE // 5 : turn.end + RATE // 5]
                    hypothesis = [
                        word
                        for utterance in turn_utterances
                        for word in split_words(transcribe_audio(utterance.samples))
                    ]
                    total["bare"] += _count_capped_errors(reference, split_words(transcribe_audio(raw_samples)))
                    total.update(
                        separated=_count_capped_errors(reference, hypothesis),
                        n_words=len(reference),
                        turns=1,
                        pieces=len(turn_utterances),
                    )
                total["separated"] += sum(
                    len(split_words(transcribe_audio(utterance.samples))) for utterance in unmatched
                )
                total["strays"] += len(unmatched)
                advance(1)
    rows = [
        (
            preset,
            *(str(total[name]) for name in ("turns", "pieces", "strays", "n_words")),
            *(f"{total[name] / max(total['n_words'], 1):.1%}" for name in ("bare", "separated")),
        )
        for preset, total in totals.items()
    ]
    header = "Array", "Turns", "Their utterances", "Others", "Words", "Errors: bare microphone", "Errors: utterances"
    return format_table(header, rows)


def _benchmark_overlap(n_scenes: int, transcribe_audio: Transcribe) -> str:
    """Tabulate word error rates on the separated streams of two synthetic voices that speak simultaneously."""
    rows = []
    with show_progress("overlap", len(CASES) * n_scenes) as advance:
        for case, (preset, speed_deg_s) in CASES.items():
            scores = defaultdict(list)
            for seed in range(n_scenes):
                simulation, texts = _simulate_overlap(preset, speed_deg_s, seed)
                for name, voices in (
                    ("clean speech", simulation.dry),
                    *separate_with_each_method(simulation, is_static=not speed_deg_s),
                ):
                    for reference, voice in zip(map(split_words, texts), voices, strict=True):
                        scores[name].append(
                            (_count_capped_errors(reference, split_words(transcribe_audio(voice))), len(reference))
                        )
                advance(1)
            for name, values in scores.items():
                errors, n_words = np.sum(values, axis=0)
                rows.append((case, name, f"{errors / n_words:.1%}"))
    return format_table(("Case", "Audio", "Word errors"), rows)


def _count_capped_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Count word errors, up to the reference's length, so that insertions from another talker cannot dominate."""
    return min(count_word_errors(reference, hypothesis), len(reference))


def split_words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower())


def count_word_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Return the Levenshtein distance between the two word sequences."""
    costs = list(range(len(hypothesis) + 1))
    for row, word in enumerate(reference, 1):
        previous_costs, costs = costs, [row]
        for column, hypothesis_word in enumerate(hypothesis):
            costs.append(
                min(previous_costs[column] + (word != hypothesis_word), previous_costs[column + 1] + 1, costs[-1] + 1)
            )
    return costs[-1]


def _load_recognizer() -> Transcribe:
    import_optional("torch", "this benchmark")
    transformers = import_optional("transformers", "this benchmark")
    transformers.logging.set_verbosity_error()
    processor = transformers.WhisperProcessor.from_pretrained(RECOGNISER)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(RECOGNISER)

    def transcribe_audio(samples: np.ndarray) -> str:
        features = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
        tokens = model.generate(features, language="en", task="transcribe", max_new_tokens=100)
        return processor.batch_decode(tokens, skip_special_tokens=True)[0]

    return transcribe_audio


def _simulate_overlap(preset: str, speed_deg_s: float, seed: int) -> tuple[Simulation, list[str]]:
    """Simulate two equally loud talkers 60° to 180° apart, and return their texts too.

    The first moves away at `speed_deg_s`.
    """
    rng = np.random.default_rng(seed)
    texts = [" ".join(sentences) for sentences in rng.choice(SENTENCES, (2, SENTENCES_PER_TALKER), replace=False)]
    first, second = map(synthesize_speech, texts, rng.choice(list(VOICES), 2, replace=False))
    azimuth = rng.uniform(-180, 180)
    path = {0.0: azimuth, 20.0: azimuth - 20 * speed_deg_s} if speed_deg_s else azimuth
    talkers = [
        Talker(speech=first, azimuth_deg=path, elevation_deg=10, start_s=1.0),
        Talker(speech=second, azimuth_deg=azimuth + rng.uniform(60, 180), elevation_deg=10, start_s=2.0),
    ]
    scene = Scene(load_configuration(preset).array, talkers, room=Room(rt60_s=0.4), diffuse_snr_db=15, seed=seed)
    return simulate(scene), texts
