"""Replies: their parts, their text form, and cutting them to a budget of tokens."""
