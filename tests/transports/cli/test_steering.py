def states(cli, *options):
    return {row["id"]: row["state"] for row in cli.json("task", "list", *options)["tasks"]}


def test_several_tasks_are_steered_at_once_and_a_mistyped_id_changes_none(cli):
    cli.run("init")
    cli.run("task", "add", "A", "--id", "a", "--label", "py")
    cli.run("task", "add", "B", "--id", "b", "--parent", "a")
    cli.run("task", "add", "C", "--id", "c")
    assert cli.run("task", "cancel", "c", "typo").exit_code != 0
    assert cli.run("task", "cancel", "a", "b").stdout == "a is cancelled.\nb is cancelled.\n"
    cli.run("task", "reopen", "b", "a", "--note", "First line.\nSecond.")
    assert "From operator:\n    First line.\n    Second." in cli.run("task", "show", "a").stdout
    assert states(cli, "--label", "py") == {"a": "blocked", "b": "ready"}
    assert "child b" in cli.run("task", "done", "a").stderr
    cli.run("task", "edit", "b", "--clear", "parent", "--delay", "10m")
    cli.run("task", "done", "a")
    assert states(cli) == {"a": "done", "b": "blocked", "c": "ready"}
    cli.run("task", "edit", "b", "--delay", "0")
    assert states(cli)["b"] == "ready"


def test_steering_says_what_it_affects_and_can_name_the_state_that_it_expects(cli):
    cli.run("init")
    cli.run("task", "add", "A", "--id", "a", "--assignee", "ann")
    cli.run("task", "add", "B", "--id", "b", "--after", "a")
    cli.run("call", "claim_task", '{"id": "a", "progress": "Half"}', "--agent", "ann")
    assert "a is claimed by ann now" in cli.run("task", "reopen", "a", "--if-state", "failed").stderr
    assert "anyone can claim it" in cli.run("task", "release", "a", "--holder", "ann").stderr
    cli.run("call", "claim_task", "--agent", "bob")
    assert cli.json("task", "show", "a")["task"]["progress_by"] == "ann"
    assert cli.run("task", "cancel", "a").stderr.splitlines() == [
        "tallyboard: bob loses the claim.",
        "tallyboard: Stuck until it is reopened, or no longer a prerequisite: b",
    ]


def test_a_cleared_body_leaves_nothing_behind(cli):
    cli("task", "add", "First", "--body", "long " * 3000, "--assignee", "ann")
    cli("task", "edit", "t1", "--clear", "body", "--clear", "assignee")
    assert cli.json("plan", "export")["tasks"] == [{"id": "t1", "title": "First"}]
    assert "body" not in cli.json("task", "show", "t1")["task"]


def test_status_speaks_of_no_other_tasks_where_it_shows_none(cli):
    cli("task", "done", cli("task", "add", "First"))
    assert cli("status").splitlines() == ["1 done", "`tallyboard task list` shows the finished tasks."]
