"""A task with code is done only once that is on its target, and checked there."""
