"""The server's certificate, read again when its files are renewed."""

import logging
import os
import ssl
from contextlib import suppress
from typing import Any, NoReturn

from tallyboard.kernel import Refusal

log = logging.getLogger("tallyboard")


class Certificate:
    def __init__(self, cert: str, key: str) -> None:
        self._files = (cert, key)
        self._seen = self._stamp()
        self.context = self._latest = self._load()
        # Called in every handshake, whether or not the client names a host.
        self.context.sni_callback = self._choose

    def _stamp(self) -> list[tuple[int, int, int]] | None:
        with suppress(OSError):
            return [(one.st_ino, one.st_size, one.st_ctime_ns) for one in map(os.stat, self._files)]
        return None

    def _load(self) -> ssl.SSLContext:
        cert, key = self._files

        def no_passphrase() -> NoReturn:
            # OpenSSL would ask at the terminal, which a service lacks.
            raise Refusal("invalid", f"{key} has a passphrase. Save a copy without one, with `openssl pkey`.")

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        try:
            for path in self._files:
                open(path, "rb").close()
            context.load_cert_chain(cert, key, no_passphrase)
        except ssl.SSLError as error:
            if error.reason == "KEY_VALUES_MISMATCH":
                raise Refusal("invalid", f"{key} is not the key of {cert}. Give the matching one.") from None
            raise Refusal(
                "invalid", f"{cert} and {key} are not a certificate and its key. Give both in PEM form."
            ) from None
        except OSError as error:
            raise Refusal(
                "invalid", f"Cannot read {error.filename}: {error.strerror}. Check --tls-cert and --tls-key."
            ) from None
        return context

    def _choose(self, connection: Any, name: str | None, first: Any) -> None:
        if (stamp := self._stamp()) != self._seen:
            self._seen = stamp
            try:
                self._latest = self._load()
            except Refusal:
                log.warning("the certificate's files changed and cannot be used, so the old one stays")
        connection.context = self._latest
