"""Settings, plug-ins and versions: every process follows the same rules, or does not write."""

import asyncio
import json
from dataclasses import replace

import pytest

from tallyboard.board.plugin import OPERATIONS, Reply
from tallyboard.board.wiring import ENTRY_POINTS, catalog
from tallyboard.kernel import EventType, Policy, Projection, Refusal, Setting, Table, replay, schema
from tallyboard.kernel.registry import Names
from tallyboard.projections.tasks.events import ADDED, EXPIRED
from tests.support.exports import first, parsed, rechained, refusal_of, restored, story, verified
from tests.support.rig import MARKED, Rig, built_in, installed, operator_of, raising, tallied, tally


@pytest.fixture
async def rig(new_location, clock):
    async with Rig(new_location(), clock, installed(tally())) as rig:
        yield rig


@pytest.fixture
async def local_rig(tmp_path, clock):
    async with Rig(str(tmp_path / "board"), clock, installed(tally())) as rig:
        yield rig


def upgraded(code):
    """The next release, in which a built-in projection has changed."""
    changed, *same = code.projections
    return replace(code, projections=(replace(changed, version=changed.version + 1), *same))


def drop_projections(world):
    with world.kernel.store.writing(10) as db:
        for projection in schema.current_rules(db, world.code).projections:
            for table in projection.tables:
                db.run(f"DROP TABLE {table.name}")


async def test_a_setting_is_an_event_that_a_running_process_follows_at_once(world):
    ann = world.agent("ann", process=await world.process())
    await world.add("a", "b")
    await world.operator.set_config(name="claims.ttl_s", value=77)
    assert (await ann.take(id="a"))["expires_in_s"] == 77
    await world.operator.set_config(name="claims.ttl_s")
    assert (await ann.take(id="b"))["expires_in_s"] == 1800
    assert [event.data["value"] for event in await world.events("setting.changed")] == [77, None]


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("claims.ttl_s", 0, "from 1 to 86400"),
        ("claims.ttl_s", True, "whole number"),
        ("claims.ttl", 5, "Did you mean 'claims.ttl_s'"),
        ("policy.tally", 1, "true or false"),
        ("policy.absent", True, "must be installed"),
    ],
)
async def test_a_bad_setting_is_refused_with_a_hint(local_rig, name, value, hint):
    assert hint in (await local_rig.operator.set_config(name=name, value=value))["message"]
    assert await local_rig.events("setting.changed") == []


async def test_switching_on_builds_the_projection_from_history_for_every_process(rig):
    elsewhere = rig.agent("ann", process=await rig.process())
    await rig.add("a")
    assert (await elsewhere.mark(word="early"))["error"] == "not_found"
    await rig.switch("tally", True)
    assert (await elsewhere.mark(word="b"))["ok"]
    assert await tallied(rig) == ["a", "b"]
    assert rig.verify().cursor == await rig.head()


async def test_a_switch_holds_for_the_rest_of_its_group(rig):
    await asyncio.gather(rig.add("a"), rig.switch("tally", True), rig.add("b"))
    assert sorted(await tallied(rig)) == ["a", "b"]
    assert rig.verify().cursor == await rig.head()


async def test_a_package_registers_through_an_entry_point(local_rig, tmp_path, monkeypatch):
    (info := tmp_path / "site" / "tally-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tally\nVersion: 1.0\n")
    points = "tally = tests.support.rig:TALLY\nmisnamed = tests.support.rig:TALLY\nbroken = no_such_module:X"
    (info / "entry_points.txt").write_text(f"[{ENTRY_POINTS}]\n{points}\n")
    monkeypatch.syspath_prepend(info.parent)
    local_rig.code = catalog.__wrapped__()
    await local_rig.restart()
    for name, why in (("misnamed", "not a Policy named misnamed"), ("broken", "no_such_module")):
        assert why in (await local_rig.operator.set_config(name=f"policy.{name}", value=True))["message"]
    await local_rig.switch("tally", True)
    assert (await local_rig.lead.mark(word="a"))["ok"]


async def test_a_process_that_lacks_a_policy_reads_but_does_not_write_and_says_why(rig):
    lacking = await rig.process(code=catalog())
    await rig.switch("tally", True)
    head = await rig.head()
    reply = await rig.agent("ann", process=lacking).add_tasks(tasks=[{"title": "x"}])
    assert reply["error"] == "unavailable"
    assert "tally (not installed)" in reply["message"]
    assert (await operator_of(lacking).status())["ok"]
    with pytest.raises(Refusal, match="tally"):
        await lacking.kernel.check()
    assert await rig.head() == head


async def test_a_process_that_lacks_a_policy_changes_no_other_setting(local_rig):
    await local_rig.switch("tally", True)
    lacking = operator_of(await local_rig.process(code=catalog()))
    assert (await lacking.set_config(name="claims.ttl_s", value=5)).get("error") == "unavailable"


async def test_switching_off_needs_none_of_the_code_and_its_events_are_then_skipped(rig, new_location):
    await rig.switch("tally", True)
    await rig.lead.mark(word="kept")
    rig.code = catalog()
    await rig.restart()
    await rig.switch("tally", False)
    await rig.add("a")
    assert "tally" not in json.loads(await rig.state())
    assert rig.verify() == await restored(await rig.export(), new_location())
    assert refusal_of(verified, (await rig.export()).replace(b"kept", b"lost")).code == "damaged"
    rig.code = installed(tally())
    await rig.restart()
    await rig.switch("tally", True)
    assert await tallied(rig) == ["kept", "a"]


async def test_a_policy_that_went_missing_in_an_upgrade_can_still_be_switched_off(local_rig):
    await local_rig.switch("tally", True)
    newer = operator_of(await local_rig.process(code=upgraded(catalog())))
    assert (await newer.set_config(name="policy.tally", value=False))["ok"]


async def test_a_plug_ins_event_that_another_policy_decided_does_not_block_a_restore(local_rig, tmp_path):
    local_rig.code = installed(tally(decided_by="tasks"))
    await local_rig.restart()
    await local_rig.switch("tally", True)
    assert (await local_rig.lead.mark(word="a"))["ok"]
    found = await restored(await local_rig.export(), str(tmp_path / "copy"), local_rig.code)
    assert found.cursor == await local_rig.head()


async def test_an_unknown_type_of_a_plug_in_that_is_on_is_not_skipped(local_rig, tmp_path):
    await local_rig.switch("tally", True)
    await local_rig.lead.mark(word="a")
    lines = parsed(await local_rig.export())
    first(lines, "tally.marked")["event"]["type"] = "tally.struck_out"
    with pytest.raises(Refusal, match="unknown type"):
        await restored(rechained(lines), str(tmp_path / "copy"), local_rig.code)


def applying(name, kind, table=None, version=1):
    """A plug-in that applies one type, and fails on any data but its own."""
    tables = [Table(table or name, "seq INTEGER", "seq")]
    projection = Projection(
        name, version, tables, {kind: lambda db, event: event.data[name]}, lambda view: ()
    )
    return Policy(name, projections=[projection])


@pytest.mark.parametrize(
    ("plug_in", "taken"),
    [
        (applying("stars", EventType("agent.joined")), "the event type agent.joined"),
        (applying("stars", MARKED, table="Journal"), "the table journal"),
        (applying("stars", MARKED, table="tasks"), "the table tasks"),
        (applying("stars", MARKED, table="tasks_0"), "the table tasks_0"),
        (applying("grants", MARKED, table="stars"), "the projection grants"),
    ],
)
async def test_a_plug_in_that_takes_a_name_in_use_is_not_switched_on(tmp_path, clock, plug_in, taken):
    async with Rig(str(tmp_path / "board"), clock, installed(plug_in)) as rig:
        reply = await rig.operator.set_policy(name=plug_in.name, on=True)
        assert f"{taken} exists already" in reply["message"]
        assert (await rig.agent("ann").join())["ok"]


async def test_every_table_of_a_store_is_closed_to_plug_ins(world):
    names = Names()
    names.take(world.kernel.rules.projections, "the board")
    with world.kernel.store.reading() as view:
        tables = view.tables()
    for table in tables:
        with pytest.raises(ValueError, match="exists already in the board"):
            names.take(applying("stars", MARKED, table).projections, "stars")


async def test_a_clash_of_two_plug_ins_names_both(tmp_path, clock):
    code = installed(tally(), applying("stars", EventType("stars.given"), table="tally"))
    async with Rig(str(tmp_path / "board"), clock, code) as rig:
        await rig.switch("tally", True)
        reply = await rig.operator.set_policy(name="stars", on=True)
        assert "in the policy stars, and the policy tally cannot" in reply["message"]


@pytest.mark.parametrize("name", ["marked", "stars.marked", "tallying.marked"])
async def test_a_plug_in_writes_no_type_that_another_could_come_to_own(tmp_path, clock, name):
    async with Rig(str(tmp_path / "board"), clock, installed(tally(marked=EventType(name)))) as rig:
        await rig.switch("tally", True)
        assert "must begin that name with its own" in (await rig.lead.mark(word="a"))["message"]
        assert await rig.events(name) == []


async def test_a_plug_in_that_shares_anothers_projection_does_not_take_its_types(local_rig):
    first = tally()
    local_rig.code = installed(first, Policy("alpha", projections=first.projections))
    await local_rig.restart()
    for name in ("tally", "alpha"):
        await local_rig.switch(name, True)
    await local_rig.lead.mark(word="a")
    assert [event.owner for event in await local_rig.events(MARKED.name)] == ["tally"]


async def test_a_plug_in_sees_the_events_of_one_that_is_off(local_rig):
    seen = []
    watching = Projection(
        "stars", 1, [], {MARKED: lambda db, event: seen.append(event.data)}, lambda view: ()
    )
    local_rig.code = installed(tally(), Policy("stars", projections=[watching]))
    await local_rig.restart()
    await local_rig.switch("tally", True)
    await local_rig.lead.mark(word="a")
    await local_rig.switch("tally", False)
    await local_rig.switch("stars", True)
    assert seen == [{"word": "a"}]


@pytest.mark.parametrize("policy_too", [False, True])
async def test_a_board_opens_in_a_release_that_has_taken_a_plug_ins_names(local_rig, policy_too):
    local_rig.code = installed(tally(version=2))
    await local_rig.restart()
    await local_rig.switch("tally", True)
    await local_rig.lead.mark(word="a")
    (theirs,) = applying("tally", EventType("tally.other" if policy_too else MARKED.name)).projections
    code = installed(Policy("tally")) if policy_too else local_rig.code
    local_rig.code = replace(code, projections=(*code.projections, theirs))
    await local_rig.restart()
    await local_rig.switch("tally", False)
    await local_rig.add("b")
    assert local_rig.verify().cursor == await local_rig.head()


@pytest.mark.parametrize("other", ["before", "watcher"])
async def test_an_event_names_its_own_plug_in_whichever_others_apply_it(local_rig, other):
    watching = Projection(other, 1, [], {MARKED: lambda db, event: None}, lambda view: ())
    local_rig.code = installed(tally(), Policy(other, projections=[watching]))
    await local_rig.restart()
    for name in ("tally", other):
        await local_rig.switch(name, True)
    await local_rig.lead.mark(word="a")
    assert [event.owner for event in await local_rig.events(MARKED.name)] == ["tally"]


BUG = raising(ZeroDivisionError())


@pytest.mark.parametrize(
    "parts",
    [
        pytest.param({"guard": BUG}, id="guard"),
        pytest.param({"next_deadline": lambda view: 0, "due": BUG}, id="due"),
        pytest.param({"next_deadline": BUG}, id="next_deadline"),
        pytest.param({"on_call": BUG}, id="on_call"),
        pytest.param({"react": {EXPIRED: BUG}}, id="reaction to an expiry"),
    ],
)
async def test_a_plug_in_that_crashes_can_be_switched_off(tmp_path, clock, parts):
    async with Rig(str(tmp_path / "board"), clock, installed(Policy("faulty", **parts))) as rig:
        await rig.add("a")
        await rig.agent("ann").take(ttl_s=10)
        await rig.switch("faulty", True)
        clock.advance(10)
        await rig.switch("faulty", False)
        assert (await rig.task("a"))["state"] != "claimed"


async def test_claims_expire_although_a_plug_ins_deadline_has_wrong_sql(new_location, clock, caplog):
    faulty = Policy("faulty", next_deadline=lambda view: view.one("SELECT at FROM nowhere"))
    async with Rig(new_location(), clock, installed(faulty)) as rig:
        await rig.add("a")
        await rig.agent("ann").take(ttl_s=10)
        await rig.switch("faulty", True)
        clock.advance(10)
        assert (await rig.task("a"))["state"] != "claimed"
        await rig.add("b")
    assert "policy faulty failed to name its deadline" in caplog.text


async def test_a_plug_in_whose_table_cannot_be_made_is_named_and_stays_off(new_location, clock):
    projection = Projection("odd", 1, [Table("odd", "k INTEGER", "no_such_column")], {}, lambda view: ())
    async with Rig(new_location(), clock, installed(Policy("odd", projections=[projection]))) as rig:
        reply = await rig.operator.set_config(name="policy.odd", value=True)
        assert "The policy odd has a table odd that cannot be made" in reply["message"]
        assert await rig.events("setting.changed") == []
        await rig.add("a")


async def test_a_restore_builds_the_projections_of_plug_ins_too(rig, new_location):
    await rig.add("a")
    await rig.switch("tally", True)
    await rig.lead.mark(word="b")
    await restored(await rig.export(), location := new_location(), rig.code)
    async with Rig(location, rig.clock, rig.code) as copy:
        assert await tallied(copy) == ["a", "b"]


async def test_a_new_version_rebuilds_once_with_progress_and_older_processes_stop(rig, monkeypatch):
    monkeypatch.setattr(replay, "_REPORT_EVERY", 4)
    await rig.add(*"abcd")
    before, reports = await rig.state(), []
    for _ in range(2):
        newer = await rig.process(code=upgraded(rig.code), progress=lambda *report: reports.append(report))
    assert reports == [(4, 10), (8, 10), (10, 10)]
    reply = await rig.lead.add_tasks(tasks=[{"title": "x"}])
    assert reply["error"] == "unavailable"
    assert "restart this process" in reply["message"]
    with pytest.raises(Refusal, match="newer Tallyboard"):
        await rig.process()
    with pytest.raises(Refusal, match="newer Tallyboard"), rig.kernel.store.writing(10) as db:
        schema.rebuild(db, rig.code)
    rig.kernel = newer.kernel
    assert await rig.state() == before


async def test_a_rebuild_that_fails_leaves_the_board_as_it_was(rig):
    await rig.add("a")
    before = await rig.state()
    with pytest.raises(ZeroDivisionError):
        await rig.process(code=upgraded(rig.code), progress=BUG)
    assert await rig.state() == before
    await rig.add("b")


async def test_a_new_version_of_a_projection_may_apply_fewer_types(local_rig):
    await local_rig.switch("tally", True)
    await local_rig.add("a")
    local_rig.code = installed(tally(version=2, counts_tasks=False))
    await local_rig.restart()
    assert await tallied(local_rig) == []


async def test_old_events_are_upcast_and_their_bytes_stay(rig):
    await rig.switch("tally", True)
    await rig.lead.mark(word="old")
    export = await rig.export()
    second = EventType(MARKED.name, 2, upcast=lambda v, data: {"word": f"{data['word']} from {v}"})
    rig.code = installed(tally(marked=second))
    await rig.restart()
    await rig.lead.mark(word="new")
    assert await tallied(rig) == ["old from 1", "new"]
    assert (await rig.export()).startswith(export)
    with pytest.raises(Refusal, match="newer Tallyboard"):
        await rig.process(code=installed(tally()))


@pytest.mark.parametrize(
    ("change", "why"), [({"v": 2}, "version 2 of task.added"), ({"type": "task.split"}, "unknown type")]
)
async def test_an_event_from_the_future_verifies_but_is_not_replayed(local_world, tmp_path, change, why):
    await local_world.add("a")
    lines = parsed(await local_world.export())
    first(lines, "task.added")["event"] |= change
    assert verified(rechained(lines)).events == len(lines)
    with pytest.raises(Refusal, match=f"unavailable.*{why}.*Upgrade"):
        await restored(rechained(lines), str(tmp_path / "copy"))


@pytest.mark.parametrize("way", ["open", "rebuild"])
async def test_projections_are_disposable_settings_and_plug_ins_included(rig, way):
    await story(rig)
    await rig.switch("tally", True)
    await rig.lead.mark(word="d")
    before = await rig.state()
    drop_projections(rig)
    if way == "open":
        await rig.restart()
    else:
        with rig.kernel.store.writing(10, bulk=True) as db:
            schema.rebuild(db, rig.code)
    assert await rig.state() == before


async def test_replay_calls_no_policy_and_reads_no_clock(rig, monkeypatch):
    await story(rig)
    before = await rig.state()
    hooks = dict.fromkeys(("guard", "next_deadline", "due", "on_call", "on_refusal"), BUG)
    tripwire = Policy("tripwire", react=dict.fromkeys(rig.kernel.rules.types.values(), BUG), **hooks)
    with rig.kernel.store.writing(10) as db, monkeypatch.context() as patch:
        patch.setattr(type(rig.clock), "__call__", BUG)
        patch.setattr("os.urandom", BUG)
        schema.rebuild(db, built_in(tripwire))
    assert await rig.state() == before


@pytest.mark.parametrize("forget", [None, lambda db, seqs: None])
async def test_a_plug_in_is_shown_text_only_if_it_can_forget_it(local_rig, forget):
    seen = []
    apply = {ADDED: lambda db, event: seen.append(event.text)}
    local_rig.code = installed(Policy("stars", projections=[Projection("stars", 1, [], apply, list, forget)]))
    await local_rig.restart()
    await local_rig.switch("stars", True)
    await local_rig.add("a")
    assert seen == [forget and {"title": "do a"}]


@pytest.mark.parametrize("name", ["max", "quotas.tasks"])
async def test_a_plug_in_with_a_setting_that_is_not_named_for_it_is_not_switched_on(tmp_path, clock, name):
    code = installed(Policy("stars", settings=[Setting.switch(name, False, "")]))
    async with Rig(str(tmp_path / "board"), clock, code) as rig:
        assert "must begin with stars" in (await rig.operator.set_policy(name="stars", on=True))["message"]


@pytest.mark.parametrize(
    ("data", "head", "said"),
    [
        ({"word": 0.5}, {}, "The policy tally gave a tally.marked"),
        ({"word": "a"}, {"n": {1}}, "wrote nothing"),
    ],
)
async def test_what_json_cannot_hold_in_a_plug_ins_event_or_reply_writes_nothing(local_rig, data, head, said):
    def decide(ctx, arguments):
        yield MARKED(data)

    policy = tally()
    tool = replace(policy.provides[0].value, decide=decide, answer=lambda *_: Reply(head))
    local_rig.code = installed(replace(policy, provides=[OPERATIONS.provide(tool)]))
    await local_rig.restart()
    await local_rig.switch("tally", True)
    assert said in (await local_rig.lead.mark(word="a"))["message"]
    assert await local_rig.events(MARKED.name) == []


async def test_sums_and_means_are_plain_numbers_on_either_store(world):
    await world.add("a")
    with world.kernel.store.reading() as view:
        found = view.one("SELECT sum(seq), avg(seq) FROM journal WHERE seq <= 2")
    assert repr(found) == "(3, 1.5)"
