"""One process that serves all of a board's agents on a machine, and the thin ways to it.

`address`, `wire`, `starting` and `pipe` run in every `tallyboard mcp`, so they import next to nothing.
"""
