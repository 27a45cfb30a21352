"""From text to search terms, the same way for documents and queries, so that no query has any syntax.

Parts of an identifier or path are terms, and so is each pair of neighbours in it: `POL-358` is `pol`,
`358` and `pol·358`. Scripts without spaces give each character and each pair of neighbours.
"""

import re
import unicodedata
from itertools import pairwise
from typing import NamedTuple

_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u309f\u30a1-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
)
# Indic vowel signs belong to their word, although they are not letters.
_WORD = f"(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+"
_JOINT = r"[-_./\\:@#]{1,3}"
# Slow to compile, so that is left to its first use.
_PIECES = f"([{_UNSPACED}]+)|({_WORD}(?:{_JOINT}{_WORD})*)"
_ASCII_PIECES = re.compile(f"()([A-Za-z0-9]+(?:{_JOINT}[A-Za-z0-9]+)*)")
_JOINTS = re.compile(_JOINT)
_HUMPS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\u00ad\u200b-\u200d]")
# Letters that Unicode does not take apart.
_PLAIN = str.maketrans(dict(zip("øØłŁđĐıæÆœŒ", [*"oOlLdDi", "ae", "AE", "oe", "OE"], strict=True)))
_IDENTIFIER = re.compile(r"[_./\\:@#]|[a-z][A-Z]|[^\W\d]-?\d|\d{3}")
_TERM_CHARS = 64
_QUERY_TERMS = 32

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about an and any are as at be been but by can could did do does for from had has have how i if in
        into is it its me my of on or our s should so t that the their them then there these they this to
        us was we were what when where which who why will with would you your""",
    )
)


class SearchTerms(NamedTuple):
    # An entry that has all of these is a full match.
    required: list[str]
    # These only help to find partial matches.
    optional: list[str]
    words: int
    # The terms of each word that is an identifier, a path or a long number.
    identifiers: list[list[str]]
    # The others, but for stop words.
    plain: list[str]


def _pieces(text: str) -> list[tuple[str, str]]:
    if text.isascii():
        return _ASCII_PIECES.findall(text)
    return re.findall(_PIECES, _plain(text))


def _plain(text: str) -> str:
    return unicodedata.normalize(
        "NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).translate(_PLAIN)
    )


def folded(text: str) -> str:
    """The text in the letters that its terms have."""
    return (text if text.isascii() else _plain(text)).casefold()


def _folded(words: list[str]) -> list[str]:
    return [word.casefold()[:_TERM_CHARS] for word in words if word]


def _split(compound: str) -> tuple[list[str], list[str], list[str]]:
    """Its parts, their pairs, and the words within any camelCase part."""
    words = _JOINTS.split(compound)
    parts = _folded(words)
    humps = [hump for word in words if len(found := _HUMPS.split(word)) > 1 for hump in found]
    return parts, [f"{a}·{b}" for a, b in pairwise(parts)], _folded(humps)


def of_document(text: str) -> list[str]:
    terms: list[str] = []
    for run, compound in _pieces(text):
        if run:
            terms += run
            terms += map("".join, pairwise(run))
        elif compound.isalnum() and (compound.islower() or compound.isdigit()):
            terms.append(compound.casefold()[:_TERM_CHARS])
        else:
            for found in _split(compound):
                terms += found
    return terms


def of_query(text: str) -> SearchTerms:
    required: list[str] = []
    optional: list[str] = []
    identifiers: list[list[str]] = []
    plain: list[str] = []
    pieces = _pieces(text)
    for run, compound in pieces:
        if run:
            required += list(map("".join, pairwise(run))) or [run]
        else:
            parts, pairs, humps = _split(compound)
            required += pairs or parts
            optional += parts + humps
            if _IDENTIFIER.search(compound):
                identifiers.append((pairs or parts)[:_QUERY_TERMS])
            else:
                plain += (part for part in parts if part not in _STOP_WORDS)
    required = [term for term in required if term not in _STOP_WORDS] or required
    required = list(dict.fromkeys(required))[:_QUERY_TERMS]
    optional = [term for term in dict.fromkeys(optional) if term not in required and term not in _STOP_WORDS]
    return SearchTerms(
        required, optional[:_QUERY_TERMS], len(pieces), identifiers[:_QUERY_TERMS], plain[:_QUERY_TERMS]
    )
