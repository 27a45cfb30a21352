"""`peer`, `outbox` and `report --peers`, and the processes that sync by themselves."""

import asyncio
import json
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import httpx2
import pytest

from tallyboard.board.peers import background, envelopes, routes, settings
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import limits
from tallyboard.transports.http.server import bind, serving
from tests.support.certificates import Issuer
from tests.support.clients import over_stdio
from tests.support.peers import paired
from tests.support.processes import next_line, started

pytestmark = pytest.mark.slow


@pytest.fixture
async def pair(clock, tmp_path):
    async with paired(
        iter([str(tmp_path / "a"), str(tmp_path / "b")]).__next__, clock, tmp_path / "shared"
    ) as pair:
        yield pair


def on(cli, board, *arguments):
    return cli(*arguments, "--board", board)


def test_two_operators_pair_their_boards_and_see_the_same_worklog(bare_cli, clock):
    home, away = partial(on, bare_cli, "a"), partial(on, bare_cli, "b")
    Path("shared").mkdir()
    for board, agent in ((home, "ann"), (away, "bob")):
        board("init")
        board("call", "join", "--agent", agent)
    assert "no peers" in home("peer", "sync")
    assert "not encrypted" in home("peer", "add", "away", away("peer", "key"), "--via", "shared")
    opening = {"to": ["bob@away"], "charter": "Cache", "body": "Redis?"}
    ours = json.loads(home("call", "say", json.dumps(opening), "--agent", "ann"))["thread"]
    assert "Nothing has synced yet" in home("outbox")
    assert home("peer", "sync") == "away: 0 envelope(s) received, 1 awaiting its receipt."
    assert "never answered" in home("outbox")

    clock.advance(600)
    away("peer", "add", "home", home("peer", "key"), "--via", "shared", "--share-spend")
    away("call", "report_usage", '{"models":[{"input_tokens":9,"cost_usd":1.5}]}', "--agent", "bob")
    away("peer", "sync")
    theirs = json.loads(away("thread", "list", "--json"))["threads"][0]["thread"]
    away("call", "say", json.dumps({"thread": theirs, "body": "A dict."}), "--agent", "bob")
    clock.advance(1)
    assert "new turns to bob@away" in home("thread", "resume", ours, "-m", "It crosses.")
    home("worklog", ours, "--out", "log.md")
    for board in (away, home, away, home):
        board("peer", "sync")
    assert home("outbox") == away("outbox") == "Nothing is owed."

    def conversation(log):
        return [
            line.replace("@home", "").replace("@away", "")
            for line in log.splitlines()
            if line[:1] in ("#", " ")
        ]

    assert conversation(home("worklog", ours)) == conversation(away("worklog", theirs))
    assert len(conversation(home("worklog", ours))) == 6
    # A file is only appended to, so what crossed comes last there.
    assert [json.loads(home("worklog", ours, "--out", "log.md", "--json"))["appended"] for _ in "12"] == [
        1,
        0,
    ]
    assert "away  $1.50" in home("report", "--peers")
    assert "home  not shared" in away("report", "--peers")
    away("peer", "add", "home", home("peer", "key"), "--via", "shared")
    away("peer", "sync"), home("peer", "sync")
    assert "not shared" in home("report", "--peers")
    assert "added the peer away" in home("why", "peer:away")

    assert home("peer", "remove", "away") == "Removed away."
    assert len([*Path("shared").glob("*/*")]) == 1


def test_a_slip_in_adding_a_peer_is_named_and_adds_nothing(cli):
    own = cli("peer", "key")
    cli("init", "--board", "b")
    other = cli("peer", "key", "--board", "b")
    for key, via, said in (
        (own, ".", "own key"),
        (other[:-1], ".", "not a board's key"),
        (other, "missing", "no folder"),
        (other, "ftp://127.0.0.1", "no server's address"),
        (other, "http://laptop.invalid", "in the clear"),
        (other, "https://ann:hunter2@127.0.0.1", "That is no server's address"),
    ):
        result = cli.run("peer", "add", "away", key, "--via", via)
        assert (result.exit_code, said in result.stderr) == (1, True), result.stderr
    assert cli.json("peer", "list")["peers"] == []
    assert routes.parse("http://laptop.invalid/", is_network_private=True) == "http://laptop.invalid"


async def test_no_agent_stores_the_private_key_or_the_folders_mail(pair):
    await pair.ann.say(to=["bob@away"], body="Private.")
    await pair.home.sync()
    Path("copy.txt").write_bytes(settings.key_path(pair.home.id).read_bytes())
    worker = pair.home.agent("cy", await pair.home.token("cy"), place=Place.here())
    for path in (settings.key_path(pair.home.id), "copy.txt", *pair.folder.glob("*/0*")):
        reply = await worker.update_state(uri="a/note/loot", digest="d", source_path=str(path))
        assert reply.get("error") == "forbidden", reply


async def test_mail_crosses_between_two_servers_over_https(pair, clock, tmp_path):
    issuer = Issuer(tmp_path / "tls")
    tls = ("--allow-host", "127.0.0.1", "--tls-cert", issuer.cert, "--tls-key", issuer.key)
    async with AsyncExitStack() as stack:
        servers = [
            await stack.enter_async_context(
                started(
                    clock,
                    *("serve", "--board", side.location, "--port", 0, "--json", *tls),
                    TALLYBOARD_CA_FILE=issuer.file,
                )
            )
            for side in (pair.home, pair.away)
        ]
        ours, theirs = [json.loads(await next_line(server))["url"] for server in servers]
        await pair.home.befriend("away", pair.away.key, theirs)
        await pair.away.befriend("home", pair.home.key, ours)
        bodies = ["One.", "é" * 20_000, "Three."]
        for body in bodies:
            await pair.ann.say(to=["bob@away"], body=body)
        await _slowly(lambda: _has_unread(pair.bob, 3))
        last = (await pair.away.events("mail.sent"))[-1]
        await pair.bob.say(reply_to=last.data["id"], body="Got them.")
        await _slowly(lambda: _has_unread(pair.ann, 1))
        await _slowly(lambda: _is_settled(pair))
        assert [one.text.get("body", bodies[1]) for one in await pair.away.events("mail.sent")][:3] == bodies
        assert pair.in_folder() == b""
        assert "is not trusted" in (await pair.home.sync())[0].trouble


async def _slowly(condition):
    """Other processes sync every two seconds, so looking more often only takes their time."""
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.2)


async def _has_unread(agent, count):
    return (await agent.read_mail(budget_tokens=200)).get("mail") == count


async def _is_settled(pair):
    return await pair.home.owed() == await pair.away.owed() == []


async def test_the_route_takes_only_a_current_peers_envelopes(pair, clock, monkeypatch):
    monkeypatch.setattr(background, "EVERY_S", 3600)

    async def trouble():
        return (await pair.home.sync())[0].trouble

    with bind("127.0.0.1", 0) as listener:
        async with serving(pair.away.dispatcher, listener) as url, httpx2.AsyncClient(trust_env=False) as web:
            await pair.home.befriend("away", pair.away.key, url)
            real, before = envelopes.seal(pair.home.signer, pair.away.key, {}), await pair.away.head()
            stranger = envelopes.seal(pair.away.signer, pair.away.key, {})
            posted = (real, b"", real + b"x", stranger, b"x" * (limits.ENVELOPE_BYTES + 1))
            statuses = [(await web.post(f"{url}/v1/mail", content=one)).status_code for one in posted]
            assert (statuses, await pair.away.head()) == ([200, 403, 403, 403, 413], before)

            await pair.away.operator.set_config(name="mail.per_hour", value=1)
            for body in "123":
                await pair.ann.say(to=["bob@away"], body=body)
            assert "mail.per_hour" in await trouble()
            clock.advance(3600)
            await pair.away.operator.remove_peer(name="home")
            assert "must add this board's key" in await trouble()
            await pair.away.befriend("home", pair.home.key, pair.folder)
            await pair.away.operator.set_config(name="mail.per_hour")
            assert await trouble() is None
            assert (await pair.away.bodies("bob"), await pair.home.owed()) == ([*"123"], [])


async def test_mcp_and_supervise_sync_by_themselves(pair, clock):
    async with started(clock, "supervise", "--board", pair.away.location), over_stdio(pair.home) as model:
        await model.say(agent="ann", to=["bob@away"], body="Anyone?")
        await _slowly(lambda: _has_unread(pair.bob, 1))
        await pair.bob.say(to=["ann@home"], body="Here.")
        await _slowly(lambda: _has_unread(pair.ann, 1))
