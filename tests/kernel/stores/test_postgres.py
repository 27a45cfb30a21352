"""What only the PostgreSQL store has to get right."""

import asyncio
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import psycopg
import pytest

from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal, erasure, journal, limits, schema
from tallyboard.kernel.storage import Table, scalar
from tallyboard.kernel.stores import open_store
from tallyboard.kernel.stores.postgres import scrub, wire
from tallyboard.kernel.stores.postgres import store as postgres
from tests.support import pgbouncer
from tests.support.postgres import running
from tests.support.relay import Relay
from tests.support.world import World, eventually

COMMIT = b"\0COMMIT\0"


@pytest.fixture
def name():
    return f"b{uuid.uuid4().hex}"


@pytest.fixture
def location(postgres_server, name):
    return f"{postgres_server.url}?board={name}&application_name={name}"


@pytest.fixture
def admin(postgres_server):
    with psycopg.connect(postgres_server.url, autocommit=True) as admin:
        yield admin


@pytest.fixture
def relay(postgres_server):
    with Relay(urlsplit(postgres_server.url).port) as relay:
        yield relay


@pytest.fixture
async def stores(location):
    """Opens stores, each as another process would, on a schema with only the table `t`."""
    opened = []

    def opening(options="", port=None):
        url = location.replace(f":{urlsplit(location).port}/", f":{port or urlsplit(location).port}/")
        opened.append(open_store(url + options, create=True))
        return opened[-1]

    with opening().writing(10) as db:
        db.create(Table("t", "k INTEGER", "k"))
    await opened[0].close()
    yield opening
    for store in opened:
        await store.close()


def insert(store, k, wait_s=10):
    with store.writing(wait_s) as db:
        db.run("INSERT INTO t VALUES (?)", k)


def keys(store):
    with store.reading() as view:
        return [k for (k,) in view.all("SELECT k FROM t ORDER BY k")]


def sessions(admin, name, where="true"):
    sql = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = %s AND {where}"
    return admin.execute(sql, [name]).fetchone()[0]


async def added(world):
    return [event.data["id"] for event in await world.events("task.added")]


def disconnect(server, application):
    with psycopg.connect(server.url, autocommit=True) as admin:
        sql = "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE application_name = %s"
        assert admin.execute(sql, [application]).fetchall()


@pytest.mark.slow
async def test_postgres_reconnects_for_writes_reads_and_waits(postgres_server, clock):
    async with World(f"{postgres_server.url}?board=cut_off&application_name=cut_off", clock) as world:
        waiting = await world.start_waiting(
            world.agent("ann", process=(other := await world.process())).claim_task(wait_s=50), other
        )
        await asyncio.gather(world.dispatcher.idle(), other.idle())
        disconnect(postgres_server, "cut_off")
        await world.add("a")
        assert (await waiting)["task"]["id"] == "a"
        assert await world.states() == {"a": "claimed"}


async def test_a_postgres_connection_lost_inside_a_write_leaves_nothing(postgres_server, clock):
    async with World(f"{postgres_server.url}?board=cut_short&application_name=cut_short", clock) as world:

        def write():
            with world.kernel.store.writing(10) as db:
                db.run("INSERT INTO settings VALUES ('x', '1')")
                disconnect(postgres_server, "cut_short")

        with pytest.raises(Refusal, match=r"^unavailable"):
            write()
        await world.add("a")
        assert world.verify().events == 4


async def test_two_boards_in_one_database_share_neither_events_nor_the_lock(postgres_server, clock):
    async with (
        World(f"{postgres_server.url}?board=left_one", clock) as left,
        World(f"{postgres_server.url}?board=right_one", clock) as right,
    ):
        await left.add("a")
        with left.kernel.store.writing(10, bulk=True):
            await right.add("b")
        assert (await added(left), await added(right)) == (["a"], ["b"])


@pytest.mark.parametrize("name", ["Upper", "a;b", "", "x" * 49])
def test_a_board_name_that_is_no_plain_schema_name_is_refused(name):
    with pytest.raises(Refusal, match="a-z, 0-9 and _"):
        open_store(f"postgresql://127.0.0.1/db?board={name}", create=True)


@pytest.mark.parametrize(
    "shape",
    [
        "postgresql://nobody:hunter2@{}",
        "postgresql://nobody@{}?password=hunter2",
        "postgresql://nobody:hunter2@{}?no_such_option=1",
        "postgresql://nobody:hunter2%zz@{}",
        "postgresql://nobody:hunter2#x@{}",
    ],
)
async def test_a_password_never_shows_in_a_message(postgres_server, clock, shape):
    with pytest.raises(Refusal) as caught:
        await World(shape.format(postgres_server.url.partition("@")[2]), clock).process()
    assert "hunter2" not in caught.value.message


@pytest.mark.parametrize("password", ["hunter2/x", "hunter2?x"])
def test_a_password_that_should_have_been_escaped_is_not_part_of_the_location(password):
    try:
        shown = open_store(f"postgresql://nobody:{password}@127.0.0.1/db", create=False).location
    except Refusal as refusal:
        shown = refusal.message
    assert "hunter2" not in shown


@pytest.mark.parametrize("readers", ["1", "many", "100", "", "-2"])
def test_a_wrong_number_of_readers_is_refused(readers):
    with pytest.raises(Refusal, match="from 2 to 99"):
        open_store(f"postgresql://127.0.0.1/db?readers={readers}", create=True)


@pytest.mark.parametrize("option", ["board", "readers"])
def test_a_password_that_looks_like_options_is_not_quoted(option):
    with pytest.raises(Refusal, match=f"{option}= in the URL") as refused:
        open_store(f"postgresql://me:a@?{option}=x?password=hunter@127.0.0.1/db", create=False)
    assert "hunter" not in refused.value.message


async def test_a_process_opens_no_more_connections_than_its_shares(stores, admin, name, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_WAIT_S", 0.05)
    # The server ends the session that made the table in its own time.
    await eventually(lambda: not sessions(admin, name))
    store = stores("&readers=2")
    with store.reading(), store.reading():
        with pytest.raises(Refusal, match=r"busy.*raise readers="):
            keys(store)
        # Readers leave the writer and the follower their own.
        insert(store, 1)
        monkeypatch.undo()
        assert await asyncio.gather(*(store.fetch("SELECT k FROM t") for _ in range(20))) == [[(1,)]] * 20
        assert 3 <= sessions(admin, name) <= 5
    await store.close()
    await eventually(lambda: not sessions(admin, name))


def test_both_ends_keep_a_connection_alive_and_the_url_has_the_last_word(stores):
    with stores("&keepalives_count=7").reading() as view:
        options = view.wire._raw.info.get_parameters()
        assert (options["keepalives_idle"], options["keepalives_count"]) == ("10", "7")
        assert scalar(view, "SHOW tcp_keepalives_idle") == "10"


@pytest.mark.parametrize(
    ("given", "used"), [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")]
)
def test_commits_are_durable_whatever_the_default(stores, given, used):
    with stores(f"&options=-csynchronous_commit%3D{given}").writing(10) as db:
        assert scalar(db, "SHOW synchronous_commit") == used


def lose_commit(relay, *, arrives, then=None):
    """Cuts the connection at the next COMMIT, before the server has it or before its answer is back."""

    def cut(data):
        (then or relay.heal)()

    def up(data):
        if COMMIT not in data:
            return data
        if not arrives:
            return cut(data)
        relay.down = cut
        return data

    relay.up = up


@pytest.fixture
def relayed(stores, relay):
    """A store whose next write is the first on its connection, so that its COMMIT goes as text."""
    store = stores("&sslmode=disable", relay.port)
    store._make_schema()
    store._pool.drain()
    return store


def test_a_commit_whose_answer_is_lost_is_found_to_have_held(relayed, relay, stores):
    other = stores()
    # By the time that it asks, its commit is no longer the latest.
    lose_commit(relay, arrives=True, then=lambda: (relay.heal(), insert(other, 2)))
    insert(relayed, 1)
    assert keys(other) == [1, 2]


@pytest.mark.parametrize("others", [[], [2]])
def test_a_commit_that_never_arrived_is_found_not_to_have_held(relayed, relay, stores, others):
    other = stores()

    def meanwhile():
        relay.heal()
        for k in others:
            threading.Thread(target=insert, args=(other, k)).start()

    lose_commit(relay, arrives=False, then=meanwhile)
    with pytest.raises(Refusal, match=r"^unavailable"):
        insert(relayed, 1)
    insert(other, 3)
    assert 1 not in keys(other)


def test_a_commit_is_unknown_only_while_the_server_cannot_be_asked(relayed, relay, stores, monkeypatch):
    monkeypatch.setattr(postgres, "_SETTLE_S", 0)
    lose_commit(relay, arrives=True, then=relay.refuse)
    with pytest.raises(Refusal, match=r"outcome_unknown.*same key"):
        insert(relayed, 1)
    relay.heal()
    with relayed.writing(10) as db:
        assert db.all("SELECT k FROM t") == [(1,)]


def test_a_commit_too_old_to_look_up_is_unknown(relayed, relay, stores, monkeypatch):
    monkeypatch.setattr(postgres, "_KEPT_COMMITS", 1)
    monkeypatch.setattr(postgres, "_TRIM_EVERY", 1)
    other = stores()
    lose_commit(relay, arrives=True, then=lambda: (relay.heal(), insert(other, 2)))
    with pytest.raises(Refusal, match="outcome_unknown"):
        insert(relayed, 1)
    with other.reading() as view:
        assert scalar(view, "SELECT count(*) FROM commits") == 1


@pytest.mark.slow
def test_a_server_that_stops_answering_does_not_hang_the_writer(relayed, relay, monkeypatch):
    def write():
        with relayed.writing(1) as db:
            db.wire.timeout_s = 0.1
            relay.swallow()
            db.all("SELECT k FROM t")

    with pytest.raises(Refusal, match=r"unavailable.*no answer in"):
        write()


def test_a_writer_that_goes_silent_loses_the_lock_and_its_write(stores, monkeypatch):
    frozen, other = stores(), stores()

    def freeze():
        with monkeypatch.context() as patch, ExitStack() as stack:
            patch.setattr(postgres, "_IDLE_IN_WRITE_MS", 100)
            stack.enter_context(frozen.writing(10)).run("INSERT INTO t VALUES (1)")
            patch.undo()
            insert(other, 2)

    with pytest.raises(Refusal, match=r"^unavailable"):
        freeze()
    insert(frozen, 3)
    assert keys(other) == [2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["in a bulk write", "halfway through a message"])
def test_those_who_wait_end_a_silent_holder_that_no_timeout_reaches(stores, relay, monkeypatch, how):
    frozen, other = stores("&sslmode=disable", relay.port), stores()
    with other.writing(10) as db:
        db.create(Table("journal", "seq INTEGER", "seq"))

    def freeze():
        with frozen.writing(10, bulk=how == "in a bulk write") as db:
            db.run("INSERT INTO t VALUES (1)")
            if how == "halfway through a message":
                # All but the sync, which would start the server's timer.
                relay.up = lambda data: data[:-5]
                db.wire.timeout_s = 0.2
                monkeypatch.setattr(db.wire, "close", lambda: None)
                with suppress(psycopg.Error):
                    db.all("SELECT k FROM t")
                monkeypatch.undo()
                relay.heal()
            for _ in range(2):
                with pytest.raises(Refusal, match="busy"):
                    insert(other, 2, 0.2)
            monkeypatch.setattr(postgres, "_SILENT_HOLDER_S", 0)
            with pytest.raises(Refusal, match="busy"):
                insert(other, 2, 0.2)
            insert(other, 2)
            if how == "halfway through a message":
                # As its time limit would have, since the answers on the line are out of step.
                db.wire.close()
                db.all("SELECT k FROM t")

    with pytest.raises(Refusal, match=r"^unavailable"):
        freeze()
    assert keys(other) == [2]


def test_a_swallowed_error_cannot_pass_for_a_commit(stores):
    store = stores()

    def write(step):
        with store.writing(10) as db:
            db.run("INSERT INTO t VALUES (1)")
            with suppress(psycopg.Error):
                db.all("SELECT 1 / 0")
            if step:
                db.run("SAVEPOINT step")
                pytest.fail("a step began in a transaction that had failed")

    for step in (False, True):
        with pytest.raises(psycopg.errors.InFailedSqlTransaction):
            write(step)
    assert keys(store) == []


@pytest.mark.slow
async def test_a_change_that_fails_late_undoes_only_its_own_command(location, clock):
    def jot(*notes):
        def work(transaction):
            with transaction._step(transaction.ctx.caller):
                for note in notes:
                    transaction.db.run("INSERT INTO meta VALUES (?, 'x')", note)

        return world.kernel.writer.submit(work, 10)

    async with World(location, clock) as world:
        ends = await asyncio.gather(jot("_a"), jot("_b", "_a", "_c"), jot("_d"), return_exceptions=True)
        assert [type(end) for end in ends] == [type(None), psycopg.errors.UniqueViolation, type(None)]
        sql = "SELECT name FROM meta WHERE value = 'x' ORDER BY name"
        assert await world.kernel.store.fetch(sql) == [("_a",), ("_d",)]


def test_statements_outlast_a_failed_batch_and_a_full_cache(stores, monkeypatch):
    monkeypatch.setattr(wire, "_KNOWN_STATEMENTS", 20)
    store = stores()
    for k in range(12):
        with store.writing(10) as db:
            db.run("SAVEPOINT step")
            # The second is to be prepared, and is skipped.
            db.run(f"INSERT INTO t VALUES ({k}), ({k})")
            db.many(f"INSERT INTO t VALUES (? + {k})", [(100,), (200,)])
            db.run("ROLLBACK TO SAVEPOINT step")
            db.many(f"INSERT INTO t VALUES (? + {k})", [(0,), (12,)])
            assert db.all("SELECT '?', ?, '%'", "é?") == [("?", "é?", "%")]
    assert keys(store) == list(range(24))


@pytest.mark.slow
@pytest.mark.parametrize(("processes", "most"), [(1, 9), (2, 18)])
async def test_a_task_costs_few_round_trips(location, clock, monkeypatch, processes, most):
    async with World(location, clock) as world:
        await world.add(*"abcdefghijkl")
        claims = world.agent("ann")
        ends = world.agent("ann", process=await world.process()) if processes == 2 else claims
        trips, exchange = [], wire.Wire.exchange
        monkeypatch.setattr(wire.Wire, "exchange", lambda wire: trips.append(1) or exchange(wire))
        for _ in range(11):
            trips.clear()
            assert (await ends.end(await claims.take()))["ok"]
        assert len(trips) <= most


def test_the_writer_notices_that_the_database_went_back_in_time(stores, admin, name):
    store, other = stores(), stores()
    with store.writing(10) as db:
        db.run("INSERT INTO t VALUES (1)")
        assert db.all("SELECT k FROM t") == [(1,)]
    # As after a failover to a replica that lacked the last commit, whose number is then used again.
    admin.execute(f"SET search_path = tallyboard_{name}; DELETE FROM t")
    admin.execute("DELETE FROM commits WHERE number = (SELECT max(number) FROM commits)")
    insert(other, 2)
    with store.writing(10) as db:
        assert db.all("SELECT k FROM t") == [(2,)]


@pytest.mark.slow
async def test_a_read_during_a_rebuild_waits_and_sees_the_whole_board(location, clock, admin, name):
    async with World(location, clock) as world:
        await world.add("a")
        await world.dispatcher.idle()
        with world.kernel.store.writing(10, bulk=True) as db:
            schema.rebuild(db, catalog())
            reading = asyncio.ensure_future(world.states())
            await eventually(lambda: sessions(admin, name, "wait_event_type = 'Lock'"))
        assert await reading == {"a": "ready"}


@pytest.mark.slow
async def test_a_patient_rebuild_does_not_keep_the_lock_for_a_frozen_reader(location, clock, monkeypatch):
    async with World(location, clock) as world:
        store = world.kernel.store
        with store.reading():
            monkeypatch.setattr(limits, "LOCK_WAIT_S", 0.1)
            with pytest.raises(Refusal, match="busy"), store.writing(600, bulk=True) as db:
                schema.rebuild(db, catalog())
            monkeypatch.undo()
            await world.add("a")


@pytest.mark.slow
async def test_a_board_made_in_the_place_of_a_dropped_one_gets_none_of_its_writes(
    location, clock, admin, name
):
    async with World(location, clock) as world:
        admin.execute(f"DROP SCHEMA tallyboard_{name} CASCADE")
        assert "Restart" in (await world.lead.add_tasks(tasks=[{"title": "x"}]))["message"]
        async with World(location, clock) as successor:
            assert "Restart" in (await world.lead.add_tasks(tasks=[{"title": "x"}]))["message"]
            assert await added(successor) == []


@pytest.mark.slow
async def test_giving_up_on_a_schema_spares_the_board_that_another_made_in_it(location, clock):
    store = open_store(location, create=True)
    with store.writing(10):
        pass
    async with World(location, clock) as world:
        await world.add("a")
        store.discard()
        assert await added(world) == ["a"]
    await store.close()


@pytest.mark.slow
@pytest.mark.parametrize("by", ["notification", "polling"])
async def test_either_kind_of_hint_wakes_another_process(location, clock, monkeypatch, admin, name, by):
    monkeypatch.setattr(postgres, "_POLL_S", 3600 if by == "notification" else 0.05)
    async with World(location, clock) as world:
        other, seen = await world.process(), []
        if by == "polling":
            queue = wire.Wire.queue
            monkeypatch.setattr(
                wire.Wire, "queue", lambda wire, sql, *p: "NOTIFY" in sql or queue(wire, sql, *p)
            )
        async with other.kernel.follower.listen(seen.extend):
            await eventually(lambda: sessions(admin, name, "state = 'idle' AND query LIKE 'LISTEN%%'"))
            for task in "ab":
                await world.add(task)
                await eventually(lambda task=task: any(e.data.get("id") == task for e in seen))
    # Or the listener would sit out its hour.
    admin.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s", [name]
    )


@pytest.mark.slow
async def test_erasing_waits_for_a_transaction_in_another_database(
    postgres_server, location, clock, monkeypatch
):
    """Its id holds back every new snapshot, so a rewrite would keep the dead rows."""
    monkeypatch.setattr(scrub, "_WAIT_S", 0.1)
    async with World(location, clock) as world:
        with psycopg.connect(postgres_server.url, dbname="template1") as elsewhere:
            elsewhere.execute("SELECT pg_current_xact_id()")
            await world.add("a")
            assert not world.kernel.store.scrub()
        monkeypatch.undo()
        assert world.kernel.store.scrub()


@contextmanager
def database(postgres_server, admin, name, options):
    admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
    yield f"{postgres_server.url.rpartition('/')[0]}/{name}"
    admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.slow
async def test_a_database_that_cannot_hold_all_text_is_refused(postgres_server, admin, name, clock):
    with (
        database(postgres_server, admin, name, "ENCODING LATIN1") as url,
        pytest.raises(Refusal, match="UTF8"),
    ):
        await World(url, clock).process(create="always")


@pytest.mark.slow
async def test_an_ordinary_user_who_owns_the_database_can_do_all(postgres_server, admin, name, clock):
    admin.execute(f"CREATE ROLE {name} LOGIN")
    with database(postgres_server, admin, name, f"OWNER {name}") as url:
        async with World(url.replace("tallyboard@", f"{name}@"), clock) as world:
            await use_fully(world)


async def use_fully(world):
    await world.add("a", "b")
    await world.agent("ann").do("a")
    for uri in ("notes/kept/x", "notes/gone/x"):
        reply = await world.lead.update_state(uri=uri, digest="long", body=f"walrus {uri} " * 2000)
        assert reply["ok"], reply
    doomed = [event.seq for event in await world.events() if "artifact" in event.data][-1]
    assert (await world.operator.erase(seqs=[doomed], reason="test"))["ok"]
    assert await eventually(lambda: erasure.finish(world.kernel.store))
    assert (await world.operator.grant(name="dana", role="worker"))["ok"]
    assert world.verify().erased == 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["transaction", "session"])
async def test_two_boards_work_through_pgbouncer(postgres_server, name, clock, mode, monkeypatch):
    # Erasing on the one board waits for the write on the other, which a loaded machine draws out.
    monkeypatch.setattr(scrub, "_WAIT_S", 30)
    with pgbouncer.running(postgres_server.url, mode) as url:
        async with World(f"{url}?board={name}_1", clock) as one, World(f"{url}?board={name}_2", clock) as two:
            await asyncio.gather(use_fully(one), two.add(*(f"t{n}" for n in range(40))))
            other = await two.process()
            agents = [two.agent(f"w{n}", process=other if n % 2 else None) for n in range(8)]
            for _ in range(5):
                await asyncio.gather(*(agent.do() for agent in agents))
            waiting = await two.start_waiting(agents[1].claim_task(wait_s=50), other)
            await two.add("last")
            assert (await waiting)["task"]["id"] == "last"
            assert (len(await added(one)), len(await two.events("task.claimed"))) == (2, 41)
            assert two.verify().cursor == await two.head()


@pytest.mark.slow
async def test_a_follower_outlasts_a_crash_and_callers_are_told_meanwhile(postgres_programs, clock):
    with running() as server:
        async with World(server.url, clock) as world:
            other, seen = await world.process(), []
            await world._stack.enter_async_context(other.kernel.follower.listen(seen.extend))
            await world.add("a")
            await asyncio.to_thread(server.stop, "immediate")
            try:
                assert (await world.lead.add_tasks(tasks=[{"title": "x"}]))["error"] == "unavailable"
                with pytest.raises(Refusal, match="Check the server"):
                    await world.kernel.check()
            finally:
                await asyncio.to_thread(server.start)
            await world.add("b")
            await world.kernel.check()
            await eventually(lambda: [e.data["id"] for e in seen if e.type == "task.added"] == ["a", "b"])


def rows_read(admin, name, table):
    """Once the board's connections have ended, and so reported."""
    sql = """SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relid = t.relid)
        FROM pg_stat_user_tables t WHERE schemaname = %s AND relname = %s"""
    return admin.execute(sql, [f"tallyboard_{name}", table]).fetchone()[0]


@pytest.mark.slow
async def test_plans_made_for_a_small_board_do_not_read_all_of_a_large_one(location, clock, admin, name):
    count = 2000
    async with World(location, clock) as world:
        await world.add("a", "b", "c")
        await world.add("d", after=["a"])
        admin.execute(f"ANALYZE tallyboard_{name}.task_edges, tallyboard_{name}.texts")
        for _ in range(4):
            await world.agent("ann").do()
        tasks = [{"id": f"t{n}", "title": "x", "after": [f"t{n - 1}"] if n else []} for n in range(count)]
        assert (await world.lead.add_tasks(tasks=tasks))["ok"]
        for _ in range(100):
            await world.agent("ann").do()
        for _ in range(100):
            await world.kernel.read(lambda ctx: journal.event(ctx.view, ctx.head.seq))
    await eventually(lambda: not sessions(admin, name))
    read = {table: rows_read(admin, name, table) for table in ("task_edges", "texts")}
    assert all(0 < rows < 25 * count for rows in read.values()), read


@pytest.mark.slow
async def test_every_call_ends_by_its_own_limit_when_the_server_stops_answering(
    postgres_server, name, relay, clock, monkeypatch
):
    url = f"postgresql://tallyboard@127.0.0.1:{relay.port}/postgres?board={name}"
    async with World(url, clock) as world:
        await world.add("a")
        await world.restart()
        with monkeypatch.context() as patch:
            for limit in ("LOCK_WAIT_S", "SHORT_LOCK_WAIT_S", "LATE_S"):
                patch.setattr(limits, limit, 0.2)
            relay.swallow()
            # More than there are threads to read with.
            replies = await asyncio.gather(
                *(world.operator.status() for _ in range(12)),
                world.operator.wait(until=["change"], timeout_s=0.2),
                world.lead.add_tasks(tasks=[{"id": "b", "title": "b"}]),
                world.agent("ann").claim_task(wait_s=0.2),
                world.operator.erase(seqs=[3], reason="why"),
            )
            assert {reply["error"] for reply in replies} == {"unavailable"}
            with pytest.raises(Refusal, match="no answer"):
                await world.kernel.check()
        relay.heal()

        async def states():
            return (await world.operator.status())["ok"] and await world.states()

        assert await eventually(states) == {"a": "ready"}


@pytest.mark.slow
async def test_erasing_gives_up_on_a_server_that_freezes_in_a_rewrite(name, relay, clock, monkeypatch):
    async with World(f"postgresql://tallyboard@127.0.0.1:{relay.port}/postgres?board={name}", clock) as world:
        await world.add("a")
        (added,) = await world.events("task.added")
        monkeypatch.setattr(limits, "LOCK_WAIT_S", 1)
        relay.up = lambda data: b"" if b"CLUSTER" in data else data
        reply = await world.operator.erase(seqs=[added.seq], reason="why")
        assert (reply["error"], "no answer in" in reply["message"]) == ("unavailable", True)
