"""The operator's commands for paths, mail and threads."""

import pytest


@pytest.fixture
def cli(cli):
    for agent in ("ann", "bob"):
        cli.call("join", agent)
    return cli


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_paths_shows_the_claims_and_the_queue_and_force_hands_them_on(cli):
    assert cli("paths") == "Nothing is claimed."
    cli.call("claim_paths", "ann", paths=["src/", "@merge"], reason="renaming")
    cli.run("call", "claim_paths", '{"paths":["src/a.py"],"wait_s":0.001}', "--agent", "bob")
    assert rows(cli("paths", "./src/a.py")) == [
        ["PATH", "AGENT", "LEFT", "HOST", "REASON"],
        ["src/", "ann", "30m", "here", "renaming"],
        [],
        ["Waiting:"],
        ["PLACE", "AGENT", "PATHS", "BEHIND"],
        ["1", "bob", "src/a.py", "ann"],
    ]
    assert cli.run("paths", "release", "src").exit_code == 2
    for words in (["docs"], [], ["src", "--agent", "bob"]):
        assert cli.run("paths", "release", "--force", *words).exit_code == 1
    assert cli("paths", "release", "--force", "src/a.py") == "Released 1."
    assert cli.call("status", "ann")["lost"] == ["src/"]
    assert cli.json("paths", "release", "--force", "--agent", "ann")["released"] == 1
    assert [(one["path"], one["agent"]) for one in cli.json("paths")["paths"]] == [("src/a.py", "bob")]


def test_the_operator_sends_and_looks_without_marking_and_acknowledges_only_its_own(cli):
    assert cli("inbox") == "No mail is waiting."
    sent = cli.json("send", "-", "--to", "*", "--subject", "Freeze", "--need-ack", input="No merges.\n")
    assert {"subject         Freeze", "    No merges."} <= set(cli("inbox", "--agent", "bob").splitlines())
    assert cli.call("status", "bob")["mail"] == 1

    answer = cli.call("say", "ann", reply_to=sent["id"], to="operator", body="Why?\x1b[2J")
    assert cli("inbox").endswith("    Why?\\x1b[2J")
    assert cli.json("thread", "show", sent["thread"])["messages"][0]["unacknowledged"] == ["bob"]
    assert cli.run("inbox", "--agent", "bob", "--ack", sent["id"]).exit_code == 2
    cli("inbox", "--ack", answer["id"])
    assert cli.json("inbox")["messages"] == []


def test_mistakes_are_named(cli):
    assert cli.run("send", "--to", "ann").exit_code == cli.run("send", "a", "--body", "b").exit_code == 2
    for words, hint in (
        ("send hello --to anne", "'ann'"),
        ("inbox --agent bobb", "'bob'"),
        ("thread show th99", "no thread"),
        ("thread resume th99", "no thread"),
    ):
        result = cli.run(*words.split())
        assert (result.exit_code, hint in result.stderr) == (1, True), words


def test_a_message_that_spans_pages_is_shown_whole(cli):
    bodies = ["first", "語 " * 15_000, "last"]
    for body in bodies:
        cli.call("say", "ann", to="operator", body=body)
    assert [message["body"] for message in cli.json("inbox")["messages"]] == bodies


def test_the_operator_reads_along_resumes_and_closes(cli):
    assert cli("thread", "list") == "There are no threads."
    thread = cli.json("send", "Go.", "--to", "ann", "--cc", "bob", "--charter", "Cache", "--turns", 1)[
        "thread"
    ]
    for agent in ("ann", "bob"):
        cli.call("say", agent, thread=thread, body=f"{agent} agrees")
    assert rows(cli("thread", "list"))[1] == [
        thread,
        "paused",
        "3",
        "ann,",
        "bob,",
        "operator",
        "0s",
        "Cache",
    ]
    shown = cli("thread", "show", thread).splitlines()
    assert (shown[0], shown[-1]) == (f"Thread {thread} is paused.", "    bob agrees")

    assert cli("thread", "resume", thread, "-m", "One more.") == f"Thread {thread} is active."
    assert cli.call("read_mail", "ann")["messages"][-1]["body"] == "One more."
    assert cli("thread", "close", thread) == cli("thread", "close", thread) == f"Thread {thread} is closed."
    assert cli.run("thread", "resume", thread).exit_code == 1


def test_any_mailbox_and_its_threads_can_be_browsed_without_a_trace(cli):
    read = cli.call("say", "ann", to="bob", body="Read already")
    answer = cli.call("say", "bob", reply_to=read["id"], to="ann", body="Sent by bob")
    waiting = cli.call("say", "ann", to="bob", body="Waiting")
    other = cli.call("say", "ann", to="operator", body="Not for bob")
    head = cli("head")
    found = cli.json("inbox", "--agent", "bob", "--all")["messages"]
    assert [(one["id"], one.get("unread")) for one in found] == [
        (read["id"], None),
        (answer["id"], ["ann"]),
        (waiting["id"], ["bob"]),
    ]
    for words, wanted in ((["--agent", "bob"], [waiting, read]), ([], [other])):
        listed = cli.json("inbox", "--threads", *words)["threads"]
        assert [one["thread"] for one in listed] == [one["thread"] for one in wanted]
    assert "Sent by bob" in cli("inbox", "--agent", "bob", "--thread", read["thread"])
    assert "'bob'" in cli.run("inbox", "--agent", "bobb", "--threads").stderr
    assert (cli("head"), cli.call("status", "bob")["mail"]) == (head, 1)
