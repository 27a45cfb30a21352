"""A server that other machines may reach. Each test's own listens on loopback."""

import asyncio
import io
import json
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from tallyboard.board import Board, Refusal
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import limits
from tallyboard.transports.http import server
from tallyboard.transports.http.bind import Binding
from tallyboard.transports.web.sign_in import KEY_HEADER
from tests.support.certificates import Issuer
from tests.support.clients import http, over_http

HOST = ["board.example"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "board.example"])
def test_beyond_loopback_needs_protection_and_names_and_is_never_open(host, issuer):
    tls = {"cert": issuer.cert, "key": issuer.key}
    for options, remedy in (
        ({}, "in the clear"),
        ({"allowed_hosts": HOST}, "in the clear"),
        ({"allowed_hosts": HOST, "cert": issuer.cert}, "both --tls-cert and --tls-key"),
        (tls, "--allow-host"),
        ({"secured_by": "network", "allowed_hosts": [" ,"]}, "--allow-host"),
        ({"is_open": True}, "--open"),
        ({"is_open": True, "allowed_hosts": HOST, **tls}, "--open"),
    ):
        with pytest.raises(Refusal, match=remedy):
            Binding.decide(host, **options)
    assert Binding.decide(host, HOST, **tls).url(host, 1) == "https://board.example:1"
    assert (
        Binding.decide(host, ["[2001:DB8:0::1]"], secured_by="network").url(host, 1)
        == "http://[2001:db8::1]:1"
    )


@pytest.mark.parametrize(
    "name", ["*", "*.example", "https://a.example", "a.example:7437", "0.0.0.0", "bücher.example"]
)
def test_an_allowed_host_is_one_plain_name(name):
    with pytest.raises(Refusal, match="no scheme, port or wildcard"):
        Binding.decide("0.0.0.0", [name], secured_by="proxy")


async def test_loopback_behind_a_proxy_is_never_open_either(serve, proxied):
    with pytest.raises(Refusal, match="--open"):
        await serve(binding=proxied, is_open=True)


def test_options_come_from_the_environment_and_a_refused_start_makes_no_board(bare_cli, monkeypatch):
    monkeypatch.setattr("tallyboard.transports.cli.serve._stop_signal", lambda closed: None)

    def refusal(*words, **variables):
        env = {f"TALLYBOARD_SERVE_{name}": value for name, value in variables.items()}
        return json.loads(bare_cli.run("serve", "--board", "new", "--json", *words, env=env).stdout)[
            "message"
        ]

    assert "in the clear" in refusal(ALLOW_HOST="a.example")
    assert "'b:1'" in refusal(ALLOW_HOST="a.example,b:1", SECURED_BY="proxy")
    assert "--open" in refusal("--open", ALLOW_HOST="a.example", SECURED_BY="proxy")
    assert "Cannot read gone.pem" in refusal(ALLOW_HOST="a.example", TLS_CERT="gone.pem", TLS_KEY="gone.pem")
    assert not Path("new").exists()


def test_a_certificate_that_cannot_be_used_is_refused_with_the_reason(issuer, tmp_path):
    def refused(key, why):
        with pytest.raises(Refusal, match=why):
            Binding.decide("127.0.0.1", HOST, issuer.cert, key)

    refused(Issuer(tmp_path / "other").key, "is not the key of")
    refused(issuer.file, "in PEM form")
    refused(str(tmp_path), "Is a directory")
    issuer.issue(b"dummy")
    refused(issuer.key, "has a passphrase")


@pytest.mark.slow
async def test_a_remote_board_works_over_tls_once_its_issuer_is_trusted(world, serve, issuer, monkeypatch):
    url = await serve(binding=Binding.decide("127.0.0.1", ["127.0.0.1"], issuer.cert, issuer.key))
    token = await world.token("ann")
    monkeypatch.setenv("TALLYBOARD_CA_FILE", Issuer(Path("other")).file)
    async with Board(url, token=token) as board:
        assert "is not trusted" in (await board.call("join"))["message"]
    monkeypatch.setenv("TALLYBOARD_CA_FILE", issuer.file)
    Path("big.txt").write_text("line\n" * 400)
    async with Board(url, token=token) as board:
        await board.update_state("a/note/n", source_path="big.txt")
        assert (await board.get_state(["a/note/n"], mode="full"))["entries"][0]["body"] == "line\n" * 400
    async with httpx2.AsyncClient(base_url=url, verify=issuer.trust(), trust_env=False) as web:
        entered = await web.post("/web/session", headers={"Authorization": f"Bearer {token}", "Origin": url})
        assert "Secure" in entered.headers["set-cookie"].split("; ")
        assert (await web.get("/v1/events", headers={KEY_HEADER: entered.json()["key"]})).is_success


async def test_a_renewed_certificate_is_used_without_a_restart_and_half_of_one_is_not(serve, issuer):
    first = issuer.issue()
    url = await serve(binding=Binding.decide("127.0.0.1", ["127.0.0.1"], issuer.cert, issuer.key))

    async def serial():
        _, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port, ssl=issuer.trust())
        shown = writer.get_extra_info("peercert")
        writer.transport.abort()
        return int(shown["serialNumber"], 16)

    Path(issuer.key).write_text("")
    assert await serial() == first
    second = issuer.issue()
    assert [await serial(), await serial()] == [second, second]


async def test_only_allowed_hosts_are_served_but_monitors_may_use_any_address(world, serve, proxied):
    async with http(await serve(binding=proxied), await world.token("ann")) as web:

        async def status(path, host, origin=None):
            headers = {"Host": host} | ({"Origin": origin} if origin else {})
            return (await web.get(path, headers=headers)).status_code

        for host in ("board.example", "BOARD.example:8443", "192.0.2.7:1", "localhost:1"):
            assert await status("/v1/events", host) == 200
        for path in ("/v1/events", "/mcp", "/", "/healthz", "/readyz", "/metrics"):
            for host in ("other.example", "a.board.example", "a@board.example", "board.example:x", ""):
                assert await status(path, host) == 403, (path, host)
            for origin in ("https://other.example", "http://board.example", "https://localhost", "null"):
                assert await status(path, "board.example", origin) == 403, (path, origin)
            for pod in ("192.0.2.99:7437", "[2001:db8::9]:7437"):
                assert await status(path, pod) == (
                    200 if path in ("/healthz", "/readyz", "/metrics") else 403
                )
        assert await status("/v1/events", "board.example", "https://board.example") == 200
        page = {"Host": "board.example", "Origin": "https://board.example"}
        assert "Secure" in (await web.post("/web/session", headers=page)).headers["set-cookie"].split("; ")


async def test_a_stranger_is_not_told_where_the_board_is(world, serve, proxied):
    async with http(await serve(binding=proxied)) as web:
        os.rename(world.location, "moved")
        response = await web.get("/readyz")
        os.rename("moved", world.location)
    assert response.status_code == 503
    assert "tallyboard doctor" in response.text
    assert world.location not in response.text


def with_paths(path):
    """Each operation that looks at its caller's place, with a path wherever it takes one."""
    return {
        "update_state": {"uri": "a/note/new", "source_path": path},
        "get_state": {"uris": ["a/note/old"], "mode": "full"},
        "add_tasks": {"tasks": [{"title": "t", "paths": [path], "inputs": [path]}]},
        "import_tasks": {"plan": "p", "tasks": [{"id": "k", "title": "t", "paths": [path]}]},
        "edit_task": {"id": "a", "paths": [path]},
        "claim_task": {"id": "a"},
        "release_task": {"id": "a", "fence": 1, "outcome": "done", "digest": "d", "results": [path]},
        "add_schedule": {"name": "s", "every_s": 3600, "task": {"title": "t", "paths": [path]}},
        "claim_paths": {"paths": [path]},
        "release_paths": {"paths": [path]},
        "take_back_paths": {"paths": [path]},
        "path_holders": {"paths": [path]},
        "status": {"path": path},
        "why": {"target": path},
    }


@pytest.mark.slow
async def test_a_shared_server_touches_no_file_of_its_own_for_any_caller(world, serve, proxied, monkeypatch):
    Path("canary.txt").write_text("zebra")
    await world.agent("local", place=Place.here()).update_state(uri="a/note/old", source_path="canary.txt")
    await world.add("a")
    await world.operator.config(set={"files.allowed": [os.getcwd()]})
    operations = (await world.dispatcher.operations()).values()
    assert {one.name for one in operations if one.resolve or getattr(one, "upload", None)} == {
        *with_paths("")
    }
    token, touched = await world.token("boss", "operator"), []
    urls = await serve(await world.process()), await serve(await world.process(), binding=proxied)

    def spy(real):
        return lambda path, *more, **named: touched.append(str(path)) or real(path, *more, **named)

    for module, name in (
        (os, "open"),
        (os, "stat"),
        (os, "lstat"),
        (os, "readlink"),
        (os, "scandir"),
        (io, "open"),
    ):
        monkeypatch.setattr(module, name, spy(getattr(module, name)))

    async def looked_at(url):
        found = set()
        async with http(url, token) as web, http(url) as page, over_http(url, token) as model:
            signed = await web.post("/web/session", headers={"Origin": url})
            page.headers.update({"Cookie": signed.headers["set-cookie"].split(";")[0], "Origin": url})
            page.headers[KEY_HEADER] = signed.json()["key"]
            session, tools = {"via": "cli", "generated_name": "x"}, await model.tools()
            ways = {
                "v1": lambda name, given: web.post(f"/v1/tools/{name}", json=given),
                "page": lambda name, given: page.post(f"/v1/tools/{name}", json=given),
                "mcp": model.client.call_tool,
                "relay": lambda name, given: web.post(
                    "/v1/relay/call", json={"session": session, "tool": name, "arguments": given}
                ),
            }
            for path in ("canary.txt", os.path.abspath("canary.txt")):
                for name, given in with_paths(path).items():
                    for way, call in ways.items():
                        touched.clear()
                        if way != "mcp" or name in tools:
                            await call(name, given)
                        found |= {(way, name) for one in touched if "canary" in one}
        return found

    assert await looked_at(urls[1]) == set()
    assert len(await world.events("entry.written")) == 1
    # The same calls do make a server for this machine look, so the spy would have seen it.
    local = await looked_at(urls[0])
    assert {name for _, name in local} == {*with_paths("")} - {"claim_task", "release_task"}
    assert {way for way, _ in local} == {"v1", "page", "mcp"}


async def test_a_file_of_the_servers_is_refused_with_the_way_to_send_one(world, serve, proxied):
    Path("notes.txt").write_text("zebra")
    async with http(await serve(binding=proxied), await world.token("ann")) as web:
        response = await web.post(
            "/v1/tools/update_state", json={"uri": "a/note/n", "source_path": "notes.txt"}
        )
    assert response.status_code == 403
    assert "uploads files" in response.json()["message"]


async def test_a_request_that_never_gets_to_its_end_is_dropped(world, serve, monkeypatch):
    port = urlsplit(await serve()).port

    async def dropped(sent):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(sent)
        with suppress(ConnectionError):
            assert await asyncio.wait_for(reader.read(), 30) == b""
        writer.close()

    await dropped(b"GET /healthz HTTP/1.1\r\nLong: " + b"x" * limits.HEADERS_BYTES)
    monkeypatch.setattr(server, "IDLE_S", 0.01)
    await dropped(b"")
    await dropped(b"GET /healthz HTTP/1.1\r\n")
    token = await world.token("ann")
    headers = f"Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: 9\r\n\r\n"
    await dropped(f"POST /v1/tools/status HTTP/1.1\r\n{headers}{{".encode())
