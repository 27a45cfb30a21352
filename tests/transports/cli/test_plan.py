import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tallyboard.board.importers import exported, formats
from tests.board.importers.test_formats import SAMPLES, read, sample
from tests.support.processes import started
from tests.transports.cli.test_import import listed, save

ODD = [
    *(
        "no",
        "1e3",
        "1.0",
        "null",
        "~",
        "none",
        "010",
        "a: b",
        "a #b",
        "- [ ] x",
        "[a, b]",
        "a,b",
        "*a",
        "|",
        "'",
        '"',
    ),
    *(
        "a  b",
        "a\xa0b",
        "<!--",
        "-->",
        "&lt;",
        "> q",
        "```",
        "---",
        "\\",
        "权限",
        "😀",
        "\ufeffa",
        "T001 a",
        "~~a~~",
    ),
]
ODDER = [
    *ODD,
    " ",
    "  ",
    "\t",
    "\n",
    "\n",
    "\n\n",
    "\r",
    "\r\n",
    "\x85",
    "\u2028",
    "\x1b[0m",
    "\x7f",
    "e\u0301",
]


def odd_tasks(draw, count):
    def text():
        return "".join(draw.choices(ODDER, k=draw.randint(1, 4)))

    tasks = []
    for name in draw.sample(ODD, count):
        earlier = [task["id"] for task in tasks]
        maybe = {
            "state": draw.choice(["done", "parked", "cancelled"]),
            "topic": "web.api",
            "priority": draw.choice([0, 1, 4]),
            "gates": ["no"],
            "assignee": "on",
            "labels": sorted(draw.sample(ODD, draw.choice([2, 20]))),
            "paths": ["src/a b.py", "docs/"],
            "inputs": [draw.choice(ODD)],
            "review": True,
            "max_attempts": 7,
            "delay_s": draw.choice([60, 1.5]),
            "body": text(),
        }
        if earlier:
            maybe |= draw.choice([{"parent": earlier[0]}, {"after": [earlier[-1]]} if earlier[1:] else {}])
        title = draw.choice([text() + "a", "a" + text(), draw.choice(ODD)])
        tasks.append(
            {"id": name, "title": title} | {key: one for key, one in maybe.items() if draw.random() < 0.5}
        )
    return tasks


def test_any_text_is_read_back_as_written_also_by_another_yaml_parser():
    for seed in range(25):
        tasks = odd_tasks(random.Random(seed), 5)
        assert yaml.safe_load(exported.as_yaml(tasks))["tasks"] == tasks, seed
        for write in (exported.as_yaml, exported.as_checklist):
            found = {task["id"]: task for task in read("-", write(tasks).replace("\n", "\r\n"))[0]}
            assert found == {task["id"]: {"state": "open"} | task for task in tasks}, (seed, write)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_a_plan_imported_elsewhere_exports_as_the_same_bytes(cli, monkeypatch, seed):
    tasks = odd_tasks(draw := random.Random(seed), 12)
    if seed:
        tasks[3]["body"] = " long\r\n" + "权 text\n" * 12_000
        draw.shuffle(tasks)
    cli.call("import_tasks", plan="p", tasks=tasks)
    monkeypatch.setattr("tallyboard.policies.tasks.imports.adding.TASKS_PER_BATCH", 400 if seed < 2 else 8)
    for name in ("plan.yaml", "plan.md")[: 1 + bool(seed)]:
        cli("plan", "export", name)
        cli("init", "--board", f"to-{name}")
        assert cli.json("import", name, "--board", f"to-{name}")["added"] == 12
        cli("plan", "export", f"again-{name}", "--board", f"to-{name}")
        assert Path(f"again-{name}").read_bytes() == Path(name).read_bytes()
        back = cli.json("import", f"again-{name}", "--update")
        assert (back["added"], back["updated"], back["notes"]) == (0, 0, [])


def test_the_files_are_as_the_samples_have_them(cli):
    cli("import", SAMPLES / "exported.md")
    assert cli("plan", "export").strip() == sample("exported.yaml").strip()
    assert cli("plan", "export", "--format", "markdown").strip() == sample("exported.md").strip()


def test_edits_of_an_export_come_back_and_the_boards_own_stay(cli):
    cli.call("add_tasks", tasks=[{"title": title} for title in ("First", "Second", "Third")])
    cli("task", "edit", "t1", "--title", "Earlier")
    cli("plan", "export", "plan.yaml")
    cli("task", "edit", "t2", "--title", "Ours")
    cli("task", "add", "An agent's")
    text = (
        Path("plan.yaml").read_text().replace("Earlier", "Later").replace("Third", "Third\n    state: done")
    )
    save("plan.yaml", text + "  - title: New\n    after: [T1]\n  - {id: t4, title: Mine}\n")
    assert cli("import", "plan.yaml", "--update").splitlines() == [
        "t1 (task 1): Changed: title.",
        "t3 (task 3): Changed: state from open to done.",
        "t4~2 (task 5): Renamed, since another task has the id 't4'.",
        "Read as yaml. Added 2 tasks (2 open), with 1 link; 1 ready; changed 2; 1 already on the board.",
    ]
    titles = {"Later", "Ours", "Third", "New", "An agent's", "Mine"}
    assert {task["title"] for task in listed(cli).values()} == titles


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plan.yaml", "plan.md"])
def test_an_export_that_the_shell_redirects_is_noted_like_a_named_one(cli, name):
    cli.call("add_tasks", tasks=[{"title": "First"}, {"title": "Second"}])
    cli("task", "edit", "t1", "--title", "Earlier")
    with open(name, "wb") as file:
        subprocess.run(
            [Path(sys.executable).with_name("tallyboard"), "plan", "export"], stdout=file, check=True
        )
    cli.do("t2")
    reply = cli.json("import", save(name, Path(name).read_text().replace("Earlier", "Later")), "--update")
    assert [(note["id"], note["kind"]) for note in reply["notes"]] == [("t1", "updated")]


def test_an_export_through_a_pipe_matches_its_board_and_no_other(cli):
    cli("import", save("todo.md", "- [ ] One\n- [ ] Two\n"))
    cli("task", "add", "Three")
    text = cli("plan", "export").replace("Three", "Four")
    reply = cli.json("import", save("plan.yaml", text), "--update")
    assert (reply["added"], reply["updated"]) == (0, 1)
    cli("init", "--board", "other")
    cli("task", "add", "Unrelated", "--id", "t3", "--board", "other")
    assert cli.json("import", "plan.yaml", "--update", "--board", "other")["added"] == 3


def test_an_export_replaces_no_other_file(cli):
    assert "not an exported plan" in cli.run("plan", "export", save("tasks.md", "- [ ] Mine\n")).stderr
    assert Path("tasks.md").read_text() == "- [ ] Mine\n"


async def test_an_export_has_only_the_callers_topics_and_says_what_it_lacks(world):
    await world.add("secret", topic="ops")
    await world.add("mine", topic="web", after=["secret"], inputs=["ops/note/secret"])
    reply = await (await world.granted("w", "worker", ["web"])).export_plan()
    assert (json.loads(reply["lines"])["hidden_links"], "secret" in reply["lines"]) == (True, False)


async def test_pages_may_end_within_a_task_that_must_not_change_meanwhile(local_world):
    await local_world.add("a", body="word " * 400)
    first = await local_world.lead.export_plan(budget_tokens=300)
    second = await local_world.lead.export_plan(page=first["next_page"])
    assert json.loads(first["lines"] + second["lines"])["task"]["body"] == "word " * 400
    await local_world.lead.edit_task(id="a", body="other")
    assert (await local_world.lead.export_plan(page=first["next_page"]))["error"] == "conflict"


@pytest.mark.slow
async def test_a_reader_exports_through_a_server(world, url):
    await world.add("a", body=(body := "word\n" * 30_000))
    line = ("plan", "export", "plan.yaml", "--board", url)
    async with started(world.clock, *line, TALLYBOARD_TOKEN=await world.token("w")) as process:
        assert await process.wait() == 0
    assert yaml.safe_load(Path("plan.yaml").read_text())["tasks"][0]["body"] == body


def test_an_export_does_not_overwrite_edits_until_they_are_imported(cli):
    cli("task", "add", "First")
    cli("plan", "export", "plan.md")
    cli("task", "edit", "t1", "--title", "Ours")
    cli("plan", "export", "plan.md")
    edited = Path("plan.md").read_text() + "- [ ] Second (depends on t1)\n"
    assert "changes that the board lacks" in cli.run("plan", "export", save("plan.md", edited)).stderr
    assert Path("plan.md").read_text() == edited
    reply = cli.json("import", "plan.md", "--update")
    assert (reply["added"], reply["links"], reply["ready"]) == (1, 1, 0)
    assert cli("plan", "export", "plan.md") == "Wrote 2 tasks to plan.md."


@pytest.mark.parametrize(
    "edit", ["title: Theirs", "title: First\n    state: done", "title: First\n    topic: a"]
)
def test_an_export_does_not_overwrite_edits_that_an_update_would_leave(cli, edit):
    cli("task", "add", "First")
    cli("plan", "export", "plan.yaml")
    cli("task", "edit", "t1", "--title", "Ours")
    cli.call("claim_task", agent="ann")
    edited = Path("plan.yaml").read_text().replace("title: First", edit)
    assert "changes that the board lacks" in cli.run("plan", "export", save("plan.yaml", edited)).stderr
    assert Path("plan.yaml").read_text() == edited


def test_an_export_does_not_overwrite_a_file_that_it_cannot_compare(cli, monkeypatch):
    cli("task", "add", "First")
    cli("plan", "export", "plan.yaml")
    edited = Path("plan.yaml").read_text() + "  - title: Second\n"
    monkeypatch.setattr(formats, "FILE_BYTES", 10)
    assert "may have changes" in cli.run("plan", "export", save("plan.yaml", edited)).stderr
    assert Path("plan.yaml").read_text() == edited


@pytest.mark.parametrize("line", [["a.json"], ["a.csv"], ["a.yaml", "--format", "markdown"]])
def test_an_export_takes_no_name_under_which_it_could_not_be_imported(cli, line):
    assert "`import` would read" in cli.run("plan", "export", *line).stderr
    assert not Path(line[0]).exists()
