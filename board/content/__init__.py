"""Bodies: their text, tables, JSON and digests."""
