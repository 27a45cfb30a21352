"""What the fleet keeps from the programs that it starts."""

from collections.abc import Mapping

NOTIFY_URLS = "TALLYBOARD_NOTIFY_URLS"


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Agents' commands, and the checks that run their code, have no business with the person's webhooks."""
    return {name: value for name, value in environment.items() if name != NOTIFY_URLS}
