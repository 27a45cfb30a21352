import re

from tests.docs.pages import ROOT

TEXT = (ROOT / "docs/guarantees.md").read_text(encoding="utf-8")
NODE_ID = re.compile(r"(tests/[\w/]+\.py)::(\w+)")


def exists(path, name):
    file = ROOT / path
    return file.exists() and re.search(
        rf"^(async )?def {name}\(", file.read_text(encoding="utf-8"), re.MULTILINE
    )


def test_every_test_that_is_named_exists():
    named = NODE_ID.findall(TEXT)
    assert len(named) == TEXT.count("::") > 0
    assert [f"{path}::{name}" for path, name in named if not exists(path, name)] == []


def test_every_promise_names_a_test():
    tables = re.findall(r"^\| Promise \| Tests \|\n.*\n((?:\|.*\n)+)", TEXT, re.MULTILINE)
    assert tables
    assert [row for table in tables for row in table.splitlines() if not NODE_ID.search(row)] == []
