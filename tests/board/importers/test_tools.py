"""The files of other tools, without a board."""

import json

import pytest

from tallyboard.board.importers import formats, normalize, plan
from tallyboard.board.workspace.locate import Place
from tallyboard.kernel import Refusal
from tests.board.importers.test_formats import by_id, read, sample


def field(name, tasks):
    return {task_id: task[name] for task_id, task in tasks.items() if name in task}


def after(name, content=None, **options):
    return {
        key: " ".join(sorted(links))
        for key, links in field("after", by_id(name, content, **options)[0]).items()
    }


@pytest.mark.parametrize(
    ("name", "found"),
    [
        *((f"{name}.md", name) for name in ("spec-kit", "kiro")),
        *((f"{name}.csv", name) for name in ("jira", "linear")),
        *(("prd.json", "ralph"), ("github.json", "github"), ("backlog-task.md", "backlog")),
        *(("plan.md", "markdown"), ("exported.yaml", "yaml"), ("exported.md", "markdown")),
    ],
)
def test_a_format_is_told_from_the_file_however_it_is_saved(name, found):
    clean, _ = read(name)
    for called, encoding in ((name, "utf-16"), ("-", "utf-8-sig")):
        tasks, as_read = read(called, sample(name).replace("\n", "\r\n").encode(encoding))
        assert (as_read.format, tasks) == (found, clean)


def test_a_dialect_is_told_from_the_place_and_can_be_overruled():
    ids, numbers = "- [ ] T001 a\n- [ ] T002 b\n", "## 1. A\n- [ ] 1.1 a\n- [-] 1.2 b\n"
    assert [read(name, ids)[1].format for name in ("a.md", "/x/specs/001-a/tasks.md")] == [
        "markdown",
        "spec-kit",
    ]
    assert [read(name, numbers)[1].format for name in ("a.md", ".kiro/specs/a/tasks.md")] == [
        "markdown",
        "kiro",
    ]
    assert (after("a.md", ids), after("a.md", ids, kind="spec-kit")) == ({}, {"T002": "T001"})
    assert read("kiro.md", kind="markdown")[0][2]["state"] == "cancelled"


def test_spec_kit():
    tasks, notes = by_id("spec-kit.md")
    assert after("spec-kit.md") == {
        "T002": "T001",
        "T003": "T001",
        "T004": "T002 T003",
        "T005": "T002 T003 T004",
        "T006": "T002 T003",
        "T007": "T006",
        "T008": "T005 T007",
    }
    assert [tasks[name]["title"] for name in ("T001", "T003", "T004", "T006")] == [
        "Create the project",
        "Add the formatter",
        "Model a dish",
        "Take an order",
    ]
    assert (tasks["T004"]["labels"], tasks["T004"]["body"][:20]) == (["US1"], "- [ ] It has a price")
    assert (len(tasks), (None, "untitled") in notes) == (8, True)


def test_stories_wait_their_turn_unless_the_file_frees_them():
    unsaid = sample("spec-kit.md").partition("## Dependencies")[0]
    assert after("a.md", unsaid)["T006"] == "T005"
    assert (
        after("a.md", unsaid + "## Dependencies\nUser stories can then proceed in parallel")["T007"]
        == "T002 T003"
    )
    backwards = after("a.md", unsaid + "## Dependencies\n- **User Story 1**: Depends on User Stories 2 and 3")
    assert (backwards["T004"], backwards["T008"]) == ("T007", "T005 T007")


@pytest.mark.parametrize(
    ("words", "links"),
    [
        (" (depends on T001 and t2)", "T001 T002"),
        (" (Depends on T001–T003; fails until T005)", "T001 T002 T003"),
        (" [deps: T001, T003]", "T001 T003"),
        (" (after T002)", "T002"),
        (", requires `T001` (the model), T003", "T001 T003"),
        ("\n  - **Dependencies**: T001 through T002", "T001 T002"),
        ("\n  - **Blocked by:** T003, blocks T005", "T003"),
        ("\n  - Depends on:\n    - T001 the model\n    - T003\n  - See T002", "T001 T003"),
        (" (depends on T001,\n  T003)", "T001 T003"),
        (" (depends on T099)", "T099"),
        ("\n  - Depends on: c", "T003"),
        ("\n  - Depends on: the lawyers", "the lawyers"),
        ("\n  - Depends on: none", None),
        (" (no dependency on T001)", None),
        (" so that the price depends on the size", None),
    ],
)
def test_a_dependency_in_its_usual_spellings(words, links):
    text = f"- [ ] T001 a\n- [ ] T002 b\n- [ ] T003 c\n- [ ] T004 d{words}\n- [ ] T005 e\n"
    assert after("a.md", text).get("T004") == links


def test_numbers_name_tasks_only_where_they_are_meant_to():
    text = "- [ ] 1.1 a\n- [ ] 1.2 b (depends on 1.1)\n- [ ] 1.3 c requires 1.1 GB, and depends on 2 hosts\n"
    first, second, third = read("a.md", text)[0]
    assert (second["after"], "after" in third) == ([first["id"]], False)


def test_what_is_stated_goes_before_the_order_and_what_is_unclear_runs_alone():
    text = """## Phase 1
- [ ] T001 [P] a (depends on T003)
- [ ] T002 [P] b
- [ ] ~~T009 dropped~~
- [ ] T003 [P] c
- [ ] T004 [P] d (depends on the rest)
- [ ] T005 [P] e
- [ ] T006 [P] f
## Dependencies
- T006 blocks T005
"""
    assert after("a.md", text) == {
        "T001": "T003",
        "T004": "T001 T002 T003",
        "T005": "T004 T006",
        "T006": "T004",
    }
    assert "cycle" not in {kind for _, kind in by_id("a.md", text)[1]}


def test_a_phase_that_was_added_by_hand_needs_no_ids():
    tasks, _ = read("a.md", "## Phase 1\n- [ ] T001 [P] a\n## Phase 2\n- [ ] b\n")
    assert (tasks[1]["title"], tasks[1]["after"]) == ("b", ["T001"])


def test_spec_kit_tasks_that_are_headings():
    text = (
        "## Phase 1\n### T001: a ✅\n- [ ] works\n#### Notes\nx\n### [ ] T002 [P] b\n## Phase 2\n### T003 c\n"
    )
    tasks, _ = by_id("a.md", text)
    assert field("state", tasks) == {"T001": "done", "T002": "open", "T003": "open"}
    assert (after("a.md", text), "#### Notes" in tasks["T001"]["body"]) == (
        {"T002": "T001", "T003": "T002"},
        True,
    )


def test_links_that_multiply_are_refused(monkeypatch):
    monkeypatch.setattr(plan, "IMPLIED_LINKS", 50)
    text = "".join(f"## Phase {n // 10}\n" * (n % 10 == 0) + f"- [ ] T{n:03} [P] a\n" for n in range(20))
    with pytest.raises(Refusal, match="over 50 links"):
        read("a.md", text)


def test_kiro():
    tasks, _ = by_id("kiro.md")
    assert {name: task["state"] for name, task in tasks.items() if task["state"] != "open"} == {
        "1": "done",
        "1.1": "cancelled",
        "2.1": "done",
    }
    assert field("parent", tasks) == {"1.1": "1", "2.1": "2", "2.2": "2", "2.3": "2"}
    assert (tasks["2.2"]["title"], tasks["2.2"]["labels"]) == ("Test the drawer", ["optional"])
    assert after("kiro.md") == {"2": "1", "2.2": "2.1", "2.3": "2.1", "3": "2"}


def test_kiros_waves_run_side_by_side():
    text = "- [ ] 1. a\n- [ ] 1.1 b\n- [ ] 1.2 c\n- [ ] 2. d\n- [ ] 2.1 e\n- [ ] 3. Checkpoint\n"
    graph = (
        '## Task Dependency Graph\n```json\n{"waves": [{"tasks": ["1.1", "2.1"]}, {"tasks": ["%s"]}]}\n```\n'
    )
    assert after("a.md", text + graph % "1.2") == {"1.2": "1.1 2.1", "3": "1 2"}
    assert after("a.md", text + graph % "9") == {"1.2": "1.1", "2": "1", "3": "2"}
    assert (None, "link") in by_id("a.md", text + graph % "9")[1]


def test_jira():
    tasks, notes = by_id("jira.csv")
    assert field("parent", tasks) == dict.fromkeys(("CAF-2", "CAF-3", "CAF-4"), "CAF-1")
    assert after("jira.csv") == {"CAF-4": "CAF-2 CAF-3 OPS-9"}
    assert [*field("state", tasks).values()] == ["open", "done", "open", "open", "cancelled"]
    assert all(kept in tasks["CAF-3"]["body"] for kept in ("First\nThen, this", "Assignee: zoe", "CAF-5"))
    assert (field("assignee", tasks), notes) == ({}, [("CAF-3", "link")])


@pytest.mark.parametrize(
    ("name", "totals"),
    [
        ("jira.csv", "Total,,2515,,,,,,,,,1503,,"),
        ("jira.csv", ',Grand total:,"2,515"'),
        ("linear.csv", "TOTALS,,5"),
    ],
)
def test_a_row_of_totals_is_left_out_and_named(name, totals):
    tasks, as_read = read(name, f"{sample(name)}{totals}\n,,\n")
    assert tasks == read(name)[0]
    assert ("row 7", "Left out: it holds totals.") in [(one.where, one.message) for one in as_read.remarks]


@pytest.mark.parametrize(
    "rows", ["a,,1\nTotal,7,1", "a,,1\nTotal,,", "Total,,1\nb,,1", "a,,\nTotal it up,,1"]
)
def test_a_task_is_not_taken_for_totals(rows):
    assert len(read("a.csv", f"title,id,priority\n{rows}\n")[0]) == 2


def test_linear():
    tasks, _ = by_id("linear.csv")
    assert [*field("state", tasks).values()] == ["open", "done", "open", "parked", "cancelled"]
    assert (field("priority", tasks), tasks["CAF-2"]["labels"]) == ({"CAF-2": 0, "CAF-3": 3}, ["db", "api"])
    assert (tasks["CAF-3"]["parent"], after("linear.csv")) == ("CAF-1", {"CAF-3": "CAF-2 CAF-4"})
    assert (
        "no column Blocked by"
        in read("a.csv", "ID,Team,Title,Parent issue\nA-1,a,b,\n")[1].remarks[-1].message
    )


def test_ralph():
    tasks, notes = by_id("prd.json")
    assert after("prd.json") == {"US-003": "US-002", "US-001": "US-003"}
    assert (tasks["US-002"]["state"], field("priority", tasks), notes) == ("done", {}, [])
    assert "It is saved" in tasks["US-001"]["body"]
    stories = [{"id": name, "title": name, "dependsOn": ["a"] * (name == "c")} for name in "abc"]
    assert after("prd.json", {"userStories": stories}) == {"c": "a"}


def test_github():
    tasks, notes = by_id("github.json")
    assert field("state", tasks) == {"9": "open", "8": "cancelled", "7": "done", "5": "open"}
    assert (tasks["9"]["parent"], tasks["9"]["labels"], notes) == ("5", ["api"], [])
    assert after("github.json") == {"9": "7 cafe/ops#5"}
    assert "URL: https://example.com/cafe/app/issues/9\n\nAssignees: zoe" in tasks["9"]["body"]
    bare = read("-", [{"number": 1, "title": "a", "state": "OPEN"}])[1]
    assert "without url, blockedBy, parent" in bare.remarks[0].message


def test_a_backlog_folder(tmp_path):
    files = {
        "tasks/back-10 - List.md": sample("backlog-task.md"),
        "tasks/README.md": "# Notes\n",
        "completed/back-2 - Model.md": "---\nid: BACK-2\ntitle: Model\nstatus: Done\n---\n",
        "drafts/draft-2 - Fax.md": "---\nid: DRAFT-2\ntitle: Fax\nstatus: To Do\n---\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = formats.read_folder(tmp_path)
    done, draft, task = normalize.to_tasks(found, Place.here())
    assert (done["state"], draft["state"], task["after"], task["priority"]) == (
        "done",
        "parked",
        ["BACK-2"],
        1,
    )
    assert task["body"] == "## Acceptance Criteria\n- [ ] #1 The cheapest is first\n\nAssignee: @zoe"
    assert (found.left_out, found.remarks[0].where) == (1, "tasks/README.md")


def bead(name, kind="task", status="open", **links):
    links = [
        {"depends_on_id": other, "type": how.replace("_", "-")}
        for how, some in links.items()
        for other in some
    ]
    return json.dumps(
        {"id": name, "title": name, "issue_type": kind, "status": status, "dependencies": links}
    )


def test_beads_gates_become_gates_and_what_is_no_work_is_left_out():
    issues = [
        bead("b", blocks="gc"),
        bead("g", "gate", blocks="a"),
        bead("c", "gate", "closed"),
        bead("a"),
        bead("m", "molecule", blocks="b"),
        bead("s", parent_child="m"),
        *(bead(kind, kind) for kind in ("agent", "role", "rig", "message", "merge-request", "molecule")),
    ]
    tasks, _ = by_id(".beads/issues.jsonl", "\n".join(issues))
    assert field("state", tasks) == {"b": "open", "a": "open", "m": "done", "s": "open"}
    assert (field("gates", tasks), field("after", tasks)) == ({"b": ["g"]}, {"b": ["a"], "m": ["b"]})
    said = " ".join(remark.message for remark in read(".beads/issues.jsonl", "\n".join(issues))[1].remarks)
    assert "`tallyboard gate open g`" in said
    assert "bd export" in said


def test_a_link_may_differ_in_case_or_leading_zeros_where_only_one_task_fits():
    table = "id,title,after,blocks\nT-007,a,,x\nA1,b,,\na01,c,,\nx,d,a001,\ny,e,t-7; A1,\n"
    assert after("a.csv", table) == {"x": "T-007 a001", "y": "A1 T-007"}


def test_respelled_numbers_and_words_behind_an_exports_comment():
    assert by_id("a.csv", sample("jira.csv").replace(",501,,\n", ",5.01E+02,,\n"))[0] == by_id("jira.csv")[0]
    (task,), _ = read("a.md", '- [x] Draw <!-- {"id": "a", "state": "parked"} --> it\n')
    assert task == {"id": "a", "title": "Draw it", "state": "done"}


def test_spec_kit_reads_a_range_that_is_followed_by_an_id_and_tasks_that_run_together_after_others():
    text = "".join(f"- [ ] T00{n} [P] Step\n" for n in range(1, 7))
    text += "## Dependencies\n- T003, T004 (stubs) after T001-T002, T005\n"
    text += "- T006 can run in parallel after T001-T002\n"
    assert after("a.md", text) == {"T003": "T001 T002 T005", "T004": "T001 T002 T005", "T006": "T001 T002"}


def test_a_bare_list_of_ralphs_stories_keeps_what_passes_and_its_steps():
    stories = [{"id": name, "title": "t", "steps": ["Log in"], "passes": name == "a"} for name in "ab"]
    tasks, _ = by_id("prd.json", json.dumps(stories))
    assert (field("state", tasks), tasks["b"]["body"]) == ({"a": "done", "b": "open"}, "Steps: - Log in")


@pytest.mark.parametrize(
    ("body", "links"),
    [
        ("## Blocked by\r\n\r\n- #7 (the schema)\r\n- [ ] #8\r\n- [x] #9\r\n\r\n## See\r\n- #10", "7 8"),
        ("**Depends on:** https://github.com/o/r/issues/7, o/r#8 and x/y#9", "7 8 x/y#9"),
        ("## Blocked by\n\nNone, but see #7", None),
    ],
)
def test_a_github_issue_names_its_blockers_in_a_list_or_by_url(body, links):
    issue = {"number": 1, "title": "t", "body": body, "url": "https://github.com/o/r/issues/1"}
    assert after("a.json", json.dumps([issue])).get("1") == links
