"""How this installation starts itself."""

import sys

# Without -P, a folder called tallyboard in the user's project would be imported.
PROGRAM = (sys.executable, "-P", "-m", "tallyboard.transports.launch")
