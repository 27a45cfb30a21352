"""What is read from the journal itself, and kept in no projection: stories, tallies, past search."""
