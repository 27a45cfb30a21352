"""Path claims and the queue for them. A claim on a path covers everything below it."""
