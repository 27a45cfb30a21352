"""One pass over a text, for how many lines it has, which report errors, and how it ends."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from tallyboard.board.content.lines import blocks

_KEPT_LINES = 3
_KEPT_CHARS = 4096
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\a\x1b\n]*+(?:\a|\x1b\\)?|[ -/]*+[0-~])")
# One pattern for each word: a search that starts with fixed text is many times faster than a choice of words.
# Not `0 errors`, `failed=0`, `test_error` or `error.py`, but `ValueError`. Each ends at its line's end.
_ERRORS = {
    word: re.compile(
        rf"{word}(?<![_/-]{word})(?<!\b0 {word})(?<!\bno {word}){ending}\b"
        r"(?!\"?[=:] ?(?:0|null|false|none)(?![\w.:])|[./-]\w).*"
    )
    for word, ending in {
        "error": "s?",
        "fail": "(?<!xfail)(?:ed|ures?)?",
        "fatal": "",
        "critical": "",
        "panic": "(?:ked)?",
        "exception": "",
        "err!": r" ?",
        "segmentation fault": "",
    }.items()
}


@dataclass
class Survey:
    lines: int = 0
    errors: int = 0
    # With their line numbers.
    first_errors: list[tuple[int, str]] = field(default_factory=list)
    last_lines: list[str] = field(default_factory=list)


def plain(text: str) -> str:
    """Without a terminal's colours and cursor movements."""
    return (_ESCAPES.sub("", text) if "\x1b" in text else text).replace("\0", "")


def survey(stream: Iterable[str], *, with_errors: bool) -> Survey:
    found = Survey()
    for block in map(plain, blocks(stream, _ends)):
        if with_errors:
            _add_errors(found, block)
        found.lines += block.count("\n")
        last = [line for line in block.rstrip().rsplit("\n", 50)[-50:] if line.strip()]
        found.last_lines = (found.last_lines + last)[-_KEPT_LINES:]
    return found


def _ends(line: str) -> str:
    return line if len(line) <= 16 * _KEPT_CHARS else f"{line[:_KEPT_CHARS]} … {line[-_KEPT_CHARS:]}"


def _add_errors(found: Survey, block: str) -> None:
    # İ is the one letter that grows when lowered, which would shift every position.
    lowered = block.replace("İ", "I").lower()
    ends = {
        match.end() for word, error in _ERRORS.items() if word in lowered for match in error.finditer(lowered)
    }
    found.errors += len(ends)
    if len(found.first_errors) == _KEPT_LINES:
        return
    for end in sorted(ends)[:100]:
        line = block[block.rfind("\n", 0, end) + 1 : end]
        if len(found.first_errors) < _KEPT_LINES and all(
            _gist(line) != _gist(seen) for _, seen in found.first_errors
        ):
            found.first_errors.append((found.lines + block.count("\n", 0, end) + 1, line))


def _gist(line: str) -> str:
    """The same error recurs with other times and numbers."""
    return re.sub(r"\d+", "", line[:200])
