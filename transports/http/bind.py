"""Who can reach a server: only this machine, unless its operator has said how others safely may."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import SplitResult, urlsplit

from tallyboard.board.workspace.hosts import as_address, is_loopback
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import quote
from tallyboard.transports.http.tls import Certificate

# What keeps tokens private where the server has no certificate of its own.
SecuredBy = Literal["proxy", "network"]

_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")


@dataclass(frozen=True)
class Binding:
    allowed_hosts: tuple[str, ...] = ()
    certificate: Certificate | None = None
    secured_by: SecuredBy | None = None

    @classmethod
    def decide(
        cls,
        host: str,
        allowed_hosts: Sequence[str] = (),
        cert: str | None = None,
        key: str | None = None,
        secured_by: SecuredBy | None = None,
        is_open: bool = False,
    ) -> "Binding":
        """A proxy on this machine reaches loopback, so any of these options makes a server a shared one."""
        if is_loopback(host) and not (allowed_hosts or cert or key or secured_by):
            return LOCAL
        if is_open:
            raise open_and_shared()
        if bool(cert) != bool(key):
            raise Refusal("invalid", "TLS needs both --tls-cert and --tls-key. One file may hold both.")
        if not (cert or secured_by):
            raise Refusal(
                "invalid",
                "Tokens would cross the network in the clear. Give --tls-cert and --tls-key, or say what "
                "else protects them: --secured-by proxy (one that does TLS) or --secured-by network.",
            )
        names = tuple(_allowed(name) for given in allowed_hosts for name in given.replace(",", " ").split())
        if not names:
            raise Refusal(
                "invalid", "Say by which name or address others reach this server, with --allow-host NAME."
            )
        return cls(names, Certificate(cert, key) if cert and key else None, secured_by)

    @property
    def is_shared(self) -> bool:
        return bool(self.allowed_hosts)

    @property
    def is_https(self) -> bool:
        """As callers see it."""
        return self.certificate is not None or self.secured_by == "proxy"

    def url(self, host: str, port: int) -> str:
        """For callers. Behind a proxy, for the proxy, since its own port is not known here."""
        if self.is_shared and self.secured_by != "proxy":
            host = self.allowed_hosts[0]
        return f"{'https' if self.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"

    def check(self, host_header: str, origin_header: str | None, by_address: bool) -> None:
        """A web page can aim a browser at any server, by a name of its own or from its own origin.

        `by_address` is for routes that a monitor calls at whatever address the machine has.
        """
        try:
            host = urlsplit(f"//{host_header}")
            origin = host if origin_header is None else urlsplit(origin_header)
            if "@" not in host.netloc and self._knows(host.hostname, by_address):
                if origin.port == host.port and (origin is host or self._is_own(origin, host)):
                    return
                raise Refusal(
                    "forbidden", "Requests from another origin are refused. Call without an Origin header."
                )
        except ValueError:
            pass
        advice = "a name that it was given with --allow-host" if self.is_shared else "127.0.0.1 or localhost"
        raise Refusal("forbidden", f"The Host or Origin header is not this server's. Use {advice}.")

    def _knows(self, name: str | None, by_address: bool) -> bool:
        if name in self.allowed_hosts or is_loopback(name):
            return True
        address = as_address(name) if self.is_shared else None
        return address is not None and (by_address or str(address) in self.allowed_hosts)

    def _is_own(self, origin: SplitResult, host: SplitResult) -> bool:
        if is_loopback(host.hostname):
            return is_loopback(origin.hostname)
        return origin.hostname == host.hostname and (origin.scheme == "https" or not self.is_https)


LOCAL = Binding()


def open_and_shared() -> Refusal:
    return Refusal(
        "invalid",
        "--open would make a planner of anyone who can reach this server, so it is for loopback alone. "
        "Leave it out, and give each caller a token from `tallyboard grant`.",
    )


def _allowed(given: str) -> str:
    address = as_address(given.removeprefix("[").removesuffix("]"))
    if address is not None and not address.is_unspecified:
        return str(address)
    if address is None and _NAME.fullmatch(given.lower()):
        return given.lower()
    raise Refusal(
        "invalid",
        f"--allow-host {quote(given)} is not a name or address that callers could use. "
        "Give one such as board.example.com, in ASCII, with no scheme, port or wildcard.",
    )
