import faulthandler
import os
import sys
import uuid

import pytest
from hypothesis import settings

from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.history import terms, why
from tallyboard.board.protocol.operation import named
from tallyboard.kernel.stores.sqlite import connection
from tests.support import postgres, reply_types, shared
from tests.support.clock import ManualClock
from tests.support.world import World

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")
# Here, so that it also covers fixtures that outlast a test.
os.environ.update(TALLYBOARD_BACKUPS="off", TALLYBOARD_SNAPSHOTS="off")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    """A test that has failed has no time limit left, and one that timed out may never unwind."""
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    try:
        return (yield)
    finally:
        faulthandler.cancel_dump_traceback_later()


@pytest.fixture(autouse=True)
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _away_from_real_boards(monkeypatch, tmp_path, tmp_path_factory):
    home = tmp_path_factory.getbasetemp() / "homes" / tmp_path.name
    for name in ("CONFIG", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(home / name.lower()))
    for name in ("TALLYBOARD_BOARD", "TALLYBOARD_TOKEN", "TALLYBOARD_AGENT", "TALLYBOARD_NOTIFY_URLS"):
        monkeypatch.delenv(name, raising=False)
    # The tests may themselves run in an agent's shell, beside its seat.
    for name in ("CLAUDE", "GEMINI", "COPILOT"):
        monkeypatch.delenv(f"{name}_PROJECT_DIR", raising=False)
    monkeypatch.setenv("TALLYBOARD_DETECT", "off")
    monkeypatch.setenv("TALLYBOARD_SEATS", str(home / "sockets"))
    monkeypatch.setenv("TALLYBOARD_HOST", "here")
    monkeypatch.chdir(tmp_path)
    yield
    # They would exit by themselves, but perhaps only after the last test.
    shared.end_all(home / "sockets")


@pytest.fixture(autouse=True)
def _caches_are_true(monkeypatch):
    """Before a test's command commits, each answer that the writer keeps is asked of the tables again."""
    commit = connection.Writing.commit

    def checked(db):
        caches, db.caches = db.caches, None
        for answers in caches.answers.values() if caches else ():
            for (query, *arguments), answer in answers.items():
                assert query(*arguments) == answer, f"the cache of {query.__qualname__} is stale"
        commit(db)

    monkeypatch.setattr(connection.Writing, "commit", checked)


@pytest.fixture(autouse=True)
def _stories_are_indexed(monkeypatch):
    """A test's journal is too short for an index, so each event of a story is checked against its terms."""
    tells = why.Subject.tells

    def checked(subject, event, under_way):
        is_told = tells(subject, event, under_way)
        assert not is_told or set(subject.terms) & set(terms.of_event(event)), f"{event.type} is not indexed"
        return is_told

    monkeypatch.setattr(why.Subject, "tells", checked)


@pytest.fixture(autouse=True)
def _replies_match_their_types(monkeypatch):
    """Mismatches are told at the end, since a server would turn an exception into a reply."""
    call, found = Dispatcher.call, set()

    async def checked_call(dispatcher, session, name, *arguments, **named_arguments):
        answer = await call(dispatcher, session, name, *arguments, **named_arguments)
        data, rules = answer.data, dispatcher.kernel.rules

        async def checked_data():
            reply = await data()
            if reply["ok"] and (operation := named(rules).get(name)) and operation.reply:
                found.update(f"{name} {one}" for one in reply_types.mismatches(operation.reply, reply, rules))
            return reply

        answer.data = checked_data
        return answer

    monkeypatch.setattr(Dispatcher, "call", checked_call)
    yield
    assert not found, "replies that their operation's type does not describe"


@pytest.fixture(scope="session")
def postgres_programs():
    if postgres.programs() is None:
        missing = "PostgreSQL's programs (initdb, pg_ctl) are not installed"
        if os.environ.get("TALLYBOARD_TEST_NO_SKIP"):
            pytest.fail(missing)
        pytest.skip(missing)


@pytest.fixture(scope="session")
def postgres_server(postgres_programs):
    with postgres.running() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def new_location(request, tmp_path):
    """Gives places for boards, on each store in turn."""
    if request.param == "sqlite":
        return lambda: str(tmp_path / f"board-{uuid.uuid4().hex[:8]}")
    url = request.getfixturevalue("postgres_server").url
    return lambda: f"{url}?board=b{uuid.uuid4().hex}"


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def world(new_location, clock):
    """Every test that uses it also shows that its journal verifies and replays to the same board."""
    async with World(new_location(), clock) as world:
        yield world
        world.verify()


@pytest.fixture
async def local_world(tmp_path, clock):
    """For what only SQLite does, or what no store affects."""
    async with World(str(tmp_path / "board"), clock) as world:
        yield world
