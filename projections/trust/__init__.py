"""Trust: the evidence for and against each entry version, where doubt has spread, and agents' records."""
