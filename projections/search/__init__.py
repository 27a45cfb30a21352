"""The search indexes over entries and tasks. They are the only projections that copy text."""
