"""Keeping an installation well: its checks, its log, its support bundle and its background server."""
