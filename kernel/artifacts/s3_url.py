"""The URL of a place in a bucket. It is stored and shown, so it may hold no secret."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from tallyboard.kernel.refusal import Refusal

_PLACE = re.compile(r"s3://([A-Za-z0-9][\w.-]{1,254})((?:/[\w.=+-]+)*)/?", re.ASCII)
_PREFIX_CHARS = 512
_OPTIONS = {
    "endpoint": (
        r"https?://([A-Za-z0-9][\w.-]*|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[\w./-]*)?",
        "http(s)://HOST[:PORT], with no user or password",
    ),
    "region": (r"[A-Za-z0-9][A-Za-z0-9-]{0,62}", "a region's name, such as eu-west-1"),
    "addressing": (r"path|virtual", "path or virtual"),
}


class S3Url(NamedTuple):
    bucket: str
    # Empty, or with a slash at its end.
    prefix: str
    endpoint: str | None = None
    region: str | None = None
    addressing: str | None = None

    @classmethod
    def parse(cls, url: str) -> "S3Url":
        """No refusal repeats the URL, in case that somebody put a key in it."""
        place, _, query = url.partition("?")
        found = _PLACE.fullmatch(place)
        if found is None or len(found[2]) > _PREFIX_CHARS or {".", ".."} & set(found[2].split("/")):
            raise _invalid("must be s3://BUCKET or s3://BUCKET/PREFIX, of letters, digits and . _ - /")
        options = dict(parse_qsl(query, keep_blank_values=True))
        for name, value in options.items():
            if name not in _OPTIONS:
                raise _invalid(f"takes only the options {', '.join(_OPTIONS)}")
            pattern, wanted = _OPTIONS[name]
            if not re.fullmatch(pattern, value, re.ASCII):
                raise _invalid(f"needs as its {name} {wanted}")
        return cls(found[1], f"{found[2]}/".removeprefix("/"), **options)

    def __str__(self) -> str:
        query = urlencode({name: value for name in _OPTIONS if (value := getattr(self, name))}, safe=":/[]")
        return f"s3://{self.bucket}/{self.prefix}".removesuffix("/") + (f"?{query}" if query else "")


def _invalid(what: str) -> Refusal:
    return Refusal(
        "invalid",
        f"The artifacts' URL {what}. Credentials never go in it: they come from the environment, "
        "such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.",
    )
