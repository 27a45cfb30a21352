"""Recognising a client in a command's output, and what a person gets to read of it."""

import json
import tracemalloc

import pytest

from tallyboard.fleet.clients.usage.output import OutputReader
from tallyboard.fleet.runner import transcript
from tallyboard.kernel import limits
from tests.support import client_output as made
from tests.support.client_output import RUNS, lines

PAINTED = "Painted it."


@pytest.fixture
def read(tmp_path):
    def read(*pieces):
        reader = OutputReader({"HOME": str(tmp_path)}, made.NOW_MS)
        for piece in pieces:
            reader.feed(piece)
        reader.close()
        return reader

    return read


@pytest.fixture
def filed(tmp_path):
    def filed(stdout, stderr=b""):
        (tmp_path / "stdout").write_bytes(stdout)
        (tmp_path / "stderr").write_bytes(stderr)
        return transcript.read(tmp_path)

    return filed


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize(
    "wrapped",
    [
        lambda run: run,
        lambda run: b"\xef\xbb\xbf" + run.replace(b"\n", b"\r\n").rstrip() if b"\n " not in run else run,
        lambda run: b'npm warn \xff\n{\n[1/3] {"type":"result"}\n' + run + b"All done\n",
    ],
    ids=["plain", "as on Windows", "in a script"],
)
def test_each_format_gives_the_client_its_tokens_and_its_result(read, name, wrapped):
    reader = read(wrapped(RUNS[name]))
    ((used,),) = (models.values() for models in reader.totals.values())
    assert used.tokens == made.answers(1, cache_write=0 if "gemini" in name else 30).tokens
    assert (reader.client, reader.result, reader.is_final) == (name.partition(",")[0], PAINTED, True)
    assert reader.problem is None


@pytest.mark.parametrize("name", ["claude", "codex", "opencode", "gemini"])
def test_a_run_that_is_cut_short_is_not_final(read, name):
    reader = read(RUNS[name][:-20])
    assert (reader.client, reader.is_final) == (name, False)


def test_a_script_that_runs_two_clients_is_counted_for_both_and_no_two_runs_share_a_key(read):
    first, second = (read(RUNS["claude"], RUNS["codex"]).totals for _ in range(2))
    assert len({*first, *second}) == 4


def test_other_json_is_not_taken_for_a_clients(read, filed):
    own = lines(
        {"type": "result", "result": "x", "usage": {"input_tokens": 5}}, {"type": "error", "message": "401"}
    )
    own += json.dumps({"response": "ok", "stats": {}}, indent=2).encode()
    reader = read(own)
    assert (reader.client, reader.totals, reader.problem) == (None, {}, None)
    assert filed(own).stdout == own.decode()


def test_a_huge_line_is_passed_over_without_being_held(read):
    tracemalloc.start()
    reader = read(
        lines(made.claude_answer("m1")), b'{"a":"', *[b"x" * limits.MIB] * 40, b'"}\n', RUNS["claude"]
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reader.result == PAINTED
    assert peak < 2 * limits.CLIENT_LINE_BYTES


def test_a_command_that_prints_much_else_is_not_read_to_its_end(read):
    assert read(b"y\n" * 50_000, RUNS["claude"]).client is None


def test_the_log_is_text_and_the_digest_is_the_result(filed):
    said = filed(b"Setting up\n" + RUNS["gemini"] + b"Cleaning up\n", b"A warning\n")
    assert said.stdout == "Setting up\nOn it.\n> write_file a.txt\nPainted it.\nCleaning up\n"
    assert said.digest(None) == PAINTED
    assert said.digest("The check failed.") == "The check failed. A warning"
    assert filed(RUNS["codex"]).stdout == "> make\n  failed: No rule\nPainted it.\n"
    assert filed(RUNS["claude"]).stdout == "Painted it.\n"


def test_the_digest_of_a_failure_is_the_clients_error(filed):
    said = filed(lines(made.claude_result(1, is_error=True, result="Overloaded\x1b[2J")), b"at a stack frame")
    assert said.digest("Exit status 1.") == "Exit status 1. Overloaded"


def test_a_credential_in_the_result_is_withheld_from_the_digest_too(filed):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    said = filed(lines(made.claude_result(1, result=f"Done.\nUse {token}"))).redacted()
    assert token not in said.body + said.digest(None)
    assert said.digest(None).startswith("Done.")


def claude_error(message, kind):
    return [
        made.claude_answer("e", model="<synthetic>", error=kind),
        made.claude_result(0, is_error=True, result=message),
    ]


def codex_error(message):
    return [made.codex_run(0)[0], {"type": "turn.failed", "error": {"message": message}}]


def opencode_error(name, **data):
    return [{"type": "error", "sessionID": "c1", "error": {"name": name, "data": data}}]


def gemini_error(message):
    return [made.gemini_run(0)[0], {"type": "result", "status": "error", "error": {"message": message}}]


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        (claude_error("Not logged in", "authentication_failed"), "Claude Code is not signed in"),
        (claude_error("Credit balance is too low", "billing_error"), "Claude Code is out of quota"),
        (
            claude_error("You've hit your weekly limit · resets 3pm", "rate_limit"),
            "Claude Code is out of quota",
        ),
        (claude_error("API Error: 429 You hit your rate limit", "rate_limit"), None),
        (claude_error("API Error: 529 Overloaded", "server_error"), None),
        ([made.claude_result(1, result="The server now says 401 when the quota is used up.")], None),
        (codex_error("unexpected status 401 Unauthorized"), "Codex is not signed in"),
        (codex_error("You've hit your usage limit. Try again later."), "Codex is out of quota"),
        (codex_error("Disk quota exceeded (os error 122)"), None),
        (
            [made.codex_run(0)[0], {"type": "error", "message": "Reconnecting (401)"}, *made.codex_run(1)],
            None,
        ),
        (opencode_error("ProviderAuthError", message="No key"), "OpenCode is not signed in"),
        (opencode_error("APIError", message="Pay up", statusCode=402), "OpenCode is out of quota"),
        (opencode_error("APIError", statusCode=401) + made.opencode_run(made.opencode_step("p1")), None),
        (gemini_error("[API Error: API key not valid.]"), "Gemini CLI is not signed in"),
        (gemini_error("You have exhausted your daily quota on this model."), "Gemini CLI is out of quota"),
        # A script falls back on another client.
        (codex_error("Quota exceeded.") + made.gemini_run(1), None),
    ],
)
def test_only_an_error_that_no_attempt_can_get_past_is_a_problem(read, rows, problem):
    found = read(lines(*rows)).problem
    assert (found and found[: len(problem or "?")]) == problem
