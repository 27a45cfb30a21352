"""The list prices of models, from the copy that genai-prices carries. Nothing is fetched."""

from contextlib import suppress

from tallyboard.policies.spend.recording import Rates
from tallyboard.projections.spend.events import KINDS, MICRO, Kind

# Below every tier. Tiers go by the size of one request, which a sum of many does not tell.
_SAMPLE_TOKENS = 1000
# genai-prices counts the cache as a part of the input.
_FIELDS: dict[Kind, tuple[str, ...]] = {
    "input": ("input_tokens",),
    "cache_read": ("input_tokens", "cache_read_tokens"),
    "cache_write": ("input_tokens", "cache_write_tokens"),
    "output": ("output_tokens",),
}


def rates(model: str) -> Rates | None:
    """Of a name such as `gpt-5` or `openai/gpt-5`."""
    provider, _, name = model.partition("/")
    for where in ((name, provider), (model.rpartition("/")[2], None)) if name else ((model, None),):
        with suppress(LookupError):
            found = _listed(*where)
            # A model may be listed without its prices.
            return found if any(found.values()) else None
    return None


def _listed(model: str, provider: str | None) -> Rates:
    from genai_prices import Usage, calc_price

    def micro_usd(*fields: str) -> int:
        price = calc_price(Usage(**dict.fromkeys(fields, _SAMPLE_TOKENS)), model, provider_id=provider)
        return round(price.total_price * MICRO * 10**6 / _SAMPLE_TOKENS)

    fee = micro_usd()
    return {kind: micro_usd(*_FIELDS[kind]) - fee for kind in KINDS}
