"""Bodies of many parts. The parts are made small, so that the tests are quick."""

import io
from contextlib import contextmanager
from pathlib import Path

import pytest

from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal, limits, schema
from tallyboard.kernel.audit.restore import restore
from tallyboard.kernel.stores import open_store
from tallyboard.projections.search import backlog, parts, ranking, snippets, terms
from tests.board.operations.entries.test_search import search
from tests.support.world import World, eventually

PART = 4096
LINE = "nothing happened in this line\n"


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "READ_BYTES", PART + parts.READ_BYTES - parts.PART_BYTES)
    monkeypatch.setattr(parts, "PART_BYTES", PART)
    monkeypatch.setattr(limits, "INDEXED_BYTES", 16 * PART)
    monkeypatch.setattr(backlog, "_REMOVED_BYTES", 2 * PART)


def around(word, each_side=4 * PART):
    filler = LINE * (each_side // len(LINE))
    return f"{filler}{word}\n{filler}"


async def count(world, table):
    return await world.kernel.read(lambda ctx: ctx.view.one(f"SELECT count(*) FROM {table}")[0])


@contextmanager
def no_indexing():
    def refuse(*arguments, **options):
        raise Refusal("unavailable", "As if the process had died, or the board were read-only.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backlog, "work_off", refuse)
        yield


async def test_a_word_in_the_middle_of_a_large_body_is_found_and_shown(world):
    reply = await world.lead.update_state(
        uri="t/k/a", digest="d", body=around("the Midpoint is here", 154_000)
    )
    assert ("warning" in reply, await count(world, "search_backlog")) == (False, 0)
    for when in ({}, {"at": reply["cursor"]}):
        found = await world.lead.search_keys(q="midpoint", **when)
        assert [hit["snippet"] for hit in found["entries"]] == ["the Midpoint is here"]
        assert "partly_searched" not in found


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
async def test_every_word_is_found_whole_and_no_half_of_one(world, small_parts, tmp_path, encoding):
    words = [f"été{number:05}x{number:05}" for number in range(2000)]
    (tmp_path / "a.txt").write_bytes(" ".join(words).encode(encoding))
    await world.lead.update_state(uri="t/k/a", source_path="a.txt")
    (event,) = await world.events("entry.written")
    with world.kernel.store.reading() as view:
        texts = [parts.text(view, event, part.doc) for part in parts.of(event)]
    assert len(texts) > 5
    assert set(terms.of_document(" ".join(texts))) == set(terms.of_document(" ".join(words)))
    assert await search(world.lead, words[1000]) == ["a"]


async def test_one_hold_of_the_lock_indexes_or_removes_a_bounded_amount(world, small_parts, monkeypatch):
    store, sizes = world.kernel.store, []
    writing = store.writing

    @contextmanager
    def measured(*arguments, **options):
        with writing(*arguments, **options) as db:
            yield db
            sizes.append(db.one("SELECT count(*) FROM search_terms")[0])

    monkeypatch.setattr(store, "writing", measured)
    await world.lead.update_state(uri="t/k/a", digest="d", body=around("first", 7 * PART))
    await world.lead.update_state(uri="t/k/a", digest="d", body="second")
    assert (max(sizes), sizes[-1]) == (14, 1)
    assert max(abs(after - before) for before, after in zip([0, *sizes], sizes, strict=False)) <= 3


async def test_past_the_limit_the_write_and_the_search_say_so(world, small_parts):
    await world.lead.update_state(uri="t/k/fits", digest="d", body="x".center(16 * PART))
    body = f"{around('early')}{around('midpoint')}{around('late')}"
    assert "first and last" in (await world.lead.update_state(uri="t/k/a", digest="d", body=body))["warning"]
    assert [await search(world.lead, word) for word in ("early", "midpoint", "late")] == [["a"], [], ["a"]]
    reply = await world.lead.search_keys(q="midpoint")
    assert (reply["partly_searched"], "t/k/a" in reply["warning"]) == (1, True)
    assert (await world.lead.search_keys(q="midpoint", budget_tokens=100))["partly_searched"] == 1
    assert "partly_searched" not in await (await world.granted("ann", topics=["web"])).search_keys(q="x")


async def test_a_search_finishes_what_a_crash_left_or_says_that_it_could_not(world, small_parts):
    with no_indexing():
        await world.lead.update_state(uri="t/k/a", digest="d", body=around("replaced"))
        await world.lead.update_state(uri="t/k/a", digest="d", body=around("midpoint"))
        reply = await world.lead.search_keys(q="midpoint")
    assert (reply["found"], reply["partly_searched"]) == (0, 1)
    reply = await world.lead.search_keys(q="midpoint")
    assert (reply["found"], "partly_searched" in reply, await search(world.lead, "replaced")) == (
        1,
        False,
        [],
    )


async def test_a_server_indexes_what_is_left_without_being_asked(world, small_parts):
    with no_indexing():
        await world.lead.update_state(uri="t/k/a", digest="d", body=around("midpoint"))
    world.dispatcher.start_upkeep()

    async def is_done():
        return not await count(world, "search_backlog")

    await eventually(is_done)
    with no_indexing():
        assert await search(world.lead, "midpoint") == ["a"]


async def test_appended_parts_are_found_also_after_a_rebuild_and_a_replay(world, small_parts, new_location):
    await world.lead.update_state(uri="t/k/a", digest="d", body=around("replaced"))
    await world.lead.update_state(uri="t/k/a", digest="d", body=around("alpha"))
    await world.lead.update_state(uri="t/k/a", append=True, body=around("bravo"))
    store = open_store(location := new_location(), create=True)
    restore(io.BytesIO(await world.export()), store, catalog())
    await store.close()
    with world.kernel.store.writing(10, bulk=True) as db:
        schema.rebuild(db, catalog())
    async with World(location, world.clock) as copy:
        for one in (world, copy):
            assert [word for word in ("replaced", "alpha", "bravo") if await search(one.lead, word)] == [
                "alpha",
                "bravo",
            ]
            one.verify()


@pytest.mark.parametrize("common", [500, 2])
async def test_a_large_body_counts_once_and_has_words_that_are_far_apart(
    world, small_parts, monkeypatch, common
):
    monkeypatch.setattr(ranking, "_COMMON", common)
    for name, body in (
        ("far", f"alpha\n{around('x')}bravo"),
        ("near", "alpha bravo happened"),
        ("a", "alpha"),
    ):
        await world.lead.update_state(uri=f"t/k/{name}", digest="d", body=body)
    assert sorted(await search(world.lead, "alpha bravo")) == ["far", "near"]
    assert sorted(await search(world.lead, "happened")) == ["far", "near"]
    await world.lead.update_state(uri="t/k/b", digest="d", body="bravo")
    assert sorted(await search(world.lead, "alpha bravo")) == ["far", "near"]


async def test_erasing_reaches_every_part_even_one_that_waits_to_be_removed(local_world, small_parts):
    lead = local_world.lead
    for name in "ab":
        await lead.update_state(uri=f"t/k/{name}", digest="d", body=around("zqxjkvbw"))
    with no_indexing():
        await lead.update_state(uri="t/k/b", digest="d", body=around("zqxjkvbw"))
    assert (await local_world.operator.erase(uris=["t/k/a", "t/k/b"], reason="leak"))["ok"]
    assert (await search(lead, "zqxjkvbw"), await count(local_world, "search_terms")) == ([], 0)
    files = [file for file in Path(local_world.location).rglob("*") if file.is_file()]
    assert not any(b"qxjkvbw" in file.read_bytes() for file in files)


@pytest.mark.parametrize(
    ("q", "line", "shown"),
    [
        ("expiring", "the token expires soon", "expires"),
        ("cafe", "ßß " * 50 + "le Café noir", "Café"),
        ("POL-358", "polish " * 30 + "see POL-358", "POL-358"),
        ("request", "x " * 90 + "parseHttpRequest()", "parseHttpRequest"),
        ("权限", "请修改" * 90 + "用户权限配置", "权限"),
        ("cat", "concatenate " * 20 + "a cat", "a cat"),
    ],
)
def test_a_snippet_shows_the_word_as_it_was_written(q, line, shown):
    snippet = snippets.around(f"ﬁrst line\n{line}\nlast line", terms.of_query(q).required)
    assert (shown in snippet, "line" in snippet, len(snippet) <= 122) == (True, False, True)


async def test_there_is_no_snippet_where_the_digest_shows_the_word(world):
    await world.lead.update_state(uri="t/k/a", digest="A deadlock.", body="the deadlock is here")
    assert "snippet" not in (await world.lead.search_keys(q="deadlock"))["entries"][0]
