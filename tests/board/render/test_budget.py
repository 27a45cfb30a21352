import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyboard.board.render import text, tokens
from tallyboard.projections.tasks import queue


def exact_count(reply):
    return len(tokens._load().encode_ordinary(reply))


def head_of(reply):
    return json.loads(reply.partition("\n")[0])


async def test_5000_tasks_come_in_pages_within_the_budget(local_world):
    ids = [f"n{n}" for n in range(5000)]
    await local_world.add(*ids)
    first = await local_world.lead.text("status")
    assert 1900 < exact_count(first) <= 2000
    assert head_of(first)["omitted"] == 5000 - (len(first.splitlines()) - 4)
    seen, page = [], None
    while page or not seen:
        reply = await local_world.lead.status(page=page, budget_tokens=20_000)
        seen += [task["id"] for task in reply["tasks"]]
        assert reply.get("omitted", 0) == 5000 - len(seen)
        page = reply.get("next_page")
    assert seen == ids


async def test_tasks_that_move_between_two_pages_make_no_other_be_skipped(world):
    ids = [f"n{n}" for n in range(40)]
    await world.add(*ids)
    first = await world.lead.status(state="ready", budget_tokens=200)
    await world.agent("ann").do("n0")
    rest = await world.lead.status(state="ready", page=first["next_page"])
    assert [task["id"] for task in first["tasks"] + rest["tasks"]] == ids


@pytest.mark.parametrize("recent_events", [0, 2000], ids=["from the table", "from the journal"])
async def test_since_lists_only_what_changed_page_by_page(world, monkeypatch, recent_events):
    monkeypatch.setattr(queue, "_RECENT_EVENTS", recent_events)
    await world.add("old", "touched")
    cursor = (await world.lead.status())["cursor"]
    await world.agent("ann").do("touched")
    await world.add(*(f"n{n}" for n in range(30)))
    first = await world.lead.status(since=cursor, budget_tokens=200)
    rest = await world.lead.status(since=cursor, page=first["next_page"])
    assert first["omitted"] == len(rest["tasks"])
    assert [task["id"] for task in first["tasks"] + rest["tasks"]] == [
        "touched",
        *(f"n{n}" for n in range(30)),
    ]
    assert [task["id"] for task in (await world.lead.status(since=cursor, state="done"))["tasks"]] == [
        "touched"
    ]
    assert (await world.lead.status(since=cursor, topic="elsewhere"))["tasks"] == []


async def test_a_cut_claim_keeps_its_fence_and_goes_on_in_status(world):
    body = "".join(f"line {n} of the 仕様\n" for n in range(1500))
    await world.add("a")
    await world.add("b", body=body, after=["a"])
    ann = world.agent("ann")
    await ann.do("a", digest="comes before the long body")
    claim = await ann.text("claim_task")
    assert exact_count(claim) <= 2000
    assert "comes before the long body" in claim
    reply = await ann.claim_task(budget_tokens=2000)
    assert reply["task"]["fence"] == head_of(claim)["task"]["fence"]
    read = reply["task"]["body"]
    while "next_page" in reply:
        reply = await ann.status(id="b", page=reply["next_page"])
        read += reply["task"]["body"]
    assert read == body


@pytest.mark.parametrize("budget", [100, 150, 700])
async def test_no_reply_exceeds_its_budget_however_long_its_values(local_world, budget):
    lead = local_world.lead
    await local_world.add(
        "a", "b", title="𠮷" * 500, labels=[f"{n}" + "標" * 100 for n in range(32)], paths=["é" * 1000] * 9
    )
    for tool, arguments in (("status", {}), ("status", {"id": "a"}), ("claim_task", {}), ("join", {})):
        page, pages = None, 0
        while page or not pages:
            reply = await lead.text(
                tool, budget_tokens=budget, **arguments, **({"page": page} if page else {})
            )
            assert exact_count(reply) <= budget, reply
            assert head_of(reply)["ok"], (tool, arguments, reply)
            page, pages = tool != "claim_task" and head_of(reply).get("next_page"), pages + 1
            assert pages < 10


async def test_the_ids_of_a_write_are_never_cut(local_world):
    reply = await local_world.lead.text("add_tasks", tasks=[{"title": "x"}] * 2000)
    assert len(head_of(reply)["ids"]) == 2000


PIECES = st.lists(
    st.sampled_from(
        ["</bb:body>", "<bb:body x>", "</BB:BODY >", "< /bb:body", "&lt;/bb:body", "&amp;", "\n", "<", "a"]
    )
)


@given(PIECES.map("".join))
def test_text_cannot_close_or_open_a_tag_and_can_be_recovered(written):
    enclosed = text.enclose("body", written)
    assert len(re.findall(r"<\s*/?\s*bb:body", enclosed, re.IGNORECASE)) == 2
    inner = enclosed.removeprefix("<bb:body body>\n").removesuffix("\n</bb:body>")
    escapes = r"&lt;(?=\s*/?\s*bb:body)|&amp;(?=(amp;)*lt;\s*/?\s*bb:body)"
    assert re.sub(escapes, lambda m: "<" if m[0] == "&lt;" else "&", inner, flags=re.IGNORECASE) == written
    assert json.loads(line := text.json_line(written + "\u2028")) == written + "\u2028"
    assert len(line.splitlines()) == 1


@given(st.text())
def test_a_cell_stays_one_cell(value):
    assert [line.count("\t") for line in text.tsv("ab", [{"a": value, "b": 1}]).splitlines()] == [1, 1]


@settings(max_examples=30)
@given(
    st.lists(
        st.sampled_from([" word", "\n", "  ", "語", "x=1;", "'s", "123", "^^^", "\r\n"]),
        min_size=1,
        max_size=12,
    )
)
def test_counting_in_slices_never_counts_too_few(pieces):
    long = "".join(pieces) * (10_000 // len("".join(pieces)))
    assert 0 <= tokens.count(long) - exact_count(long) <= 12


def test_texts_that_crash_or_stall_the_tokenizer_are_counted():
    assert tokens.count(" " * 2**20) > 8000
    assert tokens.count("<|endoftext|>") > 1
