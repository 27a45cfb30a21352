"""Exporting, verifying and restoring a journal. Everything here streams."""
