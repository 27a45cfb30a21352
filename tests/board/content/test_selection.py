import json
import random
import re

import orjson
import pytest

from tallyboard.board.content.selection import TablePage, as_table, find_lines, pick_fields
from tallyboard.kernel import Refusal


def body(text, size=7):
    return lambda: (text[start : start + size] for start in range(0, len(text), size))


def table(text, *fields, offset=0, limit=100):
    return as_table(body(text, 7 if len(text) < 1000 else 2**20), fields, offset, limit)


DOCUMENT = json.dumps({"items": [{"name": "a", "v": None}, {"name": "b"}], "a.b": {"c": 1}, "a": {"d": 2}})


def test_paths():
    expected = {
        "items.0.name": "a",
        "items[-1].name": "b",
        "items.*.name": ["a", "b"],
        "items[*].name": ["a", "b"],
        "items.name": ["a", "b"],
        "items.0.v": None,
        "a.b.c": 1,
        "a.d": 2,
    }
    absent = ["items.2", "items.x", "a.d.e", ""]
    assert pick_fields(body(DOCUMENT), [*expected, *absent]) == (expected, absent)
    assert pick_fields(body('{"a":1}\r\n{"a":2}'), ["a", "-1.a"]) == ({"a": [1, 2], "-1.a": 2}, [])


def test_values_that_json_libraries_mangle_become_text():
    numbers = ["9" * 5000, "NaN", "1e999", "1e-999", "0.12345678901234567890123"]
    text = f'{{"n":[{",".join(numbers)},1.5,0.0],"s":"\\ud800","deep":{"[" * 300}{"]" * 300}}}'
    found = orjson.loads(orjson.dumps(pick_fields(body(text), ["n", "s", "deep"])[0]))
    assert (found["n"], found["s"]) == ([*numbers, 1.5, 0.0], "\\ud800")
    assert str(found["deep"]).count("[") == 300


@pytest.mark.parametrize(
    ("text", "code"),
    [("prose", "invalid"), ("[" * 100_000, "too_large"), ("[" + "{}," * 600_000 + "{}]", "too_large")],
    ids=["prose", "deep", "large"],
)
def test_what_cannot_be_parsed_points_to_find(text, code):
    with pytest.raises(Refusal, match=f"{code}.*`find`"):
        pick_fields(lambda: [text], ["a"])


@pytest.mark.parametrize(
    "text",
    [
        'id,name,sum\n1,"A\nB","1,5"\n2,C,"2,5"\n',
        'id;name;sum\r\n1;"A\r\nB";1,5\r\n2;C;2,5',
        'sep=|\nid|name|sum\n1|"A\nB"|1,5\n2|C|2,5\n',
        'Sales, 2024\n\nid\tname\tsum\n1\t"A\nB"\t1,5\n\n2\tC\t2,5\n',
        'Sales;;\n;;\nid;name;sum\n1;"A\nB";1,5\n;;\n2;C;2,5\n',
        '```csv\nid;name;sum;\n1;"A\nB";1,5;\n2;C;2,5;\n```\n',
        'id, name, sum\n1, "A\nB", "1,5"\n2, C, "2,5"\n',
    ],
)
def test_a_table_is_the_same_however_it_was_saved(text):
    rows = [{"id": "1", "name": "A\nB", "sum": "1,5"}, {"id": "2", "name": "C", "sum": "2,5"}]
    assert table(text) == TablePage(["id", "name", "sum"], rows, 2)


def test_odd_headers_and_ragged_rows_lose_nothing():
    found = table("a,a,,a_2\n1,2,3,4\n5,6,7,8,9\n0,1\n")
    assert found.columns == ["a", "a_3", "column_3", "a_2", "column_5"]
    assert ["".join(row.values()) for row in found.rows] == ["1234", "56789", "01"]


def test_a_quotation_in_unquoted_tsv_stays():
    assert table('a\tb\n"Hi" she said\t1\n').rows == [{"a": '"Hi" she said', "b": "1"}]


@pytest.mark.parametrize("form", ["[%s,%s]", "%s\n%s\n", '{"n":2,"data":{"rows":[%s,%s]}}'])
def test_records(form):
    text = form % ('{"a":1}', '{"b":{"c":2},"a":3}')
    assert table(text, limit=1) == TablePage(["a", "b"], [{"a": 1}], 2)
    assert table(text, "b.c") == TablePage(["b.c"], [{}, {"b.c": 2}], 2)
    assert table(text, "a", offset=1).rows == [{"a": 3}]


def test_one_of_several_lists_is_chosen_by_name():
    text = '{"x":[{"a":1}],"y":[{"b":2}]}'
    assert table(text, "y").rows == table(text, "y.b").rows == [{"b": 2}]
    with pytest.raises(Refusal, match="'x', 'y'"):
        table(text)


@pytest.mark.parametrize(
    ("text", "fields", "cause"),
    [
        ("Just some prose.\nMore of it.\n", [], "not a table"),
        ("Done, thanks.", [], "not a table"),
        ('// exported\n{"a": 1, "b": 2}', [], "at line 1, column 1: JSON has no comments"),
        ('a,b\n1,2\n3,"4\n5,6\n', [], "never closes"),
        ('{"a":1}\n{"a":2}\n{"a"', [], "line 3"),
        ("name,b\n1,2\n", ["nme"], "Did you mean 'name'"),
    ],
)
def test_a_refusal_names_the_cause(text, fields, cause):
    with pytest.raises(Refusal, match=cause):
        table(text, *fields)


def test_fields_of_a_table_point_to_its_mode():
    with pytest.raises(Refusal, match="mode table"):
        pick_fields(body("name,b\n1,2\n"), ["name"])


def test_damage_found_after_the_last_chunk_is_never_missed():
    def damaged():
        yield "x" * 9 * 2**20
        raise Refusal("damaged", "The hash differs.")

    for read in (
        lambda: pick_fields(damaged, ["a"]),
        lambda: as_table(damaged, [], 0, 1),
        lambda: find_lines(damaged, "x", 0, 1),
    ):
        with pytest.raises(Refusal, match="damaged"):
            read()


def test_find_agrees_with_a_plain_search_wherever_chunks_end():
    chance = random.Random(1)
    for _ in range(300):
        text = "".join(chance.choices(["a", "B", "\r", "\n", "\r\n", "ß", "ß" * 300, "." * 500], k=30))
        needle, offset = chance.choice(["Ab", "ssa", "b."]), chance.randrange(3)
        lines = enumerate(re.split("\r\n|\r|\n", text), 1)
        numbers = [number for number, line in lines if needle.casefold() in line.casefold()]
        rows, total = find_lines(body(text, chance.randrange(1, 90)), needle, offset, 2)
        assert ([row["line"] for row in rows], total) == (numbers[offset : offset + 2], len(numbers))
        assert rows == find_lines([text].copy, needle, offset, 2)[0]
        assert all(needle.casefold() in row["text"].casefold() and len(row["text"]) <= 402 for row in rows)


def test_any_text_is_read_or_refused():
    chance = random.Random(2)
    bits = [*'{}[]",;|:\t\n\r\0 1a', '{"a":', '{"a":1}\n', "sep=", "\ud800"]
    for _ in range(2000):
        text = "".join(chance.choices(bits, k=chance.randrange(12)))
        for read in (lambda text: tuple(table(text)), lambda text: pick_fields([text].copy, ["a", "*.0"])):
            try:
                orjson.dumps(read(text))
            except Refusal:
                continue
