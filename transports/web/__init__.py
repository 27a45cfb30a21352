"""The web board: its page, and signing in to it. The page calls the same operations as everyone else."""
