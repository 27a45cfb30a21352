"""The merge queue: it merges finished tasks, checks the result, and moves the target to it."""
