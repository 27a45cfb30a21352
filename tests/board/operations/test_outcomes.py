"""What `report` says of landed and failed work, and of its cost."""

from markdown_it import MarkdownIt

from tallyboard.board.operations import outcomes
from tests.support.cli import Cli
from tests.support.landing import Lander, commit, hand_in


async def spent(agent, task, usd, model="big"):
    reply = await agent.report_usage(
        task=task, models=[{"model": model, "input_tokens": 100, "cost_usd": usd}]
    )
    assert reply["ok"], reply


def cells(rows, *names):
    return [tuple(row.get(name) for name in names) for row in rows]


async def test_a_night_is_told_with_each_cause_and_what_each_landed_task_cost(world):
    await world.add("old", "api", "docs", "red", "lost")
    await world.add("broken", max_attempts=1)
    await world.add("sloppy", review=True)
    ann, bob = world.agent("ann"), world.agent("bob")
    await ann.do("old")
    await ann.do("api", "failed", "flaky")
    await spent(ann, "api", 1)
    world.clock.advance(86400)

    lander = await Lander.start(world.agent("lander"))
    await lander.land(await hand_in(ann, "api"), await hand_in(bob, "docs"))
    failed = {"command": "make test", "result": "failed", "seconds": 1}
    assert (await lander.fail(await hand_in(bob, "red"), "check", checks=[failed]))["ok"]
    await bob.do("broken", "failed", "no compiler")
    await ann.do("sloppy")
    await bob.review(target="sloppy", verdict="contest", reason="no tests")
    await spent(ann, "api", 2)
    await spent(bob, "broken", 4, "small")
    await bob.take(id="lost", ttl_s=60)
    world.clock.advance(120)

    reply = await world.operator.report(since="12h", budget_tokens=8000)
    assert cells(reply["finished"], "id", "agent", "commit", "cost") == [
        ("docs", "bob", commit("merge docs")[:12], "unknown"),
        ("api", "ann", commit("merge api")[:12], "$3.00"),
    ]
    assert cells(reply["failed"], "id", "why") == [("broken", "no compiler")]
    assert cells(reply["set_back"], "id", "why") == [
        ("lost", "the claim of bob ran out"),
        ("sloppy", "bob rejected it: no tests"),
        ("red", "a check fails once it is merged into tallyboard/landed: make test"),
    ]
    assert [cells(reply[f"spend_by_{by}"], by, "cost_usd") for by in ("task", "agent", "model")] == [
        [("broken", 4), ("api", 2), *((name, None) for name in ("docs", "lost", "red", "sloppy"))],
        [("bob", 4), ("ann", 2)],
        [("small", 4), ("big", 2), ("unknown", None)],
    ]
    summary = reply["summary"]
    assert (summary["done"], summary["landed"], summary["failed"], summary["spend"]["cost"]) == (
        2,
        2,
        1,
        "at least $6.00",
    )
    assert (summary["cost_each"], summary["attempts_without_usage"]) == ("at least $3.00", 4)
    assert cells(reply["needs"], "kind", "id") == [("failed", "broken")]


async def test_work_that_was_refuted_after_it_landed_is_still_listed(world):
    await world.add("a")
    await (await Lander.start(world.agent("lander"))).land(await hand_in(world.agent("ann"), "a"))
    assert (await world.operator.verdict(target="a", verdict="refute", reason="wrong"))["ok"]
    reply = await world.operator.report()
    assert (
        cells(reply["finished"], "id", "state") == cells(reply["set_back"], "id", "state") == [("a", "ready")]
    )
    assert (reply["summary"]["done"], reply["summary"]["landed"]) == (0, 1)


async def test_a_narrow_grant_and_the_past_are_told_only_their_own(world, monkeypatch):
    monkeypatch.setattr(outcomes, "MOST_ROWS", 1)
    await world.add("a", "b", topic="api")
    await world.add("secret", topic="hr", max_attempts=1)
    bob = world.agent("bob")
    await bob.do("a")
    before = (await world.lead.status())["cursor"]
    await bob.do("b")
    await bob.do("secret", "failed")
    await spent(bob, "secret", 5, "secret")
    reply = await (await world.granted("ann", topics=["api"])).report()
    assert (cells(reply["finished"], "id"), reply["summary"]["done"]) == ([("b",)], 2)
    assert ("secret" in str(reply), "spend" in reply["summary"]) == (False, False)
    for past in ({"at": before}, {"until": before}):
        reply = await world.operator.report(**past)
        assert (cells(reply["finished"], "id"), "spend" in reply["summary"]) == ([("a",)], False)


def test_in_markdown_agents_words_stay_in_their_cells_as_text(clock):
    cli, words = Cli(clock), "a | b <img src=x> ![x](y) `z` @all\n# h"
    cli("init")
    cli.call("add_tasks", tasks=[{"id": "`a``|", "title": words.split("\n")[0], "max_attempts": 1}])
    cli.do("`a``|", outcome="failed", digest=words)
    blocks = MarkdownIt().enable("table").parse(cli("report", "--markdown", "--since", "12h"))
    inline = [token for block in blocks for token in block.children or ()]
    assert [token.content for token in inline if token.type != "text"] == ["tallyboard task reopen '`a``|'"]
    assert sum(token.content.endswith("all # h") for token in inline) == 1
    said = cli("report")
    assert ("ENTRY TOKENS" in said, "their cost is unknown" in said, "$0" in said) == (True, True, False)


async def test_a_report_of_the_past_does_not_know_of_a_later_failure(world):
    await world.add("t", max_attempts=2)
    ann = world.agent("ann")
    await ann.do("t", "failed")
    world.clock.advance(3600)
    held = await ann.take(id="t")
    await ann.end(held, "failed")
    for past in ("at", "until"):
        reply = await world.operator.report(**{past: str(held["fence"])})
        assert (reply["summary"]["failed"], reply["set_back"][0]["state"]) == (0, "claimed")
    assert (await world.operator.report())["failed"][0]["state"] == "failed"
