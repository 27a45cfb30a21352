"""The store fails at each statement of each kind of call in turn. Nobody else is blamed, or goes on."""

import itertools
import sqlite3
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from mcp import Client, MCPError

from tallyboard.kernel import Refusal
from tallyboard.kernel.stores.sqlite.connection import SqliteConnection
from tallyboard.transports.mcp.server import make_server
from tests.support.relay import Relay
from tests.support.world import World

# Seconds that pass first, the caller, the tool and its arguments.
CALLS = [
    (0, "ann", "add_tasks", {"tasks": [{"id": "a", "title": "A", "paths": ["src/"]}], "key": "a"}),
    (0, "ann", "claim_task", {"ttl_s": 60}),
    (61, "bob", "status", {}),
    (0, "bob", "claim_task", {"ttl_s": 60}),
    (61, "ann", "update_state", {"uri": "work/note/a", "digest": "A note.", "key": "n"}),
    (0, "bob", "review", {"target": "work/note/a", "verdict": "contest", "reason": "Not so.", "key": "r"}),
    (0, "ann", "say", {"to": ["bob"], "body": "Why?", "key": "s"}),
    (0, "bob", "join", {}),
    (0, "bob", "search_keys", {"q": "note"}),
    (0, "bob", "get_state", {"uris": ["work/note/a"], "mode": "full"}),
    (0, None, "why", {"target": "a"}),
    (0, None, "status", {"at": "3"}),
    (0, None, "set_config", {"name": "policy.quotas", "value": True}),
]


class Fuse:
    """Blows once, after a number of uses."""

    left = None
    board = None

    async def is_spared(self):
        """Takes it out, once nothing in the background can use it."""
        await self.board.idle()
        spared, self.left = self.left is not None, None
        return spared

    def blows(self):
        if self.left is not None:
            self.left -= 1
            if self.left < 0:
                self.left = None
                return True
        return False


@contextmanager
def failing_disk(location, fuse, monkeypatch):
    def failing(run):
        def statement(db, *arguments):
            if fuse.blows():
                error = sqlite3.OperationalError("disk I/O error")
                error.sqlite_errorcode = sqlite3.SQLITE_IOERR_READ
                raise error
            return run(db, *arguments)

        return statement

    for name in ("one", "all", "stream", "many"):
        monkeypatch.setattr(SqliteConnection, name, failing(getattr(SqliteConnection, name)))
    yield location


@contextmanager
def failing_network(location, fuse, monkeypatch):
    port = urlsplit(location).port
    with Relay(port) as relay:
        relay.up = lambda data: None if fuse.blows() else data
        yield location.replace(f":{port}/", f":{relay.port}/")


@pytest.fixture
def fuse():
    return Fuse()


@pytest.fixture
async def shaky(new_location, clock, fuse, monkeypatch):
    location = new_location()
    failing = failing_network if location.startswith("postgres") else failing_disk
    with failing(location, fuse, monkeypatch) as through:
        async with World(through, clock) as world:
            fuse.board = world.dispatcher
            yield world


async def sweep(fuse, caplog, call, stride=1):
    """Gives the first reply that no failure came in the way of."""
    refused, spared, statements = 0, False, itertools.count(step=stride)
    while not spared:
        fuse.left = next(statements)
        try:
            reply = await call()
        except Refusal as refusal:
            reply = refusal.reply()
        spared = await fuse.is_spared()
        assert [record.message for record in caplog.records if record.exc_info] == []
        assert "I/O" not in str(reply) or not reply["ok"]
        assert reply["ok"] or (reply["error"] == "unavailable" and not spared), reply
        refused += not reply["ok"]
    assert refused
    return reply


@pytest.mark.slow
async def test_a_call_that_meets_a_failure_says_so_and_can_be_made_again(shaky, clock, fuse, caplog):
    for seconds, agent, tool, arguments in CALLS:
        clock.advance(seconds)
        caller = shaky.agent(agent) if agent else shaky.operator
        await sweep(fuse, caplog, partial(getattr(caller, tool), **arguments))
    kinds = [event.type for event in await shaky.events()]
    assert [kinds.count(kind) for kind in ("task.added", "task.claimed", "entry.written")] == [1, 2, 1]
    shaky.verify()


@pytest.mark.slow
async def test_an_audit_takes_no_failure_for_a_finding(shaky, fuse, caplog):
    await shaky.add("a")
    await shaky.lead.update_state(uri="work/note/a", body="A long note. " * 1000)

    async def verify():
        return {"ok": True, "events": shaky.verify().events}

    assert (await sweep(fuse, caplog, verify, stride=3))["events"] == len(await shaky.events())
    for name in ("secrets", "quotas"):
        assert (await sweep(fuse, caplog, partial(shaky.operator.try_policy, name=name)))["total"] == 0


async def test_a_full_temporary_folder_is_not_blamed_on_the_board(world, monkeypatch):
    await world.add("a")
    connect = sqlite3.connect

    def cramped(name, **options):
        raw = connect(name, **options)
        if not name:
            raw.execute("PRAGMA max_page_count = 8")
        return raw

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", cramped)
        with pytest.raises(Refusal, match="TMPDIR"):
            world.verify()
        assert "TMPDIR" in (await world.operator.try_policy(name="secrets"))["message"]
        assert "TMPDIR" in (await world.operator.status(at="2"))["message"]
    assert (await world.operator.status(at="2"))["ok"]


async def test_what_has_been_written_is_never_said_not_to_have_been(shaky, fuse):
    await shaky.add("a", body="A long body. " * 1000)
    ann, told = shaky.agent("ann"), set()
    for statements in itertools.count():
        await shaky.lead.update_state(uri=f"work/note/{statements}", digest="A secret.")
        before, fuse.left = await shaky.head(), 2 * statements
        erased = await shaky.operator.erase(uris=[f"work/note/{statements}"], reason="A leak.")
        spared = await fuse.is_spared()
        if not erased["ok"]:
            assert ("Nothing was written" in erased["message"]) == (await shaky.head() == before), erased
            told.add("The text is gone" in erased["message"])
        if spared:
            break
    assert told == {False, True}
    for statements in itertools.count():
        fuse.left = statements
        claim = await ann.claim_task()
        assert "damaged" not in claim
        assert "Nothing was written" not in claim.get("unavailable", "")
        if await fuse.is_spared():
            break
    assert claim["task"]["body"].startswith("A long body.")


async def test_an_artifact_that_cannot_be_read_is_no_damage_and_costs_no_fence(local_world):
    await local_world.add("a", body="A long body. " * 1000)
    (path,) = Path(local_world.location, "artifacts").iterdir()
    path.rename("aside")
    path.mkdir()
    claim = await local_world.agent("ann").claim_task()
    assert claim["task"]["fence"]
    assert f"Cannot read {path}" in claim["unavailable"]
    assert (await local_world.lead.status(id="a"))["error"] == "unavailable"


async def test_listing_tools_in_an_outage_gives_the_cause(shaky, fuse, caplog):
    async with Client(make_server(shaky.dispatcher, "all", lambda ctx: shaky.lead.session)) as client:
        fuse.left = 1
        with pytest.raises(MCPError, match="try again"):
            await client.list_tools()
    assert [record.message for record in caplog.records if record.exc_info] == []
