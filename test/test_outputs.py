import os
import stat

import pytest

from doa_ros.core.errors import InputError
from doa_ros.outputs import stage_directory, stage_file


def test_outputs_are_committed_together_and_unrelated_files_kept(tmp_path):
    for name in ("a", "b", "mine"):
        (tmp_path / name).write_text("old")
    with stage_directory(tmp_path, [tmp_path / "a", tmp_path / "b"]) as staging_directory:
        (staging_directory / "a").write_text("new")
        assert (tmp_path / "a").read_text() == "old"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new", "mine": "old"}


def test_interrupted_run_leaves_no_directory(tmp_path):
    with pytest.raises(KeyboardInterrupt), stage_directory(tmp_path / "new" / "out") as staging_directory:
        (staging_directory / "a").write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_symlink_fifo_and_directory_are_not_replaced(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    with stage_file(tmp_path / "link") as staged_path:
        staged_path.write_text("new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_text() == "new"
    os.mkfifo(tmp_path / "pipe")
    with stage_file(tmp_path / "pipe") as staged_path:
        assert stat.S_ISFIFO(staged_path.stat().st_mode)
    (tmp_path / "directory" / "mine").mkdir(parents=True)
    with pytest.raises(InputError, match="directory: cannot write"), stage_file(tmp_path / "directory") as staged_path:
        staged_path.write_text("new")
    assert (tmp_path / "directory" / "mine").exists()
