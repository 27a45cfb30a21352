"""`export` and `replay --into`, between a folder and PostgreSQL."""

import uuid

import pytest


@pytest.mark.slow
def test_a_board_moves_to_postgres_and_back_with_the_same_head_and_state(
    bare_cli, postgres_server, monkeypatch
):
    cli = bare_cli
    monkeypatch.setenv("TALLYBOARD_BOARD", "first")
    cli("init")
    cli.call("add_tasks", tasks=[{"id": name, "title": f"Väg {name} 道"} for name in "abcd"])
    cli.call("update_state", uri="notes/kept/x", digest="long", body="walrus " * 9000)
    cli.call("update_state", uri="notes/gone/x", digest="long", body="narwhal " * 9000)
    cli("erase", "notes/gone/x", "--reason", "a leak")
    cli.do("a")
    for place, task in ((f"{postgres_server.url}?board=b{uuid.uuid4().hex}", "b"), ("back", "c")):
        fence = cli.call("claim_task", "ann", id=task)["task"]["fence"]
        before = cli.json("head")["cursor"], cli("state"), cli("export")
        cli("replay", "-", "--into", place, "--against", before[0], input=before[2] + "\n")
        monkeypatch.setenv("TALLYBOARD_BOARD", place)
        assert (cli.json("head")["cursor"], cli("state"), cli("export")) == before
        assert "notes/kept/x" in str(cli.call("search_keys", q="walrus"))
        assert cli.call("release_task", "ann", id=task, fence=fence, outcome="done", digest="ok")["ok"]
        assert cli.json("verify", "--deep")["erased"] == 1
