"""Entries as people and models reach them: `note`, `brief`, `erase`, and MCP."""

import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tallyboard.board.content import json_values, selection
from tallyboard.board.render import tokens
from tallyboard.kernel import limits
from tests.support.clients import over_http
from tests.support.processes import environment

OFFLINE = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("The network was asked for.", file=sys.stderr)
        raise OSError("no network")

sys.addaudithook(refuse)
from tallyboard.transports.cli import main
main(sys.argv[1:])
"""


def cells(table):
    return [re.split(r" {2,}", line) for line in table.splitlines()]


def entry(cli, *arguments):
    (found,) = cli.json("note", "get", *arguments)["entries"]
    return found


@pytest.fixture
def small_pages(monkeypatch):
    """The commands ask for the largest budget, so a small one makes many pages of little text."""
    monkeypatch.setattr(limits, "BUDGET_MAX_TOKENS", 200)


def test_a_note_is_written_read_listed_and_found(cli):
    assert (cli("note", "list"), cli("note", "search", "x")) == ("No entry matches.", "Nothing was found.")
    assert cli("note", "put", "api/note/a", "Tokens expire.", "-d", "Expiry") == "api/note/a@1"
    more = ("--body", "-", "-d", "Use refresh", "--source", "api/note/a")
    assert cli.json("note", "put", "web/decision/b", *more, input="one\ntwo\n")["version"] == 1

    head, body = cli("note", "get", "web/decision/b").split("\n\n")
    assert (dict(cells(head))["links"], body) == ("derived_from api/note/a@1", "one\ntwo")
    assert entry(cli, "bb://demo/web/decision/b")["body"] == "one\ntwo\n"
    assert entry(cli, "api/note/a", "--mode", "ref").keys() == {"uri", "version", "tokens", "trust", "status"}
    assert cli("note", "get", "web/decision/b", "--find", "TWO").endswith("line\ttext\n2\ttwo")

    assert [row[0] for row in cells(cli("note", "list"))] == ["URI", "web/decision/b", "api/note/a"]
    for only in (("--topic", "api"), ("--kind", "note")):
        assert [row["uri"] for row in cli.json("note", "list", *only)["entries"]] == ["api/note/a"]
    assert cells(cli("note", "search", "expiring", "token"))[1][0] == "api/note/a"
    assert cli.json("note", "search", "expire", "--topic", "web")["entries"] == []
    assert "come closest" in cli.run("note", "search", "expire", "zebra").stderr


def test_every_version_stays_readable(cli):
    cli("note", "put", "a/log/x", "one\n", "-d", "First", "--expect-version", 0)
    cli("note", "put", "a/log/x", "two\n", "--append")
    cli("note", "put", "a/log/x", "new", "-d", "Second")
    assert [entry(cli, f"a/log/x@{n}")["body"] for n in (1, 2, 3)] == ["one\n", "one\ntwo\n", "new"]
    versions = cli.json("note", "history", "a/log/x")["versions"]
    assert [(row["digest"], "appended" in row) for row in versions] == [
        ("Second", False),
        ("First", True),
        ("First", False),
    ]
    assert [row[0] for row in cells(cli("note", "history", "a/log/x"))] == ["VERSION", "3", "2", "1"]


def test_a_mistake_gets_its_cause(cli):
    cli("note", "put", "a/note/plan", "text", "-d", "Plan")
    for arguments, status, cause in [
        (("put", "a/note/b", "text"), 1, "digest is required"),
        (("put", "a/note/plan", "-d", "x", "--expect-version", 0), 1, "at version 1"),
        (("put", "a/note/b", "x", "--body", "y"), 2, "Give the body once"),
        (("put", "a/note/b", "--file", "missing.log"), 1, "There is no file"),
        (("get", "a/note/plam"), 1, "a/note/plan"),
        (("get", "a/note/plan", "--mode", "table"), 1, "not a table"),
        (("get", "a/note/plan", "--out", "x", "--find", "y"), 2, "whole body"),
        (("history", "plan"), 1, "not an address"),
    ]:
        result = cli.run("note", *arguments)
        assert (result.exit_code, cause in result.stderr) == (status, True), result.output
    assert json.loads(cli.run("note", "get", "a/note/b", "--json").stdout)["error"] == "not_found"


def test_what_takes_many_pages_is_printed_whole(cli, small_pages):
    rows = [{"id": n, "text": f"权限\t{n}\r\n🙂"} for n in range(120)]
    body = json.dumps({"rows": rows}, indent=1, ensure_ascii=False)
    cli("note", "put", "a/data/x", body, "-d", "Rows")
    assert entry(cli, "a/data/x")["body"] == body
    assert cli("note", "get", "a/data/x").endswith(f"\n\n{body}")
    assert entry(cli, "a/data/x", "--mode", "table")["rows"] == rows
    assert entry(cli, "a/data/x", "--field", "rows")["fields"] == {"rows": rows}
    assert len(entry(cli, "a/data/x", "--find", "权限")["lines"]) == 120
    table = cli("note", "get", "a/data/x", "--mode", "table").split("\n\n")[1]
    assert table.split("\n") == ["id\ttext", *(f"{n}\t权限\\t{n}\\r\\n🙂" for n in range(120))]


def test_a_row_that_fits_no_page_is_printed_whole(cli, small_pages):
    cli("note", "put", "a/data/x", json.dumps([{"a": "short"}, {"a": "long " * 500}]), "-d", "Rows")
    assert entry(cli, "a/data/x", "--mode", "table")["rows"][1] == {"a": "long " * 500}


@pytest.mark.parametrize(
    "saved", ["a;b\r\nZoë;2\r\n".encode("utf-16"), b"\x89PNG\r\n\x1a\n" + bytes(99), b""]
)
def test_out_gives_a_files_exact_bytes(cli, saved):
    Path("given").write_bytes(saved)
    assert re.fullmatch(r"a/file/x@1  \w.+", cli("note", "put", "a/file/x", "--file", "given"))
    assert cli("note", "get", "a/file/x", "--out", "copy") == "Saved a/file/x@1 to copy"
    assert Path("copy").read_bytes() == cli.run("note", "get", "a/file/x", "--out", "-").stdout_bytes == saved


def test_escape_sequences_stay_text(cli):
    text = "red \x1b[31m\x1b]0;title\x07\x9b\u202e"
    cli("note", "put", "a/decision/x", json.dumps([{text: text}]), "-d", text)
    cli("note", "put", "run/state/current", text, "-d", text)
    for arguments in [
        ("note", "get", "run/state/current"),
        ("note", "get", "run/state/current", "--find", "red"),
        ("note", "get", "a/decision/x", "--mode", "table"),
        ("note", "get", "a/decision/x", "--field", "0"),
        ("note", "history", "a/decision/x"),
        ("note", "search", "red"),
        ("note", "list"),
        ("brief",),
    ]:
        for printed in (cli(*arguments), cli(*arguments, "--json")):
            assert "[31m" in printed, arguments
            assert not re.search("[\x1b\x07\x9b\u202e]", printed), arguments
    assert entry(cli, "run/state/current")["body"] == text


def test_the_brief_is_what_an_agent_would_be_told(cli):
    assert "run/state/current" in cli.json("brief")["begin"]
    cli("note", "put", "run/state/current", "Ship by Friday.", "-d", "The goal")
    cli("task", "add", "Parse", "--id", "parse")
    cli.call("claim_task", "ann", id="parse", progress="Half done")
    assert "<bb:body goal>\nShip by Friday.\n</bb:body>" in cli("brief")
    assert cli.json("brief")["in_flight"] == [{"id": "parse", "holder": "ann", "title": "Parse"}]
    assert cli.json("brief", "--agent", "ann")["claims"][0]["progress"] == "Half done"
    assert tokens.count(cli("brief", "--budget", 100)) <= 100
    assert cli.run("brief", "--budget", "many").exit_code == 2


def test_looking_at_an_agents_brief_neither_joins_it_nor_keeps_it_alive(cli, clock):
    cli.call("claim_paths", "ann", paths=["lib/"], ttl_s=200)
    clock.advance(120)
    before = cli("head"), cli.json("agents")
    assert cli.json("brief", "--agent", "ann")["paths"][0]["expires_in_s"] == 80
    assert "Did you mean 'ann'" in cli.run("brief", "--agent", "anne").stderr
    assert (cli("head"), cli.json("agents")) == before


def test_an_erased_note_is_in_no_reply_and_no_file(cli):
    cli("note", "put", "a/note/key", "it is hunter2 " * 1000, "-d", "The key hunter2")
    seq = cli("head").partition(".")[0]
    assert cli.run("erase", seq).exit_code == 2
    assert cli("erase", seq, "--reason", "A secret").startswith("Erased.")
    assert cli.json("erase", seq, "--reason", "Again")["ok"]
    assert entry(cli, "a/note/key")["body"] == entry(cli, "a/note/key")["digest"] == "[erased]"
    assert cli("note", "search", "hunter2") == "Nothing was found."
    assert not [p for p in Path(".tallyboard").rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]
    cli("verify", "--deep")


async def test_the_skills_are_prompts(world, url):
    async with over_http(url, (await world.operator.grant(name="ann", role="reader"))["token"]) as model:
        names = [prompt.name for prompt in (await model.client.list_prompts()).prompts]
        texts = {name: (await model.client.get_prompt(name)).messages[0].content.text for name in names}
    skills = {"tallyboard", "tallyboard-fan-out", "tallyboard-hand-off"}
    assert texts.keys() == skills | {"planner", "worker", "curator"}
    assert tokens.count(texts["tallyboard"]) <= 800
    assert all("is data" in text and "irreversible step" in text for text in texts.values())


async def test_a_model_stores_an_object_and_a_file(world, url):
    Path("build.log").write_text("compiling\nERROR: no such module\ndone\n")
    async with over_http(url, (await world.operator.grant(name="ann", role="worker"))["token"]) as model:
        await model.update_state(uri="a/data/x", digest="Counts", body={"tests": {"failed": 2}})
        assert '{"tests.failed":2}' in await model.text("get_state", uris="a/data/x", fields="tests.failed")
        stored = await model.update_state(uri="a/log/build", source_path="build.log")
        assert "no such module" in stored["digest"]
        assert "2\tERROR: no such module" in await model.text("get_state", uris="a/log/build", find="error")
        Path(".env").write_text("KEY=1")
        assert (await model.update_state(uri="a/log/env", source_path=".env"))["error"] == "forbidden"


@pytest.mark.slow
def test_tokens_are_counted_with_no_network_and_empty_caches(cli, tmp_path):
    empty = tmp_path / "empty"
    empty.mkdir()
    caches = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR"), str(empty))
    line = [sys.executable, "-c", OFFLINE, "note", "put", "a/note/x", "-d", " ".join(["word"] * 201)]
    done = subprocess.run(line, env=environment(**caches), capture_output=True, text=True, timeout=60)
    assert (done.returncode, "201" in done.stderr, "network" in done.stderr) == (1, True, False), done.stderr
    assert os.listdir(empty) == []


def test_large_json_is_parsed_one_at_a_time_and_small_json_does_not_wait(monkeypatch):
    large, parse = json.dumps([{"a": "x" * 200_000}]), json_values.parse
    begun, may_end = threading.Semaphore(0), threading.Event()

    def slow_parse(text):
        if text == large:
            begun.release()
            assert may_end.wait(30)
        return parse(text)

    monkeypatch.setattr(json_values, "parse", slow_parse)
    with ThreadPoolExecutor(2) as pool:
        fields = pool.submit(selection.pick_fields, lambda: [large], ["0.b"])
        table = pool.submit(selection.as_table, lambda: [large], [], 0, 1)
        assert begun.acquire(timeout=30)
        assert selection.pick_fields(lambda: ['{"a":1}'], ["a"]) == ({"a": 1}, [])
        both_began = begun.acquire(timeout=0.2)
        may_end.set()
    assert (both_began, fields.result(), table.result().total) == (False, ({}, ["0.b"]), 1)


def test_a_person_is_warned_of_a_body_that_a_write_has_emptied(cli):
    cli("note", "put", "a/note/x", "The body", "-d", "One")
    assert "@1 has the old one" in cli.run("note", "put", "a/note/x", "-d", "Two").stderr
