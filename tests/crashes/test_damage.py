"""Seeded damage to a board's files. Whatever changes an answer is reported.

Events, texts and artifacts carry hashes, so the read that meets their damage refuses. Projections and indexes
carry none: a read may serve their damage, and `verify --deep` must then find it.
"""

import asyncio
import json
import os
import random
import shutil
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

import pytest
from click.testing import CliRunner

from tallyboard.kernel import Refusal
from tallyboard.transports.cli import tallyboard
from tests.crashes.children import ask, write_and_stay
from tests.support.clock import ManualClock
from tests.support.world import World

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PAGE_BYTES = 4096
# For each part of the file. More find more, at about 0.3 s each.
TRIALS = int(os.environ.get("TALLYBOARD_TEST_TRIALS", "12"))
DERIVED = ("projections", "indexes", "search", "meta")
NOTES = [f"api/note/n{number}" for number in range(24)]
ALL = {"budget_tokens": 20_000}
READS = (
    ("status", ALL),
    *(("status", {"id": f"t{number}", **ALL}) for number in (0, 7, 29)),
    ("status", {"view": "paths"}),
    ("get_state", {"uris": NOTES, "mode": "full", **ALL}),
    ("get_state", {"uris": ["api/log/large"], "mode": "full", **ALL}),
    ("get_state", {"uris": ["api/log/large"], "find": "line 99"}),
    ("list_keys", ALL),
    ("search_keys", {"q": "note seven"}),
    ("inbox", {"of": "bob", **ALL}),
    ("events", {"limit": 1000}),
    ("why", {"target": "t7"}),
    ("status", {"at": "60", **ALL}),
)


async def fill(location):
    async with World(str(location), ManualClock()) as world:
        bob = world.agent("bob")
        for number in range(30):
            task = {"id": f"t{number}", "title": f"Task {number}", "body": "Do it. " * 20, "labels": ["py"]}
            await world.lead.add_tasks(tasks=[task | {"paths": [f"src/{number}.py"]}], key=task["id"])
            if number % 3 == 1:
                await (bob.do(task["id"]) if number % 2 else bob.take(id=task["id"]))
        for number, uri in enumerate(NOTES):
            words = ("seven", "eight", "nine")[number % 3]
            await world.lead.update_state(
                uri=uri, digest=f"A note on {words}", body=f"{words} {number} " * 60
            )
            await world.lead.say(to=["bob"], body=f"See {uri}")
        large = "".join(f"line {number}\n" for number in range(1500))
        await world.lead.update_state(uri="api/log/large", digest="A log", body=large)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    location = tmp_path_factory.mktemp("sound") / "board"
    with pytest.MonkeyPatch.context() as patches:
        patches.setenv("XDG_STATE_HOME", str(location.parent / "state"))
        asyncio.run(fill(location))
    return location


def command(location, *words):
    """A traceback fails the test."""
    line = [*words, "--json", "--board", str(location)]
    return json.loads(CliRunner().invoke(tallyboard, line, obj=ManualClock(), catch_exceptions=False).stdout)


def read_all(location):
    async def read():
        world = World(str(location), ManualClock())
        try:
            process = await world.process()
            return [await ask(process, "operator", tool, arguments) for tool, arguments in READS]
        except Refusal as refusal:
            return [refusal.reply()] * len(READS)
        finally:
            await world.__aexit__()

    return asyncio.run(read())


def pages_by_part(database):
    """Walks each tree of the file, as SQLite's description of its format has it."""
    data, parts = database.read_bytes(), defaultdict(list)

    def number(at, size):
        return int.from_bytes(data[at : at + size])

    def walk(page):
        start = (page - 1) * PAGE_BYTES
        header = start + (100 if page == 1 else 0)
        cells = number(header + 3, 2)
        if cells:
            # The header, and the cells at the page's end. What lies between is unused.
            yield (
                range(header, header + 8 + 2 * cells),
                range(start + number(header + 5, 2), start + PAGE_BYTES),
            )
        if data[header] in (2, 5):
            for cell in range(cells):
                yield from walk(number(start + number(header + 12 + 2 * cell, 2), 4))
            yield from walk(number(header + 8, 4))

    with closing(sqlite3.connect(f"file:{database}?immutable=1", uri=True)) as db:
        for kind, name, root in db.execute(
            "SELECT type, name, rootpage FROM sqlite_master WHERE rootpage > 0"
        ):
            part = (
                "indexes"
                if kind == "index"
                else "search"
                if name.startswith("search_terms")
                else "projections"
            )
            parts[name if name in ("journal", "texts", "meta") else part] += walk(root)
    parts["schema"] += walk(1)
    return parts


def spoil(data, page, chance):
    header, cells = page
    how = chance.choice(("bit", "bit", "bit", "header", "noise", "zeros"))
    if how in ("bit", "header"):
        data[chance.choice(cells if how == "bit" else header)] ^= 1 << chance.randrange(8)
    else:
        at = chance.choice(cells)
        size = min(cells.stop - at, chance.choice((8, 512)))
        data[at : at + size] = chance.randbytes(size) if how == "noise" else bytes(size)


def is_reported(reply):
    return "damaged" in (reply.get("error"), *(entry.get("error") for entry in reply.get("entries", ())))


def judge(location, good, is_hashed, trial):
    """How the damage came to light."""
    changed = [
        (read, reply)
        for read, reply, was in zip(READS, read_all(location), good, strict=True)
        if reply != was
    ]
    served = [(read, str(reply)[:300]) for read, reply in changed if not is_reported(reply)]
    assert not (is_hashed and served), f"trial {trial}"
    verdict = command(location, "verify", *(() if is_hashed else ["--deep"]))
    assert verdict.get("error") in (("damaged",) if changed else ("damaged", None)), (
        f"trial {trial}: {served}"
    )
    if served:
        return "served, and found by verify"
    return "refused by a read" if changed else "harmless" if verdict["ok"] else "found by verify"


def repaired(location):
    """What the messages advise: a rebuild, and failing that a new board from an export."""
    if command(location, "rebuild")["ok"] and command(location, "verify", "--deep")["ok"]:
        return location
    file, fresh = str(location / "export.jsonl"), location / "fresh"
    assert command(location, "export", "--out", file)["ok"]
    assert command(location, "replay", file, "--into", str(fresh))["ok"]
    return fresh


def copy_of(sound, tmp_path, name):
    return shutil.copytree(sound, tmp_path / str(name))


@pytest.mark.parametrize("part", ["journal", "texts", *DERIVED, "schema"])
def test_a_damaged_page_is_reported(sound, tmp_path, part):
    good, seen = read_all(copy_of(sound, tmp_path, "good")), Counter()
    assert all(reply["ok"] for reply in good)
    pages = pages_by_part(sound / "board.db")[part]
    for trial in range(TRIALS):
        chance, database = random.Random(f"{part} {trial}"), copy_of(sound, tmp_path, trial) / "board.db"
        data = bytearray(database.read_bytes())
        spoil(data, chance.choice(pages), chance)
        database.write_bytes(data)
        seen[judge(database.parent, good, part in ("journal", "texts"), trial)] += 1
        if part in DERIVED:
            assert read_all(repaired(database.parent)) == good, f"trial {trial}"
        shutil.rmtree(database.parent)
    assert seen["harmless"] < TRIALS, "the damage reaches nothing"
    print(part, dict(seen))


@pytest.mark.parametrize(
    ("was", "now"),
    [
        (b"TABLE settings (name TEXT, value", b"TABLE settings (name TEXT, valud"),
        (b"TABLE meta (name TEXT, value", b"TABLE meta (name TEXT, valud"),
        (b"TABLE texts (seq INTEGER, content", b"TABLE texts (seq INTEGER, contenu"),
        (
            b"TABLE artifacts (id TEXT, seq INTEGER NOT NULL, e",
            b"TABLE artifacts (id TEXT, seq INTEGER NOT NULL, d",
        ),
        (b"tabletextstexts", b"table\xfcextstexts"),
    ],
)
def test_a_changed_letter_in_the_schema_is_reported(sound, tmp_path, was, now):
    database = copy_of(sound, tmp_path, "bad") / "board.db"
    database.write_bytes(database.read_bytes().replace(was, now))
    assert command(database.parent, "verify", "--deep")["error"] == "damaged"


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.5, 0.9, 0.999])
def test_a_database_that_was_cut_short_is_reported(sound, tmp_path, share):
    good, location = read_all(copy_of(sound, tmp_path, "good")), copy_of(sound, tmp_path, "cut")
    data = (location / "board.db").read_bytes()
    (location / "board.db").write_bytes(data[: int(len(data) * share)])
    if share:
        assert judge(location, good, False, share) != "harmless"
    else:
        # An empty file is what a crash leaves of a board that was never made.
        assert command(location, "verify")["error"] == "not_found"


@pytest.mark.parametrize("how", ["flipped", "cut", "grown", "emptied", "removed"])
def test_a_damaged_artifact_is_refused_and_the_rest_is_served(sound, tmp_path, how):
    good, location = read_all(copy_of(sound, tmp_path, "good")), copy_of(sound, tmp_path, "bad")
    (artifact,) = (location / "artifacts").iterdir()
    data = artifact.read_bytes()
    artifact.unlink()
    if how != "removed":
        ways = {"flipped": data[:-2] + b"8\n", "cut": data[:-1], "grown": data + b"x", "emptied": b""}
        artifact.write_bytes(ways[how])
    assert judge(location, good, True, how) == "refused by a read"
    assert sum(reply != was for reply, was in zip(read_all(location), good, strict=True)) == 2


@pytest.mark.parametrize("how", ["flipped", "cut", "removed"])
def test_commits_lost_with_a_damaged_log_are_missed_by_their_receipt(sound, tmp_path, fork, how):
    """SQLite takes a bad frame for the log's end. The board is whole but older, which no chain can show."""
    location = copy_of(sound, tmp_path, "board")
    calls = [("lead", "add_tasks", {"tasks": [{"title": "late"}]})] * 6
    writer = fork(write_and_stay, str(location), calls)
    receipt = writer.receive()[-1]["cursor"]
    writer.end()
    assert command(copy_of(location, tmp_path, "unharmed"), "verify", "--deep", "--against", receipt)["ok"]
    data = bytearray((log := location / "board.db-wal").read_bytes())
    data[len(data) // 2] ^= 1
    log.unlink()
    if how != "removed":
        log.write_bytes(data if how == "flipped" else data[: len(data) // 2])
    assert command(location, "verify", "--against", receipt)["error"] == "damaged"
    assert command(location, "events", "--after", receipt)["error"] == "invalid"
    assert command(location, "task", "add", "again")["saved_head"] == receipt
    assert command(location, "verify", "--deep", "--accept")["ok"]
