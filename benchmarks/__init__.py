"""Tallyboard's speed, each figure beside a baseline from the same run. See benchmarks/README.md."""
