"""A program that is not Python itself must not be started again in its place."""

import asyncio
import subprocess
import sys

import pytest

from tallyboard.board import Board
from tallyboard.board.history import keeper
from tests.support.world import eventually


@pytest.mark.parametrize(
    ("name", "value"),
    [("executable", sys.executable), ("frozen", True), ("executable", "/bin/uwsgi"), ("executable", None)],
    ids=["python", "frozen", "embedded", "unknown"],
)
async def test_backups_and_snapshots_start_nothing_but_python(tmp_path, monkeypatch, name, value):
    async with Board(tmp_path / "board", agent="ann", create=True) as board:
        await board.add_tasks([{"title": "One"}])
    started, is_python = [], value == sys.executable

    def refuse(line, **options):
        started.extend(word for word in line if "_process" in word)
        raise PermissionError

    monkeypatch.setattr(subprocess, "Popen", refuse)
    monkeypatch.setattr(sys, name, value, raising=False)
    monkeypatch.setattr(keeper, "SEGMENT", 2)
    monkeypatch.setattr(keeper, "_SPARE_DISK_BYTES", 0)
    monkeypatch.delenv("TALLYBOARD_BACKUPS")
    monkeypatch.delenv("TALLYBOARD_SNAPSHOTS")
    async with Board(tmp_path / "board", agent="ann") as board:
        await asyncio.sleep(0)
        await board.add_tasks([{"title": "Two"}])
        await eventually(lambda: not is_python or len(set(started)) == 2)
    assert len(set(started)) == (2 if is_python else 0)
