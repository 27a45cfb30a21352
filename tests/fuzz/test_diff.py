"""Whatever two commits hold, the diff that is shown accounts for each file and each changed line."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyboard.fleet.evidence import diff
from tests.fuzz.effort import examples
from tests.support.repository import diff_between, sh

# What a patch or git's list of files is itself made of.
NAMES = [b"a", b"b c", b":1", b"1\t2\t", b"x\ndiff --git a", b'"', b"\xff", "é\u202e".encode(), b"d/e", b"-"]
PIECES = [
    b"\n",
    b"\n",
    b"\r",
    b"@@ -1 +1 @@",
    b"diff --git a/a b/a",
    b"--- a",
    b"+",
    b"\\ No",
    b"\0",
    b"\xc3",
]
PIECES += [b"\x1b[2J", b"same\n" * 20, b"y" * 1200, b"z\n" * 600]
CONTENTS = st.lists(st.sampled_from(PIECES), max_size=6).map(b"".join)
MODES = st.sampled_from([b"100644", b"100644", b"100755", b"120000"])
TREES = st.dictionaries(st.sampled_from(NAMES), st.tuples(MODES, CONTENTS), max_size=4)


@pytest.fixture
def _repository():
    sh("git init -q")


@pytest.mark.slow
@pytest.mark.usefixtures("_repository")
@examples(15)
@given(TREES, TREES, st.booleans())
async def test_every_file_and_line_is_shown_or_counted(old, new, moves):
    if moves and old:
        new[b"moved"] = next(iter(old.values()))
    shown = await diff_between(old, new)
    changed = {diff._shown(name) for name in {*old, *new} if old.get(name) != new.get(name)}
    assert {file[key] for file in shown["files"] for key in ("path", "old_path") if key in file} == changed
    for file in shown["files"]:
        lines = file.get("lines", [])
        text = "".join([file["path"], *lines])
        assert {char for char in text if unicodedata.category(char) in ("Cc", "Cs") or char == "\u202e"} <= {
            "\t"
        }
        assert all(line[0] in "@+- \\" and len(line) <= diff.LINE_CHARS + 1 for line in lines)
        # One that becomes a link is shown as deleted and added, whatever lines the two share.
        if "link" not in file.get("kind", ""):
            counted = sum(line[0] in "+-" for line in lines) + file.get("lines_cut", 0)
            assert counted == file.get("added", 0) + file.get("removed", 0)
