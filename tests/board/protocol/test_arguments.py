import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.board.operations.tasks.claiming import ClaimArguments
from tallyboard.board.operations.tasks.planning import AddArguments
from tallyboard.board.protocol.operation import OPERATIONS
from tallyboard.board.protocol.request import check_size
from tallyboard.board.wiring import catalog
from tallyboard.kernel import Refusal
from tallyboard.kernel.registry import load_rules


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"ttl_s": "600", "labels": '["a"]', "topic": ""}, {"ttl_s": 600, "labels": ["a"]}),
        ({"labels": "a", "id": 7, "progress": None}, {"labels": ["a"], "id": "7"}),
        ({"labels": "[id]"}, {"labels": ["[id]"]}),
        ({"labels": 3, "id": 4.2}, {"labels": ["3"], "id": "4.2"}),
        ({"progress": '["not", "parsed"]'}, {"progress": '["not", "parsed"]'}),
        ({"wait_s": 600}, {"wait_s": 50}),
        ({"id": " cafe\u0301 "}, {"id": "caf\u00e9"}),
    ],
)
def test_arguments_are_accepted_as_meant(given, meant):
    assert ClaimArguments.parse(given).model_dump(exclude_unset=True) == meant


@pytest.mark.parametrize("tasks", ['[{"title":"x"}]', {"title": "x"}, '{"title":"x"}', ['{"title":"x"}']])
def test_a_list_of_objects_may_come_as_text_or_as_one_object(tasks):
    assert [task.title for task in AddArguments.parse({"tasks": tasks}).tasks] == ["x"]


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def task(**fields):
    return "add_tasks", {"tasks": [{"title": "ok"}, {"title": "x", **fields}]}


BAD = [
    (*task(titel="x"), "invalid", "tasks[1]: Unknown argument 'titel'. Did you mean 'title'?"),
    (*task(title=""), "invalid", "tasks[1].title is required"),
    (*task(title="  "), "invalid", "blank"),
    (*task(title="x" * 501), "too_large", "501 characters, and the limit is 500"),
    (*task(title="\ud800"), "invalid", "Unicode"),
    (*task(id="x" * 129), "too_large", "128"),
    (*task(id="a\nb"), "invalid", "one line"),
    (*task(id="a\x00"), "invalid", "control"),
    (*task(body="é" * (2**19 + 1)), "too_large", "1 MiB"),
    (*task(body={"a": 1}), "invalid", "tasks[1].body must be a valid string"),
    (*task(priority=5), "invalid", "at most 4, not 5"),
    (*task(priority=True), "invalid", "priority"),
    (*task(priority=1.5), "invalid", "integer"),
    (*task(topic="a..b"), "invalid", "not a topic"),
    (*task(topic="a.*"), "invalid", "not a topic"),
    (*task(paths=["p"] * 257), "too_large", "256"),
    (*task(labels=nested(100)), "too_large", "64"),
    (*task(labels=nested(400)), "too_large", "64"),
    ("add_tasks", {"tasks": []}, "invalid", "empty"),
    ("add_tasks", {"tasks": "write the docs"}, "invalid", "JSON object"),
    ("add_tasks", {"tasks": [{"title": "x"}] * 5001}, "too_large", "5000"),
    ("add_tasks", {"tasks": [{"title": "x", "body": "b" * 10**6}] * 5}, "too_large", "4 MiB"),
    ("claim_task", {"ttl_s": 0}, "invalid", "at least 1"),
    ("claim_task", {"ttl_s": 86_401}, "invalid", "at most 86400 seconds"),
    ("claim_task", {"ttl_s": float("nan")}, "invalid", "finite"),
    ("claim_task", {"ttl_s": "soon"}, "invalid", "ttl_s must be a valid number, not 'soon'"),
    ("claim_task", {"topic": "a*"}, "invalid", "a.**"),
    ("claim_task", {"agent": "two words"}, "invalid", "no spaces"),
    ("release_task", {"id": "a", "fence": 10**30, "outcome": "done", "digest": "x"}, "invalid", "64 bits"),
    ("release_task", {"id": "a", "fence": 1, "outcome": "ok", "digest": "x"}, "invalid", "'returned'"),
    ("status", {"budget_tokens": 99}, "invalid", "at least 100"),
    ("status", {"page": "2"}, "invalid", "next_page"),
    ("status", {"view": "everything"}, "invalid", "agents"),
    ("status", {"since": "yesterday"}, "invalid", "cursor"),
    ("wait", {"until": "dawn"}, "invalid", "finished"),
    ("claim", {}, "not_found", "claim_task"),
]


async def test_bad_input_names_its_cause_writes_nothing_and_disturbs_no_neighbour(world):
    await world.add("a")
    before = len(await world.events())
    good = [world.lead.add_tasks(tasks=[{"title": "x" * 500, "id": f"{n:0128}"}]) for n in range(5)]
    bad = [getattr(world.lead, tool)(**arguments) for tool, arguments, _, _ in BAD]
    replies = await asyncio.gather(*good, *bad)
    assert all(reply["ok"] for reply in replies[:5])
    for reply, (_, _, error, cause) in zip(replies[5:], BAD, strict=True):
        assert (reply["error"], cause in reply["message"], len(reply["message"]) < 500) == (
            error,
            True,
            True,
        ), reply
    assert len(await world.events()) == before + 10


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["title", "id", "x"]), inner),
    max_leaves=4,
)


@given(st.data())
def test_any_json_is_either_parsed_or_refused(data):
    model = data.draw(st.sampled_from(load_rules(catalog()).extensions(OPERATIONS))).arguments
    arguments = data.draw(st.dictionaries(st.sampled_from(list(model.model_fields)), JSON, max_size=3))
    try:
        outcome = type(model.parse(arguments))
    except Refusal as refusal:
        outcome = refusal.code
    assert outcome in (model, "invalid", "too_large")


def test_a_programs_own_objects_are_refused_before_they_are_copied():
    looped, doubled = [], ["x" * 100_000]
    looped.append(looped)
    for _ in range(40):
        doubled = [doubled, doubled]
    with pytest.raises(Refusal, match="nest more than 64"):
        check_size({"tasks": looped})
    with pytest.raises(Refusal, match="4 MiB"):
        check_size({"tasks": doubled})
