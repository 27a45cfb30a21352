"""Recording usage, and holding work back once a budget is spent."""
