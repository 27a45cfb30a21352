"""No parser stalls on a long run of one of its own words, as a pattern that backtracks would."""

import random as randomness
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tallyboard.board.content import digest, selection
from tallyboard.fleet.clients.hooks import dialects
from tallyboard.fleet.clients.hooks.events import HookEvent
from tallyboard.fleet.clients.install.config_entry import Theirs, Unusable
from tallyboard.fleet.clients.install.json_config import JsonServer
from tallyboard.fleet.clients.install.toml_config import TomlServer
from tallyboard.fleet.evidence import output
from tallyboard.fleet.runner import transcript
from tallyboard.kernel import Refusal
from tallyboard.projections.search import terms
from tests.fuzz import test_clients, test_config, test_files, test_imports
from tests.fuzz.effort import SEED, TIMES

RUN_CHARS = 50_000
# Processor time. One pass over such a run takes a small part of this, and a pass for each character more.
STALLED_S = 3
WORDS = [
    *' \n\t"\\,[{<#-.*/`~>=0aA',
    "a ",
    ", ",
    "/*",
    "//",
    '\\"',
    "<!--",
    "<h1>",
    "\x1b[",
    "\n ",
    "- ",
]


def edit(part):
    return lambda text: part.remove(part.add(text, undo := {}), undo)


def described(name):
    return lambda text: digest.describe(name, len(text), lambda: [text.encode()], "utf-8")


def imported(name):
    return lambda text: test_imports.tasks_of(text.encode(), name)


def patched(text):
    return dialects.read("codex", HookEvent("PreToolUse", "edit"), {"tool_input": text})


def end_of(text):
    with tempfile.TemporaryFile(buffering=0) as file:
        return transcript.end_of(file.fileno(), file.write(text.encode()), output.TAIL_BYTES)


TARGETS = {
    **{
        f"import {path.name}": (path.read_text("utf-8"), imported(path.name)) for path in test_imports.SAMPLES
    },
    "import unnamed": ("# Plan\ntasks:\n- title: a\n", imported("-")),
    **{f"digest {name}": (text, described(name)) for name, text in test_files.SAMPLES.items()},
    "table": (test_files.SAMPLES["a.csv"], lambda text: selection.as_table(lambda: [text], [], 0, 10)),
    "titled table": (
        "Report,,\n\n1x,b,c\n1,2,3\n",
        lambda text: selection.as_table(lambda: [text], [], 0, 10),
    ),
    "terms": ("parseHTTP pol-358 权限", terms.of_document),
    "tallyboard.toml": (test_config.SAMPLE, lambda text: test_config.is_usable_or_refused(text.encode())),
    "output": ("-----BEGIN PRIVATE KEY-----\npassword = a\x1b]0;b\x07 https://a:b@c\n", end_of),
    "patch": ("*** Begin Patch\n*** Update File: a.py\n", patched),
    "json settings": (test_clients.JSON[1], edit(JsonServer(Path(), "servers", test_clients.ENTRY))),
    "toml settings": (test_clients.TOML[0], edit(TomlServer(Path(), "servers", test_clients.ENTRY))),
}


@pytest.mark.parametrize("target", TARGETS)
def test_a_long_run_of_one_word_does_not_stall_a_parser(target):
    (sample, parse), random = TARGETS[target], randomness.Random(SEED)
    tries = [(at, word) for at in range(len(sample) + 1) for word in WORDS]
    # Spaces are what patterns most often backtrack over, so each place in a short sample gets them.
    spaces = [(at, " ") for at in range(len(sample) + 1) if len(sample) < 100]
    for at, word in spaces + random.sample(tries, min(TIMES, len(tries))):
        started = time.process_time()
        with suppress(Refusal, Theirs, Unusable):
            parse(sample[:at] + word * (RUN_CHARS // len(word)) + sample[at:])
        assert time.process_time() - started < STALLED_S, f"{word!r} after {sample[:at][-40:]!r}"
