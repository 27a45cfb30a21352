"""Thin ways in. Each turns a request into a call on the dispatcher, and its answer into a reply."""
