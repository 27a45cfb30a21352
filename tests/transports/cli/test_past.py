import json

import pytest

from tallyboard.kernel.past import replica


@pytest.fixture
def then(cli, clock):
    """The position at which ann held src/, an hour ago."""
    cli("task", "add", "Parse", "--id", "parse", "--path", "src/")
    cli("note", "put", "a/note/n", "old body", "--digest", "old")
    fence = cli.call("claim_task", "ann")["task"]["fence"]
    seq = cli.json("head")["seq"]
    clock.advance(600)
    cli.call("release_task", "ann", id="parse", fence=fence, outcome="done", digest="\x1b[2Jgone")
    cli("note", "put", "a/note/n", "new body", "--digest", "new")
    clock.advance(3000)
    return seq


def test_state_at_a_position_is_what_state_printed_then(cli, clock):
    cli("task", "add", "One")
    before, seq = cli("state"), cli.json("head")["seq"]
    clock.advance(60)
    cli.do("t1")
    for at in (seq, "30s ago"):
        result = cli.run("state", "--at", at)
        assert result.stdout == before + "\n"
        assert f"after event {seq}." in result.stderr
    assert json.loads(cli("state"))["tasks"][0]["state"] == "done"


def test_a_long_way_into_the_past_is_not_called_a_rebuild(cli, then, monkeypatch):
    monkeypatch.setattr(replica, "_STEP", 2)
    monkeypatch.setattr(replica, "LEAST_GAP", 0)
    told = cli.run("status", "--at", then).stderr
    assert f"Reading the journal up to that moment ({then} events)" in told
    assert "Rebuilding" not in told


def test_reads_take_a_time_and_show_its_zone(cli, then):
    for words, expected in (
        (("paths", "src/a.py"), "ann"),
        (("why", "src/a.py"), "claimed src/ with task parse"),
        (("agents",), "parse"),
        (("status",), "1 claimed"),
        (("task", "list"), "claimed"),
        (("task", "show", "parse"), "claimed"),
        (("note", "get", "a/note/n"), "old body"),
    ):
        first, rest = cli(*words, "--at", "55m ago").split("\n", 1)
        assert first.startswith("As of 2027-01-15T")
        assert first[25] in "+-"
        assert first.endswith(f"after event {then}.")
        assert expected in rest
        assert cli.json(*words, "--at", then)["at"]["seq"] == then
    assert cli("note", "get", "a/note/n", "--at", then, "--out", "-") == "old body"
    assert cli.run("paths", "--at", "teatime").exit_code == 2
    assert cli.run("paths", "--at", "9 days ago").exit_code == 1


@pytest.mark.usefixtures("then")
def test_why_report_and_events_for_a_person(cli):
    story = cli("why", "parse")
    assert 'finished parse: "\\x1b[2Jgone"' in story
    assert ["ann", "1", "10m"] in [line.split()[:3] for line in cli("report").splitlines()]
    found = cli("events", "--agent", "ann", "--type", "task.*", "--since", "55m ago").splitlines()
    assert [line.split()[3] for line in found] == ["task.done"]
    assert cli.run("events", "--follow", "--until", "5").exit_code == 2
