"""Each check can fail: a short history of a real board passes, and each falsified copy of it does not."""

from dataclasses import replace
from types import SimpleNamespace

from tests.crashes.races import order, workload
from tests.crashes.races.causes import Rule
from tests.crashes.races.history import Fault, History
from tests.crashes.races.ways import as_data
from tests.simulation.checks import Check, Violation

X = workload.ENTRIES[0]
READ_X = {"uris": [X], "mode": "full"}


async def story(world):
    """One call after another, 100 ms apart. Gives the history and the events."""
    caller = world.agent(token=await workload.prepare(world))
    history, clock = History(len(await world.events())), world.clock

    async def send(tool, arguments):
        clock.advance(0.01)
        text = await caller.text(tool, **arguments)
        clock.advance(0.01)
        return as_data(tool, text)

    async def call(mark, agent, tool, **arguments):
        clock.advance(0.08)
        way = SimpleNamespace(name="thin0", call=send)
        return (await history.record(way, agent, tool, arguments, mark, clock)).reply

    await call("old", "bob", "get_state", **READ_X)
    for _ in range(2):
        await call("put", "ann", "update_state", uri=X, digest="put", body="2;", append=True, key="put")
    await call("new", "bob", "get_state", **READ_X)
    await call("conflict", "bob", "update_state", uri=X, digest="conflict", body="3;", expect_version=1)
    await call("free", "bob", "status", topic=workload.TOPIC)
    task = (await call("claim", "ann", "claim_task", id="c", ttl_s=1, git={"branch": "claim"}))["task"]
    await call("held", "bob", "claim_task", id="c", git={"branch": "held"})
    await call("paths", "bob", "status", view="paths")
    await call("taken", "bob", "status", topic=workload.TOPIC)
    clock.advance(1)
    await call("late", "ann", "release_task", id="c", fence=task["fence"], outcome="done", digest="late")
    await call("next", "cy", "claim_task", id="c", git={"branch": "next"})
    await call("quiet", "bob", "wait", until=["mail"], timeout_s=0.01)
    for mark in ("one", "two"):
        await call(mark, "ann", "say", to=["bob"], body=mark)
    await call("mail", "bob", "read_mail")
    return history, await world.events()


class Copy:
    def __init__(self, history, events):
        self.history = replace(history, calls=[*map(replace, history.calls)], faults=[])
        self.events = [*events]

    def __getitem__(self, mark):
        return next(call for call in self.history.calls if call.mark == mark)

    def tell(self, mark, **fields):
        self[mark].reply = self[mark].reply | fields

    def change(self, kind, **fields):
        """The last event of a type."""
        index = max(index for index, event in enumerate(self.events) if event.type == kind)
        self.events[index] = self.events[index]._replace(**fields)

    def check(self):
        order.check(self.history, self.events)


def an_acknowledged_write_is_lost(copy):
    copy.events.pop()


def a_reply_has_another_version(copy):
    copy.tell("put", version=3)


def a_reply_has_another_fence(copy):
    copy.tell("claim", task=copy["claim"].reply["task"] | {"fence": 1})


def another_body_is_written(copy):
    copy.change("entry.written", text={"digest": "put", "body": "other;"})


def a_refused_write_is_made(copy):
    copy["two"].reply = {"ok": False, "error": "busy"}


def a_write_of_unknown_outcome_is_made_twice(copy):
    copy["two"].reply, last = None, copy.events[-1]
    copy.events.append(last._replace(seq=last.seq + 1, cmd=last.seq + 1))


def a_write_has_no_call(copy):
    copy.history.calls.remove(copy["two"])


def a_refusal_has_no_call(copy):
    copy.history.calls.remove(copy["held"])


def the_board_writes_unasked(copy):
    copy.change("mail.sent", actor="board")


def two_writes_change_places(copy):
    one, two = copy["one"], copy["two"]
    (one.began_ms, one.ended_ms), (two.began_ms, two.ended_ms) = (
        (two.began_ms, two.ended_ms),
        (one.began_ms, one.ended_ms),
    )


def a_key_is_answered_before_its_write(copy):
    early = {"began_ms": copy["old"].began_ms, "ended_ms": copy["old"].ended_ms}
    copy.history.calls.append(replace(copy["put"], **early))


def a_read_is_stale(copy):
    copy["new"].reply = copy["old"].reply


def a_read_sees_the_future(copy):
    copy["old"].reply = copy["new"].reply


def a_read_goes_back_while_the_write_is_under_way(copy):
    copy.history.calls = [call for call in copy.history.calls if call.mark != "put"] + [put := copy["put"]]
    put.reply = None
    later = {"began_ms": copy["new"].ended_ms + 1, "ended_ms": copy["new"].ended_ms + 2}
    copy.history.calls.append(replace(copy["old"], **later))


def a_status_misses_a_claim(copy):
    copy["taken"].reply = copy["free"].reply


def a_status_misses_a_path(copy):
    copy.tell("paths", paths=[])


def a_status_shows_a_claim_that_has_run_out(copy):
    before = {"began_ms": copy["late"].began_ms - 20, "ended_ms": copy["late"].began_ms - 10}
    copy.history.calls.append(replace(copy["taken"], **before))


def a_refusal_names_another_holder(copy):
    copy.tell("held", holder="cy")


def a_conflict_names_an_old_version(copy):
    copy.tell("conflict", version=1)


def a_wait_sleeps_through_mail(copy):
    again = {"began_ms": copy["mail"].began_ms, "ended_ms": copy["mail"].ended_ms}
    copy.history.calls.append(replace(copy["quiet"], reply=copy["quiet"].reply | {"mail": 2}, **again))


def a_message_is_not_shown(copy):
    copy.tell("mail", messages=copy["mail"].reply["messages"][:1])


def a_claim_expires_early(copy):
    claimed = copy.events[copy["claim"].reply["task"]["fence"] - 1]
    copy.events[claimed.seq - 1] = claimed._replace(data=claimed.data | {"ttl_ms": 2000})
    copy["claim"].arguments = copy["claim"].arguments | {"ttl_s": 2}


FALSEHOODS = {
    Rule.KEPT: [an_acknowledged_write_is_lost],
    Rule.AS_TOLD: [a_reply_has_another_version, a_reply_has_another_fence, another_body_is_written],
    Rule.REFUSED: [a_refused_write_is_made],
    Rule.ONCE: [a_write_of_unknown_outcome_is_made_twice],
    Rule.CAUSED: [a_write_has_no_call, a_refusal_has_no_call, the_board_writes_unasked],
    Rule.ORDER: [two_writes_change_places, a_key_is_answered_before_its_write],
    Rule.FRESH: [
        *(a_read_is_stale, a_read_sees_the_future, a_read_goes_back_while_the_write_is_under_way),
        *(a_status_misses_a_claim, a_status_misses_a_path, a_status_shows_a_claim_that_has_run_out),
        *(a_refusal_names_another_holder, a_conflict_names_an_old_version),
        *(a_wait_sleeps_through_mail, a_message_is_not_shown),
    ],
    Check.TIME: [a_claim_expires_early],
}


def broken_rule(copy):
    try:
        copy.check()
    except Violation as violation:
        return violation.check
    return None


async def test_each_falsehood_breaks_its_rule_and_the_true_history_none(local_world):
    true = await story(local_world)
    Copy(*true).check()
    found, expected = {}, {}
    for rule, falsehoods in FALSEHOODS.items():
        for falsify in falsehoods:
            falsify(copy := Copy(*true))
            found[falsify.__name__], expected[falsify.__name__] = broken_rule(copy), rule
    assert found == expected
    assert set(Rule) <= set(FALSEHOODS)


async def test_what_an_overlap_or_a_lost_process_explains_is_allowed(local_world):
    true = await story(local_world)
    overlapping, unheard, resent = (Copy(*true) for _ in range(3))
    a_read_is_stale(overlapping)
    overlapping["new"].began_ms = overlapping["put"].began_ms
    unheard["two"].reply = None
    # Its first try took the task, which had expired and gone to another by its second.
    resent["claim"].reply = {"ok": False, "error": "held", "holder": "cy"}
    resent["claim"].ended_ms = resent["mail"].ended_ms
    assert broken_rule(resent) == Rule.REFUSED
    resent.history.faults.append(Fault("kill", "shared", *[resent["claim"].ended_ms] * 2))
    assert [*map(broken_rule, (overlapping, unheard, resent))] == [None] * 3
    resent.tell("claim", error="busy")
    assert broken_rule(resent) == Rule.REFUSED
