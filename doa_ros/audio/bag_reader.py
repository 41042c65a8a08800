"""Read the messages of a ROS 1 or ROS 2 bag with `rosbags`, which needs no ROS installation."""

import re
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from doa_ros.audio.bag_storage import RECOVERY_COMMANDS, ZSTD_MAGIC, decompress_file, find_storage_files, import_zstd
from doa_ros.core.errors import InputError
from doa_ros.messages.audio import CODECS
from doa_ros.optional import import_optional

MAX_PADDING_BYTES = 32  # rclpy's serialize_message appends up to 4 bytes for each empty array


def is_bag(path: Path) -> bool:
    """Return whether `path` names a bag, judging by its name and type only."""
    return path.is_dir() or path.name == "metadata.yaml" or path.suffix in (*RECOVERY_COMMANDS, ".zstd", ".active")


def check_sqlite_path(path: Path) -> None:
    """Raise InputError if a .db3 path contains URI syntax: `rosbags` passes it to sqlite as a URI, unescaped."""
    if path.suffix == ".db3" and (found := re.search(r"[#?]|%[0-9a-fA-F]{2}", str(path))):
        raise InputError(f"{path}: the path of an sqlite3 bag cannot hold '{found[0]}': use another name")


def create_typestore(definitions: Mapping[str, str]) -> Any:
    """Return a `rosbags` typestore with the standard ROS 2 types and `definitions` (.msg text by type name)."""
    typesys = import_optional("rosbags.typesys", "a bag")
    store = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
    for name, text in definitions.items():
        store.register(typesys.get_types_from_msg(text, name))
    return store


class BagReader:
    """Reads a bag directory, a single storage file, or a directory with the files of a split recording.

    Topics are read from the storage files. `rosbags` reads them from metadata.yaml and drops those whose QoS differs
    between the two, as it does in bags that were edited to play on Humble.
    """

    def __init__(self, path: Path):
        self.path = path.parent if path.name == "metadata.yaml" else path
        self._ros1, ros2 = (import_optional(f"rosbags.rosbag{version}", "reading a bag") for version in (1, 2))
        exit_stack = ExitStack()
        weakref.finalize(self, exit_stack.close)
        self._busy_readers: set[Any] = set()
        self._parts: list[tuple[Path, Any]] = []  # (storage file, reader), sorted by start time
        for file in find_storage_files(self.path):
            with self._translate_errors(file):
                uncompressed = file
                if file.suffix == ".zstd":
                    uncompressed = decompress_file(file, Path(exit_stack.enter_context(TemporaryDirectory())))
                check_sqlite_path(uncompressed)
                reader = (self._ros1 if uncompressed.suffix == ".bag" else ros2).Reader(uncompressed)
                self._parts.append((file, exit_stack.enter_context(reader)))
        self._parts.sort(key=lambda part: part[1].start_time)
        self.duration_s: float = sum(part.duration for _, part in self._parts) / 1e9
        self.start_time_ns: int = self._parts[0][1].start_time  # the recording time of the first message
        # The type name of each topic that has at least one message.
        self.topics: dict[str, str] = {
            connection.topic: connection.msgtype
            for _, part in self._parts
            for connection in part.connections
            if connection.msgcount
        }

    def get_topics_of_type(self, *type_names: str) -> list[str]:
        """Return the sorted topics that have one of these message types."""
        return sorted(topic for topic, type_name in self.topics.items() if type_name in type_names)

    def is_latched(self, topic: str) -> bool:
        """Return whether a publisher of `topic` was transient-local, so that a message may predate its recording."""
        return any(
            profile.durability.name == "TRANSIENT_LOCAL"
            for _, part in self._parts
            for connection in part.connections
            if connection.topic == topic
            for profile in getattr(connection.ext, "offered_qos_profiles", ())
        )

    def select_topic(self, topic: str, candidates: Collection[str], description: str, option: str) -> str:
        """Return `topic` if it is in `candidates`, or the only candidate if `topic` is empty.

        Otherwise raise InputError, whose message names the kind of topic (`description`) and the command-line `option`
        that selects one.
        """
        matches = [name for name in candidates if not topic or name.lstrip("/") == topic.lstrip("/")]
        if len(matches) == 1:
            return matches[0]
        if not candidates:
            contents = ", ".join(f"{name} ({type_name})" for name, type_name in sorted(self.topics.items()))
            raise InputError(
                f"{self.path}: no {description} topic, so record one: it holds {contents or 'no messages'}"
            )
        problem = f"{topic} is not among its {description} topics" if topic else f"it has several {description} topics"
        raise InputError(f"{self.path}: {problem}: give {option} one of {', '.join(candidates)}")

    def read_messages(
        self, topics: Collection[str], definitions: Mapping[str, str] | None = None
    ) -> Iterator[tuple[str, int, Any]]:
        """Yield (topic, recording time in ns, message) for `topics`, in recording order.

        `definitions` (.msg text by type name) are used if the bag embeds none. Standard and audio types need none.
        """
        for file, shared_reader in self._parts:
            if any(connection.topic in topics for connection in shared_reader.connections):
                with self._translate_errors(file), self._acquire_reader(shared_reader) as part:
                    connections = [connection for connection in part.connections if connection.topic in topics]
                    deserializers = {
                        connection.topic: self._create_deserializer(part, connection, definitions or {})
                        for connection in connections
                    }
                    for connection, time_ns, raw in part.messages(connections):
                        yield connection.topic, time_ns, deserializers[connection.topic](raw, connection.msgtype)

    @contextmanager
    def _acquire_reader(self, shared_reader: Any) -> Iterator[Any]:
        """Yield `shared_reader` if it is idle, or else a new reader: concurrent passes would share one file offset."""
        if shared_reader in self._busy_readers:
            with type(shared_reader)(shared_reader.path) as new_reader:
                yield new_reader
            return
        self._busy_readers.add(shared_reader)
        try:
            yield shared_reader
        finally:
            self._busy_readers.discard(shared_reader)

    def _create_deserializer(
        self, part: Any, connection: Any, definitions: Mapping[str, str]
    ) -> Callable[[bytes, str], Any]:
        """Return a deserializer for one connection. Other types are not parsed, so an invalid one causes no error."""
        if connection.msgdef.format.name != "MSG" or not connection.msgdef.data:
            codec = CODECS.get(connection.msgtype)
            return partial(_deserialize_cdr, create_typestore(codec.definitions if codec else definitions))
        store = _parse_embedded_definition(connection.msgdef.data, connection.msgtype)
        return store.deserialize_ros1 if isinstance(part, self._ros1.Reader) else partial(_deserialize_cdr, store)

    @contextmanager
    def _translate_errors(self, file: Path) -> Iterator[None]:
        """Convert exceptions from reading a corrupt `file` to an InputError that names the recovery command."""
        try:
            yield
        except (PermissionError, InputError):
            raise
        except Exception as error:  # corrupt data causes almost any exception type in rosbags, zstd or sqlite
            command = next((RECOVERY_COMMANDS[suffix] for suffix in file.suffixes if suffix in RECOVERY_COMMANDS), "")
            fix = f"recover a copy with `{command}`" if command else "copy it again"
            cause = " ".join(str(error).split())[:160].rstrip(".") or type(error).__name__
            raise InputError(f"{file}: the bag is truncated or corrupt ({cause}): {fix}") from None


@lru_cache(maxsize=32)
def _parse_embedded_definition(definition: str, type_name: str) -> Any:
    """Return a typestore for an embedded definition. Cached: parsing takes milliseconds, once per storage file."""
    typesys = import_optional("rosbags.typesys", "reading a bag")
    store = typesys.get_typestore(typesys.Stores.EMPTY)
    store.register(typesys.get_types_from_msg(definition, type_name))
    return store


def _deserialize_cdr(store: Any, raw: bytes, type_name: str) -> Any:
    """Deserialize a ROS 2 message that may be zstd-compressed or have trailing padding, which `rosbags` rejects."""
    if raw[:4] == ZSTD_MAGIC:
        raw = import_zstd().decompress(raw)
    try:
        return store.deserialize_cdr(raw, type_name)
    except Exception:
        for padding in range(4, MAX_PADDING_BYTES + 1, 4):
            with suppress(Exception):
                return store.deserialize_cdr(raw[:-padding], type_name)
        raise
