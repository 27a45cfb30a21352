"""One process that serves all of a board's agents on a machine, and the thin ways to it.

`thin`, `pipe`, `starting`, `address` and `wire` run in every `tallyboard mcp`, so they import little.
"""
