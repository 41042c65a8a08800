"""`doa simulate`: render a scene file to a recording, its ground truth and a reference signal per talker."""

import argparse
import json
import shlex
from pathlib import Path

from doa_ros.audio.bag_reader import check_sqlite_path
from doa_ros.cli import options
from doa_ros.core.errors import InputError
from doa_ros.evaluation.simulation import Renderer
from doa_ros.evaluation.simulation.output import FIXED_FRAME, PAN_JOINT, get_output_paths, is_audio_file, write_scene
from doa_ros.evaluation.simulation.scene_file import list_audio_files, read_scene
from doa_ros.outputs import stage_directory

UNSUPPORTED_SUFFIXES = (".bag", ".mp3", ".ogg", ".yaml", ".yml", ".csv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", type=Path, metavar="SCENE", help="a scene file, such as demo/scene.yaml")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="BAG|WAV",
        help="a .wav, .flac, .mcap or .db3 file, or a bag directory",
    )
    options.add_force_option(parser)
    parser.add_argument("--json", action="store_true", help="print the results' paths as JSON")


def run(args: argparse.Namespace) -> None:
    if args.out.suffix.lower() in UNSUPPORTED_SUFFIXES or args.out.name in ("", ".."):
        raise InputError(f"{args.out}: unsupported --out: name a .wav, .flac, .mcap or .db3 file, or a new directory")
    check_sqlite_path(args.out.absolute())
    scene = read_scene(args.scene)
    outputs = get_output_paths(args.out)
    for path in outputs.values():
        _check_overwrite(path, [args.scene, Path(scene.array.file), *list_audio_files(scene)], args.force)
    with (
        stage_directory(args.out.parent, outputs.values(), display_path=args.out) as staging_directory,
        options.prefix_errors(args.scene),
    ):
        renderer = Renderer(scene)
        write_scene(staging_directory / args.out.name, renderer)
    written = {kind: str(path) for kind, path in outputs.items() if path.exists()}
    if args.json:
        print(json.dumps(written))
        return
    recording, *others, last = written.values()
    print(f"wrote {renderer.duration_s:.1f} s to {recording}, with {', '.join(others)} and {last}")
    command = ["doa", "evaluate", str(args.out), "--array", scene.array.file]
    if len(renderer.get_poses()[0]) and not is_audio_file(args.out):
        command += ["--set", f"fixed_frame={FIXED_FRAME}" if renderer.has_translation else f"pan_joint={PAN_JOINT}"]
    elif renderer.has_translation:
        print("an audio file cannot hold the array's path: write a bag to have it as TF")
    print(f"score it with: {shlex.join(command)}")


def _check_overwrite(path: Path, inputs: list[Path], force: bool) -> None:
    """Raise InputError if writing `path` would delete one of `inputs`, other files, or an output without --force."""
    if any(source.resolve().is_relative_to(path.resolve()) for source in inputs):
        raise InputError(f"{path}: the results would replace one of the scene's own files: choose another --out")
    output_pattern = "*.flac" if path.suffix == ".references" else "*.mcap"
    if path.is_dir() and not all(
        entry.match(output_pattern) or entry.name == "metadata.yaml" for entry in path.iterdir()
    ):
        raise InputError(f"{path} holds other files than a simulation's: name a new directory for --out")
    options.check_output(path, force)
