import fcntl
import os
import subprocess
import sys

import pytest

from tallyboard.board.user_state import files


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "folder").mkdir()
    with files.atomic_write(path := tmp_path / "folder/a") as file:
        file.write(b"old")
    return path


def test_a_write_shows_only_once_it_is_whole(path):
    with files.atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert contents(path.parent) == {"a": b"new"}
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_write_that_fails_or_is_refused_leaves_no_trace(path):
    def refuse(temporary):
        raise ValueError(temporary.read_text())

    with pytest.raises(KeyboardInterrupt), files.atomic_write(path):
        raise KeyboardInterrupt
    with pytest.raises(ValueError, match="new"), files.atomic_write(path, check=refuse) as file:
        file.write(b"new")
    with pytest.raises(FileExistsError), files.atomic_write(path, overwrite=False) as file:
        file.write(b"new")
    assert contents(path.parent) == {"a": b"old"}


def test_macos_syncs_the_file_and_then_its_folder_fully(path, monkeypatch):
    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda fd, command: synced.append((os.fstat(fd).st_ino, command)))
    with files.atomic_write(path):
        pass
    assert synced == [(path.stat().st_ino, 51), (path.parent.stat().st_ino, 51)]


def test_readers_share_a_lock_that_keeps_a_writer_out_until_they_close(path):
    with path.open() as writer:
        with path.open() as one, path.open() as other:
            files.lock(one, shared=True)
            files.lock(other, shared=True, timeout_s=0)
            with pytest.raises(BlockingIOError):
                files.lock(writer, timeout_s=0)
        files.lock(writer, timeout_s=0)


def test_a_hook_can_afford_the_import():
    code = f"import sys, {files.__name__}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tallyboard.kernel", "asyncio", "pydantic"} & {*imported}
