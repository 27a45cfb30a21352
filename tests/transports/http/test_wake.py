"""The wake stream."""

import asyncio
import os
import socket
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tallyboard.projections import grants
from tallyboard.transports.http import app
from tallyboard.transports.http.server import bind, serving
from tests.support.clients import http, position, request, watching
from tests.support.world import World, eventually


def descriptors():
    return len(os.listdir("/dev/fd"))


def peers():
    """The addresses at the far end of this process's sockets."""
    found = set()
    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            one = socket.socket(fileno=number)
            try:
                found.add(one.getpeername())
            finally:
                one.detach()
    return found


async def last(world, *types):
    return (await world.events(*types))[-1].seq


async def test_a_wake_carries_a_cursor_and_nothing_else(world, url):
    async with watching(url, await world.token("ann"), "types=task.ready") as stream:
        await world.add("a")
        cursor = await world.head()
        assert "content-type: text/event-stream" in stream.headers
        assert await stream.message() == f'id: {cursor}\nevent: wake\ndata: {{"cursor":"{cursor}"}}\n\n'


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("types=task.claimed", ("task.claimed", "task:b")),
        ("types=task.failed,task.claimed", ("task.claimed", "task:b")),
        ("types=task.claimed&types=task.failed", ("task.claimed", "task:b")),
        ("types=task.*&topic=api.**", ("task.done", "task:a")),
        ("types=&topic=&agent=bob", ("task.ready", "task:b")),
    ],
)
async def test_filters(world, url, query, wanted):
    token = await world.token("team")
    bob = world.agent("bob", token)
    await bob.join()
    await world.add("a", topic="api.auth")
    await world.add("b", topic="web")
    await bob.do("a")
    await bob.do("b")
    async with watching(url, token, f"{query}&after=0") as stream:
        event = (await world.events())[position(await stream.wake()) - 1]
    assert (event.type, event.about) == wanted


async def test_no_wake_for_own_or_hidden_events_renewals_or_refusals(world, url):
    token = await world.token("ann", topics=["api"])
    ann, bob = world.agent("ann", token), world.agent("bob")
    await world.add("a", "b", topic="api")
    await bob.take(id="b")
    start = await world.head()

    async with watching(url, token) as live:
        await ann.do("a")
        await world.add("hidden", topic="web")
        world.clock.advance(1)
        await bob.take(id="b")
        assert (await world.lead.claim_task(id="b"))["error"] == "held"
        # A stream that has caught up would have sent its wake before it saw anything later.
        async with watching(url, token, "after=0") as late:
            assert await late.wake() == start
        quiet = await world.head()
        await world.add("c", topic="api")
        assert position(await live.wake()) > position(quiet)


async def test_a_reader_resumes_where_it_left_off(world, url):
    token = await world.token("ann")
    before = await world.head()
    await world.add("missed")
    missed = await world.head()
    for query, headers in ((f"after={before}", None), ("", {"Last-Event-ID": before})):
        async with watching(url, token, query, headers) as stream:
            assert await stream.wake() == missed
    # A browser repeats the URL that it began with, and adds the header.
    async with watching(url, token, f"after={before}", {"Last-Event-ID": missed}) as stream:
        await world.add("new")
        assert await stream.wake() == await world.head()
    async with http(url, token) as web:
        assert (await web.get("/v1/wake", headers={"Last-Event-ID": "1.000000000000"})).status_code == 400


async def test_it_wakes_for_the_writes_of_others_and_for_an_expiry_that_nobody_meets(new_location, clock):
    async with World(new_location(), clock) as world:
        token = await world.token("ann")
        await world.add("a")
        async with (
            serving(await world.process(), bind("127.0.0.1", 0)) as url,
            watching(url, token, "types=task.*") as stream,
        ):
            await world.agent("bob").take(ttl_s=60)
            assert await stream.wake() == await world.head()
            clock.advance(60)
            assert position(await stream.wake()) >= await last(world, "task.expired")


@pytest.mark.parametrize("ending", ["revoked", "replaced", "expired"])
async def test_a_stream_ends_with_its_token_and_others_go_on(world, url, ending):
    token, other = await world.token("ann", ttl_s=60), await world.token("bob")
    operator = world.agent(process=await world.process(), operator=True)
    async with watching(url, token) as stream, watching(url, other) as bystander:
        if ending == "revoked":
            await operator.revoke(name="ann")
        elif ending == "replaced":
            await operator.grant(name="ann", role="worker")
        else:
            world.clock.advance(60)
        assert await stream.wake() is None
        await world.add("a")
        assert await bystander.wake() == await world.head()


async def test_a_clock_that_jumps_while_a_token_is_checked_does_not_prolong_its_stream(
    world, url, monkeypatch
):
    token, named, checks = await world.token("ann", ttl_s=60), grants.named, []

    def jumping(*arguments):
        checks.append(arguments)
        # The first check opens the stream, and the second is the last before it waits.
        if len(checks) == 2:
            world.clock.advance(60)
        return named(*arguments)

    monkeypatch.setattr(grants, "named", jumping)
    async with watching(url, token) as stream:
        assert await asyncio.wait_for(stream.wake(), 30) is None


@pytest.mark.slow
async def test_a_frozen_reader_is_dropped_and_others_go_on(world, monkeypatch):
    monkeypatch.setattr(app, "STALL_S", 0.5)
    token = await world.token("ann")
    await world.add("a")
    listener = bind("127.0.0.1", 0)
    # Small buffers take fewer wakes to fill.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2048)
    async with serving(world.dispatcher, listener) as url, watching(url, token) as lively:
        with socket.socket() as frozen:
            frozen.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
            frozen.connect(listener.getsockname())
            frozen.sendall(request("/v1/wake", token))
            await eventually(lambda: frozen.getsockname() in peers())
            for number in range(350):
                cursor = (await world.lead.edit_task(id="a", priority=number % 2))["cursor"]
                assert await lively.wake() == cursor
            await eventually(lambda: frozen.getsockname() not in peers())
        await world.add("b")
        assert await lively.wake() == await world.head()


@pytest.mark.slow
async def test_a_slow_reader_of_a_large_reply_is_not_dropped(world, url, monkeypatch):
    monkeypatch.setattr(app, "STALL_S", 3600)
    loop, token, timers = asyncio.get_running_loop(), await world.token("ann"), []
    await world.add(*map(str, range(100)), body="x" * 10_000)

    def noting(delay, *call, call_later=loop.call_later, **options):
        timers.extend([call] * (delay == 3600))
        return call_later(delay, *call, **options)

    monkeypatch.setattr(loop, "call_later", noting)
    with socket.socket() as slow:
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16_384)
        slow.connect(("127.0.0.1", int(url.rpartition(":")[2])))
        slow.sendall(request("/v1/events?limit=1000", token, {"Connection": "close"}))
        slow.setblocking(False)
        ((time_is_up, *arguments),), read = await eventually(lambda: timers), b""
        while len(read) < 400_000:
            read += await loop.sock_recv(slow, 16_384)
        time_is_up(*arguments)
        while chunk := await loop.sock_recv(slow, 16_384):
            read += chunk
    assert read.endswith(b'"more":false}')


@pytest.mark.slow
async def test_2000_reconnects_leave_nothing_behind(world, url):
    token = await world.token("ann")
    before = descriptors(), threading.active_count()

    async def visit():
        async with watching(url, token):
            pass

    for number in range(50):
        async with watching(url, token) as stream:
            await asyncio.gather(*(visit() for _ in range(39)))
            await world.add(*(f"{number}-{n}" for n in range(18)), body="x" * 10_000)
            assert await stream.wake() == await world.head()
    # The pools of readers may have filled.
    await eventually(lambda: descriptors() <= before[0] + 20 and threading.active_count() <= before[1] + 8)
    await eventually(lambda: len(asyncio.all_tasks()) < 15)
    # SQLite starts its log anew at 4 MiB, unless a reader has been left open.
    assert Path(world.location, "board.db-wal").stat().st_size < 8 * 2**20
