"""Tokens by model, in one form for every client."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tallyboard.kernel import limits

UNKNOWN_MODEL = "unknown"
_MOST_MODELS = 16


class Counts(NamedTuple):
    # Without what was read from the cache or written to it.
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    # With thinking.
    output: int = 0
    # The client's own figure for all of these.
    cost_usd: float | None = None

    @property
    def tokens(self) -> tuple[int, int, int, int]:
        return self[:4]

    def plus(self, other: "Counts") -> "Counts":
        if not any(self.tokens):
            return other
        cost = None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd
        return Counts(*(a + b for a, b in zip(self.tokens, other.tokens, strict=True)))._replace(
            cost_usd=cost
        )

    def beyond(self, other: "Counts") -> "Counts":
        """What it has more of."""
        if not any(other.tokens):
            return self
        return Counts(*(max(0, a - b) for a, b in zip(self.tokens, other.tokens, strict=True)))

    def covers(self, other: "Counts") -> bool:
        return not any(other.beyond(self).tokens)


Models = dict[str, Counts]


def name(model: str) -> str:
    """Claude Code marks a long context, as in `[1m]`, in some places and not in others."""
    bare = model.partition("[")[0][: limits.NAME_CHARS]
    return "".join(one for one in bare if "!" <= one <= "~") or UNKNOWN_MODEL


def add(models: Models, model: str, counts: Counts) -> None:
    if not any(counts.tokens):
        return
    key = name(model)
    if key not in models and len(models) >= _MOST_MODELS - 1:
        key = UNKNOWN_MODEL
    models[key] = models.get(key, Counts()).plus(counts)


def summed(parts: Iterable[Mapping[str, Counts]]) -> Models:
    models: Models = {}
    for part in parts:
        for model, counts in part.items():
            add(models, model, counts)
    return models


def settled(running: Models, final: Models) -> Models:
    """Two accounts of the same work: answer by answer, and the client's summary, which has side calls too.

    The names in `running` have been reported already, so they stand where the summary has an alias.
    """
    models = dict(running)
    unmatched = sorted(running.keys() - final.keys(), key=lambda model: -sum(running[model].tokens))
    for stated, counts in sorted(final.items(), key=lambda item: -sum(item[1].tokens)):
        model = unmatched.pop(0) if stated not in running and unmatched else stated
        before = running.get(model, Counts())
        models[model] = counts if counts.covers(before) else before.plus(counts.beyond(before))
    return models


def reported(models: Models) -> list[dict[str, object]]:
    """As `report_usage` takes them."""
    names = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "cost_usd")
    return [{"model": model, **dict(zip(names, used, strict=True))} for model, used in models.items()]
