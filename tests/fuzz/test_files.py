"""Stored files: their encoding, their digest, and reading them by field or as a table."""

import csv
import io
import json

from hypothesis import given
from hypothesis import strategies as st

from tallyboard.board.content import decode, digest, selection
from tallyboard.board.render import tokens
from tallyboard.kernel import limits
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, json_values, made_of, unless_refused

SAMPLES = {
    "a.json": '{"rows": [{"a": 1, "b": {"c": "é"}}, {"a": 2.5}], "n": null}',
    "a.jsonl": '{"a": 1}\n{"a": "x", "b": [1]}\n',
    "a.csv": 'sep=;\nReport\n\na;b\n1;"x\ny"\n2;权\n',
    "a.tsv": 'a\tb\n1\t"x\n',
    "a.md": "# One\n\ntext\n\nTwo\n---\n```\n# no\n```\n",
    "a.rst": "One\n===\n",
    "a.html": "<title>T</title><h1>One &amp; <b>two</b></h1>",
    "a.py": "class A:\n    def f(self): ...\n",
    "a.log": "2026-01-01 10:00 INFO up\n\x1b[31mERROR\x1b[0m down\n",
}
WORDS = [*'{}[]",:;|#<>', "\\ud800", "&#xd800;", "&#", "```", "[" * 2000, "sep="]
ENCODINGS = st.sampled_from(
    ["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252", "cp932"]
)
FILES = damaged(
    st.builds(
        lambda text, encoding: text.encode(encoding, "replace"),
        st.sampled_from([*SAMPLES.values()]),
        ENCODINGS,
    ),
    WORDS,
)


def cut(whole, size):
    return [whole[start : start + size] for start in range(0, len(whole), size)]


@examples(40)
@given(FILES, st.integers(1, 9))
def test_a_file_decodes_the_same_wherever_its_chunks_end(content, size):
    encoding = decode.detect(lambda: [content])
    if encoding is not None:
        meant = content.decode(encoding, "replace").removeprefix("\ufeff")
        assert "".join(decode.decoded(cut(content, size), encoding)) == meant


@examples(25)
@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), max_size=20), st.integers(1, 9))
def test_utf8_is_never_taken_for_another_encoding(words, size):
    text = f"note: {words}\n"
    chunks = cut(text.encode(), size)
    assert "".join(decode.decoded(chunks, decode.detect(lambda: chunks))) == text


@examples(40)
@given(FILES, st.sampled_from([*SAMPLES, "a"]))
def test_any_file_gets_a_digest_of_one_line_within_the_limit(content, name):
    made = digest.describe(name, len(content), lambda: [content], decode.detect(lambda: [content]))
    assert made.encode().decode().splitlines() == [made]
    assert tokens.fits(made, limits.DIGEST_TOKENS)


@examples(40)
@given(
    damaged(st.sampled_from([*SAMPLES.values()][:4]), WORDS),
    st.lists(made_of("a", "rows", ".", "*", "[0]", most=3), max_size=2),
)
def test_a_damaged_table_is_refused_or_read_the_same_in_pages(text, fields):
    def page(offset, limit):
        return unless_refused(selection.as_table, lambda: cut(text, 7), fields, offset, limit)

    if whole := page(0, 10_000):
        assert len(whole.rows) == whole.total
        assert page(0, 1).rows + page(1, 10_000).rows == whole.rows
        assert {name for row in whole.rows for name in row} <= {*whole.columns}
        json.dumps(whole, ensure_ascii=False, allow_nan=False).encode()


@examples(30)
@given(
    st.lists(st.lists(st.text('x1 ,;|\t"\né', max_size=4), min_size=2, max_size=2), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
)
def test_a_table_is_read_as_pythons_csv_wrote_it(cells, delimiter):
    rows = [["id", "a", "b"], *([str(number), *row] for number, row in enumerate(cells))]
    csv.writer(out := io.StringIO(), delimiter=delimiter).writerows(rows)
    table = selection.as_table(lambda: [out.getvalue()], [], 0, 10)
    assert [table.columns, *([*row.values()] for row in table.rows)] == rows


def places(value, path=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, item in inner:
        yield ".".join(map(str, (*path, step))), item
        yield from places(item, (*path, step))


@examples(25)
@given(json_values(st.sampled_from(["a", "b", "0", "é", "a b", "*", "$"])), st.sampled_from([None, 2]))
def test_every_value_in_a_document_is_found_at_its_dotted_path(value, indent):
    meant = dict(places(document := {"top": value}))
    found = selection.pick_fields(lambda: [json.dumps(document, indent=indent)], [*meant, "absent"])
    assert found == (meant, ["absent"])
