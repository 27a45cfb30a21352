"""Where the `tallyboard` command starts."""


def main() -> None:
    from tallyboard.transports import cli

    cli.main()
