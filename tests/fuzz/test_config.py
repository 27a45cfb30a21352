"""`tallyboard.toml` is refused with a reason, or gives options that the fleet can use as they are."""

import math
import os
import tomllib
from pathlib import Path

import pytest
import tomlkit
from hypothesis import example, given
from hypothesis import strategies as st

from tallyboard.fleet import config
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, unless_refused

SAMPLE = """with = "claude"
with_arguments = ["--model", "m"]
jobs = 4
topic = "api"
labels = ["a", "b"]
timeout = "1h30m"
grace = 5
idle = "90s"
halt_after = 3
max_cost = 7.50
max_tokens = 1000
worktree = true
worktree_dir = "~/trees"
check = ["make test", "make check"]
into = "main"
notify = {command = "say", urls = ["json://localhost"], gather = "1m", ignore = ["review"]}
gates.ci = "true"
gates.deploy = {command = "test -e up", every = 1, max_every = "2m", timeout = 3}
"""
WORDS = [*'[]{}=.,"#~', "\n[gates]\n", "inf", "nan", "\\u0000", "1979-05-27", "[" * 2000, "x" * 5000]
VALUES = [True, -1, 0, 1.5, 2**63 - 1, math.inf, math.nan, "", " ", "\0", "~nobody-here/a", "9" * 400]
VALUES += [[], [""], ["\0"], [1], {}, {"a": {}}, {"command": ""}, {"x" * 5000: 1}]


def is_usable_or_refused(content):
    Path(config.FILE).write_bytes(content)
    if (loaded := unless_refused(config.load, Path.cwd(), {})) is None:
        return
    loaded.describe().encode()
    for part in (loaded, loaded.notify, *loaded.gates.values()):
        for name, value in vars(part).items():
            if name.endswith("_s") and value is not None:
                assert 0 <= value < math.inf, name
            for one in value if isinstance(value, tuple) else [value]:
                assert not isinstance(one, str | Path) or b"\0" not in os.fsencode(one), name
    assert 1 <= loaded.jobs <= config.MOST_SLOTS
    assert all(check.strip() for check in loaded.check)


def test_the_sample_is_good():
    Path(config.FILE).write_text(SAMPLE)
    assert config.load(Path.cwd(), {}).timeout_s == 5400


@examples(30)
@given(damaged(st.just(SAMPLE.encode()), WORDS))
@example(b"check = " + b"[" * 2000)
def test_a_damaged_file(content):
    is_usable_or_refused(content)


@pytest.mark.slow
@pytest.mark.parametrize("key", [*tomllib.loads(SAMPLE), "command", "ttl"])
def test_a_value_of_any_type(key):
    for value in VALUES:
        is_usable_or_refused(tomlkit.dumps({"with": "codex"} | {key: value}).encode())
