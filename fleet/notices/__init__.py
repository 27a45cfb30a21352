"""Telling the person, wherever they are, what needs them and how a run ended."""
