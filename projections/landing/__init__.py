"""Landing: the branch of each attempt, the queue of each target, and what has landed."""
