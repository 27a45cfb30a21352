"""The caller's machine: where the board is, git, paths, and the files that may be read."""
