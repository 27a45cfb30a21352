"""A TCP relay on loopback, standing in for a network that fails."""

import socket
import threading
from contextlib import suppress


class Relay:
    """`up` and `down` see each piece that goes to the server or comes from it, and give what is passed on.

    Giving None closes that connection.
    """

    def __init__(self, port):
        self.heal()
        self.move_to(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def move_to(self, port):
        """As an address that follows the primary does. Connections that are open stay where they are."""
        self._target = ("127.0.0.1", port)

    def heal(self):
        self.up = self.down = lambda data: data

    def swallow(self):
        """Connections stay open, and nothing gets through."""
        self.up = self.down = lambda data: b""

    def refuse(self):
        self.up = self.down = lambda data: None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for one in self._sockets:
            _end(one)
            one.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                try:
                    server = socket.create_connection(self._target)
                except OSError:
                    client.close()
                    continue
                self._sockets += (client, server)
                for way in ((client, server, "up"), (server, client, "down")):
                    way[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=way, daemon=True).start()

    def _pump(self, source, sink, way):
        with suppress(OSError):
            while (data := source.recv(65536)) and (passed := getattr(self, way)(data)) is not None:
                sink.sendall(passed)
        _end(source)
        _end(sink)


def _end(one):
    with suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)
