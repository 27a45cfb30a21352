from tallyboard.transports.cli import main

main()
