"""`doa speakers`: install the speaker model, and edit a file of named voices."""

import argparse
from functools import reduce
from pathlib import Path

import numpy as np

from doa_ros.audio.file import AudioFile
from doa_ros.cli.options import prefix_errors
from doa_ros.core.errors import InputError
from doa_ros.core.stream.resample import Resampler
from doa_ros.speakers.encoder import SpeakerEncoder
from doa_ros.speakers.model import install_model, load_encoder
from doa_ros.speakers.voiceprint import Voiceprint, compute_enrollment_voiceprint
from doa_ros.speakers.voices_file import read_voices, remove_voice, store_voice
from doa_ros.terminal.table import format_table

MAX_FILE_DURATION_S = 600.0  # a file is held in memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    install = actions.add_parser("install", help="get the model from its makers' package, and verify its checksum")
    store = actions.add_parser("store", help="store a person's voice under a name, or replace it")
    listing = actions.add_parser("list", help="list the named voices")
    remove = actions.add_parser("remove", help="delete a named voice")
    for action, handler in {
        install: _install_model,
        store: _store_voice,
        listing: _list_voices,
        remove: _remove_voice,
    }.items():
        action.set_defaults(handler=handler)
    install.add_argument(
        "--from", dest="source", type=Path, metavar="FILE", help="Resemblyzer's wheel or pretrained.pt"
    )
    for action in (install, store):
        action.add_argument(
            "--directory", default="", metavar="DIR", help="the model's; default ~/.local/share/doa_ros"
        )
    for action in (store, listing, remove):
        action.add_argument("voices_file", type=Path, metavar="VOICES", help="the file of named voices")
    for action in (store, remove):
        action.add_argument("name", metavar="NAME")
    store.add_argument("audio", type=Path, nargs="+", metavar="AUDIO", help="mono files in which only NAME speaks")


def run(args: argparse.Namespace) -> None:
    args.handler(args)


def _install_model(args: argparse.Namespace) -> None:
    print(f"installed {install_model(args.directory, args.source)}")


def _store_voice(args: argparse.Namespace) -> None:
    encoder = load_encoder(args.directory)
    voiceprint = reduce(Voiceprint.merge_with, (_read_voiceprint(path, encoder) for path in args.audio))
    store_voice(args.voices_file, encoder, args.name, voiceprint)
    print(f"stored {args.name} in {args.voices_file}, from {voiceprint.speech_s:.1f} s of speech")


def _list_voices(args: argparse.Namespace) -> None:
    if not args.voices_file.exists():
        raise InputError(f"{args.voices_file}: no such file")
    rows = [
        [name, uid, f"{voiceprint.speech_s:.1f}"] for name, uid, voiceprint in read_voices(args.voices_file).values()
    ]
    print(format_table(["name", "uid", "speech_s"], rows) if rows else "no voice is stored")


def _remove_voice(args: argparse.Namespace) -> None:
    remove_voice(args.voices_file, args.name)


def _read_voiceprint(path: Path, encoder: SpeakerEncoder) -> Voiceprint:
    file = AudioFile(path)
    if file.n_channels != 1 or file.duration_s > MAX_FILE_DURATION_S:
        raise InputError(
            f"{path}: it has {file.n_channels} channel(s) and {file.duration_s:.0f} s: give a mono file of at most "
            f"{MAX_FILE_DURATION_S:.0f} s, such as those that `doa utterances` writes"
        )
    with prefix_errors(path):
        resampler = Resampler(file.sample_rate, 1)
    chunks = [chunk for block in file.read_blocks() for chunk in resampler.push_samples(block.samples)]
    voiceprint = compute_enrollment_voiceprint(encoder, np.concatenate([*chunks, resampler.flush_samples()], axis=1)[0])
    if voiceprint is None:
        raise InputError(f"{path}: it is silent, too short, or has samples that are not finite")
    return voiceprint
