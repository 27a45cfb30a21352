"""A cancelled call takes no task, and nobody cancels another's."""

import pytest

from tests.support.clients import http
from tests.support.world import eventually

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}


def post(web, method, params, **more):
    message = {"jsonrpc": "2.0", "method": method, "params": params, **more}
    return web.post("/mcp", json=message, headers={"Accept": "application/json, text/event-stream"})


async def greet(web):
    web.headers["Mcp-Session-Id"] = (await post(web, "initialize", HELLO, id=0)).headers["Mcp-Session-Id"]


def claim(web, agent):
    return post(web, "tools/call", {"name": "claim_task", "arguments": {"wait_s": 50, "agent": agent}}, id=7)


async def cancel(web, request_id=7):
    assert (await post(web, "notifications/cancelled", {"requestId": request_id})).status_code == 202


@pytest.mark.parametrize("greets", [True, False])
async def test_a_cancelled_claim_takes_nothing(world, url, greets):
    async with http(url, await world.token("team")) as web:
        if greets:
            await greet(web)
        waiting = await world.start_waiting(claim(web, "ann"))
        await cancel(web)
        await eventually(lambda: not world.dispatcher.waiting.count)
        reply = (await waiting).json()
    assert (reply["id"], reply["error"]["code"]) == (7, -32800)
    await world.add("a")
    assert (await world.agent("bob").take())["id"] == "a"


async def test_only_the_client_that_made_a_call_cancels_it(world, url):
    token = await world.token("team")
    async with http(url, token) as ann, http(url, token) as bob, http(url, await world.token("cy")) as cy:
        await greet(ann)
        await greet(bob)
        cy.headers["Mcp-Session-Id"] = ann.headers["Mcp-Session-Id"]
        waiting = await world.start_waiting(claim(ann, "ann"))
        for web, request_id in ((bob, 7), (cy, 7), (ann, "7"), (ann, 8), (ann, [7]), (ann, None)):
            await cancel(web, request_id)
        await world.add("a")
        assert '"id":"a"' in (await waiting).json()["result"]["content"][0]["text"]


async def test_two_calls_that_cannot_be_told_apart_both_go_on(world, url):
    async with http(url, await world.token("team")) as web:
        calls = [await world.start_waiting(claim(web, name)) for name in ("ann", "bob")]
        await cancel(web)
        await world.add("a", "b")
        assert ["result" in (await call).json() for call in calls] == [True, True]


async def test_a_client_that_hangs_up_takes_nothing(world, url):
    async with http(url, await world.token("team")) as web:
        (await world.start_waiting(claim(web, "ann"))).cancel()
        await eventually(lambda: not world.dispatcher.waiting.count)
    await world.add("a")
    assert (await world.agent("bob").take())["id"] == "a"
