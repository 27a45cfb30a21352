"""What a person at the command line is told, and what their paths mean."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def cli(bare_cli):
    bare_cli("init")
    bare_cli("task", "add", "Parse", "--id", "parse")
    bare_cli.do("parse")
    bare_cli.call("update_state", "ann", uri="api/fact/limit", digest="Ten.", body="Ten a second.")
    return bare_cli


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("thread show th99", "There is no thread 'th99'. See `tallyboard thread list`."),
        ("send hello", "Give --to: *, operator or names from `tallyboard agents`."),
        ("send hello --to ann,bob", "invalid: --to: A name is"),
        ("send hello --to ann --turns 3", "--turns goes with a charter. Add --charter:"),
        ("inbox --ack m99", "`tallyboard inbox` shows yours."),
        ("task add Other --id parse", "change it with `tallyboard task edit`."),
        ("task add Other --max-attempts 0", "invalid: --max-attempts must be at least 1"),
        ("task cancel parse", "Use `tallyboard task reopen` first."),
        ("note get no/such/entry", "`tallyboard note list` and `tallyboard note search` find"),
        ("note get api/fact/limit --mode table", "Use --find, or"),
        ("note get api/fact/limit --mode fields", "--field is required in mode fields"),
        ("note put api/fact/limit x -d y", "with --expect-version=1, or --append."),
        ("note put api/fact/new x", "invalid: --digest is required"),
        ("note put api/fact/new x --file plan.md", "Give the text or --file, not both."),
        ("brief --budget 10", "--budget must be at least 100"),
        ("task add Other --max-attempts 0 --topic a..b", ". --max-attempts must be"),
        ("task show nothing", "`tallyboard task list` lists"),
        ("erase m38 --reason x", "message m38 is event 38"),
    ],
)
def test_a_refusal_names_commands_and_flags(cli, words, advice):
    result = cli.run(*words.split())
    assert (result.exit_code, advice in " ".join(result.stderr.split())) == (1, True), result.stderr


@pytest.mark.parametrize("own", ["read_mail", "max_attempts", "topic"])
def test_the_users_own_words_stay(cli, own):
    cli("task", "add", "One", "--id", own)
    for words in (["task", "add", "Two", "--id", own], ["task", "release", own], ["verify", "--file", own]):
        assert own in cli.run(*words).stderr


def test_a_filter_that_matches_nothing_does_not_call_the_board_empty(cli):
    assert cli("task", "list", "--topic", "other") == "No task matches."


def test_in_a_subfolder_a_path_that_is_there_counts_from_there(cli, monkeypatch):
    Path("src/api").mkdir(parents=True)
    Path("src/api/a.py").touch()
    cli.call("claim_paths", "ann", paths=["src/api/a.py"])
    cli.call("claim_paths", "bob", paths=["docs/"])
    monkeypatch.chdir("src/api")
    for given in ("a.py", "./a.py", "../api/a.py", "src/api/a.py"):
        assert [claim["agent"] for claim in cli.json("paths", given)["paths"]] == ["ann"]
        assert cli.json("why", given)["path"] == "src/api/a.py"
    cli("task", "add", "Fix", "--id", "fix", "--path", "a.py", "--path", "./new.py", "--path", "@merge")
    assert cli.json("task", "show", "fix")["task"]["paths"] == ["src/api/a.py", "src/api/new.py", "@merge"]
    assert "their folder: 'src/api/'" in cli.run("paths", "./*.py").stderr
    assert cli("paths", "release", "--force", ".") == "Released 1."
    assert [claim["agent"] for claim in cli.json("paths")["paths"]] == ["bob"]


def test_doctor_offers_a_restore_where_a_board_has_gone(cli):
    board = Path(".tallyboard").resolve()
    cli("task", "add", "one")
    shutil.rmtree(board)
    said = cli.run("doctor", "--board", board).output
    assert (said.count("here before"), "fix: tallyboard restore" in said) == (1, True)
