"""A shared server as a process: what it logs, and how it stops."""

import asyncio
import json
import signal
from urllib.parse import urlsplit

import httpx2
import pytest

from tallyboard.fleet.admin import log
from tallyboard.transports.http import server
from tests.support.clients import http, over_http, watching
from tests.support.postgres import free_port
from tests.support.processes import next_line, started
from tests.support.world import World, eventually

SHARED = {"TALLYBOARD_SERVE_ALLOW_HOST": "127.0.0.1", "TALLYBOARD_SERVE_PORT": "0"}
PRIVATE = SHARED | {"TALLYBOARD_SERVE_SECURED_BY": "network"}


async def test_readyz_fails_first_then_waits_and_streams_end_and_a_write_in_flight_finishes(
    world, proxied, monkeypatch
):
    token, process = await world.token("ann", "planner"), await world.process()
    stop, drained, listener = asyncio.Event(), asyncio.Event(), server.bind("127.0.0.1", 0)
    url, sleep = f"http://127.0.0.1:{listener.getsockname()[1]}", asyncio.sleep
    monkeypatch.setattr(server, "DRAIN_S", -1)
    monkeypatch.setattr(server, "_GRACE_S", 30)
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: drained.wait() if seconds == -1 else sleep(seconds))

    async def run():
        async with server.serving(process, listener, binding=proxied):
            await stop.wait()

    running = asyncio.create_task(run())
    async with http(url, token) as web, watching(url, token) as stream:
        waiting = await world.start_waiting(
            web.post("/v1/tools/wait", json={"until": "mail", "timeout_s": 50}), process
        )
        assert (await web.get("/readyz")).is_success
        stop.set()
        assert "stopping" in (await web.get("/readyz")).json()["message"]
        assert (await web.get("/healthz")).is_success
        assert (await web.post("/v1/tools/status")).is_success
        # Or the note that ann was seen could hold the lock, or be taken for the write.
        await process.idle()
        with world.kernel.store.writing(10):
            write = asyncio.create_task(web.post("/v1/tools/add_tasks", json={"tasks": [{"title": "a"}]}))
            await eventually(lambda: not process.kernel.writer.is_idle)
            drained.set()
            assert (await waiting).json()["reason"] == "deadline"
            assert await stream.wake() is None
            await eventually(lambda: listener.fileno() == -1)
            assert not write.done()
        assert (await write).json()["ids"] == ["t1"]
    await running


@pytest.mark.slow
async def test_the_log_is_json_and_holds_no_secret_and_no_callers_text(postgres_server, clock):
    location = postgres_server.url.replace("@", ":zebra-password@") + "?board=logged"
    variables = PRIVATE | {"TALLYBOARD_BOARD": location, "TALLYBOARD_SERVE_LOG_REQUESTS": "1"}
    async with (
        World(location, clock) as world,
        started(clock, "serve", module="faulty_cli", **variables) as process,
    ):
        url, token = (await next_line(process)).split()[-1], await world.token("ann", "planner")
        async with http(url, token) as web, over_http(url, token) as model:
            await web.post(
                "/v1/tools/add_tasks?zebra", json={"tasks": [{"title": "zebra"}], "agent": "zebra"}
            )
            assert (await web.post("/v1/tools/say", json={"body": "zebra"})).status_code == 500
            assert (await model.say(body="zebra"))["error"] == "internal"
            for path in (
                "/zebra",
                "/v1/tools/zebra",
                "/static/zebra",
                "/web/enter?code=zebra",
                f"/?token={token}",
            ):
                await web.get(path, headers={"User-Agent": "zebra", "Cookie": "tallyboard=zebra"})
            for headers in ({"Authorization": "Bearer zebra"}, {"Host": "zebra"}, {"Origin": "http://zebra"}):
                await web.get("/v1/events?after=zebra", headers=headers)
            accept = {"Accept": "application/json, text/event-stream"}
            await web.post("/mcp", json={"jsonrpc": "2.0", "id": "zebra", "method": "zebra"}, headers=accept)
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        writer.write(b"zebra zebra\r\n\r\n")
        await reader.read()
        writer.close()
        process.terminate()
        out, logged = await process.communicate()
    assert (process.returncode, out) == (0, b"")
    for text in (logged.decode(), log.path().read_text()):
        assert "zebra" not in text
        assert token not in text
    entries = [json.loads(line) for line in logged.splitlines()]
    assert (entries[0]["message"], entries[-1]["message"]) == ("started", "stopped")
    failed = next(entry for entry in entries if entry["message"] == "say failed")
    assert [error["type"] for error in failed["errors"]] == ["KeyError", "OSError"]
    assert any(entry["message"] == "an error was not caught" for entry in entries)
    requests = [(e.get("route"), e["status"], e.get("grant")) for e in entries if e["message"] == "request"]
    assert {
        ("/v1/tools/add_tasks", 200, "ann"),
        ("/v1/tools/{name}", 405, "ann"),
        (None, 404, "ann"),
        ("/v1/events", 401, None),
    } <= set(requests)


@pytest.mark.slow
async def test_a_start_that_fails_says_why_without_the_databases_password(clock):
    location = f"postgresql://me:zebra@127.0.0.1:{free_port()}/db?sslpassword=zebra"
    async with started(clock, "serve", TALLYBOARD_BOARD=location, **PRIVATE) as process:
        _, logged = await process.communicate()
    assert process.returncode == 1
    assert b"Cannot use PostgreSQL" in logged
    assert b"zebra" not in logged


@pytest.mark.slow
@pytest.mark.parametrize("is_stuck", [False, True])
async def test_sigterm_ends_a_tls_server_even_if_a_call_never_ends(world, issuer, is_stuck):
    variables = SHARED | {"TALLYBOARD_SERVE_TLS_CERT": issuer.cert, "TALLYBOARD_SERVE_TLS_KEY": issuer.key}
    headers = {"Authorization": f"Bearer {await world.token('ann')}"}
    async with started(
        world.clock, "serve", "--board", world.location, module="faulty_cli", **variables
    ) as process:
        url = (await next_line(process)).split()[-1]
        async with httpx2.AsyncClient(
            base_url=url, headers=headers, verify=issuer.trust(), trust_env=False, timeout=60
        ) as web:

            async def has_arrived():
                return "tallyboard_open_calls 2.0" in (await web.get("/metrics")).text

            name, given = ("say", {"body": "hang"}) if is_stuck else ("claim_task", {"wait_s": 50})
            call = asyncio.create_task(web.post(f"/v1/tools/{name}", json=given))
            await eventually(has_arrived)
            process.send_signal(signal.SIGTERM)
            # Slack for a loaded machine. Either call would hold it for far longer.
            assert await asyncio.wait_for(process.wait(), 15) == int(is_stuck)
            (answer,) = await asyncio.gather(call, return_exceptions=True)
        assert (
            isinstance(answer, httpx2.TransportError) if is_stuck else answer.json()["error"] == "none_ready"
        )
        assert (b"without waiting any longer" in await process.stderr.read()) is is_stuck
