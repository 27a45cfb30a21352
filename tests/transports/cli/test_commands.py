"""Each command, for people and with --json, and what a mistake gets."""

import json
import re
import socket
from pathlib import Path

import click
import pytest

from tallyboard.transports.cli import tallyboard

# What Python makes of a byte that is not UTF-8 in an argument.
NOT_UTF8 = "\udcff"


def cells(table):
    return [re.split(r" {2,}", line) for line in table.splitlines()]


def commands(group=tallyboard):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from ((name, *rest) for rest in commands(command))
        else:
            yield (name,)


def test_every_command_takes_board_and_json(bare_cli):
    for words in commands():
        assert {"--board", "--json"} <= set(bare_cli(*words, "--help").split()), words


def test_init_makes_a_board_once(bare_cli):
    location = Path(".tallyboard").resolve()
    assert bare_cli("init", "--name", "demo") == f"Created the board demo at {location}"
    assert bare_cli("init") == f"There is already a board demo at {location}"
    again = bare_cli.json("init")
    assert (again["created"], again["location"], again["cursor"]) == (False, str(location), bare_cli("head"))


def test_an_empty_board_says_so(cli):
    assert cli("status") == cli("task", "list") == "There are no tasks. Add one with `tallyboard task add`."
    assert (cli("agents"), cli("grants")) == ("No agent has joined yet.", "There are no grants.")
    assert cli.json("status")["tasks"] == cli.json("agents")["agents"] == []


def test_tasks_are_added_listed_and_shown(cli):
    assert cli("task", "add", "Build it", "--id", "build", "--priority", 0, "--topic", "api") == "build"
    more = ("--after", "build", "--label", "x", "--label", "y", "--path", "a.py", "--body", "-", "--id", "t1")
    assert cli.json("task", "add", "Ship it", *more, input="two\nlines")["ids"] == ["t1"]
    assert cells(cli("task", "list")) == [
        ["ID", "STATE", "PRI", "TOPIC", "LABELS", "TITLE", "WHY"],
        ["build", "ready", "0", "api", "Build it"],
        ["t1", "blocked", "2", "general", "x, y", "Ship it", "after build (ready)"],
    ]
    assert [task["id"] for task in cli.json("task", "list", "--state", "blocked")["tasks"]] == ["t1"]
    assert cli("task", "list", "--state", "done") == "No task matches."

    cli.do("build", digest="It builds")
    shown = cli("task", "show", "t1")
    assert ["paths", "a.py"] in cells(shown)
    assert "\n\ntwo\nlines\n" in shown
    assert cells(shown)[-1] == ["build", "done", "ann", "It builds"]
    assert cli.json("task", "show", "t1")["task"]["body"] == "two\nlines"
    counts, _heading, row, rest = cli("status").splitlines()
    assert (counts, row[:2]) == ("1 ready, 1 done", "t1")
    assert rest == "`tallyboard task list` also shows the other 1."
    assert cli.json("status", "--topic", "api")["counts"] == {"done": 1}


def test_a_person_takes_back_cancels_and_reopens(cli):
    cli("task", "add", "a")
    cli.call("claim_task", "ann")
    assert cells(cli("agents"))[1] == ["ann", "active", "0s", "here", "t1", "30m"]
    assert cli.json("agents")["agents"][0]["holds"] == ["t1"]
    assert cli("task", "release", "t1") == "t1 is ready."
    assert cli("task", "cancel", "t1") == "t1 is cancelled."
    assert cli("task", "reopen", "t1") == "t1 is ready."
    cli.call("claim_task", "ann")
    states = [cli.json("task", verb, "t1")["state"] for verb in ("release", "cancel", "reopen")]
    assert states == ["ready", "cancelled", "ready"]


def test_a_person_edits_a_task_and_what_is_left_out_stays(cli):
    cli("task", "add", "a")
    cli("task", "add", "b", "--after", "t1", "--label", "x", "--body", "Kept.")
    assert cli("task", "edit", "t2", "--priority", "0", "--title", "c") == "t2 is blocked."
    assert cli("task", "edit", "t2", "--clear", "after") == "t2 is ready."
    task = cli.json("task", "show", "t2")["task"]
    assert [task[name] for name in ("title", "priority", "labels", "body")] == ["c", 0, ["x"], "Kept."]
    assert cli.run("task", "edit", "t2").exit_code == 2


def test_a_token_is_printed_alone_and_binds_commands_until_it_is_revoked(cli):
    token = cli("grant", "ci", "--role", "worker", "--topic", "api.**", "--ttl", "8h")
    assert re.fullmatch(r"tbk_\w+", token)
    assert cli.json("grants")["grants"][0]["expires_at"] == cli.clock() + 8 * 3600_000
    assert cells(cli("grants"))[1][:4] == ["ci", "worker", "api.**", "valid"]
    cli("task", "add", "secret", "--topic", "web")
    env = {"TALLYBOARD_TOKEN": token}
    assert "secret" not in cli("task", "list", env=env) + cli("events", env=env)
    for words in ("export", "state", "verify", "rebuild", "revoke ci", "grant me --role operator"):
        assert json.loads(cli.run(*words.split(), "--json", env=env).stdout)["error"] == "forbidden"

    assert cli("revoke", "ci") == "Revoked ci."
    for words in ("status", "watch", "mcp"):
        assert "has been revoked" in cli.run(words, env=env).stderr
    assert cli.json("grant", "ci", "--role", "reader")["token"] != token
    assert cli.json("revoke", "ci")["name"] == "ci"


def test_call_prints_json_and_acts_as_an_agent_never_as_the_operator(cli):
    assert json.loads(cli("call", "add_tasks", "-", input='{"tasks":[{"title":"a"}]}'))["ids"] == ["t1"]
    assert cli.json("call", "join", env={"TALLYBOARD_AGENT": "ann"})["agent"] == "ann"
    for words, error in [
        (("claim_task", '{"topic":"web"}'), "none_ready"),
        (("grant", '{"name":"me","role":"operator"}'), "forbidden"),
        (("join", "{"), "invalid"),
        (("join", "[]", "--agent", "ann"), "invalid"),
        (("join", NOT_UTF8), "invalid"),
        ((NOT_UTF8,), "not_found"),
    ]:
        result = cli.run("call", *words)
        assert (result.exit_code, json.loads(result.stdout)["error"]) == (1, error)


def test_config_lists_shows_changes_and_resets(cli):
    assert cli("config", "claims.ttl_s", 60) == "claims.ttl_s = 60"
    assert cli("config", "claims.ttl_s") == cli("config", "get", "claims.ttl_s") == "60"
    assert ["claims.ttl_s", "60", "1800"] in [row[:3] for row in cells(cli("config"))]
    for mistake in ("get claims.ttl_s 5", "list claims.ttl_s 5", "set claims.ttl_s", "unset"):
        assert cli.run("config", *mistake.split()).exit_code == 2
    assert cli("config", "set", "claims.ttl_s", 70) == "claims.ttl_s = 70"
    assert cli.json("config", "unset", "claims.ttl_s")["value"] == 1800
    assert cli.json("config", "claims.ttl_s")["settings"][0]["value"] == 1800


def test_events_and_watch_print_an_event_a_line(cli):
    start = cli("head")
    assert cli.json("head")["cursor"] == start
    cli("task", "add", "a\nb", "--topic", "api")
    cli.do("t1", digest="It works")
    lines = cells(cli("events"))
    assert [int(line[0]) for line in lines] == list(range(1, cli.json("head")["seq"] + 1))
    assert ["operator", "task.added", "task:t1", '"a\\nb"'] in [line[2:] for line in lines]
    done = ("--after", start, "--type", "task.done", "--topic", "api")
    assert cells(cli("events", *done))[0][2:] == ["ann", "task.done", "task:t1", '"It works"']
    assert cli("watch", "-n", 1, *done) == cli("events", *done)
    assert cli.json("watch", "-n", 1, *done) == cli.json("events", *done)

    cli("task", "add", "c")
    others = ("--after", start, "--type", "task.claimed,task.added", "--agent", "ann")
    assert [line[4] for line in cells(cli("watch", "-n", 2, *others))] == ["task:t1", "task:t2"]
    assert "task.claimed" not in cli("watch", "-n", 2, *others)


def test_a_board_is_exported_verified_replayed_and_rebuilt(cli):
    cli("task", "add", "a", "--body", "x" * 20_000)
    cli.do("t1")
    head, state, export = cli("head"), cli("state"), cli("export") + "\n"
    assert json.loads(state) == cli.json("state")
    assert cli("export", "--out", "x.jsonl") == f"Exported the journal up to {head} to x.jsonl"
    assert cli.json("export", "--out", "x.jsonl")["cursor"] == head
    assert Path("x.jsonl").read_text() == export == cli("export", "--json") + "\n"
    for words in (("verify", "--deep", "--against", head), ("verify", "--file", "x.jsonl"), ("rebuild",)):
        assert cli(*words).split("\n")[0].endswith(f"head {head}")
        assert cli.json(*words)["cursor"] == head
    assert cli("replay", "x.jsonl", "--into", "one").endswith(f"head {head}")
    assert cli.json("replay", "-", "--into", "two", input=export)["cursor"] == head
    assert cli("state") == cli("state", "--board", "one") == cli("state", "--board", "two") == state


def test_a_changed_or_shortened_export_fails_its_check(cli):
    cli("task", "add", "honest")
    head, export = cli("head"), cli("export") + "\n"
    Path("changed").write_text(export.replace("honest", "hornet"))
    Path("cut").write_text("".join(export.splitlines(keepends=True)[:-2]))
    assert cli.run("verify", "--file", "changed").exit_code == 1
    assert cli.run("verify", "--file", "cut", "--against", head).exit_code == 1
    assert cli.run("replay", "changed", "--into", "copy").exit_code == 1
    assert not Path("copy").exists()


MISTAKES = {
    "task show nope": (1, "'nope'"),
    "task cancel nope": (1, "'nope'"),
    "task add a --after nope": (1, "'nope'"),
    "task add a --topic a..b": (1, "topic"),
    "task add a --max-attempts 0": (1, "attempts must be at least 1"),
    f"task add a --delay {'9' * 12}": (1, "must be at most 31622400"),
    f"task add a --delay {'9' * 400}": (2, "not a duration"),
    f"task add {NOT_UTF8}": (1, "UTF-8"),
    f"task show {NOT_UTF8}": (1, "UTF-8"),
    "revoke nobody": (1, "nobody"),
    "grant operator --role worker": (1, "operator"),
    "config claims.ttl 5": (1, "claims.ttl_s"),
    "config claims.ttl_s soon": (1, "claims.ttl_s"),
    f"config claims.ttl_s {NOT_UTF8}": (1, ""),
    "events --after 99": (1, "earlier"),
    "watch --type task.dnoe": (1, "task.done"),
    "verify --against soon": (1, "cursor"),
    f"verify --against {NOT_UTF8}": (1, "cursor"),
    "verify --file missing": (1, "missing"),
    f"verify --file {NOT_UTF8}": (1, "Cannot read"),
    "verify --file notes.txt": (1, ""),
    "verify --file .": (1, "Cannot read"),
    "replay notes.txt --into new": (1, ""),
    "replay notes.txt --into .tallyboard": (1, ""),
    "export --out missing/x": (1, "--out"),
    "export --out loop": (1, "loop"),
    "export --out .tallyboard/board.db": (1, "board's own files"),
    "status --board missing": (1, "tallyboard init"),
    f"status --board {NOT_UTF8}": (1, ""),
    f"status --board {'x' * 300}": (1, "too long"),
    "status --board ftp://localhost": (1, "ftp://"),
    "status --board junk": (1, "damaged"),
    "init --board notes.txt": (1, "not a folder"),
    "serve --host 0.0.0.0 --open": (1, "loopback"),
    "staus": (2, "No such command"),
    "task add": (2, "TITLE"),
    "task add a --priority 5": (2, "--priority"),
    "task add a --delay soon": (2, "15m"),
    "grant ci": (2, "--role"),
    "config a b c": (2, "NAME VALUE"),
    f"init --name {NOT_UTF8}": (2, "--name"),
    "serve --port 70000": (2, "--port"),
    "mcp --tools some": (2, "worker"),
}


def test_a_mistake_gets_its_cause_and_changes_nothing(cli):
    Path("notes.txt").write_text("not an export\n")
    Path("loop").symlink_to("loop")
    Path("junk").mkdir()
    Path("junk/board.db").write_text("not a database\n" * 100)
    head, files = cli("head"), set(Path().iterdir())
    for line, (code, cause) in MISTAKES.items():
        plain, as_json = cli.run(*line.split()), cli.run(*line.split(), "--json")
        assert (plain.exit_code, as_json.exit_code, plain.stdout) == (code, code, ""), ascii(line)
        assert cause in plain.stderr, ascii(line)
        assert "internal" not in plain.stderr, ascii(line)
        if code == 1:
            assert cause in json.loads(as_json.stdout)["message"], ascii(line)
    assert (cli("head"), set(Path().iterdir())) == (head, files)


def test_a_board_behind_a_loop_of_links_is_refused(bare_cli):
    Path("loop").symlink_to("loop")
    result = bare_cli.run("status", "--board", "loop")
    assert result.exit_code == 1
    assert "loop" in result.stderr


def test_a_port_in_use_is_named_and_no_board_is_made(bare_cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = bare_cli.run("serve", "--port", taken.getsockname()[1], "--board", "new")
    assert result.exit_code == 1
    assert "is in use. Choose another with --port" in result.stderr
    assert not Path("new").exists()


def test_escape_sequences_and_markup_stay_text(cli):
    nasty = "\x1b[2J\x1b]0;x\x07\x9b31m\r\u202e[bold]z"
    cli("task", "add", nasty, "--body", nasty)
    cli.do("t1", outcome="blocked", digest=nasty)
    for words in (("status",), ("task", "list"), ("task", "show", "t1"), ("events",)):
        for output in (cli(*words), cli(*words, "--json")):
            assert "[bold]z" in output
            assert output.replace("\n", "").isprintable()
    assert cli.json("task", "show", "t1")["task"]["body"] == nasty


def test_lists_of_many_pages_are_whole(cli):
    ids = [f"n{number}" for number in range(1100)]
    cli.call("add_tasks", tasks=[{"id": name, "title": "a b c d " * 3} for name in ids])
    assert "next_page" in cli.call("status", budget_tokens=20_000)
    assert [row[0] for row in cells(cli("task", "list"))[1:]] == ids
    assert [row[4] for row in cells(cli("events", "--type", "task.added"))] == [f"task:{n}" for n in ids]
    assert cli("status").endswith("also shows the other 1070.")


def test_a_body_of_many_pages_is_whole(cli):
    body = "\n".join(f"line {number} 权限" for number in range(3000))
    cli("task", "add", "long", "--body", "-", input=body)
    assert "next_page" in cli.call("status", id="t1", budget_tokens=20_000)
    assert cli("task", "show", "t1").endswith(f"\n\n{body}")
    reply = cli.json("task", "show", "t1")
    assert reply["task"]["body"] == body
    assert not {"omitted", "next_page"} & set(reply)


@pytest.mark.parametrize("command", ["export", "state"])
def test_json_for_a_terminal_has_the_same_values_and_no_control_character(cli, command, monkeypatch):
    cli("task", "add", "Title", "--body", "\x9b2J \u202e")
    piped = cli(command)
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda self: True)
    shown = cli(command)
    assert ("\x9b" in piped, "\x9b" in shown, "\u202e" in shown) == (True, False, False)
    assert [*map(json.loads, shown.split("\n"))] == [*map(json.loads, piped.split("\n"))]


@pytest.mark.parametrize("words", ["task show", "thread show", "worklog", "task cancel", "replay x --into"])
def test_an_empty_argument_is_not_taken_for_one_left_out(cli, words):
    result = cli.run(*words.split(), "")
    assert (result.exit_code, "is empty" in result.stderr) == (1, True)


def test_saving_over_a_file_keeps_its_mode_but_an_export_is_private(cli, tmp_path):
    cli("note", "put", "a/note/x", "echo", "-d", "A script")
    (out := tmp_path / "out").touch()
    out.chmod(0o755)
    for words, mode in (("note get a/note/x", 0o755), ("export", 0o600)):
        cli(*words.split(), "--out", out, "--force")
        assert out.stat().st_mode & 0o777 == mode


def test_the_list_of_commands_cuts_no_sentence_short(bare_cli):
    assert "..." not in bare_cli("--help").partition("Commands:")[2]


def test_events_name_the_paths_of_a_claim_beside_its_reason(cli):
    cli.call("claim_paths", "ann", paths=["a.py"], reason="merging")
    line = cli("events", "--type", "paths.claimed")
    assert line.endswith(f'paths:{line.split()[0]}  claimed a.py "merging"')


@pytest.mark.parametrize("erased", ["a/log/b", "a/log/b@1"])
def test_an_erased_body_is_marked_and_never_saved_as_if_it_were_whole(cli, erased):
    cli("note", "put", "a/log/b", "secret", "-d", "gist")
    cli("note", "put", "a/log/b", "more", "--append")
    cli("erase", erased, "--reason", "a leak")
    for mode in ("ref", "digest", "full"):
        entries = cli.call("get_state", uris=["a/log/b@1", "a/log/b@2"], mode=mode)["entries"]
        assert [one.get("erased", False) for one in entries] == [True, "@" not in erased]
    assert "a/log/b@1 was erased" in cli.run("note", "get", "a/log/b", "--out", "saved").stderr
    assert not Path("saved").exists()
