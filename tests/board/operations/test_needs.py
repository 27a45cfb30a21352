"""The one list of what needs the person."""

import shlex

import pytest

from tallyboard.board.operations.needs import query
from tests.policies.tasks.test_importing import cut_short
from tests.support.cli import Cli


async def needs(agent, **arguments):
    return {(need["kind"], need["id"]): need for need in (await agent.needs(**arguments))["needs"]}


async def test_the_most_urgent_come_first_and_each_goes_once_it_is_settled(world):
    await world.add("checked", review=True)
    await world.add("broken", max_attempts=1)
    await world.add("dropped")
    await world.add("a", "b", "c", "d", after=["dropped"])
    ann = world.agent("ann")
    mail = (await ann.say(to=["operator"], subject="Keys", body="Where\nare they?"))["id"]
    await ann.do("broken", "failed", "no compiler")
    await world.lead.edit_task(id="dropped", state="cancelled")
    await ann.do("checked", "done", "it works")
    assert [(*about, need["text"]) for about, need in (await needs(world.operator)).items()] == [
        ("mail", mail, "ann: Keys: Where are they?"),
        ("stuck", "dropped", "a, b, c and 1 more cannot go on without dropped, which is cancelled"),
        ("failed", "broken", "do broken: 1 of 1 attempts spent: no compiler"),
        ("review", "checked", "do checked: it works"),
    ]
    await world.operator.say(reply_to=mail, body="Here")
    for name in ("broken", "dropped"):
        await world.lead.edit_task(id=name, state="open")
    await world.operator.verdict(target="checked", verdict="verify")
    assert await needs(world.operator) == {}


@pytest.mark.parametrize("mails_first", [True, False])
async def test_a_question_that_was_also_mailed_is_one_need_and_goes_with_its_answer(world, mails_first):
    await world.add("a", topic="api")
    ann = world.agent("ann")
    task = await ann.take()
    aside = (await ann.say(to=["operator"], body="The disk is nearly full."))["id"]
    if not mails_first:
        await ann.end(task, "blocked", "Which database?")
    asking = (await ann.say(to=["operator"], body="SQLite or PostgreSQL?"))["id"]
    if mails_first:
        await ann.end(task, "blocked", "Which database?")
    found = await needs(world.operator)
    assert [*found] == [("question", "a"), ("mail", aside)]
    assert (
        found["question", "a"]["text"] == f"ann asks: Which database? In mail {asking}: SQLite or PostgreSQL?"
    )
    assert "SQLite" not in str(await needs(world.lead))
    assert ("mail", asking) in await needs(world.operator, topic="web")
    await world.lead.edit_task(id="a", note="SQLite.")
    later = (await ann.say(to=["operator"], body="Anything else?"))["id"]
    assert [*await needs(world.operator)] == [("mail", later), ("mail", aside)]


async def test_a_failed_task_is_listed_once_with_what_it_holds_up(world):
    await world.add("a", topic="db", max_attempts=1)
    await world.add("b", topic="api", after=["a"])
    await world.agent("ann").do("a", "failed", "red")
    assert [need["text"] for need in (await needs(world.operator)).values()] == [
        "do a: It holds up b. 1 of 1 attempts spent: red"
    ]
    assert [*await needs(world.operator, topic="api")] == [("stuck", "a")]


async def test_status_counts_the_needs_for_a_planner_and_not_for_a_worker(world):
    await world.add("a")
    await world.add("b", gates=["approve"])
    await world.lead.join()
    ann = await world.granted("ann")
    await ann.say(to=["lead"], body="Hello.")
    await ann.do("a", "blocked")
    assert (await world.lead.status())["needs_person"] == {"question": 1, "gate": 1}
    assert "needs_person" not in await ann.status()


async def test_a_key_outlasts_an_edit_and_is_new_when_the_task_fails_again(world):
    async def key():
        return (await needs(world.operator))["failed", "a"]["key"]

    await world.add("a", max_attempts=1)
    await world.agent("ann").do("a", "failed")
    first = await key()
    await world.lead.edit_task(id="a", priority=0)
    assert await key() == first
    await world.lead.edit_task(id="a", state="open")
    await world.agent("ann").do("a", "failed")
    assert await key() != first


async def test_a_task_stuck_behind_a_hidden_one_does_not_name_it(world):
    await world.add("secret", topic="hr")
    await world.add("open", topic="api", after=["secret"])
    await world.lead.edit_task(id="secret", state="cancelled")
    found = await needs(await world.granted("ann", topics=["api"]))
    assert ([*found], "secret" in str(found)) == ([("stuck", "open")], False)
    assert await needs(world.operator, topic="hr") == {}


async def test_of_a_flood_the_newest_are_given_and_other_kinds_keep_their_place(world, monkeypatch):
    monkeypatch.setattr(query, "MOST_OF_A_KIND", 2)
    await world.add("a", "b", "c", max_attempts=1)
    await world.add("d", review=True)
    for name in "bac":
        await world.agent("ann").do(name, "failed")
    await world.agent("ann").do("d")
    reply = await world.operator.needs()
    assert ([need["id"] for need in reply["needs"]], reply["partial"]) == (["c", "a", "d"], ["failed"])


async def test_an_import_needs_the_person_once_it_has_fallen_silent(world, monkeypatch):
    monkeypatch.setattr("tallyboard.policies.tasks.imports.adding.TASKS_PER_BATCH", 3)
    await cut_short(world, plan="plan.md", tasks=[{"id": f"t{n}", "title": "x"} for n in range(9)])
    assert await needs(world.operator) == {}
    world.clock.advance(200)
    assert [kind for kind, _ in await needs(world.operator)] == ["import"]


def test_the_commands_that_status_prints_settle_what_they_stand_under(clock):
    cli = Cli(clock)
    cli("init")
    failed, checked = "$(touch x); 'a'", "--help"
    tasks = [{"id": failed, "title": "x", "max_attempts": 1}, {"id": checked, "title": "y", "review": True}]
    cli.call("add_tasks", tasks=tasks)
    cli.do(failed, outcome="failed", digest="red")
    cli.do(checked)
    cli.call("say", "ann", to=["operator"], body="Hello \x1b[2J")
    cli.call("update_state", "ann", uri="a/note/b", body="x", digest="x")
    cli.call("review", "bob", target="a/note/b", verdict="contest", reason="no")
    listed = cli("status").partition("Needs you:\n")[2].split("\n")
    assert (len(listed), "\x1b" in str(listed)) == (8, False)
    for command in listed[1::2]:
        cli(*shlex.split(command)[1:])
    assert cli.json("status")["needs"] == []


@pytest.mark.parametrize("by_reply", [True, False])
async def test_stepping_into_a_thread_does_not_make_its_messages_the_operators_mail(world, by_reply):
    async def talk(last, *names):
        for name in names:
            where = {"reply_to": last} if by_reply else {"thread": thread}
            last = (await world.agent(name).say(body=f"From {name}.", **where))["id"]

    await world.agent("bob").join()
    await world.operator.set_config(name="threads.pause_after", value=1)
    thread = (await world.agent("ann").say(to=["bob"], body="Tabs?"))["thread"]
    await world.operator.set_config(name="threads.pause_after")
    await world.operator.resume_thread(thread=thread)
    await talk((await world.events("mail.sent"))[-1].data["id"], "ann", "bob", "ann")
    assert await needs(world.operator) == {}
    await talk((await world.operator.say(thread=thread, body="Which?"))["id"], "bob", "ann", "bob")
    # Where ann names no message, hers answers the operator too.
    answers = ["bob: From bob."] if by_reply else ["ann: From ann.", "bob: From bob."]
    assert [need["text"] for need in (await needs(world.operator)).values()] == answers


async def test_a_discussion_that_copies_the_operator_does_not_push_a_question_off(world, monkeypatch):
    monkeypatch.setattr(query, "MOST_OF_A_KIND", 2)
    ann, bob = world.agent("ann"), world.agent("bob")
    asked = (await bob.say(to=["operator"], body="May I?"))["id"]
    opening = await ann.say(to=["bob", "operator"], body="Tabs?")
    for agent in (bob, ann, bob):
        await agent.say(thread=opening["thread"], body="No.")
    assert [*await needs(world.operator)] == [("mail", opening["id"]), ("mail", asked)]
