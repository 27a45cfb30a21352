"""Notices from the commands, through Apprise to servers on loopback."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tallyboard.fleet.notices import notifier
from tests.support import endpoints
from tests.support.processes import started
from tests.support.world import eventually

pytestmark = pytest.mark.slow

URLS = "TALLYBOARD_NOTIFY_URLS"
WORDS = "@everyone <b>$(touch pwned)</b> [x](y)\r\nBcc: eve"


def test_a_run_tells_how_it_ended_and_what_waits_as_text_in_each_service(cli, patient, monkeypatch):
    cli("task", "add", "Fix it", "--id", "a", "--max-attempts", 1)
    cli.call("say", to=["operator"], body=WORDS)
    with endpoints.http() as hook, endpoints.http() as ntfy, endpoints.smtp() as smtp:
        Path("tallyboard.toml").write_text(
            f'[notify]\ngather = "1h"\nurls = "json://{hook.address}/s3cret"\n'
        )
        mail = f"mailto://{smtp.address}?from=board@example.org&to=me@example.org,s3cret@example.org"
        monkeypatch.setenv(URLS, f"ntfy://{ntfy.address}/s3cret?mode=private,\n{mail}")
        result = cli.run("work", "--notify", "cat > told # s3cret", "--", "sh", "-c", "env > seen; exit 3")
        posted, pushed, letter = hook.next().json, ntfy.next().json, smtp.next()
    notice = json.loads(Path("told").read_text())
    assert notice["title"].endswith(": work has finished, but not all went well, and 2 things need you")
    assert [(end["how"], end["ok"]) for end in notice["ended"]] == [("finished", False)]
    assert "Out of attempts: a." in notice["text"]
    assert notice["needs"][0]["text"] == "lead: " + " ".join(WORDS.split())
    assert posted["title"] == pushed["title"] == letter["Subject"] == notice["title"]
    assert posted["message"] == pushed["message"] == notice["text"]
    for text in (notice["text"], letter.get_body().get_content()):
        assert ("everyone" in text, "@" in text, "<b>" in text) == (True, False, False)
    assert (letter["Bcc"], Path("pwned").exists(), result.exit_code) == (None, False, 1)

    cli("support-bundle", "--out", "bundle")
    doctor = cli.run("doctor").output
    assert f"URL 2 of {URLS} (mailto)" in doctor
    kept = [*Path(os.environ["XDG_STATE_HOME"]).rglob("*"), Path("seen"), Path("bundle")]
    assert [path for path in kept if path.is_file() and b"s3cret" in path.read_bytes()] == []
    assert "s3cret" not in result.output + doctor + cli("export")


def test_an_endpoint_that_hangs_holds_up_neither_the_work_nor_its_end(cli, monkeypatch):
    monkeypatch.setattr(notifier, "LINGER_S", 0.01)
    cli("task", "add", "a")
    with endpoints.http() as hook:
        hook.answering.clear()
        monkeypatch.setenv(URLS, f"json://{hook.address}/")
        result = cli.run("work", "--", "true")
        assert (result.exit_code, "goes on in the background" in result.stderr) == (0, True)
        assert "1 done" in hook.next().json["message"]


async def test_an_interrupted_run_says_so(world, clock):
    await world.add("a")
    options = ("--board", world.location, "--notify", "cat > new; mv new told")
    async with started(clock, "work", *options, "--", "sleep", 600) as process:
        await process.stderr.readline()
        process.terminate()
        assert await process.wait() == 128 + signal.SIGTERM
    await eventually(Path("told").exists)
    assert json.loads(Path("told").read_text())["ended"][0]["how"] == "interrupted"


def test_notify_tries_each_target_and_names_none_by_its_secret(cli, monkeypatch):
    assert "nowhere to go" in cli.run("notify").stderr
    with endpoints.http() as hook:
        monkeypatch.setenv(URLS, f"json://me:s3cret@{hook.address}/s3cret")
        assert cli("notify") == f"Sent to URL 1 of {URLS} (json)."
        hook.status = 500
        result = cli.run("notify", "--notify", "true")
    assert (result.exit_code, "s3cret" in result.output) == (1, False)
    assert "(json) failed" in result.stderr
    assert "sent to command 1" in result.stderr


@pytest.mark.parametrize(
    ("urls", "options", "cause"),
    [
        ("nosuch://s3cret", (), f"does not accept URL 1 of {URLS} (nosuch)"),
        ("s3cret", (), f"does not accept URL 1 of {URLS}."),
        ("", ("--notify", "ntfy://s3cret"), "is a URL"),
        ("", ("--notify", " "), "--notify is empty"),
    ],
)
def test_a_target_that_cannot_work_is_refused_before_any_claim(
    cli, monkeypatch, caplog, urls, options, cause
):
    cli("task", "add", "a")
    monkeypatch.setenv(URLS, urls)
    said = cli.run("work", *options, "--", "true").output
    assert (cause in said, "s3cret" in said + caplog.text) == (True, False), said
    assert cli.json("status")["counts"] == {"ready": 1}


def test_without_apprise_a_url_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    monkeypatch.setenv(URLS, "json://127.0.0.1:1/")
    assert "tallyboard[notify]" in cli.run("work", "--", "true").stderr
