"""Stream a rendered scene to an audio file or a bag."""

import errno
import heapq
import math
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from doa_ros.audio.bag_reader import create_typestore
from doa_ros.audio.commands.localizer_topics import POSE_ARRAY
from doa_ros.audio.writer import AudioWriter
from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import UPDATE_S, AudioBlock
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.evaluation.scoring.truth_csv import write_truth
from doa_ros.evaluation.sidecar_files import get_playback_path, get_references_directory, get_truth_path
from doa_ros.evaluation.simulation.render import Renderer
from doa_ros.messages.audio import CODECS
from doa_ros.messages.audio.base import MessageFactory, make_header
from doa_ros.messages.audio.pcm import to_int16
from doa_ros.messages.joint_state import make_pan_joint_state
from doa_ros.messages.tf import TF_TOPIC, make_tf_message
from doa_ros.optional import import_optional
from doa_ros.terminal.progress import show_progress

START_NS = 1_700_000_000 * 10**9  # the first stamp of every bag, so that the output is reproducible
PAN_JOINT, FIXED_FRAME = "head_pan", "odom"
AUDIO_TYPE = "std_msgs/msg/Int16MultiArray"
MAX_FLAC_CHANNELS = 8
MAX_WAV_BYTES = 2**32 - 1024

Message = tuple[int, str, Any]  # log time in ns, topic, message


def get_output_paths(path: Path) -> dict[str, Path]:
    """Return the recording's `path` and its sidecar paths, by kind. Only some scenes write the playback file."""
    return {
        "recording": path,
        "truth": get_truth_path(path),
        "references": get_references_directory(path),
        "playback": get_playback_path(path),
    }


def is_audio_file(path: Path) -> bool:
    return path.suffix.lower() in (".wav", ".flac")


def write_scene(path: Path, renderer: Renderer) -> None:
    """Write the recording and its sidecar files, none of which may exist. The suffix of `path` selects the format.

    A failed write raises OSError.
    """
    rate = renderer.scene.sample_rate
    get_references_directory(path).mkdir()
    with ExitStack() as stack:
        advance = stack.enter_context(show_progress(path.name, renderer.duration_s * rate))
        references = [
            stack.enter_context(AudioWriter(get_references_directory(path) / f"{name}.flac", rate))
            for name in renderer.names
        ]

        def render_chunks() -> Iterator[np.ndarray]:
            n_written = 0
            for mixture, images in renderer.iterate_chunks():
                if np.abs(mixture).max() >= 1:
                    raise InputError(f"the audio clips after {n_written / rate:.0f} s: lower every level_db alike")
                for file, image in zip(references, images, strict=True):
                    file.write(image[:, 0])
                yield mixture
                n_written += len(mixture)
                advance(len(mixture))

        (_write_file if is_audio_file(path) else _write_bag)(path, renderer, render_chunks())
    write_truth(get_truth_path(path), renderer.get_truth())


def _write_file(path: Path, renderer: Renderer, mixtures: Iterable[np.ndarray]) -> None:
    rate, n_channels = renderer.scene.sample_rate, renderer.n_channels
    if path.suffix.lower() == ".flac" and n_channels > MAX_FLAC_CHANNELS:
        raise InputError(f"FLAC holds {MAX_FLAC_CHANNELS} channels, and the array has {n_channels}: write a WAV file")
    if path.suffix.lower() == ".wav" and 2 * n_channels * rate * renderer.duration_s > MAX_WAV_BYTES:
        raise InputError("the audio is past the 4 GB that a WAV file holds: write a bag")
    with AudioWriter(path, rate, n_channels) as file:
        for mixture in mixtures:
            file.write(to_int16(mixture).reshape(mixture.shape))
    if renderer.loudspeaker and not renderer.is_looped_back:
        with AudioWriter(get_playback_path(path), rate) as file:
            for chunk in _iterate_playback(renderer):
                file.write(to_int16(chunk))


def _iterate_playback(renderer: Renderer) -> Iterator[np.ndarray]:
    """Yield the playback in (n_samples, 1) chunks. Yield nothing without a loudspeaker, or with a loopback channel."""
    rate = renderer.scene.sample_rate
    n_samples, chunk_size = round(renderer.duration_s * rate), 32 * round(UPDATE_S * rate)
    if renderer.loudspeaker and not renderer.is_looped_back:
        for offset in range(0, n_samples, chunk_size):
            yield renderer.loudspeaker.get_playback(offset, min(offset + chunk_size, n_samples))[:, None]


def _write_bag(path: Path, renderer: Renderer, mixtures: Iterable[np.ndarray]) -> None:
    rosbag2, store = import_optional("rosbags.rosbag2", "writing a bag"), create_typestore({})

    def make_message(type_name: str, /, **fields: Any) -> Any:
        return store.types[type_name](**fields)

    storage = rosbag2.StoragePlugin.SQLITE3 if path.suffix == ".db3" else rosbag2.StoragePlugin.MCAP
    streams = (
        (_generate_tf_messages if renderer.has_translation else _generate_joint_messages)(renderer, make_message),
        _generate_truth_messages(renderer, make_message),
        _generate_audio_messages("/playback", renderer, _iterate_playback(renderer), make_message),
        _generate_audio_messages("/audio", renderer, mixtures, make_message),
    )
    with TemporaryDirectory(dir=path.parent) as temporary_directory, _convert_sqlite_errors(path):
        bag_directory, connections = Path(temporary_directory, path.name), {}
        with rosbag2.Writer(bag_directory, version=8, storage_plugin=storage) as writer:
            for time_ns, topic, message in heapq.merge(*streams, key=lambda entry: entry[0]):
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
                writer.write(connections[topic], time_ns, store.serialize_cdr(message, message.__msgtype__))
        (next(bag_directory.glob(f"*{path.suffix}")) if path.suffix in (".mcap", ".db3") else bag_directory).rename(
            path
        )


@contextmanager
def _convert_sqlite_errors(path: Path) -> Iterator[None]:
    """Convert SQLite's OperationalError, which a full disk raises, to OSError."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error), str(path)) from None


def _generate_audio_messages(
    topic: str, renderer: Renderer, mixtures: Iterable[np.ndarray], make_message: MessageFactory
) -> Iterator[Message]:
    rate, n_written = renderer.scene.sample_rate, 0
    chunk_size = round(UPDATE_S * rate)
    for mixture in mixtures:
        for offset in range(0, len(mixture), chunk_size):
            stamp_ns = START_NS + (n_written + offset) * 10**9 // rate
            block = AudioBlock(mixture[offset : offset + chunk_size], rate, stamp_ns)
            yield (
                stamp_ns + block.duration_ns,
                topic,
                CODECS[AUDIO_TYPE].encode(block, renderer.scene.array.frame_id, make_message),
            )
        n_written += len(mixture)


def _generate_truth_messages(renderer: Renderer, make_message: MessageFactory) -> Iterator[Message]:
    times = np.arange(0, renderer.duration_s, UPDATE_S)
    azimuths, speaking = renderer.get_truth().interpolate_at(times)
    origin = make_message("geometry_msgs/msg/Point", x=0.0, y=0.0, z=0.0)
    for time, all_azimuths, is_speaking in zip(times, azimuths.T, speaking.T, strict=True):
        stamp_ns = START_NS + round(time * 1e9)
        quaternions = [
            make_message("geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=math.sin(half_angle), w=math.cos(half_angle))
            for half_angle in all_azimuths[is_speaking] / 2
        ]
        poses = [
            make_message("geometry_msgs/msg/Pose", position=origin, orientation=quaternion)
            for quaternion in quaternions
        ]
        header = make_header(stamp_ns, renderer.scene.array.frame_id, make_message)
        yield stamp_ns, "/truth", make_message(POSE_ARRAY, header=header, poses=poses)


def _generate_tf_messages(renderer: Renderer, make_message: MessageFactory) -> Iterator[Message]:
    for time, (x, y, yaw) in zip(*renderer.get_poses(), strict=True):
        pose = RigidTransform((x, y, 0.0), (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)))
        transform = Transform(FIXED_FRAME, renderer.scene.array.frame_id, START_NS + round(time * 1e9), pose)
        yield transform.stamp_ns, TF_TOPIC, make_tf_message([transform], make_message)


def _generate_joint_messages(renderer: Renderer, make_message: MessageFactory) -> Iterator[Message]:
    for orientation in renderer.get_orientations():
        stamp_ns = START_NS + orientation.stamp_ns
        yield (
            stamp_ns,
            "/joint_states",
            make_pan_joint_state(orientation._replace(stamp_ns=stamp_ns), PAN_JOINT, make_message),
        )
