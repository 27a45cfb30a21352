import pytest

from tallyboard.kernel import journal


def told(reply):
    return [(line["actor"], line["rule"], line["what"]) for line in reply["story"]]


async def test_a_tasks_story_says_who_did_what_and_which_rule_decided(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("first")
    await world.add("a", after=["first"])
    await world.add("ab")
    await world.operator.edit_task(id="a", priority=0, title="better")
    await bob.do("first")
    story = (await world.operator.why(target="first"))["story"]
    [done] = [row["seq"] for row in story if row["type"] == "task.done"]
    one = await ann.take(id="a", ttl_s=60)
    await ann.claim_task(id="a", ttl_s=90, progress="half way")
    await bob.claim_task(id="a")
    world.clock.advance(100)
    two = await bob.take(id="a")
    await ann.end(one)
    await bob.end(two, digest="all green")
    reply = await world.operator.why(target="a")
    assert reply["task"]["state"] == "done"
    assert told(reply) == [
        ("lead", "tasks", "added a (after first)"),
        ("operator", "tasks", "changed the title, priority to 0"),
        ("bob", "readiness", f"made a ready, after event {done}: bob finished first"),
        ("ann", "tasks", f"claimed a (attempt 1; fence {one['fence']})"),
        ("ann", "tasks", "noted progress on a"),
        ("bob", "access", "was refused claim_task: held"),
        ("board", "leases", "took a from ann, whose claim had run out"),
        ("board", "readiness", "made a ready"),
        ("bob", "tasks", f"claimed a (attempt 2; fence {two['fence']})"),
        ("ann", "tasks", "reported done after losing the claim on a"),
        ("ann", "access", "was refused release_task: stale_claim"),
        ("bob", "tasks", "finished a"),
    ]
    assert reply["story"][-1]["said"] == "all green"
    then = await world.operator.why(target="a", at=one["fence"])
    assert (then["task"]["holder"], told(then)) == ("ann", told(reply)[:4])
    await world.operator.erase(seqs=reply["story"][-1]["seq"], reason="test")
    assert (await world.operator.why(target="a"))["story"][-1]["said"] == "[erased]"


async def test_a_result_rests_on_the_versions_of_its_time(world):
    ann, lead = world.agent("ann"), world.lead
    await lead.update_state(uri="a/fact/root", digest="root", body="r")
    await lead.update_state(uri="a/spec/s", digest="old", body="1", sources=["a/fact/root"])
    await world.add("t", topic="a", inputs=["a/spec/s"])
    task = await ann.take()
    await ann.update_state(uri="a/result/r", digest="made", body="x", sources=["a/spec/s"])
    await ann.end(task, results=["a/result/r", "src/a.py"])
    await lead.update_state(uri="a/spec/s", digest="new", body="2")
    await ann.update_state(uri="a/result/r", digest="later", body="y")
    found = (await lead.why(target="t"))["rests_on"]
    assert [(row["uri"], row["version"], row.get("latest"), row["how"]) for row in found] == [
        ("a/spec/s", 1, 2, "handed to attempt 1"),
        ("a/result/r", 1, 2, "its result"),
        ("a/fact/root", 1, None, "a/spec/s@1 derived_from"),
    ]
    entry = await lead.why(target="a/result/r@1")
    assert [row["uri"] for row in entry["rests_on"]] == ["a/spec/s", "a/fact/root"]
    assert [line["type"] for line in entry["story"]] == [
        *("entry.written", "entry.linked", "task.done", "entry.written")
    ]


async def test_who_held_a_file_is_found_through_the_folders_above_it(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await ann.claim_paths(paths=["src/", "docs"], reason="refactor", ttl_s=600)
    await bob.claim_paths(paths="src2/a.py", ttl_s=10_000)
    world.clock.advance(900)
    await bob.claim_paths(paths="./src/a.py")
    reply = await world.operator.why(target="src//a.py", at="10m ago")
    assert [(row["agent"], row["path"], row["reason"]) for row in reply["held"]] == [
        ("ann", "src/", "refactor")
    ]
    assert told(await world.operator.why(target="src/a.py")) == [
        ("ann", "paths", "claimed docs, src/"),
        ("board", "leases", "took docs, src/ from ann, whose claim had run out"),
        ("bob", "paths", "claimed src/a.py"),
    ]


async def test_a_prefix_settles_what_a_name_means(local_world):
    await local_world.add("docs")
    why = local_world.lead.why
    assert "task" in await why(target="docs")
    assert (await why(target="path:docs"))["path"] == "docs"
    for missing in ("task:nope", "entry:a/b/c", "/etc/passwd"):
        assert (await why(target=missing))["error"] == "not_found"


async def test_a_long_story_is_read_page_by_page(local_world):
    ann = local_world.agent("ann")
    for n in range(30):
        await ann.update_state(uri="a/log/l", digest=f"step {n}", body="x", append=n > 0)
    pages = [await ann.why(target="a/log/l", budget_tokens=300)]
    while "next_page" in pages[-1]:
        pages.append(await ann.why(target="a/log/l", budget_tokens=300, page=pages[-1]["next_page"]))
    assert pages[0]["omitted"] == 30 - len(pages[0]["story"]) > 0
    assert [line["said"] for page in pages for line in page["story"]] == [f"step {n}" for n in range(30)]


async def test_a_story_that_is_told_again_reads_only_new_events(local_world, monkeypatch):
    ann, scan, scanned = local_world.agent("ann"), journal.scan, []

    def noting(store, after, last, needles):
        scanned.append((after, last))
        return scan(store, after, last, needles)

    async def told(**more):
        return [line["type"] for line in (await ann.why(target="path:a.py", **more))["story"]]

    monkeypatch.setattr(journal, "scan", noting)
    await ann.claim_paths(paths="a.py")
    then = (await local_world.operator.head())["seq"]
    assert await told() == await told() == ["paths.claimed"]
    await ann.release_paths()
    assert await told() == ["paths.claimed", "paths.released"]
    assert await told(at=then) == ["paths.claimed"]
    assert scanned == [(0, then), (then, then + 1)]


async def test_stories_and_reports_keep_within_the_grant(world):
    await world.lead.update_state(uri="pay/note/zebra", digest="d", body="b")
    await world.lead.update_state(uri="web/note/n", digest="d", body="b", sources=["pay/note/zebra"])
    await world.add("zebra", topic="pay", paths=["src"])
    await world.add("page", topic="web", after=["zebra"], inputs=["pay/note/zebra"])
    await world.agent("ann").do("zebra")
    await world.agent("ann").do("page")
    narrow = await world.granted("bob", topics=["web"])
    for target in ("page", "web/note/n", "src"):
        assert "zebra" in await world.operator.text("why", target=target)
        assert "zebra" not in await narrow.text("why", target=target)
    assert (await narrow.why(target="zebra"))["story"] == []
    assert [(row["topic"], row["done"]) for row in (await narrow.report())["topics"]] == [("web", 1)]


@pytest.fixture
async def worked(world):
    """1,000 seconds of work."""
    ann, bob, cy = map(world.agent, ("ann", "bob", "cy"))
    await world.add("a", topic="x", review=True)
    await world.add("b", topic="y")
    world.clock.advance(100)
    await ann.take(id="a", ttl_s=200)
    world.clock.advance(200)
    task = await bob.take(id="a")
    await bob.update_state(uri="x/note/n", digest="d", body="one two three")
    await bob.claim_paths(paths="hot")
    await ann.claim_paths(paths="hot/file")
    waiting = await world.start_waiting(cy.claim_paths(paths="hot", wait_s=50))
    world.clock.advance(40)
    await bob.release_paths()
    await waiting
    await cy.release_paths()
    world.clock.advance(60)
    await bob.end(task)
    await cy.review(target="a", verdict="endorse")
    waiting = await world.start_waiting(ann.claim_task(topic="z", wait_s=50))
    world.clock.advance(30)
    await world.add("c", topic="z")
    await ann.take(id=(await waiting)["task"]["id"])
    world.clock.advance(570)
    return world


def figures(rows):
    return {next(iter(row.values())): {k: v for k, v in list(row.items())[1:] if v} for row in rows}


async def test_the_report_adds_up_work_by_agent_and_topic(worked):
    reply = await worked.operator.report()
    assert figures(reply["agents"]) == {
        "bob": {"done": 1, "held_s": 100, "retries": 1, "tokens": 3},
        "ann": {"held_s": 770, "expiries": 1, "waited_s": 30},
        "cy": {"waited_s": 40},
    }
    assert figures(reply["topics"]) == {
        "x": {"done": 1, "held_s": 300, "retries": 1, "expiries": 1, "waited_s": 100, "tokens": 3},
        "y": {"waited_s": 1000},
        "z": {"held_s": 570},
    }
    assert figures(reply["paths"]) == {"hot": {"refusals": 2, "waits": 1, "waited_s": 40}}


async def test_what_was_imported_as_done_or_parked_is_nobodys_work(world):
    tasks = [{"id": state, "title": state, "state": state} for state in ("done", "parked", "open")]
    await world.lead.import_tasks(plan="p", tasks=tasks)
    await world.agent("ann").do("open")
    world.clock.advance(60)
    reply = await world.operator.report()
    assert (figures(reply["agents"]), figures(reply["topics"])) == (
        {"ann": {"done": 1}},
        {"general": {"done": 1}},
    )


async def test_a_period_counts_only_its_part_of_a_claim(worked):
    reply = await worked.operator.report(since="850s ago", until="750s ago")
    assert figures(reply["agents"]) == {"ann": {"held_s": 100}}
    assert figures(reply["topics"]) == {"x": {"held_s": 100}, "y": {"waited_s": 100}}
    assert figures((await worked.operator.report(topic="z"))["topics"]) == {"z": {"held_s": 570}}
    assert (await worked.operator.report(since="1s ago", until="9s ago"))["error"] == "invalid"


async def test_a_period_reads_only_what_bears_on_it_and_counts_as_if_it_had_read_all(worked, monkeypatch):
    await worked.agent("ann").do("c")
    worked.clock.advance(1000)
    history = (await worked.operator.head())["seq"]
    await worked.add("d")
    worked.clock.advance(1000)
    await worked.agent("ann").do("d")
    periods = [{"since": f"{ago}s ago"} for ago in (2950, 2800, 2680, 2620, 2590, 2100, 1500, 500)]
    periods += [period | {"until": "2580s ago"} for period in periods[:5]]
    scan, starts = journal.scan, []
    monkeypatch.setattr(journal, "scan", lambda store, at, *rest: starts.append(at) or scan(store, at, *rest))
    quick = [await worked.operator.report(**period) for period in periods]
    assert starts[6:8] == [history, history]
    monkeypatch.setattr("tallyboard.projections.tasks.browsing.open_since", lambda view, seq: (0, []))
    assert [await worked.operator.report(**period) for period in periods] == quick


async def test_a_claim_or_a_wait_that_ran_out_unseen_counts_up_to_its_deadline(world):
    ann, bob = world.agent("ann"), world.agent("bob")
    await world.add("a")
    await ann.take(ttl_s=100)
    await ann.claim_paths(paths="hot", ttl_s=86_400)
    world.clock.advance(10)
    await ann.take(ttl_s=200)
    await bob.claim_paths(paths="hot", wait_s=0.01)
    world.clock.advance(5000)
    for period in ({"until": "1000s ago"}, {}):
        agents = figures((await world.operator.report(**period))["agents"])
        assert (agents["ann"]["held_s"], agents["bob"]["waited_s"]) == (210, 30)
    assert list((await world.lead.report())["paths"][0]) == ["path", "waits", "waited_s"]


async def test_refuted_work_is_taken_back_from_the_report_and_reopened_work_is_not(world):
    await world.add("a", "b")
    for _ in range(2):
        await world.agent("ann").do()
    await world.operator.verdict(target="a", verdict="refute", reason="no")
    await world.lead.edit_task(id="b", state="open")
    assert figures((await world.operator.report())["agents"]) == {"ann": {"done": 1}}


async def test_a_story_tells_how_a_claim_a_doubt_and_a_wait_ended(world):
    ann, bob = world.agent("ann"), world.agent("bob")

    async def story(target):
        return [what for _, _, what in told(await world.operator.why(target=target))]

    await world.add("a", review=True)
    await ann.take()
    await world.lead.edit_task(id="a", state="open")
    await ann.do()
    await bob.review(target="a", verdict="endorse")
    assert {"reopened a, taking it from ann", "accepted a as done"} <= set(await story("a"))

    for name, sources in (("a", []), ("b", ["t/n/a"]), ("c", [])):
        await ann.update_state(uri=f"t/n/{name}", digest="d", sources=sources)
    await bob.review(target="t/n/a", verdict="contest", reason="no")
    assert "in doubt" in (await story("t/n/b"))[-1]
    await bob.review(target="t/n/a", verdict="withdraw")
    assert (await story("t/n/b"))[-1].startswith("lifted the doubt")
    assert len(await story("t/n/c")) == 1

    await ann.claim_paths(paths=["hot", "cold"])
    await bob.claim_paths(paths="hot", wait_s=0.01)
    await bob.release_paths()
    assert ((await story("hot"))[-1], len(await story("cold"))) == ("ended the wait of bob", 1)
