"""Sets clients up to use the board."""

from tallyboard.transports.clients.install.findings import Finding, inspect

__all__ = ["Finding", "inspect"]
