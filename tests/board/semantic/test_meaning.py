import asyncio
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tallyboard.board.semantic import embedding, models, nearest
from tallyboard.board.user_state import folders
from tallyboard.kernel import Refusal, schema
from tallyboard.kernel.stores.sqlite.store import DATABASE
from tallyboard.projections.search import vectors
from tests.support.semantic import model_folder  # noqa: F401
from tests.support.world import eventually

pytestmark = pytest.mark.slow

NOTES = {
    "disk": "Logs filled the volume on the queue host",
    "mail": "Receipts land in junk folders, since the domain has no DKIM record",
    "tax": "Sales inside the EU use the buyer's VAT rate",
    "hash": "qzxv wkjh 8c1d77ab0e zzkq",
}
DISK = "server ran out of storage space"
SPAM = "our emails are flagged as spam"


@pytest.fixture
async def on(world, model_folder):
    await world.operator.set_config(name="search.model", value=models.keep(model_folder))


async def fill(world, topic="t"):
    for name, digest in NOTES.items():
        await world.lead.update_state(uri=f"{topic}/k/n-{name[::-1]}", digest=digest)


async def search(caller, q, **more):
    reply = await caller.search_keys(q=q, **more)
    notes = [row["uri"].rpartition("/")[2].removeprefix("n-")[::-1] for row in reply["entries"]]
    return notes + [row["id"] for row in reply.get("tasks", [])]


def stored(world):
    with world.kernel.store.reading() as view:
        return dict(view.all("SELECT name, vectors FROM search_vectors"))


async def test_other_words_find_a_note_and_nonsense_finds_nothing(world, on):
    await fill(world)
    assert [await search(world.lead, q) for q in (DISK, SPAM)] == [["disk"], ["mail"]]
    for q in ("xkqz vvjw", "9f2e66cd1f", "recipe for banana bread", "???"):
        assert await search(world.lead, q) == [], q
    assert await search(world.lead, DISK, at=await world.head()) == []
    await world.operator.set_config(name="search.model")
    assert await search(world.lead, DISK) == []


async def test_tasks_are_found_by_title_body_and_release(world, on):
    tasks = [{"id": "a", "title": NOTES["disk"]}, {"id": "b", "title": "Look into it", "body": NOTES["mail"]}]
    await world.lead.add_tasks(tasks=tasks)
    await world.lead.do("a", "failed", NOTES["tax"])
    assert [await search(world.lead, q) for q in (DISK, SPAM, "European taxes")] == [["a"], ["b"], ["a"]]
    await world.lead.edit_task(id="a", title="Paint the fence")
    assert [await search(world.lead, q) for q in (DISK, "European taxes")] == [[], ["a"]]


async def test_an_identifier_wins_and_is_not_like_its_neighbours(world, on):
    await world.lead.update_state(uri="t/k/a", digest="POL-359: the server is out of storage space")
    await world.lead.update_state(uri="t/k/b", digest="Paint the fence", body="Asked for in POL-358.")
    assert await search(world.lead, "POL-358") == ["b"]
    assert await search(world.lead, "is POL-358 about storage space on the server") == ["b", "a"]


async def test_a_word_in_common_by_chance_loses_to_meaning_but_jargon_does_not(world, on):
    await fill(world)
    await world.lead.update_state(uri="t/k/a", digest="Leave a space after each comma")
    await world.lead.update_state(uri="t/k/b", digest="Ask Zorblatt about it")
    assert await search(world.lead, DISK) == ["disk", "a"]
    assert (await search(world.lead, "does zorblatt know why storage ran out"))[0] == "b"


async def test_other_topics_are_neither_found_nor_take_a_place(world, on, monkeypatch):
    for name in ("_CANDIDATES", "_MORE_CANDIDATES"):
        monkeypatch.setattr(nearest, name, 4)
    await fill(world, "web")
    for number in range(6):
        await world.lead.update_state(uri=f"hr/k/x{number}", digest=DISK)
    await world.add("secret", topic="hr", body=DISK)
    ann = await world.granted("ann", topics=["web"])
    assert await search(ann, DISK) == await search(world.lead, DISK, topic="web") == ["disk"]


async def test_nearer_entries_that_are_hidden_or_of_another_kind_take_no_place(world, on, monkeypatch):
    monkeypatch.setattr("tallyboard.board.semantic.nearest._CANDIDATES", 4)
    await fill(world)
    others = [f"t/other/x{number}" for number in range(6)]
    for uri in others:
        await world.lead.update_state(uri=uri, digest=DISK)
    assert await search(world.lead, DISK, kind="k") == ["disk"]
    await world.lead.link_state(src="t/k/n-ksid", rel="supersedes", dst=others)
    assert await search(world.lead, DISK) == ["disk"]


async def test_replaced_hidden_and_logged_text_is_not_found(world, on, monkeypatch):
    await fill(world)
    await world.lead.update_state(uri="t/output/log", digest=NOTES["disk"])
    await world.lead.update_state(uri="t/k/n-xat", append=True, body="The cat sleeps on the sofa all day")
    assert [await search(world.lead, q) for q in (DISK, "lazy kitten")] == [["disk"], ["tax"]]
    assert "t/output/log" not in stored(world)
    await world.lead.link_state(src="t/k/n-xat", rel="supersedes", dst=["t/k/n-liam"])
    await world.lead.update_state(uri="t/k/n-ksid", digest="Paint the fence")

    def refuse(store):
        raise Refusal("unavailable", "As if the board were read-only.")

    with monkeypatch.context() as patch:
        patch.setattr(embedding, "step", refuse)
        reply = await world.lead.search_keys(q=DISK)
        assert (reply["found"], reply["unembedded"]) == (0, 1)
    assert [await search(world.lead, q) for q in (DISK, SPAM)] == [[], []]


async def test_an_erasure_by_another_process_takes_the_vectors_from_the_files(world, on):
    await fill(world)
    assert await search(world.lead, DISK) == ["disk"]
    vector, where = stored(world)["t/k/n-ksid"], ("SELECT records FROM search_vector_blocks",)
    with world.kernel.store.reading() as view:
        code = view.one(*where)[0][8 : vectors.RECORD_BYTES]
        files_before = not world.kernel.store.is_local and file_nodes(view)
    other = world.agent(process=await world.process(), operator=True)
    assert (await other.erase(uris=["t/k/n-ksid"], reason="leak"))["ok"]
    assert sorted(stored(world)) == ["t/k/n-hsah", "t/k/n-liam", "t/k/n-xat"]
    with world.kernel.store.reading() as view:
        assert code not in view.one(*where)[0]
        # PostgreSQL has rewritten both tables.
        assert not (files_before and files_before & file_nodes(view))
    for file in (one for one in Path(world.location).rglob("*") if one.is_file()):
        assert vector[:32] not in file.read_bytes()
        assert code not in file.read_bytes()


def file_nodes(view):
    sql = "SELECT pg_relation_filenode('search_vectors'), pg_relation_filenode('search_vector_blocks')"
    return set(view.one(sql))


class TestOnOneStore:
    @pytest.fixture
    def world(self, local_world):
        return local_world

    async def test_text_that_is_erased_while_it_is_embedded_gets_no_vector(self, world, on, monkeypatch):
        await fill(world)
        loop, packed = asyncio.get_running_loop(), nearest.packed

        def erase_first(readings):
            monkeypatch.setattr(nearest, "packed", packed)
            erasing = world.operator.erase(uris=["t/k/n-ksid"], reason="leak")
            assert asyncio.run_coroutine_threadsafe(erasing, loop).result()["ok"]
            return packed(readings)

        monkeypatch.setattr(nearest, "packed", erase_first)
        assert (await search(world.lead, DISK), stored(world)) == ([], {})
        assert [await search(world.lead, q) for q in (DISK, SPAM)] == [[], ["mail"]]

    async def test_a_search_embeds_a_bounded_amount_and_a_server_the_rest(self, world, on, monkeypatch):
        monkeypatch.setattr(embedding, "_STEP_CHARS", 1)
        await fill(world, "hr")
        await fill(world, "web")
        ann = await world.granted("ann", topics=["web"])
        assert [(await one.search_keys(q=SPAM))["unembedded"] for one in (world.lead, ann)] == [7, 4]
        world.dispatcher.start_upkeep()
        await ann.search_keys(q=SPAM)
        await eventually(lambda: len(stored(world)) == 8)
        await world.dispatcher.idle()
        assert "unembedded" not in await ann.search_keys(q=SPAM)
        assert await search(ann, SPAM) == ["mail"]

    async def test_a_rebuild_keeps_the_vectors_and_an_older_copy_has_its_own(self, world, on, tmp_path):
        await world.lead.update_state(uri="t/k/a", digest=NOTES["disk"])
        assert await search(world.lead, DISK) == ["a"]
        before, database = stored(world), Path(world.location) / DATABASE
        with world.kernel.store.writing(10, bulk=True) as db:
            schema.rebuild(db, world.kernel.rules.catalog)
        assert stored(world) == before
        with closing(sqlite3.connect(database)) as live, closing(sqlite3.connect(":memory:")) as copy:
            live.backup(copy)
            await world.lead.update_state(uri="t/k/b", digest=NOTES["mail"])
            assert await search(world.lead, SPAM) == ["b"]
            await world.__aexit__()
            copy.backup(live)
        shutil.rmtree(folders.state() / "heads", ignore_errors=True)
        await world.__aenter__()
        assert (await world.lead.update_state(uri="t/k/b", digest=NOTES["tax"]))["ok"]
        assert [await search(world.lead, q) for q in (SPAM, "European taxes")] == [[], ["b"]]

    async def test_without_the_model_words_are_searched_and_the_reply_says_so(self, world):
        await fill(world)
        await world.operator.set_config(name="search.model", value="0" * 16)
        reply = await world.lead.search_keys(q="junk folders")
        assert (reply["found"], "tallyboard semantic on" in reply["warning"]) == (1, True)
        assert (await world.operator.set_config(name="search.model", value="../x"))["error"] == "invalid"
