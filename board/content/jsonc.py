"""JSON with comments and trailing commas, as people write plans and clients' settings."""

import re

_STRING = r'("(?:[^"\\\n]|\\.)*+")'
COMMENT = r"//[^\r\n]*|/\*[\s\S]*?\*/"
# One that is never closed takes the rest, or each later `/*` would search to the end again.
_COMMENTS = re.compile(rf"{_STRING}|{COMMENT}|/\*[\s\S]*")
_TRAILING_COMMAS = re.compile(_STRING + r"|,(?=\s*[]}])")


def to_json(text: str) -> str:
    """Spaces take the place of what JSON lacks, so every value and error keeps its line and column."""
    return _TRAILING_COMMAS.sub(_blank, _COMMENTS.sub(_blank, text))


def _blank(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"[^\n]", " ", match[0])
