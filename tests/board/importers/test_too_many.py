import json

import pytest

from tallyboard.board.importers import formats, records
from tallyboard.kernel import Refusal, limits

MOST = 30
_FORMATS = {
    "a.csv": lambda n: "title\n" + "do it\n" * n,
    "a.md": lambda n: "- [ ] do it\n" * n,
    "a.json": lambda n: json.dumps([{"title": "do it"}] * n),
    "by-id.json": lambda n: json.dumps({"tasks": dict.fromkeys(map(str, range(n)), "do it")}),
    "tagged.json": lambda n: json.dumps({"master": {"tasks": [{"title": "do it"}] * n}}),
    "nested.json": lambda n: json.dumps([{"title": "do it", "subtasks": ["a part"] * 9}] * -(-n // 10)),
    "a.jsonl": lambda n: "".join(f'{{"id":"b{i}","title":"do it","issue_type":"task"}}\n' for i in range(n)),
    "a.yaml": lambda n: "tasks:\n" + "- title: do it\n" * n,
    "documents.yaml": lambda n: "---\ntitle: do it\n" * n,
    "nested.yaml": lambda n: ("- title: do it\n  subtasks:\n" + "  - a part\n" * 9) * -(-n // 10),
}


@pytest.fixture(autouse=True)
def _low_limit(monkeypatch):
    monkeypatch.setattr(limits, "TASKS_PER_IMPORT", MOST)


@pytest.mark.parametrize("name", _FORMATS)
def test_a_plan_at_the_limit_is_read_and_a_larger_one_no_further_than_that(name, monkeypatch):
    assert len(formats.read(_FORMATS[name](MOST).encode(), name).items) == MOST
    filled, fill = [], records.Reader._fill
    monkeypatch.setattr(records.Reader, "_fill", lambda *given: filled.append(fill(*given)))
    for count in (MOST + 1, 10 * MOST):
        filled.clear()
        with pytest.raises(Refusal, match=f"over {MOST} tasks"):
            formats.read(_FORMATS[name](count).encode(), name)
        assert len(filled) <= MOST + 1


@pytest.mark.parametrize("name", ["a.csv", "a.yaml", "nested.yaml"])
def test_the_rest_of_a_plan_that_is_too_large_is_not_even_parsed(name):
    with pytest.raises(Refusal, match=f"over {MOST} tasks"):
        formats.read(_FORMATS[name](5 * MOST).encode() + b'"never closed\n', name)
