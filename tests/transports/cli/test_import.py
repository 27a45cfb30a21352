import csv
import io
import json
from pathlib import Path

import pytest

from tests.board.importers.test_formats import SAMPLES, sample
from tests.support.processes import next_line, started
from tests.support.world import eventually


def listed(cli):
    return {task["id"]: task for task in cli.json("task", "list")["tasks"]}


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return name


@pytest.mark.parametrize(
    ("name", "added", "left_out"),
    [("plan.md", 8, 0), ("issues.jsonl", 5, 2), ("tasks.json", 10, 0), ("spec-kit.md", 8, 1)],
)
def test_a_dry_run_foretells_the_import_and_a_second_adds_nothing(cli, name, added, left_out):
    head = cli("head")
    dry = cli.json("import", SAMPLES / name, "--dry-run")
    assert cli("head") == head
    real = cli.json("import", SAMPLES / name)
    assert (real["added"], real["skipped"], real["notes"]) == (added, left_out, dry["notes"])
    assert (real["links"], real["ready"]) == (dry["links"], dry["ready"])
    assert dry["ready"] == cli.json("status")["counts"].get("ready", 0)
    assert {*real["ids"]} == {*dry["ids"]} == {*listed(cli)}
    head = cli("head")
    again = cli.json("import", SAMPLES / name)
    assert (again["added"], again["skipped"], cli("head")) == (0, added + left_out, head)
    assert "changed" not in {note["kind"] for note in again["notes"]}


def test_a_checklist_keeps_its_ids_through_insertions_moves_and_a_new_name(cli):
    before = cli.json("import", save("plan.md", sample("plan.md")))["ids"]
    cli.do(before[4])
    grown = sample("plan.md").replace(
        "## Backend\n", "## Docs\n\n- [ ] Write tests\n\n## Backend\n- [ ] New\n"
    )
    after = cli.json("import", save("plan.md", grown))
    assert (after["added"], after["ids"][2:]) == (2, before)
    moved = grown.replace("## Frontend", "## Finished").replace("2. [ ]", "   - [x]")
    last = cli.json("import", save("renamed.md", moved))
    assert (last["added"], last["ids"]) == (0, after["ids"])
    assert "differs in body, state, parent" in last["notes"][-1]["message"]


def test_another_checklist_has_its_own_task_of_the_same_title(cli):
    for name in ("a", "b"):
        assert cli.json("import", save(f"{name}/todo.md", f"- [ ] Build {name}\n- [ ] Test\n"))["added"] == 2
    assert cli.json("import", "b/todo.md")["added"] == 0


def test_a_second_tag_gets_ids_of_its_own(cli):
    cli("import", SAMPLES / "tasks.json")
    for added in (2, 0):
        reply = cli.json("import", SAMPLES / "tasks.json", "--tag", "mobile", "--topic", "app")
        assert (reply["added"], reply["ids"]) == (added, ["mobile-1", "mobile-2"])
    assert listed(cli)["mobile-2"]["why"] == "after mobile-1 (ready)"
    assert listed(cli)["mobile-2"]["topic"] == "app"
    assert "Did you mean 'mobile'?" in cli.run("import", SAMPLES / "tasks.json", "--tag", "mobil").stderr


def test_links_reach_the_board_but_not_past_a_task_of_the_file(cli):
    cli("task", "add", "Mine", "--id", "api")
    text = "id,title,after,status\napi,Theirs,,\nui,Draw,api; ghost,\nx,Old,,verified\n"
    assert cli("import", "-", "--state", "Verified=done", input=text).splitlines() == [
        "Another plan has these ids, so each begins with stdin-",
        "stdin-ui (row 3): Parked: it depends on 'ghost', which the import could not find.",
        "Read as csv. Added 3 tasks (1 open, 1 parked, 1 done), with 1 link; 1 ready.",
    ]
    cli("import", "-", input="id,title,after\ndocs,Write,API\n")
    assert listed(cli)["docs"]["why"] == "after api (ready)"
    assert cli.json("import", "-", "--prefix", "v2-", input=text)["ids"] == ["v2-api", "v2-ui", "v2-x"]


def test_a_credential_costs_its_text_and_not_the_plan(cli):
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    tasks = [{"id": "a", "title": f"Use {token}"}, {"id": "b", "title": "Log in", "body": f"With\n{token}"}]
    reply = cli.json("import", save("plan.json", tasks))
    assert (reply["ids"], reply["skipped"]) == (["b"], 1)
    assert [note["where"] for note in reply["notes"] if "GitHub token" in note["message"]] == [
        "record 1",
        "record 2",
    ]
    assert token not in json.dumps(reply) + cli("export")


def test_csv_has_no_formula_and_reads_back_as_it_was(cli):
    titles = ["=1+1", "+a", "-b", "@c", "'=d", 'e, "f";=g', "权限"]
    cli.call("add_tasks", tasks=[{"id": f"-{n}", "title": title} for n, title in enumerate(titles)])
    text = cli("task", "list", "--csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["title"] for row in rows] == ["'=1+1", "'+a", "'-b", "'@c", "''=d", 'e, "f";\'=g', "权限"]
    assert rows[0]["id"] == "'-0"
    cli("init", "--board", "other")
    cli("import", save("tasks.csv", text), "--board", "other")
    assert cli.json("task", "list", "--board", "other")["tasks"] == [*listed(cli).values()]


@pytest.mark.slow
def test_a_plan_may_be_larger_than_a_request(cli):
    tasks = [
        {"id": f"n{n}", "title": "A step", "body": "word " * 180, "after": [f"n{n - 1}"] * bool(n)}
        for n in range(6000)
    ]
    assert cli.json("import", save("plan.json", tasks))["added"] == 6000
    assert cli.json("status")["counts"] == {"ready": 1, "blocked": 5999}


@pytest.mark.slow
async def test_a_planner_imports_through_a_server(world, url):
    line = ("import", SAMPLES / "tasks.json", "--board", url, "--json")
    async with started(world.clock, *line, TALLYBOARD_TOKEN=await world.token("p", "planner")) as process:
        assert json.loads(await next_line(process))["added"] == 10
    assert (await world.states())["1"] == "done"


def test_the_next_sprints_checklist_is_no_renamed_copy_of_the_last(cli):
    cli("import", save("s1.md", "# Sprint 1\n- [x] Update the changelog\n- [x] Ship\n"))
    second = save("s2.md", "# Sprint 2\n- [ ] Release\n  - [ ] Update the changelog\n- [ ] Ship\n")
    assert [cli.json("import", second)["added"] for _ in range(2)] == [3, 0]


def test_an_empty_box_is_no_task_although_it_has_a_heading(cli):
    reply = cli.json("import", save("todo.md", "## Todo\n- [ ] Real\n- [ ] \n"))
    assert (reply["added"], reply["skipped"]) == (1, 1)


def test_the_summary_counts_the_ticked_tasks_that_wait(cli):
    out = cli("import", save("plan.md", "- [x] Release\n  - [ ] Update the changelog\n"))
    assert "Added 2 tasks (1 open, 1 done but waiting for open tasks), with 1 link; 1 ready." in out


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--cancel",)])
async def test_an_import_that_is_killed_offers_nothing_until_it_is_run_again(local_world, flags):
    world, count = local_world, 6000
    line = ("import", save("plan.csv", "title\n" + "".join(f"Step {n}\n" for n in range(count))))
    line += ("--board", world.location)

    async def held():
        return (await world.lead.status(budget_tokens=100)).get("health", {}).get("import_unfinished")

    async with started(world.clock, *line):
        await eventually(held, 120)
    added = await held()
    assert 0 < added < count
    assert (await world.agent("ann").claim_task())["error"] == "none_ready"
    async with started(world.clock, *line, *flags) as process:
        assert await process.wait() == 0
    assert (await world.lead.status())["counts"] == ({"cancelled": added} if flags else {"ready": count})


@pytest.mark.parametrize("ids", [("T001 ", "T002 ", "T003 "), ("", "", "")])
def test_two_plans_with_one_file_name_and_the_same_boilerplate_are_two(cli, tmp_path_factory, ids):
    outside = tmp_path_factory.mktemp("plans")
    for added in (3, 0):
        for name in ("loans", "fines"):
            text = "- [ ] {}Create the project\n- [ ] {}Add the linter\n- [ ] {}Add ".format(*ids) + name
            reply = cli.json("import", save(outside / name / "tasks.md", text), "--update")
            assert (reply["added"], reply["updated"]) == (added, 0)
    assert not ids[0] or reply["ids"][0] == "fines-T001"


def test_the_next_plan_in_the_same_file_or_pipe_is_another(cli):
    for name in ("loans", "fines"):
        stories = [{"id": "US-001", "title": "Set up"}, {"id": "US-002", "title": name}]
        prd = save("prd.json", {"branchName": f"ralph/{name}", "userStories": stories})
        assert cli.json("import", prd, "--update")["added"] == 2
        assert cli.json("import", "-", input=f"id,title\n1,Set up\n2,{name}\n")["added"] == 2
        assert cli.json("import", save("t.md", f"- [ ] T001 {name}\n- [ ] T002 More {name}\n"))["added"] == 2
    assert "fines-US-002" in listed(cli)


def test_a_link_does_not_lead_into_another_plans_numbers(cli):
    cli("import", save("a.md", "- [ ] T001 Theirs\n"))
    assert cli.json("import", save("b.md", "- [ ] T002 Ours (depends on T001)\n"))["states"] == {"parked": 1}


def test_a_trackers_next_export_updates_the_tasks_whatever_its_name(cli):
    cli("import", SAMPLES / "github.json")
    newer = save("later.json", sample("github.json").replace("Ordering", "Orders"))
    assert (cli.json("import", newer, "--update")["updated"], listed(cli)["5"]["title"]) == (1, "Orders")


@pytest.mark.parametrize("title", ["Set up", "Set up {}"])
@pytest.mark.parametrize("file", ["{}.csv", "-"])
def test_two_plans_that_share_words_for_ids_are_two(cli, title, file):
    for added in (3, 0):
        for name in ("loans", "fines"):
            text = f"id,title,after\nsetup,{title.format(name)},\n{name},Add,setup\n{name}-ui,Draw,\n"
            reply = cli.json("import", file if file == "-" else save(file.format(name), text), input=text)
            assert reply["added"] == added
    setup, feature, _ = reply["ids"]
    assert (setup != "setup", listed(cli)[feature]["why"]) == (True, f"after {setup} (ready)")


def test_a_task_that_a_plan_gains_is_renamed_if_another_plan_has_its_id(cli):
    cli("import", save("a.csv", "id,title\ndocs,Write the docs\n"))
    cli("import", save("b.csv", "id,title\napi,Build\n"))
    save("b.csv", "id,title,after\napi,Build,docs\ndocs,Write the docs,\n")
    assert [cli.json("import", "b.csv", "--update")["added"] for _ in range(2)] == [1, 0]
    assert listed(cli)["api"]["why"] == "after docs~2 (ready)"


def test_overlapping_lists_of_a_trackers_keys_share_their_tasks(cli):
    cli("import", save("may.csv", "id,title\nLIB-1,One\nLIB-2,Two\nLIB-3,Three\n"))
    reply = cli.json("import", save("june.csv", "id,title\nLIB-2,Two\nLIB-3,Third\nLIB-4,Four\n"), "--update")
    assert (reply["ids"], reply["added"], reply["updated"]) == (["LIB-2", "LIB-3", "LIB-4"], 1, 1)


@pytest.mark.parametrize("name", ["spec-kit.md", "kiro.md"])
@pytest.mark.parametrize("by_old_release", [False, True])
def test_a_file_that_was_read_as_a_plain_checklist_is_not_doubled(cli, monkeypatch, name, by_old_release):
    with monkeypatch.context() as patch:
        if by_old_release:
            patch.setattr("tallyboard.policies.tasks.imports.matching.Request.key", None)
            patch.setattr("tallyboard.policies.tasks.imports.updating.note", lambda plan, agreed: ())
        before = cli.json("import", save("tasks.md", sample(name)), "--format", "markdown")["ids"]
    cli("plan", "export", "plan.yaml")
    replies = [cli.json("import", "tasks.md", *flags) for flags in ((), ["--update"], ["--update"])]
    assert [(reply["added"], reply["updated"] > 0) for reply in replies] == [
        (0, False),
        (0, True),
        (0, False),
    ]
    assert {*replies[-1]["ids"]} <= {*before} == {*listed(cli)}


def test_a_task_added_by_hand_can_be_linked_to_after_an_export(cli):
    cli("task", "add", "Mine")
    cli("plan", "export", "plan.yaml")
    assert cli.json("import", save("a.csv", "title,after\nNext,t1\n"))["states"] == {"open": 1}


@pytest.mark.parametrize("flags", [(), ("--update",)])
def test_renumbered_tasks_keep_their_work_and_the_new_one_gets_none(cli, flags):
    def plan(*titles):
        lines = "".join(f"- [ ] T00{n} {title}\n" for n, title in enumerate(titles, 1))
        return save("specs/a/tasks.md", lines)

    cli("import", plan("Schema", "Model (depends on T001)", "Page"))
    cli.do("T001")
    for added in (1, 0):
        reply = cli.json("import", plan("Linter", "Schema", "Model (depends on T002)", "Page"), *flags)
        assert (reply["added"], reply["ids"]) == (added, ["T001~2", "T001", "T002", "T003"])
    assert {name: listed(cli)[name]["state"] for name in ("T001~2", "T001")} == {
        "T001~2": "ready",
        "T001": "done",
    }


def test_a_dry_run_shows_links_by_the_ids_that_the_tasks_will_have(cli):
    cli("import", save("a.csv", "id,title\n1,Theirs\n"))
    preview = cli("import", save("b.csv", "id,title,after\n1,One,\n2,Two,1\n"), "--dry-run")
    assert preview.splitlines()[2].split() == ["b-2", "open", "b-1", "Two"]


def test_an_unresolved_merge_is_refused_unless_it_is_an_example(cli):
    merge = "<<<<<<< HEAD\n- [ ] Ours\n=======\n- [ ] Theirs\n>>>>>>> other\n"
    assert "merge conflict at line 2" in cli.run("import", save("a.md", f"- [ ] One\n{merge}")).stderr
    assert cli.json("import", save("a.md", f"- [ ] One\n```\n{merge}```\n"))["added"] == 1


@pytest.mark.parametrize("line", ["- [ ] {1}\n", "- [ ] T00{0} {1}\n"])
def test_a_plan_that_is_renamed_and_reworded_is_not_doubled_in_silence(cli, line):
    def plan(name, *titles):
        return cli.json("import", save(name, "".join(line.format(*one) for one in enumerate(titles))))

    first = plan("old.md", "Schema", "Model", "Page")["ids"]
    note = plan("new.md", "Schema", "Model", "The page")["notes"][-1]
    assert (note["kind"], f": {first[0]}, {first[1]}." in note["message"]) == ("doubled", True)
    assert "doubled" not in str(plan("other.md", "Schema", "Fines", "Letters")["notes"])


def test_the_task_that_a_reworded_line_leaves_behind_is_named(cli):
    _, old = cli.json("import", save("plan.md", "- [ ] One\n- [ ] Two\n"))["ids"]
    assert f"left on the board: {old}." in cli("import", save("plan.md", "- [ ] One\n- [ ] Second\n"))


def test_update_is_not_advised_for_a_topic(cli):
    cli("import", save("plan.md", "- [ ] One\n"))
    assert [note["kind"] for note in cli.json("import", "plan.md", "--topic", "web")["notes"]] == ["fixed"]
