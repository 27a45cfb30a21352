"""The format's page is enough to check a real export."""

import json
import re
import subprocess
import sys

import pytest

from tests.docs.pages import ROOT, blocks, prose

PAGE = ROOT / "docs/journal-format.md"


def verify(lines):
    (code,) = (block.code for block in blocks(PAGE) if block.mark == "file=verify.py")
    export = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
    # -S leaves it only the standard library.
    return subprocess.run([sys.executable, "-IS", "-c", code], input=export.encode(), capture_output=True)


@pytest.fixture
async def lines(local_world):
    await local_world.add("secret")
    await local_world.add('é "\\ 😀', body="line\u2028break\x01\x7f")
    await local_world.add("large", body="x" * 600_000)
    await (await local_world.granted("worker")).do("large")
    secret = (await local_world.events("task.added"))[0]
    assert (await local_world.operator.erase(seqs=[secret.seq], reason="a leak"))["ok"]
    return [json.loads(line) for line in (await local_world.export()).splitlines()]


async def test_the_verifier_accepts_a_real_export(lines, local_world):
    done = verify(lines)
    assert (done.returncode, done.stdout.decode().strip()) == (0, await local_world.head()), done.stderr


def first(lines, key):
    return next(line for line in lines if key in line)


def move_text_into_salt(lines):
    line = first(lines, "text")
    line.update(salt=line["salt"] + line["text"][0].encode().hex(), text=line["text"][1:])


CHANGES = {
    "an event": (lambda lines: lines[1]["event"].update(actor="other"), "event 2: wrong hash"),
    "a removed event": (lambda lines: lines.pop(1), "event 2: broken chain"),
    "a text": (lambda lines: first(lines, "text").update(text="{}"), "wrong text"),
    "the salt's length": (move_text_into_salt, "wrong text"),
    "a removed text": (lambda lines: first(lines, "text").pop("text"), "without an erasure"),
    "an artifact": (lambda lines: first(lines, "base64").update(base64="eA=="), "wrong artifact"),
    "everything removed": (list.clear, "event 1: missing"),
}


@pytest.mark.parametrize(("change", "fault"), CHANGES.values(), ids=CHANGES)
async def test_the_verifier_rejects_a_changed_export(lines, change, fault):
    change(lines)
    done = verify(lines)
    assert done.returncode == 1
    assert fault in done.stderr.decode()


async def test_the_page_lists_exactly_the_fields_that_events_have(lines):
    written = {field for line in lines for field in line.get("event", ())}
    assert set(re.findall(r"^\| `(\w+)` \|", prose(PAGE), re.MULTILINE)) == written | {"also", "owner"}
