import os

from tests.support.batches import between_parts


async def statuses(world):
    rows = [row for hidden in (False, True) for row in (await world.lead.list_keys(hidden=hidden))["entries"]]
    return {row["uri"].rpartition("/")[2]: row["status"] for row in rows}


async def test_old_entries_go_stale_unless_pinned_or_depended_on_and_are_then_archived_not_deleted(world):
    lead, operator = world.lead, world.operator
    for name in ("old", "pinned", "cited", "input", "fresh", "wanted"):
        await lead.update_state(uri=f"t/log/{name}", digest="d", body="kept")
    await lead.update_state(uri="t/note/lasting", digest="d", sources=["t/log/cited"])
    await world.add("a", inputs=["t/log/input@1"])
    await operator.pin(uri="t/log/pinned")
    await operator.set_config(name="curation.lifetimes_s", value={"log": 100})
    world.clock.advance(99)
    await lead.update_state(uri="t/log/fresh", append=True, body="+")
    world.clock.advance(1)
    assert {name for name, status in (await statuses(world)).items() if status == "stale"} == {
        "old",
        "wanted",
    }
    assert (await lead.status())["health"] == {"stale": 2}
    await lead.link_state(src="t/note/lasting", rel="cites", dst="t/log/wanted")
    head = await world.head()
    assert ((await operator.survey())["archived"], await world.head()) == (["t/log/old"], head)
    assert (await operator.curate())["archived"] == ["t/log/old"]
    (entry,) = (await lead.get_state(uris="t/log/old", mode="full"))["entries"]
    assert (entry["status"], entry["body"], (await lead.search_keys(q="old"))["found"]) == (
        "archived",
        "kept",
        0,
    )
    await operator.pin(uri="t/log/old")
    await world.agent("ann").do()
    world.clock.advance(100)
    assert {name for name, status in (await statuses(world)).items() if status != "unverified"} == {
        "input",
        "fresh",
        "wanted",
    }


async def test_a_crowded_topic_gets_one_task_to_roll_it_up(world):
    await world.operator.set_config(name="curation.crowded", value=3)
    for uri in ("busy/n/a", "busy/n/b", "busy/n/c", "calm/n/a"):
        await world.lead.update_state(uri=uri, digest="d")
    assert ((reply := await world.operator.curate())["crowded"], reply["tasks"]) == (["busy"], [])
    assert [(await world.operator.curate(file_tasks=True))["tasks"] for _ in range(2)] == [["t1"], []]
    assert (await world.task("t1"))["topic"] == "busy"


async def test_an_entry_made_from_a_file_shows_when_that_file_has_changed(local_world, tmp_path):
    async def shown(mode="digest"):
        return (await local_world.lead.get_state(uris="t/file/a", mode=mode))["entries"][0].get("file_is")

    (file := tmp_path / "a é.txt").write_text("one")
    await local_world.lead.update_state(uri="t/file/a", source_path=file.name)
    os.utime(file, (1, 1))
    assert await shown() is None
    file.write_text("two")
    assert [await shown(), await shown("full")] == ["changed", "changed"]
    file.unlink()
    assert await shown() == "gone"


async def test_a_backlog_goes_stale_in_steps_so_that_no_call_holds_the_lock_for_long(world, monkeypatch):
    monkeypatch.setattr("tallyboard.policies.governance.curation.PER_BATCH", 2)
    for name in "abc":
        await world.lead.update_state(uri=f"t/log/{name}", digest="d")
    await world.operator.set_config(name="curation.lifetimes_s", value={"log": 1})
    world.clock.advance(1)
    await world.lead.update_state(uri="t/note/a", digest="d")
    assert (await world.lead.status())["health"] == {"stale": 3}
    assert [len(event.data["versions"]) for event in await world.events("entry.went_stale")] == [2, 1]


async def test_curate_archives_in_batches_and_spares_what_was_pinned_meanwhile(world, monkeypatch):
    monkeypatch.setattr("tallyboard.policies.governance.curation.PER_BATCH", 2)
    uris = [f"t/log/{name}" for name in "abcde"]
    for uri in uris:
        await world.lead.update_state(uri=uri, digest="d")
    await world.operator.set_config(name="curation.lifetimes_s", value={"log": 1})
    world.clock.advance(1)

    async def pin_once_begun():
        if len(await world.events("entry.archived")) == 1:
            await world.operator.pin(uri=uris[-1])

    with between_parts(pin_once_begun):
        assert (await world.operator.curate())["archived"] == uris[:-1]
    assert [len(event.data["versions"]) for event in await world.events("entry.archived")] == [2, 2]


async def test_a_new_lifetime_has_marked_all_that_is_due_when_the_call_returns(world, monkeypatch):
    monkeypatch.setattr("tallyboard.policies.governance.curation.PER_BATCH", 2)
    for name in "abcde":
        await world.lead.update_state(uri=f"t/log/{name}", digest="d")
    world.clock.advance(1)
    await world.operator.set_config(name="curation.lifetimes_s", value={"log": 1})
    assert [len(event.data["versions"]) for event in await world.events("entry.went_stale")] == [2, 2, 1]
