"""Tasks: their states, their dependencies, their attempts, and the order in which they are handed out."""
