"""A plan is refused with a reason, or normalized into tasks that the board takes, once."""

import csv
import io
import json
import tempfile
import uuid
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.board.importers import formats, json_yaml, normalize
from tallyboard.board.workspace.locate import NOWHERE
from tests.fuzz.effort import examples
from tests.fuzz.inputs import AWKWARD, NUMBERS, damaged, mistyped, unless_refused

SAMPLES = sorted((Path(__file__).parents[1] / "board" / "importers" / "samples").iterdir())
WORDS = [
    *'{}[]",:;|#*&!>',
    "- [ ] ",
    "\n  ",
    "```",
    "<!--",
    "~~",
    "---\n",
    "&a ",
    "*a",
    "<<: ",
    "\\ud800",
    "sep=;\n",
]
FIELDS = """id title title body status done priority topic labels after dependencies parent subtasks tasks
    assignee paths inputs review max_attempts delay_s issue_type depends_on_id type comments defer_until
    updated_at testStrategy name""".split()  # noqa: SIM905
VALUES = [
    *"a b c 1 2 1.1 #1 a,b done blocked cancelled deleted parent-child blocks ../x @x * 9999-12-31".split(),  # noqa: SIM905
    *["0001-01-01T00:00+23:00", "\ud800", "x" * 600, "\u0344" * 300, "", None, True, 1, 2.5],
]


def tasks_of(data, name):
    return normalize.to_tasks(formats.read(data, name), NOWHERE)


async def is_taken_once(world, data, name):
    tasks = unless_refused(tasks_of, data, name)
    if tasks is None:
        return
    plan = formats.read(data, name)
    # Each example has ids of its own, so that one board serves them all.
    tasks = normalize.to_tasks(plan, NOWHERE, prefix=(prefix := f"{uuid.uuid4().hex[:12]}-"))
    json.dumps(plan.remarks, ensure_ascii=False).encode()
    first = await world.lead.import_tasks(plan=prefix, tasks=tasks)
    assert first["ok"], first
    assert (first["added"], first["skipped"]) == (len(tasks), 0), first
    head = await world.head()
    assert (await world.lead.import_tasks(plan=prefix, tasks=tasks))["added"] == 0
    assert await world.head() == head


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
@examples(6)
@given(data=st.data(), has_suffix=st.booleans())
async def test_a_damaged_plan_is_refused_or_imported_once(local_world, sample, data, has_suffix):
    content = data.draw(damaged(st.just(sample.read_bytes()), WORDS))
    await is_taken_once(local_world, content, sample.name if has_suffix else "-")


def test_every_format_has_a_sample():
    assert {formats.read(path.read_bytes(), path.name).format for path in SAMPLES} == {*formats.FORMATS}


@pytest.mark.slow
@pytest.mark.parametrize("sample", [one for one in SAMPLES if ".json" in one.name], ids=lambda one: one.name)
@examples(4)
@given(data=st.data())
async def test_a_tools_json_with_other_types_is_refused_or_imported_once(local_world, sample, data):
    documents = sample.read_bytes().splitlines() if sample.suffix == ".jsonl" else [sample.read_bytes()]
    changed = [data.draw(mistyped(st.just(json_yaml.from_json(one.decode(), [])))) for one in documents]
    await is_taken_once(local_world, "\n".join(map(json.dumps, changed)).encode(), sample.name)


@examples(40)
@given(st.sampled_from(SAMPLES), st.sampled_from(formats.FORMATS))
def test_a_plan_that_is_read_as_another_format_is_refused_or_gives_tasks(sample, kind):
    if plan := unless_refused(formats.read, sample.read_bytes(), sample.name, kind):
        assert all(
            task["id"] and task["title"] for task in unless_refused(normalize.to_tasks, plan, NOWHERE) or ()
        )


@examples(10)
@given(st.lists(damaged(st.just((SAMPLES[0].parent / "backlog-task.md").read_bytes()), WORDS), max_size=3))
def test_each_file_of_a_backlog_folder_is_a_task_or_is_named(contents):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "tasks")).mkdir()
        for number, content in enumerate(contents):
            (folder / f"task-{number}.md").write_bytes(content)
        plan = unless_refused(formats.read_folder, Path(name))
    if plan and unless_refused(normalize.to_tasks, plan, NOWHERE) is not None:
        told = " ".join(one.where for one in (*plan.items, *plan.remarks))
        assert all(f"task-{number}.md" in told for number in range(len(contents)))


def record(random, depth=0):
    def value():
        return random.choice(random.choice([VALUES, VALUES, VALUES, AWKWARD, NUMBERS]))

    def inner():
        return record(random, depth + 1) if depth < 2 and random.random() < 0.5 else value()

    shapes = [value, value, value, inner, lambda: [inner() for _ in range(random.randrange(3))]]
    return {name: random.choice(shapes)() for name in ("title", "id", *random.sample(FIELDS, 3))}


@examples(15)
@given(st.randoms(use_true_random=True))
async def test_records_of_any_shape_are_refused_or_imported_once(local_world, random):
    records = [record(random) for _ in range(random.randint(1, 5))]
    await is_taken_once(local_world, json.dumps(records).encode(), "plan.json")


@pytest.mark.parametrize(
    "plan",
    [
        [{"id": "\ud800", "title": "a", "status": "deleted"}, {"title": "b"}],
        [{"issue_type": "bug", "id": "\ud800", "title": "a", "dependencies": [{"type": "related"}]}],
        {"\ud800": {"tasks": [{"title": "a"}]}, "b": {"tasks": [{"title": "b"}]}},
    ],
)
async def test_half_a_character_in_an_id_or_tag_reaches_no_note_or_refusal(local_world, plan):
    await is_taken_once(local_world, json.dumps(plan).encode(), "plan.json")


def as_csv(tasks, delimiter):
    writer = csv.DictWriter(out := io.StringIO(), [*tasks[0]], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(task | {"after": " ".join(task["after"])} for task in tasks)
    return out.getvalue()


WRITERS = {
    "plan.json": json.dumps,
    "plan.jsonl": lambda tasks: "\n".join(map(json.dumps, tasks)),
    "plan.yaml": lambda tasks: yaml.safe_dump({"tasks": tasks}, allow_unicode=True),
    "plan.csv": lambda tasks: as_csv(tasks, ","),
    "plan.tsv": lambda tasks: as_csv(tasks, "\t"),
    "excel.csv": lambda tasks: as_csv(tasks, ";"),
}
TITLES = st.lists(
    st.sampled_from(
        ["Do", "no", "4.10", "a,b", "a;b", "a|b", '"a"', "it's", "a:", "#1", "//", "é权", "[x]", "null"]
    ),
    min_size=1,
    max_size=4,
).map(" ".join)


@examples(20)
@given(st.lists(TITLES, min_size=1, max_size=4), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_plan_is_the_same_in_every_format(titles, encoding):
    tasks = [
        {"id": f"T00{n}", "title": title, "after": [f"T00{m}" for m in range(n)]}
        for n, title in enumerate(titles)
    ]
    for name, write in WRITERS.items():
        read = tasks_of(write(tasks).encode(encoding), name)
        assert [{"id": t["id"], "title": t["title"], "after": t.get("after", [])} for t in read] == tasks, (
            name
        )
    checklist = "".join(f"{'  ' * n}- [ ] {task['id']} {task['title']}\n" for n, task in enumerate(tasks))
    read = tasks_of(checklist.encode(encoding), "plan.md")
    parents = [None, *(task["id"] for task in tasks[:-1])]
    assert [(task["title"], task.get("parent")) for task in read] == [*zip(titles, parents, strict=True)]
