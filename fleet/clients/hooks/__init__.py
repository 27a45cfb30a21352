"""`tallyboard hook`: what a client runs as its agent starts, is prompted, edits and stops."""
