"""Journal format 1, held against an oracle and against a verifier that shares no code with the kernel."""

import base64
import hashlib
import json
import re

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.kernel.canonical import canonical
from tests.support.exports import first, joined, parsed, rechained, restored, story
from tests.support.world import World

LARGEST = 2**53 - 1

values = st.recursive(
    st.none() | st.booleans() | st.integers(-LARGEST, LARGEST) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(st.characters(max_codepoint=127)), inner),
    max_leaves=8,
)


@given(values)
def test_canonical_bytes_are_those_of_rfc_8785(value):
    assert canonical(value) == rfc8785.dumps(value)
    assert canonical({"a:e": value}) == rfc8785.dumps({"a:e": value})


@given(st.floats() | st.sampled_from([1e16, -1e-7, 2**53, {"é": 1}]))
def test_what_is_outside_the_subset_is_refused_at_any_depth(value):
    for holder in ({"a": value}, {"a": [value]}, {"a": [1, value]}, {"a": [{"b": value}]}):
        with pytest.raises(ValueError, match=r"."):
            canonical(holder)


def test_every_character_is_escaped_as_rfc_8785_says():
    text = "".join(chr(code) for code in range(0x11000) if not 0xD800 <= code <= 0xDFFF)
    assert canonical([text, LARGEST, -LARGEST]) == rfc8785.dumps([text, LARGEST, -LARGEST])


@pytest.mark.parametrize(
    "value", [1.0, float("nan"), 2**53, -(2**53), 2**64, {"é": 1}, {1: 1}, "\ud800", b"x", {1}], ids=ascii
)
def test_what_other_languages_could_read_differently_is_refused_at_any_depth(value):
    for holder in (value, {"a": [{"b": value}]}):
        with pytest.raises(ValueError, match=r"."):
            canonical(holder)


def audit(export):
    """What an auditor would write from the format's description. Gives the last event's cursor."""
    seq, prev, absent, pieces = 0, "0" * 64, set(), {}
    for line in map(json.loads, export.splitlines()):
        if "artifact" in line:
            so_far = pieces.get(line["artifact"], b"")
            assert line["offset"] == len(so_far)
            pieces[line["artifact"]] = so_far + base64.b64decode(line["base64"])
            continue
        event, seq = line["event"], seq + 1
        body = json.dumps(event, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
        assert (event["seq"], event["prev"]) == (seq, prev)
        assert (event["type"] == "board.created") == (seq == 1)
        assert len(bytes.fromhex(event["nonce"])) == 16
        prev = hashlib.sha256(b"\0" + body).hexdigest()
        assert line["hash"] == prev
        if "text" in line:
            salt = bytes.fromhex(line["salt"])
            assert len(salt) == 16
            assert event["content"] == hashlib.sha256(salt + line["text"].encode()).hexdigest()
            if "artifact" in event["data"]:
                artifact = pieces.pop(event["data"]["artifact"])
                assert json.loads(line["text"])["sha256"] == hashlib.sha256(artifact).hexdigest()
        elif "content" in event:
            absent.add(seq)
        if event["type"] == "content.erased":
            absent -= set(event["data"]["seqs"])
    assert not absent
    assert not pieces
    return f"{seq}.{prev[:12]}"


async def test_an_export_can_be_checked_in_thirty_lines(world):
    await story(world)
    await world.add("huge", body="é" * 500_000)
    export = await world.export()
    assert audit(export) == await world.head()
    assert max(map(len, export.splitlines())) <= 1024 * 1024
    with pytest.raises(AssertionError):
        audit(export.replace(b"caf", b"caF"))


async def test_an_event_says_who_did_what_when_and_by_which_right(world):
    ann = await world.granted("ann", "planner")
    world.clock.advance(5)
    await ann.add_tasks(tasks=[{"id": "a", "title": "a", "topic": "api"}])
    lines = parsed(await world.export())
    created, added = lines[0], first(lines, "task.added")
    assert created.keys() == {"event", "hash"}
    assert created["event"]["data"] | {"id": "…"} == {"id": "…", "name": "test", "format": 1}
    assert added.keys() == {"event", "hash", "salt", "text"}
    assert added["event"] | dict.fromkeys(("prev", "nonce", "content", "data"), "…") == {
        "seq": 4,
        "prev": "…",
        "nonce": "…",
        "at": world.clock(),
        "board_ms": 5000,
        "actor": "ann",
        "type": "task.added",
        "v": 1,
        "data": "…",
        "content": "…",
        "cmd": 3,
        "by": "tasks",
        "grant": "ann",
        "via": "test",
        "about": "task:a",
        "topic": "api",
    }


async def test_no_nonce_or_salt_comes_twice(local_world):
    await local_world.add(*"abcdef")
    lines = parsed(await local_world.export())
    drawn = [line["event"]["nonce"] for line in lines] + [line["salt"] for line in lines if "salt" in line]
    assert len(set(drawn)) == len(drawn)


async def test_no_event_holds_free_text_or_a_hash_that_would_confirm_a_guess_at_it(local_world):
    world, large = local_world, "prose " * 3000
    tasks = [{"id": "a", "title": "prose 1", "body": "prose 2"}, {"id": "b", "title": "x", "body": large}]
    await world.lead.add_tasks(tasks=tasks, key="k")
    await world.lead.edit_task(id="a", title="prose 3", body="prose 4")
    ann = world.agent("ann")
    for number, outcome in enumerate(("returned", "failed", "done"), 5):
        task = await ann.take(id="a")
        await ann.claim_task(id="a", progress=f"prose {number + 3}")
        await ann.end(task, outcome, f"prose {number}")
        world.clock.advance(3600)
    late = await ann.take(id="b")
    world.clock.advance(3600)
    await ann.end(late, "done", "prose 11")
    lines = [line for line in parsed(await world.export()) if "event" in line]
    events, texts = (json.dumps([line.get(part) for line in lines]) for part in ("event", "text"))
    assert set(re.findall(r"prose (\d+)", texts)) == {str(number) for number in range(1, 12)}
    assert "prose" not in events
    assert hashlib.sha256(large.encode()).hexdigest() not in events
    assert json.loads(first(lines, "receipt.issued")["text"])["fingerprint"] not in events


async def test_a_cursor_resumes_right_after_its_event(world):
    cursor = await world.head()
    await world.add("a")
    assert [event["seq"] for event in (await world.operator.events(after=cursor))["events"]] == [2, 3, 4]


async def test_a_cursor_of_another_board_or_past_the_head_is_refused(world, new_location):
    async with World(new_location(), world.clock) as other:
        foreign = await other.head()
    for cursor, why in ((foreign, "is not in this journal"), ("9" * 16 + "." + "0" * 12, "is past")):
        reply = await world.operator.events(after=cursor)
        assert reply["error"] == "invalid"
        assert why in reply["message"]


async def test_a_cursor_from_before_a_rewrite_is_refused(world, new_location):
    before = await world.head()
    await world.add("a")
    lines = parsed(await world.export())
    lines[1]["event"]["actor"] = "somebody"
    assert rechained(lines) == joined(lines)
    await restored(joined(lines), location := new_location())
    async with World(location, world.clock) as rewritten:
        assert (await rewritten.operator.events(after=await world.head()))["error"] == "invalid"
        assert (await rewritten.operator.events(after=before))["ok"]


@pytest.mark.parametrize(
    "spoil", ["0{}", "-{}", "{}0", "{}.", "9" * 20 + "{}", "1.", "1.ABCDEFABCDEF", "١.000000000000", "head"]
)
async def test_a_malformed_cursor_is_refused(local_world, spoil):
    reply = await local_world.operator.events(after=spoil.format(await local_world.head()))
    assert reply["error"] == "invalid"
