"""Rate limits and caps, on a clock that stands still until the test moves it."""

import asyncio
from contextlib import AsyncExitStack
from types import SimpleNamespace

from tallyboard.board import Board
from tallyboard.kernel import limits
from tallyboard.transports.http import rate_limit
from tallyboard.transports.http.rate_limit import LOCAL_CAPS, Buckets, Caps, RateLimiter
from tallyboard.transports.web.sign_in import KEY_HEADER
from tests.support.clients import http, watching
from tests.support.clock import ManualClock
from tests.support.world import eventually


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def test_a_token_over_its_rate_is_told_when_to_come_back_on_every_route(world, serve):
    ann, bob = await world.token("ann", "planner"), await world.token("bob")
    url = await serve(caps=Caps(rate_per_s=0.4))
    async with http(url) as web:
        signed = await web.post("/web/session", headers=bearer(ann) | {"Origin": url})
        web.headers[KEY_HEADER] = signed.json()["key"]
        assert (await web.get("/v1/events")).is_success
        head = await world.head()
        for path in ("/v1/tools/add_tasks", "/mcp", "/v1/relay/call", "/v1/wake", "/metrics", "/web/links"):
            response = await web.post(path, json={"tasks": [{"title": "a"}]}, headers=bearer(ann))
            assert (response.status_code, response.headers["retry-after"]) == (429, "3"), path
            assert (response.json()["error"], response.json()["retry_after_s"]) == ("busy", 3)
        assert (await web.get("/v1/events")).status_code == 429
        assert await world.head() == head
        assert (await web.get("/v1/events", headers=bearer(bob))).is_success
        assert (await web.get("/readyz", headers=bearer(ann))).is_success
        world.clock.advance(3)
        assert [(await web.get("/v1/events")).status_code for _ in range(2)] == [200, 429]


async def test_a_remote_board_waits_as_long_as_it_is_told_and_writes_once(world, serve, monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)
        world.clock.advance(seconds)

    monkeypatch.setattr(
        "tallyboard.board.remote.http.asyncio",
        SimpleNamespace(sleep=sleep, get_running_loop=asyncio.get_running_loop),
    )
    async with Board(
        await serve(caps=Caps(rate_per_s=0.2)), token=await world.token("ann", "planner")
    ) as board:
        for title in "ab":
            await board.add_tasks([{"title": title}])
    (pause,) = pauses
    assert 5 <= pause <= 7.5
    assert list(await world.states()) == ["t1", "t2"]


async def test_bad_tokens_stop_costing_reads_and_never_shut_out_a_good_one(world, serve, monkeypatch):
    monkeypatch.setattr(limits, "BAD_TOKENS", 3)
    good = [await world.token(f"w{number}") for number in range(5)]
    reads, read = [], world.kernel.read
    async with http(await serve()) as web:

        async def status(token, path="/web/links"):
            return (await web.post(path, headers=bearer(token))).status_code

        assert [await status(token) for token in good[:4]] == [200] * 4
        assert [await status(f"bad{number}") for number in range(5)] == [401, 401, 401, 429, 429]
        with monkeypatch.context() as patch:
            patch.setattr(
                world.kernel, "read", lambda *given, **how: reads.append(given) or read(*given, **how)
            )
            for path in ("/mcp", "/v1/tools/join", "/web/links"):
                assert await status(f"bad{path}", path) == 429
        assert reads == []
        assert [await status(token) for token in good] == [200] * 5
        late = await world.token("late")
        await world.operator.revoke(name="w0")
        assert await status(good[0]) == 401
        world.clock.advance(1)
        assert [await status(token) for token in ("bad", "bad", late, good[0])] == [401, 429, 200, 429]


async def test_streams_are_capped_for_each_token_and_in_all_and_calls_still_work(world, serve):
    ann, bob = await world.token("ann"), await world.token("bob")
    url = await serve(caps=Caps(token_streams=2, streams=3))
    async with http(url) as web, AsyncExitStack() as first, AsyncExitStack() as others:

        async def follow(token):
            envelope = {"session": {"via": "cli", "made_up": "x"}}
            return await web.post("/v1/relay/follow", json=envelope, headers=bearer(token))

        await first.enter_async_context(watching(url, ann))
        for token in (ann, bob):
            await others.enter_async_context(watching(url, token))
        for token, status, option in ((ann, 429, "--token-streams"), (bob, 503, "--streams")):
            for response in (await web.get("/v1/wake", headers=bearer(token)), await follow(token)):
                assert (response.status_code, response.headers["retry-after"]) == (status, "1")
                assert option in response.json()["message"]
        assert (await web.post("/v1/tools/join", headers=bearer(ann))).is_success
        await first.aclose()

        async def has_room():
            return (await follow(ann)).is_success

        await eventually(has_room)


async def test_waiting_calls_are_capped_for_each_token(world, serve):
    async with http(await serve(caps=Caps(token_calls=1)), await world.token("ann")) as web:
        waiting = await world.start_waiting(web.post("/v1/tools/claim_task", json={"wait_s": 50}))
        assert "--token-calls" in (await web.post("/v1/tools/join")).json()["message"]
        assert (await web.post("/v1/tools/join", headers=bearer(await world.token("bob")))).is_success
        await world.add("a")
        assert (await waiting).json()["ok"]
        assert (await web.post("/v1/tools/join")).is_success


def test_a_server_for_this_machine_throttles_no_good_token():
    allowed = RateLimiter(LOCAL_CAPS, ManualClock())
    held = [allowed.holding("ann", is_stream) for is_stream in (True, False) * 5000]
    for one in held:
        allowed.spend("ann")
        one.__enter__()
    assert (allowed.streams, allowed.calls) == (5000, 5000)


def test_buckets_survive_a_clock_set_back_and_stay_few(monkeypatch):
    monkeypatch.setattr(rate_limit, "_TRACKED", 2)
    clock = ManualClock()
    buckets = Buckets(1, 1, clock)
    assert [buckets.take(key) for key in "aabcd"] == [0, 1, 0, 0, 1]
    clock.advance(-3600)
    assert buckets.take("a") == 1
    clock.advance(1)
    assert buckets.take("a") == 0
    clock.advance(7200)
    assert [buckets.take(key) for key in "ef"] == [0, 0]
