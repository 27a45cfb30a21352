"""Peers: other boards, what is owed to each, and what has come from each."""
