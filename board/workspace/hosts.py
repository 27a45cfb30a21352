"""Host names and addresses."""

import ipaddress


def as_address(host: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host or "")
    except ValueError:
        return None


def is_loopback(host: str | None) -> bool:
    return host == "localhost" or ((address := as_address(host)) is not None and address.is_loopback)
