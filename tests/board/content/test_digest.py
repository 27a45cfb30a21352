import json
import random
import struct

import pytest

from tallyboard.board.content.decode import detect
from tallyboard.board.content.digest import describe
from tallyboard.board.render import tokens

LOG = "start\n\x1b[31mERROR\x1b[0m disk full\ntest_error ok, 0 errors\nValueError: bad é\nretry\nexit 1\n"
SAMPLES = {
    "a.log": (
        LOG,
        "6 lines, 2 error lines. First errors: L2 ERROR disk full | L4 ValueError: bad é "
        "Ends: ValueError: bad é | retry | exit 1",
    ),
    "a.csv": ('id,name\n1,"Müller\nB"\n\n2,Al\n', "2 rows, 2 columns: id, name. First row: 1 | Müller B"),
    "a.json": (
        '{"ok": true,\n"items": [{"id": 1}, {"id": null, "tags": ["é"]}]}',
        '{ok: true, items: 2 items of {id: null|number, tags: 1 item of "é"}}',
    ),
    "a.jsonl": ('{"a": 1}\n\n{"a": "é"}\n', "2 records of {a: number|string}"),
    "a.md": ("# Plan é\n```\n# no\n```\nRisks\n---\n## C#\n", "7 lines. Headings: Plan é; Risks; C#"),
    "a.rst": ("====\nPlan\n====\n\nRisks\n-----\n", "6 lines. Headings: Plan; Risks"),
    "a.html": ("<h1 id=a>R&amp;D <b>plan</b></h1>\n<!-- <h2>no</h2> -->", "2 lines. Headings: R&D plan"),
    "a.py": ("class A:\n    def b(): ...\nasync def c(): ...\nprint(1)\n", "4 lines. Defines: A; c"),
    "a.txt": ("Dear all, hello.\nWell, bye.\n", "2 lines. Begins: Dear all, hello. Well, bye."),
}


def digest(name, data):
    return describe(name, len(data), lambda: [data], detect(lambda: [data]))


@pytest.mark.parametrize("name", SAMPLES)
def test_the_digest_is_the_same_however_the_file_was_saved(name):
    text, expected = SAMPLES[name]
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"):
        for end in ("\n", "\r\n", "\r"):
            assert digest(name, text.replace("\n", end).encode(encoding)).partition("), ")[2] == expected


def test_a_binary_is_named_by_its_content():
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 640, 480)
    assert digest("a.txt", png) == "PNG image, 640x480 pixels, 24 bytes."


def test_large_json_is_described_from_its_beginning():
    data = json.dumps({"rows": [{"id": 1, "note": "a,]" * 300}] * 2000}).encode()
    assert "in its first 1 MiB: {rows: 11" in digest("a.json", data)


def test_any_text_gets_one_short_line():
    chance = random.Random(1)
    bits = [*'{}[]",;:\t\n\r\0 #𒐫', "\x1b[", "error ", "\\ud800", "\n# ", '{"a":', "𒐫" * 200, "[" * 2000]
    for _ in range(300):
        data = "".join(chance.choices(bits, k=chance.randrange(40))).encode()
        said = digest(chance.choice(list(SAMPLES)), data)
        assert tokens.fits(said, 200)
        assert len(said.splitlines()) == 1


def test_headings_are_those_that_markdown_shows():
    text = b"# One\n````\n```\n# code\n````\n<!--\n# hidden\n-->\n> # quoted\n\nTwo\n===\n"
    assert digest("a.md", text).endswith("Headings: One; Two")


def test_a_long_document_says_how_far_its_headings_go():
    text = b"# One\n" + b"word " * 60_000 + b"\n# Two\n"
    assert digest("a.md", text).endswith("Headings in the first 256 KiB: One")
