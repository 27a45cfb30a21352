from contextlib import AsyncExitStack

import pytest

from tallyboard.transports.http import server
from tallyboard.transports.http.bind import Binding
from tests.support.certificates import Issuer


@pytest.fixture
def issuer(tmp_path):
    return Issuer(tmp_path / "tls")


@pytest.fixture
def proxied():
    return Binding.decide("127.0.0.1", ["Board.example, 192.0.2.7"], secured_by="proxy")


@pytest.fixture
async def serve(world, monkeypatch):
    """Starts a server on loopback, and gives its URL."""
    monkeypatch.setattr(server, "DRAIN_S", 0)
    async with AsyncExitStack() as stack:

        async def serve(dispatcher=None, **options):
            listener = stack.enter_context(server.bind("127.0.0.1", 0))
            serving = server.serving(dispatcher or world.dispatcher, listener, **options)
            return await stack.enter_async_context(serving)

        yield serve
