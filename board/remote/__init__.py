"""A board behind a server. Each request carries the caller's whole session, so any server can take it."""
