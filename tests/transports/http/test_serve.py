"""`tallyboard serve` as a process: how it starts, stops and says that it is unwell."""

import asyncio
import json
import signal
import socket
from urllib.parse import urlsplit

import pytest

from tests.support.clients import http, over_http, watching
from tests.support.clock import FileClock
from tests.support.processes import all_at_once, next_line, started
from tests.support.world import eventually


@pytest.mark.slow
async def test_sigterm_ends_it_whatever_is_open(world):
    tokens = [await world.token(name) for name in ("ann", "bob")]
    async with started(world.clock, "serve", "--board", world.location, "--port", 0) as server:
        url = (await next_line(server)).split()[-1]
        async with (
            watching(url, tokens[0]) as stream,
            http(url, tokens[0]) as web,
            over_http(url, tokens[1]) as model,
        ):
            await world.add("a", delay_s=3600)
            assert await stream.wake() == await world.head()
            await model.tools()
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as dawdler:
                dawdler.sendall(
                    "POST /v1/tools/join HTTP/1.1\r\nHost: localhost\r\n"
                    f"Authorization: Bearer {tokens[0]}\r\nContent-Length: 100\r\n\r\n{{".encode()
                )
                waiting = asyncio.gather(
                    web.post("/v1/tools/claim_task", json={"wait_s": 50}), model.claim_task(wait_s=50)
                )
                # Both have arrived once their agents have joined.
                await eventually(lambda: joined(world, "ann", "bob"))
                server.send_signal(signal.SIGTERM)
                # Sooner than the waiting calls and the dawdler would end by themselves.
                assert await asyncio.wait_for(server.wait(), 30) == 0
            plain, by_mcp = await waiting
            assert plain.json()["error"] == by_mcp["error"] == "none_ready"
            while await stream.wake() is not None:
                pass
        assert await server.communicate() == (b"", b"")


async def joined(world, *names):
    return {event.actor for event in await world.events("agent.joined")} >= set(names)


@pytest.mark.slow
async def test_readyz_fails_while_the_disk_is_full_or_the_folder_is_read_only(tmp_path):
    board, clock = tmp_path / "board", FileClock(tmp_path / "clock")
    arguments = ("serve", "--board", board, "--port", 0, "--open", "--json")
    async with started(clock, *arguments, module="hampered_cli") as server:

        async def change(how):
            server.stdin.write(f"{how}\n".encode())
            assert await next_line(server) == "done"

        async with http(json.loads(await next_line(server))["url"]) as web:

            async def add():
                return await web.post("/v1/tools/add_tasks", json={"tasks": [{"title": "a"}]})

            async def unwell(remedy):
                response = await web.get("/readyz")
                assert response.status_code == 503
                assert remedy in response.json()["message"].lower()
                assert (await web.get("/healthz")).is_success

            assert (await add()).json()["ids"] == ["t1"]
            await change("fill the disk")
            refused = await add()
            assert refused.status_code == 503
            assert "free some space" in refused.json()["message"].lower()
            await unwell("free some space")
            await change("free the disk")
            assert (await web.get("/readyz")).is_success
            assert (await add()).json()["ids"] == ["t2"]

            board.chmod(0o500)
            await unwell("permission to write")
            board.chmod(0o700)
            assert (await web.get("/readyz")).is_success

            board.rename(tmp_path / "moved")
            await unwell("removed or replaced")
            assert (await add()).status_code == 503
    assert [path.parent.name for path in tmp_path.rglob("board.db")] == ["moved"]


def test_a_read_only_board_can_be_read_and_no_second_one_appears(bare_cli, tmp_path):
    bare_cli("init")
    bare_cli("task", "add", "a")
    head = bare_cli("head")
    board = tmp_path / ".tallyboard"
    for path in (*board.iterdir(), board):
        path.chmod(0o500)
    commands = [["head"], ["task", "add", "b"], ["init", "--board", ".tallyboard/inner"]]
    read, *writes = all_at_once(commands, unprivileged=True)
    assert read == [0, f"{head}\n"]
    for code, output in writes:
        assert code == 1
        assert "Give this user permission to write there" in output
    assert list(tmp_path.rglob("board.db")) == [board / "board.db"]
