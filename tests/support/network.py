"""A loopback proxy that loses requests or replies when told to."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, target):
        self.target = target
        self.replies_to_lose = 0
        self.lost = 0
        self._writers = set()

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def serve(self, reader, writer):
        self._writers.add(writer)
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(self.target).port)
            await asyncio.gather(self._pass(reader, far_writer, False), self._pass(far_reader, writer, True))
        writer.close()

    async def _pass(self, reader, writer, is_reply):
        with suppress(OSError):
            while data := await reader.read(65536):
                if is_reply and self.replies_to_lose:
                    self.replies_to_lose -= 1
                    self.lost += 1
                    break
                writer.write(data)
                await writer.drain()
        writer.close()


@asynccontextmanager
async def proxy_to(url):
    proxy = Proxy(url)
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as server:
        proxy.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield proxy
        finally:
            proxy.cut()
