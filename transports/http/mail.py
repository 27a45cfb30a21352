"""The route for other boards' envelopes. It takes no token, since a signature proves their origin."""

from starlette.requests import Request
from starlette.responses import Response

from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.kernel import Kernel
from tallyboard.transports.http.auth import for_strangers
from tallyboard.transports.http.requests import body


async def receive(kernel: Kernel, request: Request) -> Response:
    too_large = Refusal("too_large", f"An envelope has at most {limits.ENVELOPE_BYTES // limits.MIB} MiB.")
    raw = await body(request, limits.ENVELOPE_BYTES, too_large)
    # So that a server without peers never imports it.
    from tallyboard.board.peers import exchange

    try:
        receipt = await exchange.answer(kernel, raw)
    except exchange.Stranger:
        raise
    except Refusal as refusal:
        raise for_strangers(refusal) from None
    return Response(receipt, media_type="text/plain", headers={"Cache-Control": "no-store"})
