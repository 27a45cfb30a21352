import json

import pytest

from docs.reference import built_in_rules
from tallyboard.board.history.describe import sentence
from tallyboard.kernel import Event, EventType, Policy, Projection
from tallyboard.projections.tasks.events import ADDED
from tests.compatibility.record_board import BOARDS
from tests.support.rig import Rig, installed


def test_every_built_in_type_has_a_sentence():
    assert [name for name, kind in built_in_rules().types.items() if kind.describe is None] == []


def test_every_event_of_the_kept_boards_is_put_into_words():
    rules, seen = built_in_rules(), set()
    for export in BOARDS.glob("*/export.jsonl"):
        for line in map(json.loads, export.read_bytes().splitlines()):
            if (stored := line.get("event")) and "owner" not in stored:
                event = Event(*map(stored.get, Event._fields))
                assert event.type not in sentence(rules, event)
                seen.add(event.type)
    assert seen == set(rules.types)


@pytest.mark.parametrize(
    ("describe", "words"),
    [
        (lambda data: f"stamped {data['id']}", "stamped a"),
        (lambda data: "x" * 5000, "x" * 1000 + "…"),
        (None, "stamp.put"),
        (lambda data: data["absent"], "stamp.put"),
        (lambda data: None, "stamp.put"),
        (lambda data: "", "stamp.put"),
        (lambda data: "\ud800", "stamp.put"),
    ],
    ids=["sound", "long", "absent", "raises", "no text", "empty", "surrogate"],
)
async def test_a_plug_ins_sentence_is_shown_and_a_faulty_one_breaks_nothing(
    new_location, clock, describe, words
):
    put = EventType("stamp.put", describe=describe)

    def stamp(ctx, event):
        yield put({"id": event.data["id"]}, about=event.about, topic=event.topic)

    projection = Projection("stamp", 1, (), {put: lambda db, event: None}, lambda view: ())
    policy = Policy("stamp", "Stamps new tasks.", react={ADDED: stamp}, projections=(projection,))
    async with Rig(new_location(), clock, installed(policy)) as rig:
        await rig.switch("stamp", True)
        await rig.add("a")
        story = (await rig.operator.why(target="a"))["story"]
        assert [line["what"] for line in story if line["type"] == put.name] == [words]
        for operation in (rig.operator.events, rig.operator.latest_events):
            assert [event["what"] for event in (await operation(types=[put.name]))["events"]] == [words]
