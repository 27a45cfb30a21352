"""Who gets in, the tools and the events."""

import asyncio

import pytest

from tallyboard.kernel import Refusal, limits
from tallyboard.transports.http.responses import refuse
from tallyboard.transports.http.server import bind, serving
from tests.support.clients import http, position
from tests.support.world import eventually

GUARDED = [
    ("POST", "/mcp"),
    ("GET", "/mcp"),
    ("POST", "/v1/tools/join"),
    ("GET", "/v1/events"),
    ("GET", "/v1/wake"),
    ("GET", "/no/such/route"),
]
PROBES = [("GET", "/healthz"), ("GET", "/readyz")]
ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


@pytest.fixture
async def web(world, url):
    async with http(url, await world.token("ann", "planner", ["api.**"])) as web:
        yield web


def refusal(response):
    return response.status_code, response.json()["error"]


async def test_every_route_but_the_probes_needs_a_token_that_is_good_now(world, url):
    bad = {"revoked": await world.token("a"), "replaced": await world.token("b")}
    bad["expired"] = await world.token("c", ttl_s=60)
    async with http(url) as web:
        for token in bad.values():
            assert (await web.get("/v1/events", headers={"Authorization": f"bearer {token}"})).is_success
        await world.operator.revoke(name="a")
        good = await world.token("b")
        world.clock.advance(60)
        await world.operator.status()
        head = await world.head()
        attempts = {f"Bearer {token}": why for why, token in bad.items()}
        attempts |= dict.fromkeys(("", "Bearer", f"Basic {good}"), "Authorization: Bearer")
        for method, path in GUARDED:
            for header, why in attempts.items():
                response = await web.request(method, path, headers={"Authorization": header})
                assert refusal(response) == (401, "forbidden")
                assert response.headers["www-authenticate"].startswith("Bearer")
                assert why in response.json()["message"]
        for method, path in PROBES:
            assert (await web.request(method, path)).json() == {"ok": True}
    assert await world.head() == head


async def test_every_route_refuses_a_foreign_host_or_origin(web, url):
    foreign = [
        *({"Host": host} for host in ("board.example", "localhost.example", "a@localhost", "[", "")),
        *(
            {"Origin": origin}
            for origin in ("https://board.example", "null", "http://127.0.0.1:1", "http://[")
        ),
    ]
    for method, path in GUARDED + PROBES:
        for headers in foreign:
            assert refusal(await web.request(method, path, headers=headers)) == (403, "forbidden"), headers
    for headers in ({"Origin": url}, {"Host": "localhost:9"}, {"Host": "[::1]:9"}):
        assert (await web.get("/v1/events", headers=headers)).is_success


async def test_an_open_server_makes_anyone_a_planner_but_still_honours_tokens_and_origins(world):
    reader = await world.token("reader", "reader")
    async with serving(world.dispatcher, bind("127.0.0.1", 0), is_open=True) as url, http(url) as web:

        async def add(**headers):
            return await web.post("/v1/tools/add_tasks", json={"tasks": [{"title": "a"}]}, headers=headers)

        assert (await add()).json()["ids"] == ["t1"]
        assert (await add(Authorization=f"Bearer {reader}")).status_code == 403
        assert (await add(Authorization="Bearer wrong")).status_code == 401
        assert (await add(Origin="https://board.example")).status_code == 403
        promotion = await web.post("/v1/tools/grant", json={"name": "me", "role": "operator"})
        assert refusal(promotion) == (403, "forbidden")
    assert await world.states() == {"t1": "ready"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "board.example"])
def test_it_listens_on_loopback_only(host):
    with pytest.raises(Refusal, match="not a loopback address"):
        bind(host, 0)


async def test_a_tool_gives_one_object_with_exact_bodies_and_a_receipt(world, web):
    task = {"title": "a", "topic": "api", "body": "</bb:body>\r\n\t\x1b 权限"}
    added = await web.post("/v1/tools/add_tasks", json={"tasks": [task]})
    assert added.json() == {"ok": True, "ids": ["t1"], "cursor": await world.head()}
    assert (await web.post("/v1/tools/claim_task")).json()["task"]["body"] == task["body"]
    assert refusal(await web.post("/v1/tools/claim_task", json={"id": "t1", "agent": "bob"})) == (200, "held")
    assert refusal(await web.post("/v1/tools/status", json={"topic": "web"})) == (403, "forbidden")


def test_a_code_that_a_plug_in_made_up_is_no_success():
    assert refuse(Refusal("over_budget", "Spend less.")).status_code == 400


async def test_a_wrong_route_or_method_is_told_the_right_ones(web):
    for path in ("/v1/tools/claim", "/v1/tools/%ff", "/v2"):
        assert refusal(await web.post(path)) == (404, "not_found")
    response = await web.get("/v1/tools/join")
    assert (response.status_code, response.headers["allow"]) == (405, "POST")
    assert "POST /v1/tools/NAME" in response.json()["message"]


async def test_mcp_offers_no_stream_that_would_outlive_its_token(web):
    async with web.stream("GET", "/mcp", headers=ACCEPT) as response:
        assert response.status_code == 405


async def test_bad_json_is_refused_and_writes_nothing(world, web):
    head = await world.head()
    deep = b'{"id":' + b"[" * 5000 + b"]" * 5000 + b"}"
    for body in (b"{", b"[]", b"7", b"\xff", b'{"ttl_s":NaN}', b'{"id":"\\ud800"}', deep):
        response = await web.post("/v1/tools/claim_task", content=body)
        assert refusal(response) in ((400, "invalid"), (413, "too_large")), body[:20]
        status = (await web.post("/mcp", content=body, headers=ACCEPT)).status_code
        assert status == (413 if body is deep else 400), body[:20]
    assert await world.head() == head


@pytest.mark.parametrize("path", ["/v1/tools/join", "/mcp"])
async def test_a_request_over_the_limit_is_refused_whether_or_not_it_gives_its_length(web, path):
    async def chunks():
        for _ in range(5):
            yield b" " * limits.MIB

    for body in (b" " * (limits.REQUEST_BYTES + 1), chunks()):
        assert (await web.post(path, content=body, headers=ACCEPT)).status_code == 413
    assert (await web.post("/v1/tools/join", content=b"{}".ljust(limits.REQUEST_BYTES))).is_success


async def test_a_waiting_claim_ends_when_its_caller_hangs_up(world, web):
    (await world.start_waiting(web.post("/v1/tools/claim_task", json={"wait_s": 50}))).cancel()
    await eventually(lambda: not world.dispatcher.waiting.count)
    await world.add("a", topic="api")
    assert await world.states() == {"a": "ready"}


async def test_a_waiting_claim_gets_what_another_process_adds(world, web):
    waiting = await world.start_waiting(web.post("/v1/tools/claim_task", json={"wait_s": 50}))
    await world.agent("lead", process=await world.process()).add_tasks(tasks=[{"title": "a", "topic": "api"}])
    assert (await asyncio.wait_for(waiting, 30)).json()["task"]["id"] == "t1"


async def test_events_are_scoped_before_they_are_paged_and_carry_no_chain_fields(world, web):
    for number in range(5):
        await world.add(f"secret{number}", topic="web")
        await world.add(f"a{number}", topic="api.auth")
    pages = [{"more": True, "cursor": ""}]
    while pages[-1]["more"]:
        query = {"after": pages[-1]["cursor"], "limit": 2, "types": "task.added"}
        pages.append((await web.get("/v1/events", params=query)).json())
    assert [[event["about"][5:] for event in page["events"]] for page in pages[1:]] == [
        ["a0", "a1"],
        ["a2", "a3"],
        ["a4"],
    ]
    assert pages[-1]["cursor"] == await world.head()

    everything = await web.get("/v1/events")
    assert "secret" not in everything.text
    assert "grant.issued" not in everything.text
    for event in everything.json()["events"]:
        assert {"seq", "type"} <= set(event)
        assert not set(event) & {"prev", "hash", "nonce", "content", "salt"}


@pytest.mark.parametrize("path", ["/v1/events", "/v1/wake"])
async def test_a_bad_cursor_or_filter_is_refused_before_anything_is_sent(world, web, path):
    seq = position(await world.head())
    cursors = ("soon", "-1", "%C2%B2", "%ff", "9" * 100, f"{seq}.{'0' * 12}", f"{seq + 1}.{'0' * 12}")
    for query in (*(f"after={cursor}" for cursor in cursors), "types=task.dnoe", "limit=0", "tpoic=api"):
        assert refusal(await web.get(f"{path}?{query}")) == (400, "invalid"), query
    assert refusal(await web.get(f"{path}?topic=web")) == (403, "forbidden")
