"""The reads behind the web board."""

import asyncio
import sqlite3
from contextlib import closing, contextmanager

import pytest

from docs import sample_board
from tallyboard.board.operations.page import journal, timeline


def ids(rows, key="id"):
    return [row[key] for row in rows]


async def test_attention_names_all_that_needs_a_person_and_marks_nothing(world):
    await sample_board.play(world)
    await world.agent("ann").do("limits", "blocked", "Which limit?")
    auditor, head = await world.granted("eve", "auditor"), await world.head()
    for person in (world.operator, auditor):
        found = {need["kind"]: need for need in (await person.attention())["needs"]}
        assert ids(found.values()) == ids((await person.needs())["needs"])
        assert found["mail"]["message"]["from"] == "db-1"
        assert found["paused"]["thread"]["subject"] == "Who retries a declined card?"
        assert [found[kind]["task"]["id"] for kind in ("failed", "question", "review")] == [
            "backfill",
            "limits",
            "tax",
        ]
        assert ids(found["dispute"]["entry"]["disputes"], "agent") == ["qa-1"]
        assert set((await person.overview())["needs"].values()) == {1}
    assert await world.head() == head
    assert (await world.operator.overview(at=40))["needs"] == {}


async def test_a_narrow_grant_is_shown_and_counted_nothing_beyond_its_topics_and_mail(world):
    await world.add("secret-1", topic="hr", max_attempts=1)
    await world.add("secret-2", "secret-3", topic="hr")
    await world.add("open", topic="api")
    await world.add("next", topic="api", after=["open", "secret-2"])
    await world.add("secret-4", topic="hr", after=["open"])
    bob = world.agent("bob")
    await bob.do("secret-1", "failed")
    await bob.do("secret-3", "blocked")
    await bob.take(id="secret-2")
    await bob.update_state(uri="hr/note/secret", body="secret", digest="secret")
    await world.lead.review(target="hr/note/secret", verdict="contest", reason="secret")
    ann = await world.granted("ann", topics=["api"])
    await ann.take(id="open")
    await bob.say(to=["operator"], body="secret")
    thread = (await bob.say(to=["lead"], subject="secret", body="secret"))["thread"]
    await bob.say(thread=thread, to=["ann"], body="for ann")
    await bob.say(thread=thread, to=["lead"], body="secret")
    for name in (
        "needs",
        "attention",
        "browse_agents",
        "conversations",
        "browse_tasks",
        "task_graph",
        "timeline",
        "latest_events",
    ):
        assert "secret" in str(await getattr(world.operator, name)()), name
        reply = await getattr(ann, name)()
        assert (reply["ok"], "secret" in str(reply)) == (True, False), name
    assert (await world.operator.overview())["needs"]["dispute"] == 1
    overview = await ann.overview()
    assert (overview["counts"], overview["entries"]) == ({"claimed": 1, "blocked": 1}, 0)
    assert overview["needs"] == {"mail": 1}
    assert ids((await ann.conversations())["threads"], "messages") == [1]
    assert (await ann.browse_agents())["working"] == 1
    assert not any("more" in task for task in (await ann.task_graph())["tasks"])
    assert (await ann.task_graph(id="secret-2"))["error"] == "not_found"
    assert (await ann.verification())["error"] == "forbidden"
    for event in await world.events():
        assert "secret" not in str(await ann.whole_event(seq=event.seq))


async def test_tasks_are_paged_and_filtered_within_each_state(world):
    await world.add(*(f"a{n}" for n in range(12)))
    await world.add("urgent", priority=0, labels=["Straße"])
    for name in ("a3", "a1"):
        await world.agent("ann").do(name)

    async def browse(**arguments):
        groups = (await world.lead.browse_tasks(**arguments))["groups"]
        return {group["state"]: (group["total"], ids(group["tasks"])) for group in groups}

    assert await browse(limit=2) == {"ready": (11, ["urgent", "a0"]), "done": (2, ["a1", "a3"])}
    assert await browse(state="ready", offset=10) == {"ready": (11, ["a11"])}
    assert await browse(q="DO a1", offset=1) == {"ready": (2, ["a11"]), "done": (1, [])}
    assert await browse(q="strasse") == {"ready": (1, ["urgent"])}
    assert await browse(q="%") == {}


async def test_the_first_views_cost_no_more_on_a_larger_board(local_world, monkeypatch):
    world, steps, reading = local_world, [], local_world.dispatcher.kernel.store.reading

    @contextmanager
    def counting():
        with reading() as view:
            view.raw.set_progress_handler(lambda: steps.append(1), 10)
            yield view
            view.raw.set_progress_handler(None, 0)

    async def costs(numbers):
        tasks = [{"id": f"t{n}", "title": "x", "after": [f"t{n - 1}"] * (n % 3 == 1)} for n in numbers]
        await world.lead.add_tasks(tasks=tasks)
        await asyncio.gather(*(world.agent(f"w{n}").do(f"t{n}") for n in numbers[2::3]))
        found = []
        for name, given in (("overview", {}), ("attention", {}), ("browse_tasks", {"limit": 5})):
            steps.clear()
            assert (await getattr(world.operator, name)(**given))["ok"]
            found.append(len(steps))
        return found

    monkeypatch.setattr(world.dispatcher.kernel.store, "reading", counting)
    small, large = await costs(range(30)), await costs(range(30, 180))
    assert all(0 < after < 1.3 * before for before, after in zip(small, large, strict=True)), (small, large)


async def test_a_graph_is_bounded_and_owns_up_to_what_lies_beyond(world):
    await world.add("root", "alone")
    await world.add("hub", "cousin", after=["root"])
    await world.add(*(f"leaf{n}" for n in range(30)), after=["hub"])
    await world.add("part", parent="leaf0")
    small = await world.lead.task_graph(id="hub", limit=5)
    assert ids(small["tasks"]) == ["hub", "root", "leaf0", "leaf1", "leaf2"]
    assert [task.get("more") for task in small["tasks"]] == [28, 1, 1, None, None]
    assert (len(small["edges"]), small["full"]) == (4, True)
    assert set(ids((await world.lead.task_graph(id="leaf0"))["tasks"])) == {"leaf0", "part", "hub", "root"}
    whole = await world.lead.task_graph()
    assert (len(whole["tasks"]), len(whole["edges"]), whole["full"]) == (34, 34, False)
    assert ("part", "leaf0", "child") in whole["edges"]


async def test_the_timeline_ends_each_claim_however_it_ended(world, monkeypatch):
    await world.add("old", "done", "taken", "cancelled", "expired", "held")
    await world.agent("early").do("old")
    start = world.clock()
    held = {name: await world.agent(name).take(id=name) for name in ("done", "taken", "cancelled", "held")}
    await world.agent("expired").take(id="expired", ttl_s=90)
    world.clock.advance(100)
    await world.agent("done").end(held["done"])
    await world.operator.take_back_task(id="taken")
    await world.operator.edit_task(id="cancelled", state="cancelled")
    world.clock.advance(10)
    # These end no claim.
    await world.operator.edit_task(id="taken", state="cancelled")
    await world.operator.edit_task(id="taken", state="open")
    await world.operator.edit_task(id="old", state="open")
    spans = (await world.lead.timeline(last_s=60))["spans"]
    assert {span["agent"]: (span.get("outcome"), span["start"], span.get("end")) for span in spans} == {
        "held": (None, start, None),
        **{name: (name, start, start + 100_000) for name in ("done", "taken", "cancelled", "expired")},
    }
    assert ids((await world.lead.timeline(last_s=5))["spans"]) == ["held"]
    monkeypatch.setattr(timeline, "_MOST_SPANS", 2)
    cut = await world.lead.timeline()
    assert (len(cut["spans"]), cut["complete_from"]) == (3, start + 100_000)


async def test_the_latest_events_page_back_to_the_first(world):
    await world.add("a", "b", "c", body="x" * 5000)
    seen, before = [], None
    while "before" in (page := await world.operator.latest_events(limit=3, before=before)):
        seen, before = seen + page["events"], page["before"]
    assert ids(seen + page["events"], "seq") == [event.seq for event in reversed(await world.events())]
    added = (await world.operator.latest_events(types="task.added", actor="lead"))["events"]
    assert ids(added, "about") == ["task:c", "task:b", "task:a"]
    assert len(added[0]["text"]["body"]) < 1000


async def test_verification_goes_on_from_where_it_stopped(world, monkeypatch):
    monkeypatch.setattr(journal, "STEP_EVENTS", 5)
    await world.add("a", "b", "c", body="x" * 20_000)
    await world.operator.erase(seqs=[3], reason="private")
    steps = [await world.operator.verification() for _ in range(3)]
    assert ids(steps, "state") == ["checking", "verified", "verified"]
    assert (steps[0]["checked"], steps[1]["cursor"]) == (5, await world.head())
    await world.add("d")
    assert (await world.operator.verification())["cursor"] == await world.head()
    assert (await world.operator.verification(again=True))["checked"] == 5


@pytest.mark.parametrize(
    ("change", "again", "fault"),
    [
        ("UPDATE texts SET text = '{}' WHERE seq = 3", True, "Event 3: its text does not match"),
        ("DELETE FROM texts WHERE seq = 3", True, "Event 3: its text is gone"),
        ("DELETE FROM journal WHERE seq > 3", False, "removed or replaced"),
    ],
)
async def test_verification_names_damage(local_world, tmp_path, change, again, fault):
    await local_world.add("a", "b")
    assert (await local_world.operator.verification())["state"] == "verified"
    with closing(sqlite3.connect(next(tmp_path.glob("board/*.db")), isolation_level=None)) as db:
        for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            db.execute(f"DROP TRIGGER {name}")
        db.execute(change)
    for reply in (
        await local_world.operator.verification(again=again),
        await local_world.operator.verification(),
    ):
        assert (reply["state"], fault in reply["fault"]) == ("damaged", True)
