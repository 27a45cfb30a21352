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
