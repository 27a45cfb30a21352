"""Where the `tallyboard` command starts."""

import sys


def main() -> None:
    words = sys.argv[1:]
    # A hook runs around every tool call, and the rest of the command takes most of a second to import.
    if words[:1] == ["hook"] and len(words) > 1 and not {"-h", "--help"} & set(words):
        from tallyboard.transports.clients.hooks import events
        from tallyboard.transports.clients.hooks.main import main as hook

        if words[1] in events.EVENTS:
            hook(words[1], words[2:])
            return

    from tallyboard.transports import cli

    cli.main()
