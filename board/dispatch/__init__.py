"""From a call to its answer: one path for commands, one for queries, and waiting on both."""
