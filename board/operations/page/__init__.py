"""Reads that serve only the web page. It comes from the same server, so they may change with it."""
