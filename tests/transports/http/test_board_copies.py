"""The commands' own files, offered through a real server by a worker with few topics."""

import asyncio
import shutil
from pathlib import Path

import httpx2
import pytest

from tallyboard.board import Board
from tallyboard.kernel import Refusal


@pytest.mark.slow
async def test_no_file_that_a_command_wrote_is_stored_by_path_or_upload(world, url, bare_cli, monkeypatch):
    monkeypatch.setenv("TALLYBOARD_BOARD", world.location)
    await world.agent("bob").join()
    thread = (await world.lead.say(to="bob", subject="pay", body="private"))["thread"]
    token = await world.token("ann", topics=["api.**"])

    def write_files():
        bare_cli("export", "--out", "export")
        bare_cli("worklog", thread, "--out", "worklog.md")
        bare_cli("support-bundle", "--out", "bundle")
        bare_cli("backup", "backup")
        shutil.copy("backup/board.db", "database")
        for name, words in (("state", []), ("worklog", [thread]), ("events", ["--json"])):
            Path(name).write_text(bare_cli(name, *words))
        Path("listing").write_text(bare_cli("events"))
        Path("run.log").write_text("all is well\n")

    await asyncio.to_thread(write_files)
    names = ("export", "worklog.md", "worklog", "bundle", "database", "state", "events", "listing", "run.log")
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as web:
        for name in names:
            call = {"uri": "api/n/x", "source_path": name}
            reply = (await web.post(f"{url}/v1/tools/update_state", json=call)).json()
            assert reply.get("error") == (None if name == "run.log" else "forbidden"), name
    async with Board(url, token=token) as board:
        assert (await board.update_state(uri="api/n/x", source_path="run.log"))["ok"]
        with pytest.raises(Refusal, match="a board's events"):
            await board.update_state(uri="api/n/x", source_path="export")
