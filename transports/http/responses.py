"""Replies and refusals as HTTP responses."""

from typing import Any

import orjson
from starlette.responses import Response

from tallyboard.kernel import Refusal
from tallyboard.policies.access import BadToken
from tallyboard.transports.http.rate_limit import TooMany

# Ordinary refusals, such as `held`, are results like any other and come with 200.
_STATUS = {
    "invalid": 400,
    "forbidden": 403,
    "not_found": 404,
    "too_large": 413,
    "damaged": 500,
    "internal": 500,
    "busy": 503,
    "outcome_unknown": 503,
    "unavailable": 503,
}


def respond(body: Any, refusal: Refusal | None = None, status: int | None = None) -> Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    if isinstance(refusal, BadToken):
        status, headers["WWW-Authenticate"] = 401, 'Bearer realm="tallyboard"'
    elif isinstance(refusal, TooMany):
        # A full server is not the caller's doing, and a client then tries another.
        status, headers["Retry-After"] = 503 if refusal.reason == "streams" else 429, str(refusal.after_s)
    # A plug-in may have made up a code.
    status = status or (_STATUS.get(refusal.code, 400) if refusal and refusal.is_error else 200)
    if status == 503:
        headers["Retry-After"] = "1"
    return Response(orjson.dumps(body), status, headers, "application/json")


def refuse(refusal: Refusal, status: int | None = None) -> Response:
    return respond(refusal.reply(), refusal, status)
