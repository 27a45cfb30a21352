"""The diff and the running output that the server reads from its own machine, and for whom."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tallyboard.board.workspace.locate import NOWHERE
from tallyboard.fleet.evidence import diff, output, scratch
from tallyboard.fleet.landing.repository import Repository
from tallyboard.fleet.runner import slot_names, transcript
from tallyboard.transports.web.sign_in import KEY_HEADER
from tests.support import browser, repository
from tests.support.clients import http
from tests.support.landing import TARGET, Lander
from tests.support.repository import COMMIT, on, sh, submit
from tests.support.world import World

pytestmark = pytest.mark.slow

KEY = "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "c2VjcmV0\n" * 300 + "-----END RSA PRIVATE KEY-----\n"


@pytest.fixture
async def world(request, tmp_path, monkeypatch, clock):
    repository.start(tmp_path, monkeypatch, *getattr(request, "param", ()))
    async with World(str(tmp_path / "board"), clock) as world:
        yield world


@asynccontextmanager
async def signed_in(url, token=None):
    async with http(url) as web:
        key = (await web.get(await browser.link(url, token))).headers["location"].partition("=")[2]

        async def ask(what, **given):
            headers = {KEY_HEADER: key, "Origin": url}
            return (await web.post(f"/page/{what}", json=given, headers=headers)).json()

        yield ask


@pytest.fixture
async def ask(url):
    async with signed_in(url) as ask:
        yield ask


@pytest.fixture
def shown(world, ask):
    async def shown(commit, task_id="t", **more):
        task = await submit(world, task_id, commit, **more)
        return await ask("diff", id=task_id, claim=task["fence"])

    return shown


def changes(reply):
    return {
        file["path"]: [line for line in file.get("lines", ()) if line[0] in "+-"] for file in reply["files"]
    }


@pytest.mark.parametrize("world", [(), ("--object-format=sha256",)], indirect=True)
async def test_the_diff_is_what_the_target_would_gain_whatever_base_the_agent_names(shown):
    first = on(TARGET, f"echo hidden > early; {COMMIT}")
    pinned = on(first, f"sed -i s/^1$/one/ f; {COMMIT}")
    sh(f"git branch task/t {on(pinned, f'touch later; {COMMIT}')}")
    sh(f"git branch -f {TARGET} {on(TARGET, f'sed -i s/^20$/twenty/ f; touch other; {COMMIT}')}")
    objects = sh("git count-objects")
    reply = await shown(pinned, base=first)
    assert (reply["basis"], changes(reply)) == ("merge", {"early": ["+hidden"], "f": ["-1", "+one"]})
    assert [one["id"] for one in reply["commits"]] == [first, pinned]
    assert sh(reply["command"] + " --name-only").split() == ["early", "f"]
    assert sh("git count-objects") == objects


async def test_a_conflict_is_named_and_work_from_before_a_restart_shows_only_its_own(shown):
    ours = on(TARGET, f"sed -i s/^1$/ours/ f; {COMMIT}")
    dropped = on(TARGET, f"touch dropped; {COMMIT}")
    sh(f"git branch -f {TARGET} {dropped}")
    stale = on(dropped, f"echo x > own; {COMMIT}")
    sh(f"git branch -f {TARGET} {on('main', f'sed -i s/^1$/theirs/ f; {COMMIT}')}")
    reply = await shown(ours, base=sh("git rev-parse main"))
    assert (reply["basis"], reply["conflicts"], changes(reply)) == ("conflict", ["f"], {"f": ["-1", "+ours"]})
    reply = await shown(stale, "stale", base=dropped)
    assert (changes(reply), reply["commit_count"]) == ({"own": ["+x"]}, 1)


async def test_a_remotes_target_is_the_remotes_also_in_a_shallow_clone(shown):
    sh(f"touch g; {COMMIT}; git clone -q --depth 1 file://$PWD ../clone; rm -rf .git; mv ../clone/.git .")
    base = sh(f"git rev-parse main; echo x > unpushed; {COMMIT}")
    reply = await shown(on("main", f"echo y > own; {COMMIT}"), base=base, target="origin/main")
    assert (changes(reply), reply["commit_count"]) == ({"own": ["+y"], "unpushed": ["+x"]}, 2)


async def test_what_is_shown_lands_although_git_was_told_to_replace_it(world, shown):
    work, other = (on(TARGET, f"echo {word} > own; {COMMIT}") for word in ("seen", "unseen"))
    sh(f"git replace {work} {other}")
    assert changes(await shown(work)) == {"own": ["+seen"]}
    merged = await Repository(world.dispatcher.place.checkout).merge(TARGET, work)
    assert sh(f"git show {merged.tree}:own") == "seen"


async def test_landed_work_shows_what_its_merge_brought(world, ask):
    work = on(TARGET, f"echo x > own; {COMMIT}")
    task = await submit(world, "t", work, review=False)
    merge = on(TARGET, f"touch other; {COMMIT}; git merge -q --no-ff {work}")
    sh(f"git branch -f {TARGET} {merge}")
    lander = await Lander.start(world.agent("lander"))
    merged = [{"id": "t", "fence": task["fence"], "merge_commit": merge, "files": ["own"]}]
    await lander.agent.begin_landing(**lander.lease, base=work, commit=merge, tasks=merged)
    await lander.agent.finish_landing(**lander.lease, commit=merge, landed=True)
    reply = await ask("diff", id="t", claim=task["fence"])
    assert (reply["basis"], changes(reply), reply["commit_count"]) == ("landed", {"own": ["+x"]}, 1)


async def test_work_that_is_not_to_land_shows_from_its_claim_to_its_release(world, ask):
    await world.add("t", review=True)
    ann, before = world.agent("ann"), sh("git rev-parse main")
    task = (await ann.claim_task(id="t", git={"commit": before}))["task"]
    await ann.end(task, git={"commit": on("main", f"echo x > own; {COMMIT}")})
    assert (await world.operator.task_evidence(id="t"))["has_diff"]
    reply = await ask("diff", id="t", claim=task["fence"])
    assert (reply["basis"], changes(reply)) == ("claim", {"own": ["+x"]})


async def test_no_configured_program_runs_and_no_setting_hides_a_change(shown, tmp_path, monkeypatch):
    work = on(TARGET, f"sed -i s/^1$/one/ f; echo x > g; echo 'g -diff' > .gitattributes; {COMMIT}")
    sh(f"git branch -f {TARGET} {on(TARGET, f'sed -i s/^20$/twenty/ f; {COMMIT}')}")
    (program := tmp_path / "program").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    names = "diff.external diff.x.command diff.x.textconv merge.x.driver core.fsmonitor core.pager"
    for where in ("--local", "--global"):
        sh(f"for name in {names} remote.origin.uploadpack; do git config {where} $name {program}; done")
    sh("echo '* diff=x merge=x\ng -diff' > .git/info/attributes")
    sh(f"git config remote.origin.url {tmp_path}; git config remote.origin.promisor true")
    monkeypatch.setenv("GIT_EXTERNAL_DIFF", str(program))
    expected = {".gitattributes": ["+g -diff"], "f": ["-1", "+one"], "g": ["+x"]}
    assert changes(await shown(work)) == expected
    assert "lacks the commit 111111111111" in (await shown("1" * 40, "gone"))["absent"]
    assert not (tmp_path / "ran").exists()


async def test_every_kind_of_file_keeps_its_own_lines_and_nothing_is_invisible(shown):
    sh(f"echo a > kind; echo a > mode; echo a > gone; {COMMIT}; git branch -f {TARGET}")
    sh("git switch -q --detach; git mv f moved; rm kind gone; ln -s /etc/hostname kind; chmod +x mode")
    Path("--output=x").write_text("diff --git a/z b/z\n@@ -1 +1 @@\n")
    Path("binary").write_bytes(b"\0\1")
    Path("line\nbreak").write_text("\x1b[2Ja\u202eb\r\n")
    Path(os.fsdecode(b"z\xff")).write_bytes(b"\xfe")
    reply = await shown(on("HEAD", COMMIT))
    assert changes(reply) == {
        "--output=x": ["+diff --git a/z b/z", "+@@ -1 +1 @@"],
        "binary": [],
        "gone": ["-a"],
        "kind": ["-a", "+/etc/hostname"],
        "line⟨U+000A⟩break": ["+⟨U+001B⟩[2Ja⟨U+202E⟩b␍"],
        "mode": [],
        "moved": [],
        "z\\xff": ["+\\xfe"],
    }
    files = {file["path"]: file for file in reply["files"]}
    assert (files["kind"]["kind"], files["mode"]["kind"]) == ("file → link", "file → executable")
    assert (files["moved"]["old_path"], "added" in files["binary"]) == ("f", False)
    assert not any("lines_cut" in file for file in reply["files"])


async def test_a_large_diff_says_what_it_cut_and_a_file_can_be_had_alone(world, ask, monkeypatch):
    work = on(TARGET, f"seq 700 > a; printf %05000d 0 > b; for n in c d e; do seq 300 > $n; done; {COMMIT}")
    wanted = {"id": "t", "claim": (await submit(world, "t", work))["fence"]}
    monkeypatch.setattr(diff, "LINES", 600)
    monkeypatch.setattr(diff, "FILES", 4)
    reply = await ask("diff", **wanted)
    assert (reply["file_count"], reply["added"]) == (5, 1601)
    assert [file.get("lines_cut") for file in reply["files"]] == [201, None, 204, 300]
    assert reply["files"][1]["lines_shortened"] == 1
    assert len(changes(await ask("diff", **wanted, file="a"))["a"]) == 700
    for name in ("f", "../gitconfig", "*", ":(top)a"):
        assert "no longer part" in (await ask("diff", **wanted, file=name))["absent"]
    monkeypatch.setattr(scratch, "OUTPUT_BYTES", 1000)
    for file in (await ask("diff", **wanted))["files"]:
        assert file["lines_cut"] == file["added"] - len(changes({"files": [file]})[file["path"]]) > 0


async def test_work_that_cannot_be_compared_says_why(shown):
    work = on(TARGET, f"touch x; {COMMIT}")
    assert "no branch nowhere" in (await shown(work, "a", target="nowhere"))["absent"]
    assert "lacks the commit" in (await shown(sh("git rev-parse main:f"), "b"))["absent"]
    orphan = sh("git commit-tree -m alone main^{tree}")
    assert "shares no history" in (await shown(orphan, "c"))["absent"]
    base = sh(f"git branch -qD {TARGET}; git rev-parse main")
    assert changes(await shown(work, "d", base=base)) == {"x": []}
    sh(f"git switch -q --detach {work}")
    assert "on this very work" in (await shown(work, "e", base=base))["absent"]


async def running(world, agent="ann"):
    await world.add("run")
    fence = (await world.agent(agent).claim_task(id="run"))["task"]["fence"]
    (logs := slot_names.folder_of(world.dispatcher.location) / agent / str(fence)).mkdir(parents=True)
    return logs


async def test_only_an_operator_gets_a_diff_or_output_and_a_shared_server_gives_neither(world, url, ask):
    wanted = {"id": "t", "claim": (await submit(world, "t", on(TARGET, f"touch x; {COMMIT}")))["fence"]}
    (await running(world) / "stdout").write_text("hello")
    for role in ("reader", "worker", "planner", "reviewer", "auditor", "operator"):
        async with signed_in(url, await world.token(f"a-{role}", role)) as theirs:
            reply = await theirs("diff", **wanted)
            assert "files" in reply if role == "operator" else reply.keys() == {"ok", "absent", "command"}
            assert (await theirs("output", id="run")).get("error") == (
                None if role == "operator" else "forbidden"
            )
    async with signed_in(url, await world.token("narrow", "reviewer", ["other"])) as theirs:
        assert (await theirs("diff", **wanted))["error"] == "not_found"
    async with http(url) as stranger:
        for what in ("diff", "output"):
            assert "files" not in (reply := (await stranger.post(f"/page/{what}", json=wanted)).json())
            assert "streams" not in reply
    world.dispatcher.place = NOWHERE
    assert "shared" in (await ask("diff", **wanted))["absent"]
    assert "shared" in (await ask("output", id="run"))["absent"]


async def test_output_is_the_end_as_plain_text_without_credentials(world, ask):
    logs = await running(world)
    (logs / "stdout").write_text("\x1b[31mred\x1b[0m \x1b]0;title\x07é\x9b\r\nnext\n")
    # The cut falls inside the key.
    (logs / "stderr").write_text("early\n" * 9000 + KEY + "x\n" * (output.TAIL_BYTES // 2 - 500))
    out, err = (await ask("output", id="run"))["streams"]
    assert (out["text"], out["cut"]) == ("red é\nnext\n", False)
    assert err["cut"]
    assert err["text"].startswith("[withheld: a private key]\nx\n")
    transcript.extend(logs / "stdout", "\x1b[1mI will\x1b[0m read it.")
    assert (await ask("output", id="run"))["streams"][0]["text"] == "I will read it."


async def test_output_follows_no_link_and_outlasts_a_claim_that_was_taken_up_again(world, ask, tmp_path):
    logs = await running(world)
    (secret := tmp_path / "stdout").write_text("secret")
    for replace in (os.symlink, os.link, lambda _, path: os.mkfifo(path)):
        replace(secret, logs / "stdout")
        assert "absent" in await ask("output", id="run")
        (logs / "stdout").unlink()
    logs.rmdir()
    logs.symlink_to(tmp_path)
    assert "absent" in await ask("output", id="run")
    logs.unlink()
    logs.mkdir()
    (logs / "stdout").write_text("going on")
    assert output.read([world.dispatcher.location], "ann/../ann", [int(logs.name)]) is None
    world.clock.advance(86_400)
    assert (await world.task("run"))["state"] != "claimed"
    assert (await ask("output", id="run"))["absent"] == "It is not running."
    await world.agent("ann").claim_task(id="run")
    assert (await ask("output", id="run"))["streams"][0]["text"] == "going on"
