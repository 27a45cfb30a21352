"""Links, cookies and the command that opens the page."""

import asyncio
import json
import os
import signal
import stat
from contextlib import suppress

import psutil
import pytest

from tallyboard.fleet.admin import local_server, server_file
from tallyboard.transports.http.server import bind, serving
from tallyboard.transports.web import sign_in
from tests.support.clients import http
from tests.support.processes import next_line, started
from tests.support.world import eventually

ADD = {"tasks": [{"title": "a"}]}


async def mint(web, token=None):
    headers = (
        {"Authorization": f"Bearer {token}"} if token else {server_file.KEY_HEADER: server_file.own_key()}
    )
    return (await web.post("/web/links", headers=headers)).json()["path"]


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


async def enter(web, link):
    """As the page does."""
    entered = await web.get(link)
    web.headers[sign_in.KEY_HEADER] = entered.headers["location"].removeprefix("/#key=")
    return entered


@pytest.fixture
async def web(url):
    async with http(url) as web:
        yield web


@pytest.fixture
def ask(web, url):
    return lambda name, **arguments: web.post(f"/v1/tools/{name}", json=arguments, headers={"Origin": url})


async def test_a_link_signs_the_operator_in_once_and_actions_are_journaled_as_theirs(world, url, web, ask):
    assert (await web.get("/")).status_code == 401
    link = await mint(web)
    assert (await web.head(link)).status_code == 401
    entered = await enter(web, link)
    assert entered.status_code == 303
    name, *attributes = entered.headers["set-cookie"].split("; ")
    assert name.startswith(f"tallyboard_{url.rpartition(':')[2]}=")
    assert {"HttpOnly", "SameSite=strict"} <= set(attributes)
    assert "Secure" not in attributes
    assert (await web.get("/")).status_code == 200
    assert (await ask("add_tasks", **ADD)).json()["ids"] == ["t1"]
    (added,) = await world.events("task.added")
    assert (added.actor, added.via) == ("operator", "web")
    async with http(url) as other:
        assert (await other.get(link)).status_code == 401
        assert not other.cookies


async def test_links_and_unused_sign_ins_expire(world, web, ask):
    late = await mint(web)
    world.clock.advance(sign_in.LINK_S)
    assert (await web.get(late)).status_code == 401
    await enter(web, await mint(web))
    for _ in range(2):
        world.clock.advance(sign_in.IDLE_S - 1)
        assert (await ask("head")).is_success
    world.clock.advance(sign_in.IDLE_S)
    assert (await ask("head")).status_code == 401


async def test_the_cookie_alone_gives_nothing_and_nor_does_the_key(world, url, web, ask):
    await enter(web, await mint(web))
    token, head = await world.token("eve", "reader"), await world.head()
    routes = [("GET", path) for path in ("/v1/events", "/v1/wake", "/metrics")]
    routes += [("POST", f"/v1/tools/{name}") for name in ("overview", "grant")]
    routes += [("POST", path) for path in ("/v1/relay/download", "/mcp", "/web/links", "/web/session")]
    page = {"Origin": url, "Sec-Fetch-Site": "same-origin"}
    async with http(url) as other:
        own = await other.post("/web/session", headers=page | {"Authorization": f"Bearer {token}"})
        other.cookies.clear()
        cookie = {"Cookie": "{}={}".format(*next(iter(web.cookies.items())))}
        for half in (
            cookie,
            cookie | {sign_in.KEY_HEADER: own.json()["key"]},
            cookie | {sign_in.KEY_HEADER: next(iter(web.cookies.values()))},
            {sign_in.KEY_HEADER: web.headers[sign_in.KEY_HEADER]},
        ):
            for method, path in routes:
                async with other.stream(method, path, headers=page | half) as response:
                    assert response.status_code == 401, path
            await other.delete("/web/session", headers=page | half)
        assert (await ask("head")).is_success
        assert await world.head() == head
        # Nor does it keep the sign-in alive.
        world.clock.advance(sign_in.IDLE_S - 1)
        await other.get("/", headers=cookie)
        world.clock.advance(1)
    assert (await ask("head")).status_code == 401


async def test_only_a_token_or_the_servers_key_mints_a_link(url, web):
    await enter(web, await mint(web))
    for headers in (
        {},
        {"Origin": url},
        {server_file.KEY_HEADER: "wrong"},
        {"Authorization": "Bearer wrong"},
    ):
        assert (await web.post("/web/links", headers=headers)).status_code == 401


async def test_the_cookie_writes_only_from_the_pages_own_origin_and_never_over_mcp(world, url, web):
    await enter(web, await mint(web))
    head = await world.head()
    for origin in (None, "null", "http://127.0.0.1:1", url.replace("127.0.0.1", "localhost")):
        headers = {"Origin": origin} if origin else {}
        assert (await web.post("/v1/tools/add_tasks", json=ADD, headers=headers)).status_code == 403
        assert (await web.delete("/web/session", headers=headers)).status_code == 403
    assert (await web.post("/mcp", headers={"Origin": url})).status_code == 401
    assert await world.head() == head


async def test_a_token_signs_in_with_its_own_rights_until_it_is_revoked(world, url, web, ask):
    token = await world.token("eve", "auditor")
    entered = await web.post("/web/session", headers={"Origin": url, "Authorization": f"Bearer {token}"})
    assert token not in entered.headers["set-cookie"] + entered.text
    web.headers[sign_in.KEY_HEADER] = entered.json()["key"]
    assert (await ask("overview")).json()["you"]["role"] == "auditor"
    assert (await ask("add_tasks", **ADD)).status_code == 403
    await world.operator.revoke(name="eve")
    refused = await ask("overview")
    assert (refused.status_code, "revoked" in refused.json()["message"]) == (401, True)


async def test_signing_out_ends_the_session_on_the_server_too(url, web, ask):
    await enter(web, await mint(web))
    kept = dict(web.cookies)
    await web.delete("/web/session", headers={"Origin": url})
    assert not web.cookies
    web.cookies = kept
    assert (await ask("head")).status_code == 401


@pytest.mark.parametrize("ending", ["sign-out", "revocation", "disuse", "the grant's expiry"])
async def test_a_sign_in_outlasts_its_server_until_it_ends_and_no_secret_is_saved(
    world, url, web, ask, ending
):
    lasts_s = 3600 if "grant" in ending else None
    token = (await world.operator.grant(name="eve", role="auditor", ttl_s=lasts_s))["token"]
    await enter(web, await mint(web, token))
    cookie, key = next(iter(web.cookies.values())), web.headers[sign_in.KEY_HEADER]
    (file,) = (server_file.folder(world.location) / "sign-ins").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert not any(secret in file.name + file.read_text() for secret in (token, cookie, key))
    async with serving(world.dispatcher, bind("127.0.0.1", 0)) as later, http(later) as other:

        async def status(cookie=cookie, key=key):
            name = f"tallyboard_{later.rpartition(':')[2]}"
            headers = {"Origin": later, "Cookie": f"{name}={cookie}", sign_in.KEY_HEADER: key}
            return (await other.post("/v1/tools/head", headers=headers)).status_code

        assert await status() == 200
        assert await status(file.name, json.loads(file.read_text())[0]) == 401
        if ending == "sign-out":
            await web.delete("/web/session", headers={"Origin": url})
        elif ending == "revocation":
            await world.operator.revoke(name="eve")
        else:
            world.clock.advance(sign_in.IDLE_S if ending == "disuse" else 3600)
        assert await status() == 401


async def test_a_server_that_cannot_save_still_signs_people_in_and_out(url, web, ask, tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "a file"))
    await enter(web, await mint(web))
    kept = dict(web.cookies)
    assert (await ask("head")).is_success
    assert (await web.delete("/web/session", headers={"Origin": url})).is_success
    web.cookies = kept
    assert (await ask("head")).status_code == 401


async def test_one_tokens_many_sign_ins_do_not_end_anothers(world, url, web, ask):
    await enter(web, await mint(web))
    headers = {"Origin": url, "Authorization": f"Bearer {await world.token('r', 'reader')}"}
    async with http(url) as other:
        for _ in range(40):
            other.cookies.clear()
            assert (await other.post("/web/session", headers=headers)).is_success
    assert (await ask("head")).is_success


async def test_the_cookie_is_secure_behind_https(web):
    entered = await web.get(await mint(web), headers={"X-Forwarded-Proto": "https"})
    assert "Secure" in entered.headers["set-cookie"].split("; ")


async def test_the_page_of_an_open_server_still_has_to_sign_in(world):
    async with serving(world.dispatcher, bind("127.0.0.1", 0), is_open=True) as url, http(url) as web:
        assert (await web.post("/v1/tools/head")).is_success
        assert (
            await web.post("/v1/tools/head", headers={"Sec-Fetch-Site": "same-origin"})
        ).status_code == 401
        assert (await web.post("/web/links")).status_code == 401


async def test_only_the_pages_own_files_are_served_and_under_a_strict_policy(web):
    page = await web.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    tag = (await web.get("/static/index.html")).headers["etag"]
    assert (await web.get("/static/index.html", headers={"If-None-Match": tag})).status_code == 304
    for name in ("missing.js", "%2e%2e/routes.py", "", "%00"):
        assert (await web.get(f"/static/{name}")).status_code == 404


async def test_web_finds_the_running_server_and_signs_in_as_the_token_if_there_is_one(world, url, bare_cli):
    token = await world.token("eve", "auditor")

    async def role(board, **environment):
        arguments = ("web", "--no-browser", "--board", board)
        shown = await asyncio.to_thread(bare_cli, *arguments, env=environment)
        async with http(url) as web:
            await enter(web, shown.splitlines()[-1])
            return (await web.post("/v1/tools/overview", headers={"Origin": url})).json()["you"]["role"]

    with server_file.announced(world.location, url):
        (file,) = server_file.folder(world.location).iterdir()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert await role(world.location) == "operator"
        assert await role(world.location, TALLYBOARD_TOKEN=token) == "auditor"
    assert not file.exists()
    assert await role(url, TALLYBOARD_TOKEN=token) == "auditor"
    for board, given, why in (
        (url, "", "needs a token"),
        (url, "x", "not one of"),
        (url, "é\n", "not a token"),
    ):
        result = await asyncio.to_thread(
            bare_cli.run, "web", "--board", board, env={"TALLYBOARD_TOKEN": given}
        )
        assert (result.exit_code, why in result.stderr) == (1, True)


def test_web_starts_no_server_where_there_is_no_board(bare_cli):
    result = bare_cli.run("web", "--no-browser")
    assert (result.exit_code, "There is no board" in result.stderr) == (1, True)


@pytest.mark.slow
async def test_web_passes_over_a_dead_server_starts_one_and_opens_the_browser(world, clock, tmp_path):
    async with started(clock, "serve", "--port", 0, "--board", world.location) as dead:
        await next_line(dead)
        assert server_file.find(world.location).pid == dead.pid
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o700)

    async def web():
        arguments = ("web", "--json", "--port", 0, "--board", world.location)
        async with started(clock, *arguments, BROWSER=str(browser)) as process:
            return json.loads(await process.stdout.read())

    first = await web()
    try:
        second = await web()
        assert (second["url"], second["started_pid"], second["opened"]) == (first["url"], None, True)
        async with http(first["url"]) as client:
            assert (await client.get((tmp_path / "opened").read_text().strip())).status_code == 303
    finally:
        os.kill(first["started_pid"], signal.SIGTERM)
    await eventually(lambda: server_file.find(world.location) is None)
    await eventually(lambda: not is_running(first["started_pid"]))
    # The browser's sign-in is for that port.
    again = await local_server.start(world.location, None)
    os.kill(again.pid, signal.SIGTERM)
    assert again.url == first["url"]
