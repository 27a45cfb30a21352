"""Reading and normalizing, without a board."""

import json
import re
from pathlib import Path

import pytest

from tallyboard.board.importers import formats, normalize
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal

SAMPLES = Path(__file__).parent / "samples"
CAFE = [
    {"id": "1", "title": "Design the schema", "state": "done", "priority": 1, "labels": ["db"]}
    | {"body": 'Tables, keys and "views"'},
    {"id": "2", "title": "Build the API", "state": "open", "priority": 0, "labels": ["api", "python"]}
    | {"after": ["1"], "body": "Keep it small.\nTwo routes."},
    {"id": "4.10", "title": "Draw the crème brûlée", "state": "open", "priority": 3, "labels": ["ui"]}
    | {"after": ["1", "2"]},
    {"id": "4.1", "title": "List the menu", "state": "open", "priority": 2, "parent": "2"}
    | {"labels": ["api", "python"]},
    {"id": "5", "title": "Support fax", "state": "cancelled", "priority": 4},
]


def sample(name):
    return (SAMPLES / name).read_text(encoding="utf-8")


def read(name, content=None, **options):
    content = sample(name) if content is None else content
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    plan = formats.read(content if isinstance(content, bytes) else content.encode(), name, **options)
    return normalize.to_tasks(plan, Place.here()), plan


def by_id(name, content=None, **options):
    tasks, plan = read(name, content, **options)
    return {task["id"]: task for task in tasks}, [(remark.id, remark.kind) for remark in plan.remarks]


@pytest.mark.parametrize("name", ["plan.csv", "plan.json", "plan.yaml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_one_plan_is_the_same_in_each_format_and_encoding_with_or_without_a_name(name, encoding):
    saved = sample(name).replace("\n", "\r\n").encode(encoding)
    for called in (name, "-"):
        tasks, plan = read(called, saved)
        assert tasks == CAFE
        assert ["was read as" in remark.message for remark in plan.remarks] == [True] * (encoding == "cp1252")


@pytest.mark.parametrize(
    ("encoding", "title"),
    [("cp1250", "Přečtěte si návod"), ("cp1254", "Şifreyi değiştir ve çıkış yap")],
)
def test_czech_and_turkish_plans(encoding, title):
    for name, text in (("a.md", f"- [ ] {title}\n"), ("a.csv", f"id;title\n1;{title}\n")):
        assert read(name, text.encode(encoding))[0][0]["title"] == title


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("title", ["Ask Zoë about the Café menu", "Añadir señal", "Niño", "Voilà"])
def test_western_plans_with_few_accents(encoding, title):
    assert read("a.md", f"- [ ] {title}\n".encode(encoding))[0][0]["title"] == title


def test_a_section_keeps_a_hash_that_is_part_of_its_name():
    assert read("a.md", b"## Port to C#\n### Later ##\n- [ ] a\n")[1].items[0].section == "Port to C# > Later"


@pytest.mark.parametrize(
    "content",
    [
        "Our plan;;\n\nID ;Task Name;Depends On\n1;a;\n;;\n2.0;b, c;1.0\n",
        "sep=|\nid|title|after\n1|a|\nid|title|after\n2.0|b, c|#1\n",
        'id, title, after\n1, a, none\n2.0, "b, c", a\n',
        "id\tsummary\tblocked by\n1\ta\n2.0\tb, c\t['1']\n",
    ],
)
def test_tables_as_spreadsheets_and_people_save_them(content):
    tasks, _ = read("plan.csv", content)
    assert [(t["id"], t["title"], t.get("after")) for t in tasks] == [
        ("1", "a", None),
        ("2.0", "b, c", ["1"]),
    ]


def test_numbers_that_a_tool_has_respelled_and_pasted_colours_change_nothing():
    assert read("a.csv", "id,title,priority\n1.0,\x1b[32ma\x1b[0m,1E+00\n")[0] == [
        {"id": "1", "title": "a", "state": "open", "priority": 1}
    ]
    respelled = re.sub(r'("id": \d)', r"\1.0", sample("tasks.json"))
    assert read("tasks.json", respelled)[0] == read("tasks.json")[0]
    assert read("a.md", "- [ ] a\n\x1b[32m- [ ] b\x1b[0m")[0][1]["title"] == "b"


def test_a_table_of_one_column_keeps_its_commas_and_repeated_columns_are_lists():
    assert [t["title"] for t in read("a.csv", "title\nwash, dry\nfold\n")[0]] == ["wash, dry", "fold"]
    assert read("a.csv", "Summary,Labels,Labels\nwash,a,b\n")[0][0]["labels"] == ["a", "b"]


def test_a_row_with_too_many_cells_is_reported_and_not_misread():
    tasks, plan = read("a.csv", "id,title,status\n1,wash,done\n2,dry, fold,done\n3,iron,\n")
    assert [task["id"] for task in tasks] == ["1", "3"]
    assert [(remark.where, remark.kind) for remark in plan.remarks] == [("row 3", "unreadable")]


def test_a_checklist_gives_parents_ticks_and_bodies():
    tasks, plan = read("plan.md")
    titles = {task["id"]: task["title"] for task in tasks}
    assert [(t["title"], t["state"], titles.get(t.get("parent"))) for t in tasks] == [
        ("Design the schema", "done", None),
        ("Build the API", "open", None),
        ("List the menu", "done", "Build the API"),
        ("Take an order, or refuse it", "open", "Build the API"),
        ("Write tests", "open", "Take an order, or refuse it"),
        ("Support fax", "cancelled", None),
        ("Draw the crème brûlée", "open", None),
        ("Write tests", "open", None),
    ]
    assert (
        tasks[1]["body"]
        == "Keep it small.\n\n```sh\n- [ ] not a task\n```\n\nSection: Café ordering > Backend"
    )
    assert [remark.message for remark in plan.remarks] == [
        "Left out, as part of no checklist item: line(s) 3."
    ]


def test_checklists_as_people_type_them():
    text = "* [] a\n\t+ [x] b\n - [ ] T001 c\n"
    text += "- [link](x)\n<!--\n- [ ] hidden\n-->\n- group\n  - [ ] ~~d~~\n> - [?] e"
    tasks, _ = read("a.md", text)
    assert [(t["title"], t["state"], "parent" in t) for t in tasks] == [
        ("a", "open", False),
        ("b", "done", True),
        ("c", "open", False),
        ("d", "cancelled", False),
        ("e", "open", False),
    ]
    assert (tasks[2]["id"], tasks[3]["body"]) == ("T001", "Section: group")


def test_beads():
    tasks, notes = by_id("issues.jsonl")
    assert {
        name: (t["state"], t["priority"], t.get("parent"), t.get("after")) for name, t in tasks.items()
    } == {
        "cf-a1": ("open", 1, None, None),
        "cf-a1.1": ("done", 0, "cf-a1", None),
        "cf-a1.2": ("open", 2, "cf-a1", ["cf-a1.1"]),
        "cf-c3": ("parked", 4, None, None),
        "cf-d4": ("open", 1, None, None),
    }
    assert tasks["cf-d4"]["title"] == "Fix the total"
    for kept in ("Acceptance criteria: It answers.", "Zoë Marsh", "Half way.", "Link (related): cf-c3"):
        assert kept in tasks["cf-a1.2"]["body"]
    assert set(notes) == {
        ("cf-a1", "cycle"),
        ("cf-a1.2", "link"),
        ("cf-a1.2", "state"),
        ("cf-b2", "deleted"),
        ("cf-c3", "state"),
        ("cf-d4", "repeated"),
        ("cf-d4", "state"),
        (None, "field"),
    }


def test_a_broken_line_of_json_lines_costs_only_itself():
    lines = sample("issues.jsonl").splitlines()
    tasks, plan = read("issues.jsonl", "\n".join(["<<<<<<< HEAD", *lines, '{"id":"cf-e5","tit']))
    assert len(tasks) == 5
    assert [remark.where for remark in plan.remarks if remark.kind == "unreadable"] == ["line 1", "line 9"]


def test_task_master():
    tasks, notes = by_id("tasks.json")
    assert {name: (t["state"], t.get("parent"), t.get("after")) for name, t in tasks.items()} == {
        "1": ("done", None, None),
        "2": ("open", None, ["1", "99"]),
        "2.1": ("open", "2", None),
        "2.2": ("open", "2", ["2.1"]),
        "2.2~2": ("open", "2", ["2.1"]),
        "3": ("open", None, None),
        "3.1": ("open", "3", ["2.1", "1"]),
        "4": ("open", None, ["3"]),
        "5": ("parked", None, None),
        "5.1": ("parked", "5", None),
    }
    assert tasks["1"]["body"] == "An empty project.\n\nDetails: Use make.\n\nTest strategy: It builds."
    assert tasks["2.1"]["priority"] == 1
    assert set(notes) == {
        (None, "tag"),
        ("2.2~2", "repeated"),
        ("3", "cycle"),
        ("3.1", "link"),
        ("5", "state"),
        ("5.1", "state"),
    }
    assert by_id("tasks.json", json.loads(sample("tasks.json"))["master"])[0] == tasks
    assert [*by_id("tasks.json", tag="mobile")[0]] == ["1", "2"]


def test_a_cycle_is_shown_and_a_repeated_task_goes_with_its_sub_tasks():
    assert any(remark.message.endswith("the cycle 4 -> 3 -> 4.") for remark in read("tasks.json")[1].remarks)
    subtasks = [{"id": 1, "title": "a"}, {"id": 2, "title": "b", "dependencies": [1]}]
    tasks, plan = read("tasks.json", {"tasks": [{"id": 7, "title": "c", "subtasks": subtasks}] * 2})
    assert ([task["id"] for task in tasks], plan.left_out) == (["7", "7.1", "7.2"], 3)


def test_yaml_keeps_words_as_words_and_follows_aliases():
    text = "- &a {id: no, title: on, labels: [010, 1e3, 12:30]}\n- {<<: *a, id: 1.0, after: no, parent: ~}\n"
    assert read("a.yml", text)[0][1] == {
        "id": "1.0",
        "title": "on",
        "state": "open",
        "labels": ["010", "1e3", "12:30"],
        "after": ["no"],
    }


def test_what_is_over_a_limit_is_kept_in_the_body_and_reported():
    given = {
        "id": "x" * 300,
        "title": "long " * 200 + "\ud800",
        "labels": [f"l{n}" for n in range(40)],
        "priority": 9,
        "assignee": "Zoë Marsh",
        "paths": ["src/*.py"],
        "topic": "Web App",
    }
    (task, other), plan = read("a.json", [given, {"title": "b", "after": ["x" * 300], "body": "é" * 2**20}])
    assert (len(task["title"]), len(task["labels"]), task["priority"], task["topic"]) == (
        500,
        32,
        4,
        "Web-App",
    )
    assert all(kept in task["body"] for kept in ("long " * 200, "l39", "Zoë Marsh", "src/*.py"))
    assert other["after"] == [task["id"]]
    assert len(other["body"].encode()) <= 2**20
    assert len(plan.remarks) == 9


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.yaml", BOMB, "aliases expand"),
        ("a.yaml", "&a [*a]", "names nothing"),
        ("a.yaml", "[" * 500, "nests more"),
        ("a.yaml", "- title: a: b", "line 1, column 11"),
        ("a.yaml", "- id: 1\n  title:\xa0a\n  body: b", "no-break"),
        ("a.json", "[" * 100_000, "nests more"),
        ("a.json", '[\n{"title": "a"},\n{"title": "b"}\n', "broken at line 4"),
        ("a.json", '{"version": 2}', "no list of tasks"),
        ("a.json", '{"a": {"tasks": [1]}, "b": {"tasks": [2]}}', "--tag"),
        ("a.csv", "a,b\n1,2\n", "name that column title"),
        ("a.csv", 'id,title\n1,"a\n2,b\n', "never closes"),
        ("a.md", "# Notes\n- a\n", "no checklist"),
        ("a.md", " \n", "empty"),
        ("a.xlsx", b"PK\x03\x04" + bytes(100), "Save a workbook as CSV"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_refused_with_its_cause(name, content, says):
    with pytest.raises(Refusal, match=says):
        read(name, content)


def test_a_state_that_is_a_number_is_not_taken_as_done_in_silence():
    tasks, notes = by_id("p.csv", "id,title,status,done\na,A,1,\nb,B,,1\nc,C,0,\n")
    assert ([task["state"] for task in tasks.values()], notes) == (["done", "done", "open"], [("a", "state")])


def test_a_beads_issue_that_runs_only_on_a_failure_is_parked_unless_it_is_finished():
    link = [{"depends_on_id": "a", "type": "conditional-blocks"}]
    issues = [
        {"id": "a", "title": "A"},
        {"id": "b", "title": "B", "dependencies": link, "status": "done"},
        {"id": "c", "title": "C", "dependencies": link, "defer_until": "2999-01-01T00:00:00Z"},
    ]
    tasks, _ = by_id("issues.json", issues)
    assert [task["state"] for task in tasks.values()] == ["open", "done", "parked"]
